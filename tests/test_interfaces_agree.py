"""Each interface reaches the same e-values and rejections from the same samples."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from bmt_agents import EBHAgent, RankAgent, Uniform
from bmt_gym import (
    Assumptions,
    Rule,
    Scenario,
    analyze,
    compare,
    e_values,
    ebh,
    load_scenario,
    split_observation,
)
from tests.plain import OneBet

SCENARIO = load_scenario("paper", n_arms=8, non_nulls=4, budget=600, stop="budget")
DIRECTIONS = ["above", "below", "both"]
NEVER_FREEZES = Rule(ebh, freezes="never")  # as a table does not
MEANS = np.array([0.5, 0.5, 0.85, 0.15, 0.55])


class Script:
    """An attack that replaces every sample, and so feeds an environment a given history."""

    def __init__(self, values):
        self.values = values

    def __call__(self, history):
        return self.values[len(history.values)]


@pytest.mark.parametrize("evidence", ["auto", "catoni", OneBet])
def test_runner_agent_and_both_environments(evidence):
    method = {"policy": "uniform", "evidence": evidence, "label": "m"}
    history = compare(SCENARIO, method, trials=3).replay("m", 2)
    assert history["discoveries"].iloc[-1] >= 2
    scripted = SCENARIO.replace(contamination={"rate": 1, "attack": Script(history["value"])})
    env = gym.make("bmt_gym/MultipleTesting-v0", scenario=scripted, evidence=evidence)
    envs = gym.make_vec("bmt_gym/MultipleTesting-v0", 2, scenario=scripted, evidence=evidence)
    agent = EBHAgent.for_env(Uniform(), env)
    env.reset(seed=0), envs.reset(seed=0)
    for pull in history.itertuples():
        assert agent.ask() == pull.arm
        agent.tell(pull.arm, pull.value)
        assert agent.log_e_values[pull.arm] == pull.log_e
        assert len(agent.discoveries) == pull.discoveries
        for observation in (env.step(pull.arm)[0], *envs.step([pull.arm] * 2)[0]):
            state = split_observation(observation)
            assert (state.log_e_values == agent.log_e_values.astype(np.float32)).all()
            assert np.flatnonzero(state.rejected).tolist() == agent.discoveries


def on_shares(direction, threshold=0.0):
    return Assumptions(threshold=threshold, bounds=(0, 1), epsilon=0, direction=direction)


def replayed(scenario, evidence="auto"):
    """One trial's pulls, and the discoveries that the runner made from them."""
    result = compare(scenario, {"policy": "uniform", "evidence": evidence, "label": "m"}, trials=2)
    found = result.rejections.query("trial == 1")
    assert len(found) >= 2
    return result.replay("m", 1), found.sort_values("arm")


def assert_same_answer(report, analysis, control=None):
    tested = np.arange(len(report.names)) != control
    assert report.rejected.any()
    assert report.log_e_values[tested] == pytest.approx(analysis.log_e_values)
    assert report.directions[tested].tolist() == analysis.directions.tolist()


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_runner_agent_and_one_arm_in_each_direction(direction):
    scenario = SCENARIO.replace(assumptions=SCENARIO.assumptions.replace(direction=direction))
    history, found = replayed(scenario.replace(effects=1.5))
    agent = EBHAgent(Uniform(), 8, scenario.assumptions, allow_invalid=True)
    for pull in history.itertuples():
        agent.tell(pull.arm, pull.value)
        assert agent.view.log_e_values[pull.arm] == pull.log_e
        assert len(agent.discoveries) == pull.discoveries
    assert agent.discoveries == found["arm"].tolist()
    for arm in np.flatnonzero(~agent.view.rejected):
        alone = e_values(history["value"][history["arm"] == arm], scenario.assumptions, log=True)
        assert agent.log_e_values[arm] == pytest.approx(alone[-1])


