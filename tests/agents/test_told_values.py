import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from bmt_agents import LUCB, EBHAgent, StreamAgent, Uniform
from bmt_gym import Assumptions, NoiseAssumptions


def make(kind, epsilon, n_arms=2, **options):
    promises = NoiseAssumptions(bounds=(0, 1), epsilon=epsilon)
    if kind is EBHAgent:
        return EBHAgent(Uniform(), n_arms, promises.at(0.5), **options)
    agent = StreamAgent(LUCB(), promises, **options)
    agent.start(n_arms)
    return agent


@pytest.mark.parametrize("kind", [EBHAgent, StreamAgent])
def test_a_stray_with_no_corruption_is_refused_and_can_be_corrected(kind):
    agent = make(kind, 0)
    for arms, values in [(0, 45.0), ([0, 1], [0.2, -3.0])]:
        with pytest.raises(ValueError, match="outside the bounds"):
            agent.tell(arms, values)
    assert agent.view.pulls == 0
    agent.tell([0, 1], [0.45, 1 + 1e-12])
    assert agent.view.pulls == 2
    make(kind, 0, allow_invalid=True).tell(0, 45.0)


@pytest.mark.parametrize("kind", [EBHAgent, StreamAgent])
def test_percentages_are_refused_before_they_win(kind):
    agent = make(kind, 0.05)
    with pytest.raises(ValueError, match="outside the bounds"):
        [agent.tell(pull % 2, 12.0) for pull in range(10)]
    assert not agent.discoveries


@pytest.mark.parametrize("repeats", [1, 8])
def test_plates_that_fail_as_often_as_promised_are_taken(repeats):
    rng, arms = np.random.default_rng(0), np.repeat(np.arange(20), repeats)
    for _ in range(20):
        agent = make(EBHAgent, 0.1, 20)
        for failed in rng.random(60) < 0.1:
            agent.tell(arms, np.full(arms.size, 99.0 if failed else 0.3), unit=repeats > 1)
        assert agent.view.pulls == 60 * arms.size


def test_units_that_always_fail_are_refused():
    agent = make(EBHAgent, 0.05)
    with pytest.raises(ValueError, match="outside the bounds"):
        [agent.tell([0, 0, 1, 1], [7.0] * 4, unit=True) for _ in range(4)]


def test_the_least_favourable_value_is_never_a_stray():
    agent = make(EBHAgent, 0)
    agent.tell(0, -np.inf)
    agent.tell([1], [-np.inf])
    assert (agent.log_e_values < 0).all()


def test_a_simulation_may_break_its_promises():
    promises = Assumptions(threshold=0, bounds=(-1, 1), epsilon=0)
    env = gym.make("bmt_gym/MultipleTesting-v0", assumptions=promises, budget=60)
    agent = EBHAgent.for_env(Uniform(), env)
    agent.play(env, seed=0)
    assert agent.view.pulls == 60


@pytest.mark.parametrize(
    ("arms", "values"),
    [
        ([0, 1], np.ma.array([0.1, 0.9], mask=[False, True])),
        (np.ma.array([0, 1], mask=[False, True]), [0.1, 0.9]),
        (np.ma.array(1, mask=True), [0.1, 0.9]),
        (0, np.ma.masked),
        (0, pd.NA),
        ([0, 1], [0.1, pd.NA]),
        ([0, 1], pd.Series([0.1, None], dtype="Float64")),
        (pd.Series([0, None], dtype="Int64"), [0.1, 0.9]),
        (pd.Series([0, 1]), pd.Series([0.1, 0.9], index=[1, 0])),
        ([0, 1], [0.1, 1j]),
    ],
)
def test_missing_or_misaligned_results_are_refused(arms, values):
    agent = make(EBHAgent, 0.1)
    with pytest.raises(ValueError, match=r"masked|number|NaN|indexes"):
        agent.tell(arms, values)
    assert agent.view.pulls == 0
