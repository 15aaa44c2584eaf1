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
        (lambda: EBHAgent(Uniform(), 2, CLICKS, control=0).tell([0], [1], unit=True), "a unit"),
        (lambda: load_scenario("control-clicks", non_nulls=13), "includes the control"),
        (lambda: compare("control-bots", "t-test"), "needs auto"),
        (lambda: gym.make("bmt_gym/MultipleTesting-v0", scenario="control-clicks"), "no scenario"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
