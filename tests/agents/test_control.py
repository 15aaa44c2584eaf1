"""Agents and scenarios with a shared control."""

import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions, Scenario, analyze, compare, load_scenario

CLICKS = Assumptions(threshold=0, bounds=(0, 1), epsilon=0)
SPREAD = Assumptions(threshold=0.2, sigma=1, epsilon=0.01)


def test_the_agent_agrees_with_analyze_and_gives_the_control_its_share():
    rng, rates = np.random.default_rng(0), np.array([0.2, 0.2, 0.2, 0.22, 0.18])
    agent, told = EBHAgent(Uniform(), 5, CLICKS, control=2), []
    for size in [1] * 50 + [250] * 7:
        arms = agent.ask(size)
        told.append(pd.DataFrame({"arm": arms, "y": rng.random(size) < rates[arms]}))
        agent.tell(arms, told[-1]["y"])
    assert agent.view.counts == pytest.approx([300, 300, 600, 300, 300], abs=3)
    table = analyze(pd.concat(told), value="y", control="2", bounds=(0, 1), epsilon=0)
    report = agent.report()
    assert np.delete(report.log_e_values, 2) == pytest.approx(table.log_e_values)
    assert np.delete(report.estimates, 2) == pytest.approx(table.estimates)


def test_a_pickled_agent_finds_what_lies_beyond_the_margin():
    rng, means = np.random.default_rng(0), np.array([70, 70.2, 71.5])
    agent = EBHAgent(Uniform(), 3, SPREAD, control=0)
    for _ in range(3):
        agent, arms = pickle.loads(pickle.dumps(agent)), agent.ask(2000)
        agent.tell(arms, rng.normal(means[arms]))
    assert agent.discoveries == agent.report().discoveries == [2]


@pytest.mark.parametrize(
    ("direction", "margin", "found"),
    [
        ("above", 0.5, [4]),
        ("above", -0.5, [2, 3, 4]),
        ("below", 0.5, [1]),
        ("below", -0.5, [1, 2, 3]),
        ("both", 0.5, [1, 4]),
    ],
)
def test_a_margin_has_one_meaning_in_any_direction_and_within_any_bounds(direction, margin, found):
    ratings = Assumptions(threshold=0, bounds=(1, 5), epsilon=0, direction=direction)
    agent = EBHAgent(Uniform(), 5, ratings, control=0, margin=margin)
    rng, effects = np.random.default_rng(0), np.array([0, -1, -0.2, 0.2, 1])
    arms = agent.ask(10_000)
    agent.tell(arms, 1 + rng.binomial(4, (2 + effects[arms]) / 4))
    report = agent.report()
    assert agent.discoveries == report.discoveries == found
    assert (report.lower[found] < effects[found]).all()
    assert (report.upper[found] > effects[found]).all()
    assert {"above": margin, "below": -margin, "both": margin}[direction] in report.thresholds


def test_a_positive_threshold_below_a_control_is_refused_but_a_scenario_keeps_its_meaning():
    below = SPREAD.replace(direction="below")
    with pytest.raises(ValueError, match=r"--margin 0\.2 .*--margin -0\.2 "):
        EBHAgent(Uniform(), 2, below, control=0)
    scenario = Scenario(n_arms=2, effects=[0.5], control=0, budget=6000, assumptions=below)
    assert compare(scenario, "uniform", trials=10).summary["tpr"][0] > 0


def test_nothing_is_rejected_on_an_e_value_that_is_out_of_date():
    agent = EBHAgent(Uniform(), 3, CLICKS, control=0)
    arms = np.repeat([0, 1, 0], [800, 800, 99])
    agent.tell(arms, np.concatenate([np.zeros(800), np.arange(800) < 90, np.ones(99)]))
    assert not agent.discoveries
    assert agent.log_e_values[1] < 0


def test_the_bar_is_that_of_the_variants_alone():
    agent = EBHAgent(Uniform(), 2, CLICKS, control=0)
    while not agent.discoveries:
        assert agent.log_e_values[1] < np.log(20)
        agent.tell([0] * 5 + [1] * 5, [0.0] * 9 + [1.0])
    assert agent.log_e_values[1] >= np.log(20)


