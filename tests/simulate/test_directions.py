"""Scenarios, comparisons and environments with effects below the threshold, or on both sides."""

import gymnasium as gym
import numpy as np
import pytest

import bmt_gym
from bmt_agents import EBHAgent, Uniform
from bmt_gym import compare, load_scenario, split_observation
from bmt_gym.scenarios.instances import draw_instances
from tests.plain import OneBet

BELOW, BOTH = {"direction": "below"}, {"direction": "both"}


class Spread:
    means = np.array([-2, -1.5, 0, 0, 1.5])

    def __init__(self, rng):
        pass

    def sample(self, arm, rng):
        return self.means[arm] + rng.normal()


class Contrary(OneBet):
    """Gathers evidence for the wrong side."""

    def update(self, value):
        return super().update(-value)


def draw(scenario, **changes):
    scenario = load_scenario(scenario, **changes)
    return draw_instances(scenario, np.random.default_rng(0), 200).arms


def test_effects_go_to_the_sides_that_are_tested():
    assert set(draw("paper", assumptions=BELOW, null_effects=-0.5)["mean"].ravel()) == {-1, 0.5}
    assert set(draw("paper", assumptions=BELOW, effects=-1)["mean"].ravel()) == {-1, 0}
    assert set(draw("paper", assumptions=BOTH, effects=[2, -1])["mean"].ravel()) == {-1, 0, 2}
    for changes, share in [
        ({}, 0.5),
        ({"share_below": 0.2}, 0.2),
        ({"effects": {"low": -3, "high": 1}}, 0.75),
    ]:
        arms = draw("two-sided", **changes)
        found = arms[arms["non_null"]]
        assert found["below"].tolist() == (found["mean"] < 0).tolist()
        assert found["below"].mean() == pytest.approx(share, abs=0.04)
    beside = draw("two-sided", control=10, assumptions={"threshold": 0.5})
    assert set(beside["mean"][:, 1:].ravel()) == {8.5, 9.5, 10.5, 11.5}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"effects": -1}, "direction 'both'"),
        ({"effects": [1, -1], "assumptions": BELOW}, "direction 'both'"),
        ({"effects": [1, 0], "assumptions": BOTH}, "null_effects are for the rest"),
        ({"share_below": 0.5}, "share_below needs"),
        ({"null_effects": -1, "assumptions": BOTH}, "a lower arm is non-null"),
        ({"blocks": {"size": 10}, "assumptions": BELOW}, "only for the direction 'above'"),
        ({"noise": "bernoulli", "effects": 0.5, "assumptions": BOTH}, "from 0 to 1"),
    ],
)
def test_a_scenario_that_contradicts_its_direction_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        load_scenario("paper", **changes)


def test_a_manifest_names_a_direction_only_if_it_is_not_the_usual_one():
    usual = load_scenario("paper").model_dump()
    assert "direction" not in usual["assumptions"]
    assert "share_below" not in usual
    assert load_scenario("two-sided").model_dump()["assumptions"]["direction"] == "both"


@pytest.mark.parametrize("attack", ["both", "peeking"])
def test_attacks_hide_each_effect_and_push_nulls_both_ways(attack):
    terms = {
        "n_arms": 24,
        "non_nulls": 6,
        "effects": [1, -1] * 3,
        "budget": 12_000,
        "stop": "budget",
    }
    corruption = {"rate": 0.2, "attack": attack}
    result = compare(
        "two-sided", "uniform/t-test/final-bh", trials=1, contamination=corruption, **terms
    )
    pushes = []
    for _, values in result.replay(next(iter(result.methods)), 0).groupby("arm")["value"]:
        (outlier,), clean = set(values[values.abs() == 1000]), values[values.abs() < 1000]
        assert clean.size == pytest.approx(400, abs=40)
        # A peek takes the values that lie furthest from its outlier, which shifts the rest by 0.35.
        mean = clean.mean() - np.sign(outlier) * 0.35 * (attack == "peeking")
        assert mean == pytest.approx(round(mean), abs=0.2)
        pushes.append((round(mean), outlier))
    assert set(pushes) == {(1, -1000), (-1, 1000), (0, 1000), (0, -1000)}


