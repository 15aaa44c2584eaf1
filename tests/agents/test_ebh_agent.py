import math
import pickle

import gymnasium as gym
import numpy as np
import pytest

from bmt_agents import Adaptive, EBHAgent, MeanBased, Uniform
from tests.plain import Greedy, OneBet, Random
from tests.reference import PAPER


def run(agent, noise):
    arms = []
    for draw in noise:
        arms.append(agent.ask())
        agent.tell(arms[-1], draw + 1.5 * (arms[-1] in (3, 7)))
    return arms


@pytest.mark.parametrize(
    ("policy", "evidence"),
    [
        (Adaptive, "auto"),
        (MeanBased, "auto"),
        (Greedy, "auto"),
        (Random, "auto"),
        (Uniform, OneBet),
    ],
)
def test_finds_the_effects_and_survives_pickling(policy, evidence):
    noise = np.random.default_rng(0).normal(size=3000)
    agent = EBHAgent(policy(), n_arms=10, assumptions=PAPER, evidence=evidence, seed=0)
    run(agent, noise[:25])
    twin = pickle.loads(pickle.dumps(agent))
    assert run(agent, noise[25:]) == run(twin, noise[25:])
    assert agent.discoveries == twin.discoveries == [3, 7]
    assert (agent.view.log_e_values == twin.view.log_e_values).all()


def test_drives_the_environment():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("bmt_gym/MultipleTesting-v0"))
    agent = EBHAgent.for_env(Adaptive(), env)
    info = agent.play(env, seed=0)
    assert info["tpr"] == 1
    assert agent.discoveries == np.flatnonzero(info["rejected"]).tolist()


@pytest.mark.parametrize("policy", [Uniform, Adaptive, MeanBased, Greedy])
def test_batches_allow_for_outstanding_results(policy):
    agent = EBHAgent(policy(), 10, PAPER)
    arms = [*agent.ask(4), agent.ask(), *agent.ask(5)]
    assert sorted(arms) == list(range(10))
    assert agent.view.pending.sum() == 10
    agent.tell(arms, np.zeros(10))
    assert agent.view.pending.sum() == 0


@pytest.mark.parametrize(
    ("evidence", "rule"), [("auto", "e-bh"), ("hoeffding", "e-bh"), ("auto", "bh")]
)
def test_the_order_within_a_batch_cannot_forge_a_discovery(evidence, rule):
    clean = PAPER.replace(epsilon=0, sub_gaussian=True)
    agent = EBHAgent(Uniform(), 2, clean, evidence=evidence, rule=rule, seed=0)
    agent.tell(np.zeros(1000, int), np.sort(np.random.default_rng(0).normal(size=1000))[::-1])
    assert agent.discoveries == []


@pytest.mark.parametrize(
    ("arm", "value", "cause"),
    [
        (0, math.nan, "NaN"),
        (0, np.float32("nan"), "NaN"),
        (3, 1.0, "from 0 to 2"),
        (-1, 1.0, "from 0 to 2"),
        (0.5, 1.0, "whole number"),
        (0, None, "number"),
        ([0, 1], [1.0, math.nan], "NaN"),
        ([0, 3], [1.0, 1.0], "from 0 to 2"),
        ([0, 1], [1.0], "2 arms came with 1"),
    ],
)
def test_bad_results_change_nothing(arm, value, cause):
    agent = EBHAgent(Uniform(), 3, PAPER)
    with pytest.raises(ValueError, match=cause):
        agent.tell(arm, value)
    assert agent.view.pulls == 0
    assert not agent.log_e_values.any()


@pytest.mark.parametrize("choice", [3, -1, 0.5, None])
def test_a_policys_bad_choice_is_named(choice):
    class Wild:
        def choose(self, view):
            return choice

    with pytest.raises(ValueError, match="the arm chosen by Wild"):
        EBHAgent(Wild(), 3, PAPER).ask()


def test_the_view_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        EBHAgent(Uniform(), 3, PAPER).view.log_e_values[0] = 99


@pytest.mark.parametrize("mean", [0.0, 40.0])
def test_estimates_shrug_off_outliers(mean):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(2000) < 0.2, np.inf, rng.normal(mean, 1, 2000))
    agent = EBHAgent(Uniform(), 1, PAPER, allow_invalid=True)  # twice the outliers that ε allows
    agent.tell(0, [1e308, *values])
    assert agent.view.estimates[0] == pytest.approx(mean, abs=0.15)


def test_discoveries_are_there_before_any_result():
    assert EBHAgent(Adaptive(), 3, PAPER).discoveries == []


@pytest.mark.parametrize("name", ["MultipleTesting", "Shortlist"])
def test_play_does_not_take_a_shortlists_slots_for_arms(name):
    env = gym.make(f"bmt_gym/{name}-v0", scenario="paper", n_arms=16, shortlist=16)
    with pytest.raises(ValueError, match="is not an arm"):
        EBHAgent(Uniform(), 16, env.unwrapped.scenario.assumptions, budget=99).play(env)
