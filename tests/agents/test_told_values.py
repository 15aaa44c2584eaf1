import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from bmt_agents import LUCB, Adaptive, EBHAgent, StreamAgent, Uniform
from bmt_gym import Assumptions, ImplausibleAssumptionsError, NoiseAssumptions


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


def with_sigma(kind, epsilon, n_arms=20, **options):
    noise = NoiseAssumptions(sigma=1, epsilon=epsilon, **options)
    if kind == "stream":
        agent = StreamAgent(LUCB(), noise)
        agent.start(n_arms)
        return agent
    return EBHAgent(Adaptive(), n_arms, noise.at(0), control=0 if kind == "control" else None)


KINDS = ["plain", "control", "stream"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("epsilon", "spread", "size"), [(0, 100, None), (0.05, 100, 50), (0.01, 5, None)]
)
def test_too_much_scatter_stops_the_agent(kind, epsilon, spread, size):
    rng, agent = np.random.default_rng(0), with_sigma(kind, epsilon)
    with pytest.raises(ImplausibleAssumptionsError, match="scatter more than sigma = 1"):
        [agent.tell(agent.ask(size), rng.normal(0, spread, size)) for _ in range(400)]
    answers = [agent.stop] if kind == "stream" else [agent.report, lambda: agent.discoveries]
    for call in agent.ask, *answers:
        with pytest.raises(ImplausibleAssumptionsError):
            call()


@pytest.mark.parametrize("n_arms", [5, 500])
def test_a_batch_in_other_units_can_be_told_again(n_arms):
    rng, arms = np.random.default_rng(0), np.arange(40) % 5
    agent, twin = (with_sigma("plain", 0.01, n_arms) for _ in range(2))
    values = rng.normal(arms)
    with pytest.raises(ImplausibleAssumptionsError, match="scatter"):
        agent.tell(arms, 1000 * values)
    with pytest.raises(ImplausibleAssumptionsError, match="scatter"):
        agent.tell(0, 0.0)
    for each in agent, twin:
        each.tell(arms, values)
    assert agent.discoveries == twin.discoveries != []
    assert (agent.log_e_values == twin.log_e_values).all()


def test_units_that_scatter_too_much_are_refused():
    rng, agent = np.random.default_rng(0), with_sigma("plain", 0.05)
    with pytest.raises(ImplausibleAssumptionsError, match="scatter"):
        [agent.tell(0, rng.normal(level, 0.1, 8), unit=True) for level in rng.normal(0, 100, 20)]


@pytest.mark.parametrize(
    ("epsilon", "moment", "read"),
    [
        (0.1, 2, lambda rng: rng.normal(0, 1e4 if rng.random() < 0.1 else 1, 20)),
        (0, 2, lambda rng: np.full(20, rng.standard_t(3) / 3**0.5)),
        (0, 2, lambda rng: 10 * rng.choice([-1, 0, 1], 20, p=[0.005, 0.99, 0.005])),
        (0, 1.2, lambda rng: 26 * rng.choice([-1, 0, 1], 20, p=[0.01, 0.98, 0.01])),
    ],
    ids=["failed plates", "shared tails", "Chebyshev's extreme", "a lower moment"],
)
def test_scatter_that_the_assumptions_allow_is_taken(epsilon, moment, read):
    rng, arms = np.random.default_rng(0), np.arange(20)
    for _ in range(50):
        agent = with_sigma("plain", epsilon, moment=moment)
        for _ in range(60):
            agent.tell(arms, 1000.0 * arms + read(rng) + rng.normal(0, 1e-6, 20))
        assert agent.view.pulls == 1200


@pytest.mark.parametrize("kind", KINDS)
def test_failed_readings_at_their_worst_are_no_scatter(kind):
    agent = with_sigma(kind, 0, 2)
    for _ in range(20):
        agent.tell([0, 1, 0, 1], [0, 0, -np.inf if kind == "plain" else np.inf, -np.inf])
    assert agent.view.pulls == 80


@pytest.mark.parametrize("kind", KINDS)
def test_a_large_batch_told_again_is_refused_unless_it_is_coarse(kind):
    rng, agent, arms = np.random.default_rng(0), with_sigma(kind, 0), np.arange(40) % 20
    agent.tell(arms, values := rng.normal(size=40))
    with pytest.raises(ImplausibleAssumptionsError, match="copies"):
        agent.tell(arms[::-1], values[::-1])
    for _ in range(2):
        agent.tell(arms, values.round())
    assert agent.view.pulls == 120


def test_a_simulation_may_break_its_assumptions():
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
