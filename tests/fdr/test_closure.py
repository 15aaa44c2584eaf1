"""Closed e-BH and e-Holm, against their definitions over all subsets."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmt_gym import closed_ebh, e_holm, ebh

levels = st.sampled_from([0.05, 0.125, 0.25, 0.5])
e_value = st.sampled_from([0, 0.5, 1, 2, 4, 8, 16, 20, 64, math.inf]) | st.floats(0, 60)
weighted = st.lists(st.tuples(e_value, st.sampled_from([0.1, 1, 1, 3, 20])), min_size=1, max_size=7)


def set_means(e_values, weights):
    sets = np.array(list(itertools.product([False, True], repeat=len(e_values))))[1:]
    return sets, np.where(sets, e_values * weights, 0).sum(axis=1) / (sets @ weights)


def is_allowed(mask, e_values, weights, fdr):
    sets, means = set_means(e_values, weights)
    return (means * (1 + 1e-12) >= (sets & mask).sum(axis=1) / (fdr * max(mask.sum(), 1))).all()


@given(st.lists(e_value, min_size=1, max_size=7), levels)
def test_closed_ebh_is_the_largest_of_all_allowed_sets(e_values, fdr):
    e_values, ones = np.array(e_values, float), np.ones(len(e_values))
    sets = set_means(e_values, ones)[0]
    largest = max((s.sum() for s in sets if is_allowed(s, e_values, ones, fdr)), default=0)
    mask = closed_ebh(e_values, fdr)
    assert mask.sum() == largest
    assert is_allowed(mask, e_values, ones, fdr)
    assert e_values[mask].min(initial=math.inf) >= e_values[~mask].max(initial=0)


@pytest.mark.parametrize("seed", range(30))
def test_closed_ebh_skips_no_size_that_is_allowed(seed):
    rng = np.random.default_rng(seed)
    rising = np.sort(np.exp(rng.normal(rng.uniform(1, 5), rng.uniform(0.2, 3), 150)))

    def allowed(size):
        inside, outside, shared = rising[-size:], rising[:-size], np.arange(1, size + 1)
        means = shared / (size * 0.05)
        deficits = np.maximum(means[:, None] - outside, 0).sum(axis=1)
        return (inside.cumsum() >= shared * means + deficits).all()

    assert closed_ebh(rising).sum() == max(filter(allowed, range(1, 151)), default=0)


@given(weighted, levels)
def test_weighted_closed_ebh_is_the_largest_allowed_set_of_the_highest_products(arms, fdr):
    e_values, weights = np.array(arms).T
    mask = closed_ebh(e_values, fdr, weights=weights)
    assert is_allowed(mask, e_values, weights, fdr)
    assert mask[ebh(e_values, fdr, weights=weights)].all()
    products = e_values * weights
    for least in products[~mask]:
        assert not is_allowed(products >= least * (1 - 1e-9), e_values, weights, fdr)


@pytest.mark.parametrize("seed", range(30))
def test_weighted_closed_ebh_skips_no_size_that_is_allowed(seed):
    rng = np.random.default_rng(seed)
    e_values = np.exp(rng.normal(rng.uniform(2, 6), rng.uniform(0.2, 3), 150))
    weights = rng.lognormal(0, rng.uniform(0.1, 2), 150)
    order = np.argsort(-e_values * weights)

    def allowed(size):
        levels = np.arange(1, size + 1)[:, None] / (size * 0.05)
        terms = (weights * (e_values - levels))[:, order]
        inside = np.sort(terms[:, :size]).cumsum(axis=1).diagonal()
        return (inside + terms[:, size:].clip(max=0).sum(axis=1) >= 0).all()

    largest = max(filter(allowed, range(1, 151)), default=0)
    assert closed_ebh(e_values, weights=weights).sum() == largest
    assert (closed_ebh(e_values, weights=np.ones(150)) == closed_ebh(e_values)).all()


def test_helpful_weights_add_discoveries():
    rng, is_real = np.random.default_rng(0), np.arange(200) < 160
    e_values = np.exp(np.where(is_real, rng.normal(4.5, 2.5, 200), rng.normal(-1, 1, 200)))
    assert closed_ebh(e_values, weights=1 + 2 * is_real).sum() > closed_ebh(e_values).sum()


@given(weighted, levels, st.booleans())
def test_e_holm_rejects_the_arms_whose_every_set_is_rejected(arms, level, with_weights):
    e_values, weights = np.array(arms).T
    sets, means = set_means(e_values, weights if with_weights else np.ones(weights.size))
    expected = [(means[members] * (1 + 1e-13) >= 1 / level).all() for members in sets.T]
    assert e_holm(e_values, level, weights=weights if with_weights else None).tolist() == expected


@pytest.mark.parametrize("rule", [closed_ebh, e_holm])
def test_a_heavy_weight_on_a_null_does_not_lower_its_bar(rule):
    """A null reaches 5 a fifth of the time, so to reject it there would give an FDR of 0.1."""
    e_values, weights = np.array([5.1, math.inf]), np.array([1.999, 0.001])
    assert closed_ebh(e_values * weights)[0]
    assert rule(e_values, weights=weights).tolist() == [False, True]


@pytest.mark.parametrize("rule", [ebh, closed_ebh, e_holm])
def test_labels_logs_and_bad_input(rule):
    e_values = pd.Series({"a": 30.0, "b": 0.0})
    assert rule(e_values, weights={"b": 0, "a": 7}).to_dict() == {"a": True, "b": False}
    assert rule([1e6, 0], log=True).tolist() == [True, False]
    assert rule([]).size == 0
    for weights, message in [([1], "need 2"), ([1, -1], "at least 0"), ([0, 0], "not all 0")]:
        with pytest.raises(ValueError, match=message):
            rule([1, 1], weights=weights)
    with pytest.raises(ValueError, match="NaN"):
        rule([1, math.nan])
    with pytest.raises(ValueError, match="between 0 and 1"):
        rule([1, 2], 0)