def test_weights_move_each_variants_critical_value_and_the_controls_is_ignored():
    agent = EBHAgent(Uniform(), 3, CLICKS, control=1, weights=[9, 1000, 1])
    while not agent.discoveries:
        assert agent.log_e_values[0] < np.log(2 / 0.05 / 1.8)
        agent.tell(np.repeat([0, 1, 2], 10), [1.0] + [0.0] * 19 + [1.0] + [0.0] * 9)
    assert agent.discoveries == [0]
    assert np.log(2 / 0.05 / 1.8) <= agent.log_e_values[0] == pytest.approx(agent.log_e_values[2])


@pytest.mark.parametrize("rule", ["e-bh", "bh"])
def test_a_unit_that_holds_the_control_and_a_variant_keeps_the_fdr(rule):
    """Both have mean 1/2, but whenever the variant reads 1 the control reads 0."""
    rng, false = np.random.default_rng(0), {True: 0, False: 0}
    for unit in [True, False] * 150:
        agent = EBHAgent(Uniform(), 2, CLICKS, fdr=0.1, control=0, rule=rule)
        for value in rng.integers(2, size=60):
            agent.tell([0, 1], [1.0 - value, 1.0 * value], unit=unit)
        false[unit] += bool(agent.discoveries)
    assert false[True] <= 0.1 * 150 < false[False]


HOSTILE = {"contamination": {"rate": 0.05, "attack": "peeking"}, "noise": "bernoulli"}


@pytest.mark.parametrize(("epsilon", "is_kept"), [(0.05, True), (0.01, False)])
def test_the_fdr_holds_against_attacks_on_the_control_if_they_were_promised(epsilon, is_kept):
    promises = CLICKS.replace(epsilon=epsilon)
    terms = {"n_arms": 4, "non_nulls": 0, "effects": 0.1, "control": 0.3, "budget": 4000}
    scenario = Scenario(**terms, **HOSTILE, assumptions=promises, fdr=0.2)
    result = compare(scenario, "uniform/auto/closed-e-bh", trials=40)
    assert (result.summary["fdr"][0] <= 0.2) == is_kept


@pytest.mark.parametrize("policy", ["uniform", "adaptive"])
def test_a_task(policy):
    result = compare("control-clicks", f"{policy}/auto/closed-e-bh", trials=20, budget=12_000)
    assert result.summary["tpr"][0] > 0.25
    assert 0 not in result.rejections["arm"].to_numpy()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: EBHAgent(Uniform(), 3, CLICKS, control=3), "from 0 to 2"),
        (lambda: EBHAgent(Uniform(), 3, SPREAD, control=0, evidence="catoni"), "needs auto"),
        (lambda: EBHAgent(Uniform(), 2, CLICKS, control=0).resume([1, 1]), "cannot resume"),
        (lambda: CLICKS.replace(threshold=-0.005), "threshold=0.*margin="),
        (lambda: EBHAgent(Uniform(), 2, CLICKS.replace(bounds=(1, 5))), "low <= threshold"),
        (lambda: EBHAgent(Uniform(), 2, CLICKS, margin=0.1), "give control="),
        (lambda: EBHAgent(Uniform(), 2, SPREAD, control=0, margin=0.1), "not both"),
        (lambda: EBHAgent(Uniform(), 2, CLICKS, control=0, margin=-1), "differ by over 1"),
        (lambda: EBHAgent(Uniform(), 2, CLICKS, control=0, margin=np.nan), "finite"),
        (lambda: load_scenario("control-clicks", non_nulls=13), "includes the control"),
        (lambda: compare("control-bots", "t-test"), "needs auto"),
        (
            lambda: gym.make("bmt_gym/MultipleTesting-v0", scenario="control-clicks"),
            "use bmt_gym/Shortlist-v0",
        ),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_rare_clicks_are_not_outliers_to_an_estimate():
    assumed = Assumptions(threshold=0, bounds=(0, 1), sigma=0.1, epsilon=0.02)
    agent, arms = EBHAgent(Uniform(), 2, assumed, control=0), np.arange(4000) % 2
    agent.tell(arms, np.arange(4000) % 200 == 101)
    assert agent.report().estimates[1] == pytest.approx(0.01)
