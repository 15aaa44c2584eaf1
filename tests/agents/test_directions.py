"""Agents that look below the threshold, or on both sides of it."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest

import bmt_gym
from bmt_agents import Adaptive, EBHAgent, Uniform
from bmt_gym import Assumptions
from bmt_gym.scenarios.loading import load_any
from tests.plain import Greedy, OneBet

BOTH = Assumptions(threshold=3, sigma=1, epsilon=0.02, direction="both")
MEANS = 3 + np.array([0, 1.5, 0, -1.5, 0, 0, -2, 0])
SIDES = ["", "above", "", "below", "", "", "below", ""]


def run(agent, sample, rounds, size):
    """Returns the arms and the values told."""
    rng, told = np.random.default_rng(0), []
    for _ in range(rounds):
        arms = agent.ask(size)
        told.append((arms, sample(rng, arms)))
        agent.tell(*told[-1])
    return map(np.concatenate, zip(*told, strict=True))


def normal(rng, arms):
    return rng.normal(MEANS[arms])


def one_side(values, arms, direction, promised=BOTH):
    side = promised.replace(direction=direction)
    return np.array([bmt_gym.e_values(values[arms == arm], side)[-1] for arm in range(8)])


@pytest.mark.parametrize("size", [1, 60])
@pytest.mark.parametrize(
    ("below", "above"),
    [
        ({"sigma": 1}, {"sigma": 1}),
        ({"bounds": (1, 9)}, {"bounds": (-9, -1)}),
        ({"quantile": 0.35}, {"quantile": 0.65}),  # an arm at 3 has 31% of its ratings below
    ],
)
def test_below_is_the_mirror_image_of_above(below, above, size):
    def ratings(rng, arms):  # with ties on the threshold
        return np.round(normal(rng, arms)).clip(1, 9)

    down = Assumptions(threshold=3, epsilon=0.02, direction="below", **below)
    up = Assumptions(threshold=-3, epsilon=0.02, **above)
    agents = [EBHAgent(Adaptive(), 8, each, budget=360, seed=0) for each in (down, up)]
    arms, _ = run(agents[0], ratings, 360 // size, size)
    same, _ = run(agents[1], lambda *draw: -ratings(*draw), 360 // size, size)
    assert arms.tolist() == same.tolist()
    assert agents[0].log_e_values.tolist() == agents[1].log_e_values.tolist()
    report, mirrored = agents[0].report(), agents[1].report()
    assert report.discoveries == mirrored.discoveries == [3, 6]
    assert report.estimates == pytest.approx(-mirrored.estimates)
    assert set(report.directions) == set(agents[0].directions) == {"", "below"}


@pytest.mark.parametrize("policy", [Adaptive, Greedy])
@pytest.mark.parametrize("size", [1, 100])
def test_a_pickled_agent_finds_each_arm_once_and_names_its_side(policy, size):
    agent, rng = EBHAgent(policy(), 8, BOTH, budget=400), np.random.default_rng(0)
    for step in range(400 // size):
        arms = agent.ask(size)
        agent = pickle.loads(pickle.dumps(agent)) if step < 4 else agent
        agent.tell(arms, normal(rng, arms))
    assert agent.discoveries == [1, 3, 6]
    assert agent.directions.tolist() == agent.report().directions.tolist() == SIDES
    assert agent.view.estimates[[1, 3, 6]] == pytest.approx(MEANS[[1, 3, 6]], abs=1)


@pytest.mark.parametrize("weights", [None, np.arange(1.0, 9)])
@pytest.mark.parametrize("size", range(16, 97, 16))
def test_rules_judge_two_hypotheses_an_arm(size, weights):
    agent = EBHAgent(Uniform(), 8, BOTH, weights=weights)
    arms, values = run(agent, normal, 1, size)
    assert np.bincount(arms).tolist() == [size // 8] * 8
    sides = np.array([one_side(values, arms, side) for side in ("above", "below")])
    assert np.exp(agent.log_e_values) == pytest.approx(sides.max(axis=0) / 2)
    assert one_side(values, arms, "both") == pytest.approx(sides.max(axis=0) / 2)
    doubled = None if weights is None else np.tile(weights, 2)
    found = bmt_gym.ebh(sides.ravel(), weights=doubled).reshape(2, 8)
    assert agent.directions.tolist() == np.select(found, ["above", "below"], "").tolist()
    for name, rule in ("closed-e-bh", bmt_gym.closed_ebh), ("e-holm", bmt_gym.e_holm):
        larger = np.where(sides == sides.max(axis=0), sides, 0).ravel()
        found = rule(larger, weights=doubled).reshape(2, 8)
        expected = np.select(found, ["above", "below"], "")
        assert agent.report(name).directions.tolist() == expected.tolist()


def test_a_unit_counts_once_on_each_side():
    agent, values = EBHAgent(Uniform(), 8, BOTH), np.array([0.5, 0.5, 6, 6, 6])
    agent.tell([0, 0, 1, 1, 1], values, unit=True)
    once = [bmt_gym.e_values([value], BOTH, log=True)[0] for value in (0.5, 6)]
    assert agent.log_e_values[:2] == pytest.approx(once)
    assert agent.view.estimates[:2] == pytest.approx([0.5, 6])


def test_each_copy_of_a_policy_sees_a_plain_test_for_above():
    seen = {}

    class Watcher(Greedy):
        def reset(self, view, rng):
            self.values, self.batches = [], []
            seen[view.mirrored] = view, self

        def expect(self, view, size, cap):
            self.batches.append(size)

        def observe(self, arm, value):
            self.values.append(value)

    agent = EBHAgent(Watcher(), 8, BOTH, groups=range(8), weights=[2] + [1] * 7)
    arms, values = run(agent, normal, 1, 41)
    agent.ask()
    for sign, name, size in (1, "above", 21), (-1, "below", 20):
        view, policy = seen[sign < 0]
        assert (view.assumptions.threshold, view.assumptions.direction) == (3 * sign, "above")
        assert (policy.values, policy.batches) == ((sign * values).tolist(), [size])
        assert view.estimates == pytest.approx(sign * agent.view.estimates)
        weighted = one_side(values, arms, name) * ([16 / 9] + [8 / 9] * 7)
        assert np.exp(view.log_e_values) == pytest.approx(weighted)
        assert view.pending.tolist() == agent.view.pending.tolist()
        assert (view.fdr, view.groups.size) == (0.025, 8)


def test_a_batch_that_a_policy_spoils_is_outstanding_on_neither_side():
    views = []

    class Fragile(Greedy):
        def choose(self, view):
            views.append(view)
            return super().choose(view) if len(views) < 4 else -1

    with pytest.raises(ValueError, match="chosen by Fragile"):
        EBHAgent(Fragile(), 8, BOTH).ask(5)
    assert [view.mirrored for view in views] == [False, True] * 2
    assert not any(view.pending.any() for view in views)


def test_a_best_p_value_keeps_its_side():
    promised = BOTH.replace(epsilon=0)
    agent = EBHAgent(Uniform(), 8, promised, evidence=OneBet, rule="bh")
    while np.exp(agent.view.log_e_values[0]) < 90:  # enough with three others, and not alone
        agent.tell(0, 4)
    for value in [2] * 40:
        if agent.view.log_e_values[0] < 3 or agent.view.estimates[0] > 3:
            agent.tell(0, value)
    assert agent.view.estimates[0] < 3
    assert not agent.discoveries
    agent.tell([1, 2, 3] * 20, [0.0] * 60)
    assert agent.directions[:4].tolist() == ["above", "below", "below", "below"]


@pytest.mark.parametrize(
    ("direction", "margin", "expected"),
    [
        ("both", 0, ["", "above", "below", "below"]),
        ("both", 0.15, ["", "above", "", "below"]),
        ("below", -0.15, ["", "", "", "below"]),
    ],
)
def test_against_a_control_it_agrees_with_analyze(direction, margin, expected):
    terms = {"threshold": margin, "bounds": (0, 1), "epsilon": 0, "direction": direction}
    agent, rates = EBHAgent(Uniform(), 4, Assumptions(**terms), control=0), [0.5, 0.8, 0.4, 0.2]
    arms, clicks = run(
        agent, lambda rng, arms: rng.random(arms.size) < np.take(rates, arms), 1, 5000
    )
    table = bmt_gym.analyze(
        pd.DataFrame({"arm": arms, "y": clicks}), value="y", control="0", **terms
    )
    order = np.argsort(table.names)
    assert agent.directions.tolist() == agent.report().directions.tolist() == expected
    assert agent.log_e_values[1:] == pytest.approx(table.log_e_values[order], rel=1e-3)


def test_what_cannot_take_a_direction_says_so():
    with pytest.raises(ValueError, match="which side it supports"):
        EBHAgent(Uniform(), 2, BOTH).resume([1, 1])
    with pytest.raises(ValueError, match="low < threshold <= high"):
        EBHAgent(Uniform(), 2, BOTH.replace(bounds=(3, 5)))
    with pytest.raises(ValueError, match="a distance"):
        EBHAgent(Uniform(), 2, BOTH.replace(threshold=-1), control=0)
    with pytest.raises(ValueError, match="a stream looks only"):
        load_any("stream-gaussian", assumptions={"direction": "below"})
    policy = Greedy()
    policy.lock = threading.Lock()
    with pytest.raises(ValueError, match="cannot be copied"):
        EBHAgent(policy, 2, BOTH)


def test_only_the_least_favourable_reading_is_no_stray():
    below = Assumptions(threshold=0.5, bounds=(0, 1), epsilon=0, direction="below")
    EBHAgent(Uniform(), 2, below).tell(0, np.inf)
    for promised, value in (below, -np.inf), (below.replace(direction="both"), np.inf):
        with pytest.raises(ValueError, match="outside the bounds"):
            EBHAgent(Uniform(), 2, promised).tell(0, value)


def test_plans_mirror_and_share_the_level():
    clicks = Assumptions(threshold=0.2, bounds=(0, 1), epsilon=0.01)
    misses = Assumptions(threshold=-0.2, bounds=(-1, 0), epsilon=0.01)
    both = clicks.replace(direction="both")
    assert bmt_gym.plan(both, 0.1, 10) == bmt_gym.plan(clicks, 0.1, 20)
    assert bmt_gym.plan(both, -0.1, 10) == bmt_gym.plan(misses, 0.1, 20)
    assert bmt_gym.plan(clicks.replace(direction="below"), 0.1) == bmt_gym.plan(misses, 0.1)