@pytest.mark.parametrize("rule", ["e-bh", "closed-e-bh"])
def test_a_discovery_on_the_wrong_side_is_false(rule):
    method = {"policy": "uniform", "evidence": Contrary, "rule": rule}
    terms = {"n_arms": 2, "non_nulls": 2, "effects": [2, -2], "budget": 100, "contamination": None}
    result = compare("two-sided", method, trials=5, **terms)
    assert result.summary[["tpr", "fdr"]].to_numpy().tolist() == [[0, 1]]
    assert result.rejections["direction"].value_counts().tolist() == [5, 5]


@pytest.mark.parametrize("rule", ["e-bh", "closed-e-bh", "e-holm"])
@pytest.mark.parametrize("non_nulls", [0, 1])
def test_the_level_is_shared_by_two_sides_of_a_null_that_uses_it_all(rule, non_nulls):
    """A quarter of the time, three tosses of a coin give one side an e-value of 8, over 2K/δ."""

    class AllIn:
        def __init__(self, assumptions):
            self.log_e = 0.0

        def update(self, value):
            self.log_e += np.log(2 if value > 0 else 1e-300)
            return self.log_e

    coin = {"name": "uniform", "loc": -1, "scale": 2}
    terms = {"n_arms": 1, "non_nulls": non_nulls, "effects": 1e-9, "noise": coin, "budget": 6}
    method = {"policy": "uniform", "evidence": AllIn, "rule": rule}
    result = compare("two-sided", method, trials=2000, fdr=0.26, contamination=None, **terms)
    assert result.summaries[0].fdr == pytest.approx(0.25 / (1 + non_nulls), abs=0.03)


@pytest.mark.parametrize("attack", ["inflate", "peeking", "mimic"])
def test_the_fdr_holds_under_attack_with_effects_too_small_to_place(attack):
    terms = {"n_arms": 10, "non_nulls": 4, "effects": [2, -2, 0.01, -0.01], "budget": 600}
    corruption = {"rate": 0.05, "attack": attack}
    result = compare(
        "two-sided", "adaptive", trials=200, fdr=0.2, contamination=corruption, **terms
    )
    assert result.summaries[0].fdr < 0.2
    assert result.summaries[0].tpr == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    "policy",
    ["adaptive", "learned", "e-process", "mean-based", "ucb", "thompson", "halving", "informed"],
)
@pytest.mark.parametrize("batch_size", [1, 100])
def test_every_policy_finds_effects_on_both_sides(policy, batch_size):
    terms = {"n_arms": 20, "non_nulls": 4, "effects": [2, -2] * 2, "contamination": None}
    result = compare("two-sided", policy, trials=10, budget=1000, batch_size=batch_size, **terms)
    assert result.summaries[0].tpr > 0.9


def test_a_control_has_effects_beyond_its_margin_on_each_side():
    clicks = {"threshold": 0.05, "sigma": None, "bounds": (0, 1), "epsilon": 0}
    arms = {"n_arms": 5, "non_nulls": 2, "effects": [0.3, -0.3], "null_effects": -0.05}
    terms = {"noise": "bernoulli", "control": 0.5, "contamination": None, "budget": 2000}
    result = compare("two-sided", "informed", trials=10, assumptions=clicks, **arms, **terms)
    assert result.summaries[0].tpr == 1
    assert result.rejections.query("truth")["direction"].value_counts().tolist() == [10, 10]


def test_below_takes_as_many_pulls_as_above_under_a_mirrored_attack():
    attack = {"contamination": {"attack": "peeking"}, "n_arms": 20, "non_nulls": 2, "trials": 1000}
    above, below = (
        compare("two-sided", "adaptive", assumptions={"direction": side}, **attack).trials["pulls"]
        for side in ("above", "below")
    )
    assert below.mean() == pytest.approx(above.mean(), abs=4 * np.hypot(above.sem(), below.sem()))


