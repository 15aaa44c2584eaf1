"""When a quantile is tested, it is the truth of a scenario, and the unit of measurement is moot."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions, compare, load_scenario

MEDIAN = Assumptions(threshold=0, epsilon=0.02, quantile=0.5)
SMALL = {
    "n_arms": 8,
    "non_nulls": 2,
    "budget": 2000,
    "stop": "budget",
    "contamination": {"rate": 0},
}


def scenario(**changes):
    return load_scenario("paper", **SMALL | {"assumptions": MEDIAN} | changes)


@pytest.mark.parametrize("quantile", [0.3, 0.5, 0.9])
@pytest.mark.parametrize(
    "world",
    [
        {"noise": {"name": "lognorm", "s": 2}, "effects": 20},
        {"noise": "cauchy", "effects": 5, "scales": {"low": 0.01, "high": 1}},
        {"noise": {"name": "poisson", "mu": 0.7}, "effects": 2},
        {"noise": "bernoulli", "effects": 0.29},
        {"noise": 0, "effects": 1e-9},
        {"effects": 3, "contamination": {"rate": 0.02, "attack": "peeking"}},
    ],
)
def test_the_arms_that_are_found_are_the_non_null_ones(world, quantile):
    result = compare(
        scenario(assumptions=MEDIAN.replace(quantile=quantile), **world), "adaptive", trials=600
    )
    assert result.summaries[0].tpr > 0.97
    assert result.summaries[0].fdr < 0.05
    assert result.cautions == []


@pytest.mark.parametrize("noise", ["expon", "cauchy"])
def test_nulls_sit_on_the_edge(noise):
    promised = MEDIAN.replace(quantile=0.8, threshold=5)
    env = gym.make(
        "bmt_gym/MultipleTesting-v0",
        scenario=scenario(assumptions=promised, noise=noise, non_nulls=0),
    )
    env.reset(seed=0)
    samples = np.array([env.step(0)[4]["sample"] for _ in range(2000)])
    assert np.mean(samples > 5) == pytest.approx(0.2, abs=0.03)


POLICIES = ["adaptive", "learned", "e-process/catoni", "mean-based", "thompson", "ucb/hoeffding"]
BATCHED = ["adaptive", "halving", "informed"]


@pytest.mark.parametrize(
    ("method", "batch_size"),
    [*((name, 1) for name in POLICIES), *((name, 150) for name in BATCHED)],
)
def test_no_policy_depends_on_the_unit(method, batch_size):
    def trials(unit):
        world = scenario(
            assumptions=MEDIAN.replace(threshold=3 * unit),
            effects=unit,
            scales=list(unit * np.geomspace(0.01, 1, 8)),
            contamination={"rate": 0.02, "attack": "both"},
            batch_size=batch_size,
            budget=600,
            stop="all-found",
        )
        return compare(world, method, trials=20).trials

    plain = trials(1.0)
    assert plain["tpr"].mean() > 0.9
    for unit in (1e-6, 1e6):
        pd.testing.assert_frame_equal(trials(unit), plain)


def test_an_agent_follows_its_environment():
    env = gym.make("bmt_gym/MultipleTesting-v0", scenario=scenario(effects=50, scales=10))
    env.reset(seed=0)
    agent = EBHAgent.for_env(Uniform(), env)
    for _ in range(800):
        arm = agent.ask()
        observation, *_, info = env.step(arm)
        agent.tell(arm, info["sample"])
    assert observation in env.observation_space
    report = agent.report()
    assert len(report.discoveries) == 2
    assert report.estimates == pytest.approx(50.0 * report.rejected, abs=10)


def test_a_replay_is_judged_by_its_quantiles(tmp_path):
    votes = {
        "high mean": [-1, -1, 99],
        "high median": [-99, 1, 1],
        "tied": [0, 0, 0],
        "even": [-1, 1],
    }
    rows = [(arm, value) for arm, values in votes.items() for value in values]
    pd.DataFrame(rows, columns=["arm", "value"]).to_csv(tmp_path / "votes.csv", index=False)
    replay = {"file": tmp_path / "votes.csv", "value": "value"}
    world = type(scenario())(replay=replay, assumptions=MEDIAN, budget=3000)
    result = compare(world, "adaptive", trials=50)
    assert result.summaries[0].tpr == 1
    assert result.summaries[0].fdr < 0.05


class Skewed:
    def __init__(self, rng):
        self.means = [1.0, 1.0, 3.0]

    def sample(self, arm, rng):
        return rng.exponential(self.means[arm])


class SkewedWithQuantiles(Skewed):
    def quantiles(self, q):
        return -np.log1p(-q) * np.array(self.means)


class Mistaken(Skewed):
    def quantiles(self, q):
        return [0.01, 0.01, 3]


def test_a_users_bandit_gives_its_quantiles():
    def run(bandit):
        world = type(scenario())(
            bandit=bandit, assumptions=MEDIAN.replace(threshold=0.8), budget=600
        )
        return compare(world, "adaptive", trials=10)

    result = run(SkewedWithQuantiles)
    assert (result.summaries[0].tpr, result.summaries[0].fdr) == (1, 0)
    assert not any("breaks" in note for note in result.cautions)
    assert any("it is given as 0.01" in note for note in run(Mistaken).cautions)
    with pytest.raises(ValueError, match=r"needs a method quantiles\(q\)"):
        run(Skewed)


def test_cautions_and_refusals():
    (note,) = compare(scenario(effects=0.05), "uniform", trials=1).cautions
    assert "below 0.04, in the share of values above the threshold" in note
    with pytest.raises(ValueError, match="give a threshold such as"):
        scenario(noise="bernoulli", effects=0.1, assumptions=MEDIAN.replace(threshold=1))
    with pytest.raises(ValueError, match="no mean"):
        load_scenario("paper", noise="cauchy")
    assert load_scenario("paper", noise="cauchy", assumptions={"quantile": 0.5}).quantile == 0.5
