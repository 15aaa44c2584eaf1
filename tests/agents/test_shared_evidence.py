"""A user's e-process that sees its whole trial, and so can learn a bet from the other arms."""

import math
import pickle

import gymnasium as gym
import numpy as np
import pytest

from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions, Scenario, check_evidence, compare, e_values

COIN = Assumptions(threshold=0.3, bounds=(0, 1), epsilon=0)
CLICKS = Scenario(
    n_arms=6, non_nulls=3, effects=0.4, noise="bernoulli", assumptions=COIN, budget=300
)


class Pooled:
    """The stake grows with the mean of every arm's earlier values."""

    def reset(self, n_arms, assumptions, rng):
        self.threshold, self.rng = assumptions.threshold, rng
        self.logs, self.gaps, self.counts = np.zeros((3, n_arms))

    def stake(self, arm):
        return min(max(0.5 + 3 * self.gaps.sum() / (self.counts.sum() + 1), 0.1), 1.2)

    def add(self, arm, values):
        gap = values.mean() - self.threshold
        self.logs[arm] += math.log1p(self.stake(arm) * gap)
        self.gaps[arm] += gap
        self.counts[arm] += 1

    def log_e(self, arm):
        return self.logs[arm]


class Random(Pooled):
    def stake(self, arm):
        return self.rng.random()


class FollowsTheOthersDown(Pooled):
    """A negative stake gains on a null that lies below the threshold."""

    def stake(self, arm):
        return np.clip(0.2 + self.gaps.sum() - self.gaps[arm], -0.01, 1)


class MultipliesRows(Pooled):
    def add(self, arm, values):
        for value in values:
            super().add(arm, np.array([value]))


class SharesWealth(Pooled):
    def log_e(self, arm):
        return self.logs.sum()


def by_hand(arms, values, assumptions=COIN):
    """The told arm's log e-value, after each pull."""
    process, logs = Pooled(), []
    process.reset(6, assumptions, None)
    for arm, value in zip(arms, values, strict=True):
        process.add(arm, np.array([value]))
        logs.append(process.log_e(arm))
    return np.array(logs)


def test_each_trial_starts_afresh_and_the_runner_agrees_with_the_agent():
    result = compare(CLICKS, {"policy": "uniform", "evidence": Pooled, "label": "m"}, trials=3)
    history, agent = result.replay("m", 2), EBHAgent(Uniform(), 6, COIN, evidence=Pooled())
    assert history["log_e"].to_numpy() == pytest.approx(by_hand(history["arm"], history["value"]))
    for pull in history.itertuples():
        agent.tell(pull.arm, pull.value)
        assert agent.log_e_values[pull.arm] == pull.log_e
    assert len(agent.discoveries) == history["discoveries"].iloc[-1] >= 2
    assert e_values([1, 0], COIN, evidence=Pooled, log=True) == pytest.approx(
        by_hand([0, 0], [1, 0])
    )


def test_a_rejected_arm_keeps_its_evidence_and_side_but_still_informs_the_others():
    both = COIN.replace(direction="both")
    agent = EBHAgent(Uniform(), 6, both, evidence=Pooled, weights=np.ones(6))
    arms, values = [0] * 100 + [1], [1.0] * 20 + [0.0] * 80 + [1.0]
    for arm, value in zip(arms, values, strict=True):
        agent = pickle.loads(pickle.dumps(agent))
        agent.tell(arm, value)
    logs = by_hand(arms, values)
    assert agent.directions[0] == "above"
    assert agent.view.log_e_values[:2] == pytest.approx([logs[logs > np.log(240)][0], logs[-1]])


def test_each_episode_has_its_own_object_and_a_seed_repeats_its_randomness():
    envs = gym.make_vec("bmt_gym/MultipleTesting-v0", 2, scenario=CLICKS, evidence=Random)

    def stakes(seed):
        envs.reset(seed=seed)
        observations, *_, info = envs.step([0, 0])
        return (np.expm1(observations[:, 0]) / (info["sample"] - 0.3)).tolist()

    assert stakes(0) == stakes(0)
    assert len({round(stake, 5) for stake in stakes(0) + stakes(1) if 0 < stake < 1}) == 4


def test_a_unit_comes_whole_and_only_for_one_arm():
    agent = EBHAgent(Uniform(), 6, COIN, evidence=Pooled)
    agent.tell(2, [1.0, 0.0, 1.0, 1.0], unit=True)
    assert agent.log_e_values[2] == pytest.approx(by_hand([2], [0.75])[0])
    with pytest.raises(ValueError, match="a unit with several arms"):
        agent.tell([0, 1], [1.0, 1.0], unit=True)
    assert agent.view.pulls == 4


@pytest.mark.parametrize("failing_call", [3, 4])
def test_an_error_on_either_side_leaves_no_value_counted_twice(failing_call):
    calls = []

    class Fails(Pooled):
        def add(self, arm, values):
            super().add(arm, values)
            calls.append(arm)
            if len(calls) == failing_call:
                raise RuntimeError("once")

    both = COIN.replace(direction="both")
    agent, twin = (EBHAgent(Uniform(), 6, both, evidence=kind) for kind in (Fails, Pooled))
    agent.tell(0, 1.0)
    with pytest.raises(RuntimeError, match="once"):
        agent.tell(1, 1.0)
    agent.tell(1, 1.0), twin.tell(0, 1.0), twin.tell(1, 1.0)
    assert agent.log_e_values.tolist() == twin.log_e_values.tolist()


def test_valid_evidence_passes_the_check():
    check = check_evidence(Pooled, COIN, trials=20, pulls=2)
    assert check, str(check)


@pytest.mark.parametrize(
    ("evidence", "setting"), [(FollowsTheOthersDown, "low values"), (MultipliesRows, "a unit of")]
)
def test_the_check_finds_faults_that_need_another_arm_or_a_unit(evidence, setting):
    check = check_evidence(evidence, COIN, trials=1, pulls=2)
    assert not check
    assert setting in str(check)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: check_evidence(SharesWealth, COIN, trials=1), "only when that arm gets a sample"),
        (
            lambda: compare(CLICKS, {"policy": "uniform", "evidence": Pooled}, blocks={"size": 4}),
            "cannot run in blocks",
        ),
        (
            lambda: EBHAgent(Uniform(), 2, COIN, evidence={"name": "team", "agents": [Pooled]}),
            "one object for each arm",
        ),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