def test_rounds_go_to_the_side_that_has_the_effects():
    terms = {"non_nulls": 10, "effects": 1.2, "budget": 1000, "batch_size": 500, "trials": 40}
    terms |= {"contamination": None}
    both = compare("two-sided", "adaptive", share_below=1, **terms).summaries[0]
    known = compare("two-sided", "adaptive", assumptions=BELOW, fdr=0.025, **terms).summaries[0]
    assert both.tpr > known.tpr - 0.08 > 0.5


@pytest.mark.parametrize("quantile", [None, 0.5])
@pytest.mark.parametrize(("direction", "names"), [("below", "c"), ("both", "ac")])
def test_a_replay_knows_each_arms_side(tmp_path, direction, names, quantile):
    values = {"a": [2, 2, 2, -1], "b": [-1, 0, 0, 1], "c": [1, -2, -2, -2]}
    rows = [f"{name},{value}" for name, own in values.items() for value in own]
    (file := tmp_path / "arms.csv").write_text("\n".join(["arm,y", *rows]))
    promised = {"threshold": 0, "sigma": 1.4, "epsilon": 0, "quantile": quantile}
    replay, promised = {"file": file, "value": "y"}, promised | {"direction": direction}
    scenario = bmt_gym.Scenario(replay=replay, assumptions=promised, budget=1500)
    found = compare(scenario, "uniform", trials=10).rejections.query("truth")
    sides = {"a": "above", "c": "below"}
    assert found.value_counts(["name", "direction"]).to_dict() == {(n, sides[n]): 10 for n in names}


@pytest.mark.parametrize(("direction", "found"), [("below", [0, 1]), ("both", [0, 1, 4])])
def test_an_environment_rewards_and_shows_what_an_agent_finds(direction, found):
    promised = {"threshold": 0, "sigma": 1, "epsilon": 0.02, "direction": direction}
    terms = {"assumptions": promised, "budget": 500, "stop": "all-found"}
    env = gym.make("bmt_gym/MultipleTesting-v0", scenario=Spread, **terms)
    agent = EBHAgent.for_env(Uniform(), env)
    env.reset(seed=0)
    over, total = False, 0.0
    while not over:
        observation, reward, over, _, info = env.step(arm := agent.ask())
        agent.tell(arm, info["sample"])
        total += reward
    assert np.flatnonzero(info["rejected"]).tolist() == agent.discoveries == found
    assert total == pytest.approx(1 - agent.view.pulls / 500)
    assert env.unwrapped.below[0, found].tolist() == (Spread.means[found] < 0).tolist()
    shown = split_observation(observation)
    assert shown.log_e_values == pytest.approx(agent.view.log_e_values)
    assert shown.estimates[found] == pytest.approx(np.abs(agent.view.estimates[found]))


def test_a_study_sweeps_the_direction(tmp_path):
    (file := tmp_path / "study.toml").write_text(
        """
        methods = ["uniform"]
        trials = 5
        [[scenarios]]
        base = "two-sided"
        set = { effects = 3 }
        sweep = { "assumptions.direction" = ["above", "below", "both"] }
        """
    )
    study = bmt_gym.run_study(file, tmp_path / "out")
    assert study.summary["tpr"].tolist() == [1, 1, 1]
    sides = study.rejections.groupby("scenario", sort=False, observed=True)["direction"].nunique()
    assert sides.tolist() == [0, 1, 2]


def test_check_evidence_looks_at_each_side():
    class Careless(OneBet):
        def __init__(self, assumptions):
            super().__init__(assumptions.replace(threshold=-1))  # too low only for "below"

    promised = bmt_gym.Assumptions(threshold=-1, sigma=1, epsilon=0)
    assert bmt_gym.check_evidence(Careless, promised, trials=5, pulls=10)
    check = bmt_gym.check_evidence(Careless, promised.replace(**BOTH), trials=5, pulls=10)
    assert not check
    assert {case.name.partition(":")[0] for case in check.cases} == {"above", "below"}
