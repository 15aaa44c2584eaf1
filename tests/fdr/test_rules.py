"""Rules and weights, through the agent, `analyze` and `compare`."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import bmt_gym
from bmt_agents import Adaptive, EBHAgent, Uniform

CLEAN = bmt_gym.Assumptions(threshold=0, sigma=1, epsilon=0)
ASSUMED = {"value": "value", "threshold": 0, "sigma": 1, "epsilon": 0}
DENSE = {"n_arms": 60, "non_nulls": 48, "effects": 0.5, "budget": 2400, "stop": "budget"}
RULES = {"e-bh": bmt_gym.ebh, "closed-e-bh": bmt_gym.closed_ebh, "e-holm": bmt_gym.e_holm}


def dense_table(seed, n_arms=200):
    arms = np.tile(np.arange(n_arms), 40)
    values = np.random.default_rng(seed).normal(0.5 * (arms < 0.8 * n_arms))
    return pd.DataFrame({"arm": arms, "value": values})


class Best:
    def __init__(self, size=1):
        self.size = size

    def __call__(self, e_values, fdr):
        return np.isin(np.arange(e_values.size), np.argsort(-e_values)[: self.size])


def test_analyze_finds_three_quarters_of_a_dense_signal():
    found = [bmt_gym.analyze(dense_table(seed), **ASSUMED).rejected for seed in range(20)]
    assert np.mean(found, axis=0)[:160].mean() >= 0.74


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_every_interface_gives_the_same_answer(rule, weighted):
    table = dense_table(0, 60)
    weights = 1.0 + np.arange(60) % 3 if weighted else None
    own = [bmt_gym.e_values(rows, CLEAN)[-1] for _, rows in table.groupby("arm")["value"]]
    expected = np.flatnonzero(RULES[rule](own, weights=weights)).tolist()
    agent = EBHAgent(Uniform(), 60, CLEAN, weights=weights)
    agent.tell(table["arm"], table["value"])
    assert expected
    assert agent.report(rule).discoveries == expected
    assert agent.discoveries == agent.report("e-bh").discoveries
    assert agent.log_e_values == pytest.approx(np.log(own))
    if weighted:
        table["prior"] = pd.Series(weights)  # in each arm's first row alone
    result = bmt_gym.analyze(table, **ASSUMED, rule=rule, weights="prior" if weighted else None)
    assert list(map(int, result.discoveries)) == expected


def test_a_report_carries_along_no_arm_without_evidence_and_splits_no_tie():
    agent = EBHAgent(Uniform(), 40, CLEAN)
    agent.tell(np.repeat(np.arange(39), 50), np.full(39 * 50, 2.0))
    assert bmt_gym.closed_ebh(agent.log_e_values, log=True).all()
    assert agent.report().discoveries == list(range(39))
    assert np.isnan(agent.report().table["estimate"].iloc[-1])
    rule, tied = bmt_gym.fdr.rules.make_rule("closed-e-bh"), np.array([1e9, 1e9, 1e9, 7.0, 7.0, 0])
    for _ in range(20):
        mask = rule.reject(tied, 0.05)
        assert mask[3] == mask[4]
        tied[3:5] *= 1.1


@pytest.mark.parametrize(("merge", "expected"), [("product", [8, 2]), ("mean", [4.5, 1.5])])
def test_weights_apply_to_resumed_evidence(merge, expected):
    agent = EBHAgent(Uniform(), 2, CLEAN, weights=[3, 1])
    agent.resume([8, 2], merge)
    assert np.exp(agent.log_e_values) == pytest.approx(expected)
    assert np.exp(agent.view.log_e_values) == pytest.approx(np.multiply(expected, [1.5, 0.5]))
    agent.tell(0, 1.0)
    fresh = bmt_gym.e_values([1.0], CLEAN)[0]
    assert np.exp(agent.log_e_values[0]) == pytest.approx(
        8 * fresh if merge == "product" else (8 + fresh) / 2
    )


def test_under_e_holm_an_arm_is_measured_until_it_is_enough_alone():
    agent, rng = EBHAgent(Adaptive(), 10, CLEAN, rule="e-holm"), np.random.default_rng(0)
    for _ in range(60):
        arms = agent.ask(8)
        agent.tell(arms, rng.normal(1.0 * (arms < 6)))
        assert agent.discoveries == np.flatnonzero(agent.log_e_values >= np.log(200)).tolist()
    assert agent.report().discoveries == agent.discoveries == list(range(6))


def test_compare_scores_a_rule_at_the_stop():
    own = bmt_gym.Method(policy="uniform", rule={"name": Best, "size": 3}, label="3")
    methods = ["uniform", "uniform/auto/closed-e-bh", own]
    result = bmt_gym.compare("clean", methods, trials=30, **DENSE)
    found = result.trials.groupby("method", sort=False)["true_discoveries"].apply(np.array)
    assert (found.iloc[1] >= found.iloc[0]).all()
    assert found.iloc[1].mean() > found.iloc[0].mean() + 3
    assert (found["3"] == 3).all()
    live, closed, best = (rows for _, rows in result.rejections.groupby("method", sort=False))
    both = closed.merge(live, "left", ["trial", "arm", "pull", "truth"], indicator=True)
    assert (both["_merge"] == "both").sum() == len(live)
    assert set(both["pull"][both["_merge"] != "both"]) == set(best["pull"]) == {2400}
    last = result.replay("uniform/auto/closed-e-bh", 4)["discoveries"].iloc[-1]
    assert last == (closed["trial"] == 4).sum()


@pytest.mark.parametrize("non_nulls", [0, 10, 18])
def test_closed_e_bh_keeps_the_fdr_on_the_worst_nulls(non_nulls):
    """Noise on two points, and outliers on the nulls alone, make the bets nearly fair."""
    worst = {
        "n_arms": 20,
        "non_nulls": non_nulls,
        "effects": 3.0,
        "noise": scipy.stats.bernoulli(0.5),
        "scales": 2.0,
        "contamination": {"rate": 0.1, "attack": "inflate"},
        "assumptions": {"peeking": False},
        "budget": 400,
        "stop": "budget",
    }
    result = bmt_gym.compare("paper", "e-process/auto/closed-e-bh", trials=1000, **worst)
    assert 0 < result.summary["fdr"][0] <= 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "closed"}, "unknown rule"),
        ({"rule": lambda e, fdr: np.flatnonzero(e > 1)}, "True or False for each of 2"),
        ({"rule": Best, "weights": "fine"}, "takes no weights"),
        ({"rule": {"name": Best, "width": 1}}, "cannot make the rule Best"),
        ({"weights": "varies"}, "row 2.*differs from an earlier row of the same arm"),
        ({"weights": "partial"}, "'b' is missing its value .* needs a weight"),
        ({"weights": "negative"}, "is not a weight"),
    ],
)
def test_bad_rules_and_weights_are_named(options, message):
    table = pd.DataFrame({"arm": ["a", "a", "b"], "value": 1.0, "fine": 1, "varies": [1, 2, 1]})
    with pytest.raises(ValueError, match=message):
        bmt_gym.analyze(table.assign(partial=[1, 1, None], negative=-1), **ASSUMED, **options)


def test_e_values_run_as_an_agents_do_and_refuse_what_it_would():
    samples, agent, logs = [0.3, 2.0, -np.inf, 1.0], EBHAgent(Uniform(), 1, CLEAN, 1e-9), []
    for sample in samples:
        agent.tell(0, sample)
        logs.append(agent.log_e_values[0])
    assert bmt_gym.e_values(samples, CLEAN, log=True).tolist() == logs
    with pytest.raises(ValueError, match="would not control the FDR"):
        bmt_gym.e_values(samples, CLEAN, evidence="hoeffding")
    with pytest.raises(ValueError, match="NaN"):
        bmt_gym.e_values([np.nan], CLEAN)


def test_a_plan_goes_on_with_arms_that_only_closed_e_bh_has_found():
    table = dense_table(0, 60)
    closed, live = (
        bmt_gym.analyze(table, **ASSUMED, rule=r, next=60) for r in ("closed-e-bh", "e-bh")
    )
    extra = set(closed.discoveries) - set(live.discoveries)
    assert extra
    assert extra <= set(closed.next)
