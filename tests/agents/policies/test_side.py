"""How policies use features and groups."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bmt_agents import Adaptive, EBHAgent
from bmt_agents.policies.side import EffectSize, FeatureModel
from bmt_gym import Assumptions, compare, load_scenario
from bmt_gym.core.covariates import Covariates
from bmt_gym.core.features.candidates import Features, Forest, Regions

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
SEEN = np.arange(600) < 400


def forecast(truth, **side):
    """From sure labels on some arms, for the others."""
    model = FeatureModel(Covariates.of(600, **side), np.random.default_rng(0))
    return model.update(np.where(truth, 10.0, -10.0) * SEEN, steps=12).log_odds[~SEEN]


def auc(scores, truth):
    return (scores[truth[~SEEN], None] > scores[~truth[~SEEN]]).mean()


@pytest.mark.parametrize(
    "truth",
    [X @ [1, -1, 1] > 2.3, np.abs(np.abs(X[:, 0]) - 1) + np.abs(X[:, 1]) < 0.55],
    ids=["slope", "two bumps"],
)
@pytest.mark.parametrize("useless", [0, 400])
def test_the_model_finds_structure_among_useless_columns(truth, useless):
    features = np.hstack([np.random.default_rng(1).normal(size=(600, useless)), X])
    assert auc(forecast(truth, features=features), truth) > 0.85


def test_the_model_finds_the_grouping_that_matters():
    groups = np.random.default_rng(2).integers(30, size=(600, 2))
    truth = groups[:, 1] < 3
    assert auc(forecast(truth, features=X, groups=groups), truth) > 0.99


@pytest.mark.parametrize("columns", [3, 1000])
def test_useless_features_get_little_weight(columns):
    rng = np.random.default_rng(3)
    spreads = [
        forecast(rng.random(600) < 0.08, features=rng.normal(size=(600, columns))).std()
        for _ in range(5)
    ]
    assert np.median(spreads) < 0.25


def test_scales_constants_and_copies_change_nothing():
    truth = X[:, 0] > 1.3
    odd = np.column_stack([X * [1e-200, 1e200, 1] + [0, 0, 1e6], np.full(600, 0.1), -3 * X[:, 1]])
    assert forecast(truth, features=odd) == pytest.approx(forecast(truth, features=X), abs=1e-5)
    assert auc(forecast(truth, features=np.exp(8 * X)), truth) > 0.97


def test_regions_give_the_exact_posterior_of_a_grouping():
    groups, ratios = np.array([0, 0, 0, 1, 1]), np.array([30.0, 4.0, 1.0, 0.2, 0.5])
    regions = Regions(Forest.of_groups(groups))
    jumps = regions.work.jumps.copy()
    regions.update(ratios, -2.0)
    rates, sizes = regions.work.rates, np.array([3, 2]) ** Features.region_size
    moves = [np.eye(rates.size) + hazard * jumps for hazard in sizes / sizes.sum()]
    for arm, group in enumerate(groups):
        others = 1 + np.outer(np.where(np.arange(5) == arm, 0, ratios - 1), rates)
        first, second = (others[groups == each].prod(axis=0) for each in (0, 1))
        joint = np.einsum("r,ra,rb,a,b->ab", (1 - rates) ** 2, *moves, first, second)
        expected = joint.sum(axis=1 - group) @ rates / joint.sum()
        assert regions.probabilities[arm] == pytest.approx(expected)


@pytest.mark.parametrize("effect", [0.4, 3.0])
def test_the_size_of_effects_is_learned(effect):
    truth, counts, size = np.arange(600) < 40, np.full(600, 200.0), EffectSize()
    totals = np.random.default_rng(4).normal(effect * truth * counts, counts**0.5)
    model = FeatureModel(Covariates.of(600), RNG)
    for _ in range(10):
        logs = size.log_ratios(totals, counts)
        size.learn(totals, counts, model.update(logs).chances(logs))
    assert size.usual == pytest.approx(effect, rel=0.15)


@settings(max_examples=40)
@given(st.integers(1, 60), st.integers(0, 70), st.integers(1, 9), st.floats(0, 1e9), st.integers(0))
def test_any_side_and_any_evidence_give_a_finite_forecast(n_arms, width, levels, size, seed):
    rng = np.random.default_rng(seed)
    features, groups = rng.integers(levels, size=(n_arms, width)), rng.integers(levels, size=n_arms)
    model = FeatureModel(Covariates.of(n_arms, features, groups), rng)
    for shift in (-1, 0, 2, 2):
        result = model.update(size * (rng.normal(size=n_arms) + shift), steps=3)
        assert np.isfinite([*result.log_odds, *result.doubt, result.usual]).all()


@pytest.mark.parametrize("name", ["grouped", "linear", "landscape"])
def test_adaptive_needs_under_half_the_pulls(name):
    (summary,) = compare(name, "adaptive", trials=25).summaries
    assert summary.pulls_to_target < 3600  # about 8,000 with no side information


@pytest.mark.parametrize(
    "changes",
    [
        {"effects": 30},
        {"effects": 0.15, "contamination": {"rate": 0}, "assumptions": {"epsilon": 0}},
        {"effects": 1.3, "contamination": {"attack": "mimic"}},
    ],
    ids=["huge", "tiny", "attacked"],
)
def test_unusual_effects_are_found_as_soon_with_features(changes):
    scenario = load_scenario("linear", n_arms=100, non_nulls=5, budget=10**6, **changes)
    guided, plain = (
        compare(each, "adaptive", trials=30).trials["pulls"].mean()
        for each in (scenario, scenario.replace(structure=None))
    )
    assert guided < 1.1 * plain


def test_useless_features_cost_little():
    scenario = load_scenario("useless-features", n_arms=300, budget=3000, stop="budget")
    tprs = [
        compare(each, "adaptive", trials=60).summaries[0].tpr
        for each in (scenario, scenario.replace(structure=None))
    ]
    assert tprs[0] > tprs[1] - 0.03


@pytest.mark.parametrize("policy", ["adaptive", "informed"])
def test_features_help_in_rounds(policy):
    scenario = load_scenario("linear", n_arms=400, budget=2000, batch_size=400, stop="budget")
    with_side, without = (
        compare(each, policy, trials=20).summaries[0].tpr
        for each in (scenario, scenario.replace(structure=None))
    )
    assert with_side > without + 0.1


def test_outliers_in_a_thin_first_round_do_not_hide_the_features():
    changes = {"n_arms": 500, "non_nulls": 15, "budget": 1600, "batch_size": 400, "stop": "budget"}
    ours, informed = compare("linear", ["adaptive", "informed"], trials=25, **changes).summaries
    assert ours.tpr > 0.8 * informed.tpr


def test_misleading_features_shut_no_arm_out_and_a_copy_carries_on_alike():
    means = 1.5 * (X[:200, 0] > 1.3)
    means[X[:200, 0].argmin()] = 1.5
    noise = np.random.default_rng(5).normal(size=2000)
    agent = EBHAgent(
        Adaptive(), 200, Assumptions(threshold=0, sigma=1, epsilon=0), features=X[:200]
    )

    def carry_on(agent, draws):
        for draw in draws:
            agent.tell(arm := agent.ask(), means[arm] + draw)
        return agent.view.counts.tolist()

    carry_on(agent, noise[:100])
    twins = pickle.loads(pickle.dumps(agent)), copy.copy(agent)
    counts = carry_on(agent, noise[100:])
    assert all(carry_on(twin, noise[100:]) == counts for twin in twins)
    assert set(agent.discoveries) >= set(np.flatnonzero(means))