@pytest.mark.parametrize("batch_size", [1, 50])
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_runner_and_agent_with_a_control(direction, batch_size):
    assumptions = on_shares(direction)
    terms = {"n_arms": 5, "non_nulls": 2, "effects": 0.35, "control": 0.5, "noise": "bernoulli"}
    scenario = Scenario(**terms, assumptions=assumptions, budget=800, batch_size=batch_size)
    history, found = replayed(scenario)
    agent = EBHAgent(Uniform(), 5, assumptions, control=0, budget=800)
    for _, batch in history.groupby(history.index // batch_size):
        assert agent.ask(batch_size).tolist() == batch["arm"].tolist()
        agent.tell(batch["arm"].to_numpy(), batch["value"].to_numpy())
        assert len(agent.discoveries) == batch["discoveries"].iloc[-1]
    assert agent.discoveries == found["arm"].tolist()


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_agent_and_analyze_with_a_control(direction):
    arms = np.arange(1000) % 5
    values = 1.0 * (np.random.default_rng(0).random(arms.size) < MEANS[arms])
    agent = EBHAgent(Uniform(), 5, on_shares(direction), control=1, margin=0.05)
    agent.tell(arms, values)
    table = pd.DataFrame({"arm": arms, "value": values})
    terms = {"bounds": (0, 1), "epsilon": 0, "direction": direction, "margin": 0.05}
    assert_same_answer(
        agent.report(), analyze(table, value="value", control="1", **terms), control=1
    )


@pytest.mark.parametrize("noise", [{"bounds": (0, 1)}, {"bounds": (0, 1), "sigma": 0.3}])
@pytest.mark.parametrize("direction", ["above", "both"])
def test_agent_and_analyze_with_a_control_units_and_weights(direction, noise):
    rng, weights, units = np.random.default_rng(0), [1, 5, 2, 3, 1], []
    terms = {"epsilon": 0, "direction": direction, **noise}
    options = {"control": 1, "weights": weights, "rule": NEVER_FREEZES}
    agent = EBHAgent(Uniform(), 5, Assumptions(threshold=0, **terms), **options)
    for unit in range(150):  # one unit in three holds both the control and variants
        arms = np.repeat([[0, 1, 2, 3, 4], [1], [0, 2, 3, 4]][unit % 3], 2)
        units.append(pd.DataFrame({"arm": arms, "value": rng.beta(*shapes(arms)), "unit": unit}))
        agent.tell(arms, units[-1]["value"].to_numpy(), unit=True)
    table = pd.concat(units).assign(weight=lambda rows: np.take(weights, rows["arm"]))
    analysis = analyze(table, value="value", control="1", unit="unit", weights="weight", **terms)
    report = agent.report("closed-e-bh")
    tolerance = (
        0.05 if "sigma" in noise else 1e-9
    )  # the search over the common mean starts elsewhere
    assert np.delete(report.log_e_values, 1) == pytest.approx(analysis.log_e_values, abs=tolerance)
    assert np.delete(report.directions, 1).tolist() == analysis.directions.tolist()
    assert 2 in report.discoveries


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_agent_and_analyze_with_units(direction):
    rng, arms = np.random.default_rng(0), np.repeat(np.arange(5), 3)
    agent = EBHAgent(Uniform(), 5, on_shares(direction, 0.5), rule=NEVER_FREEZES)
    units = [pd.DataFrame({"arm": arms, "value": rng.beta(*shapes(arms))}) for _ in range(40)]
    for unit in units:
        agent.tell(arms, unit["value"].to_numpy(), unit=True)
    table = pd.concat(units, keys=range(40), names=["unit"]).reset_index("unit")
    terms = {"threshold": 0.5, "bounds": (0, 1), "epsilon": 0, "direction": direction}
    assert_same_answer(
        agent.report("closed-e-bh"), analyze(table, value="value", unit="unit", **terms)
    )


def shapes(arms):
    return 4 * MEANS[arms], 4 * (1 - MEANS[arms])


@pytest.mark.parametrize(("evidence", "controls"), [("ranks", 4), ("auto", 0), ("auto", 4)])
def test_runner_and_agents_with_blocks(evidence, controls):
    blocks = {"size": 16, "controls": controls}
    scenario = SCENARIO.replace(effects=2.0, blocks=blocks, batch_size=16, budget=480)
    history, found = replayed(scenario, evidence)
    agent = RankAgent(8) if evidence == "ranks" else EBHAgent(Uniform(), 8, scenario.assumptions)
    for _, block in history.groupby("block"):
        wells, controls = block[block["arm"] >= 0], block["value"][block["arm"] < 0].to_numpy()
        told = wells["arm"].to_numpy(), wells["value"].to_numpy()
        agent.tell(*told, controls if evidence == "ranks" else True)
        assert agent.log_e_values[told[0]] == pytest.approx(wells["log_e"].to_numpy())
        assert len(agent.discoveries) == block["discoveries"].iloc[-1]
    assert agent.discoveries == found["arm"].tolist()


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_rank_agent_and_analyze(direction):
    rng, agent, blocks = np.random.default_rng(0), RankAgent(5, direction=direction), []
    while not agent.discoveries:  # an agent then freezes an arm, and a table does not
        members = np.append(rng.permutation(np.arange(8) % 5), [5] * 6)
        values = rng.normal(8 * np.append(MEANS, 0.5)[members]).round(1)
        agent.tell(members[:8], values[:8], values[8:])
        blocks.append(pd.DataFrame({"arm": members, "value": values, "block": len(blocks)}))
    table = pd.concat(blocks).sort_values("arm")
    terms = {"control": "5", "ranks": True, "block": "block", "direction": direction}
    assert_same_answer(agent.report(), analyze(table, value="value", **terms))
