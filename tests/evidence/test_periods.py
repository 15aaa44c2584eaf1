"""The joint test by periods against its definition, and under drift with a changing split."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from bmt_gym import NoiseAssumptions
from bmt_gym.evidence.bets import Bets
from bmt_gym.evidence.joint.mixing import STAKES
from bmt_gym.evidence.joint.tables import loaded, loaded_by_periods, log_e_values, lower_bounds
from bmt_gym.io.measurements import Measurements
from tests.evidence.test_joint import ASSUMED, CLICKS

ASSUMPTIONS = ASSUMED | {"heavy, clean": NoiseAssumptions(sigma=0.5, epsilon=0, moment=1.5)}
every_kind = pytest.mark.parametrize("name", ASSUMPTIONS)


def load(assumptions, values, counts, pooled=False):
    """The two broadcast to the axes group, period and entry."""
    values, counts = np.broadcast_arrays(np.array(values, float), np.array(counts, float))
    n_groups, n_periods, n_entries = values.shape
    cells = np.repeat(np.arange(n_groups * n_periods), n_entries)
    entries = values.ravel(), counts.ravel()
    if pooled:
        return loaded(Measurements.of([""] * n_groups, cells // n_periods, *entries), assumptions)
    table = Measurements.of([""] * (n_groups * n_periods), cells, *entries)
    groups, periods = np.divmod(np.arange(n_groups * n_periods), n_periods)
    return loaded_by_periods(table, groups, periods, n_groups, assumptions)


def log_e(assumptions, values, counts, margin=0.0):
    return log_e_values(load(assumptions, values, counts), [0], 1, margin)[0]


def clicks(hits, sizes):
    return np.stack(np.broadcast_arrays(np.subtract(sizes, hits), hits), axis=-1)


def log_wealth(bets, assumptions, values, counts, ratio, means):
    """For each of `means` and each bet: one side's, before its reserve. Values lie in [0, 1]."""
    table, values, counts = bets.bets, values[counts > 0], counts[counts > 0]
    if assumptions.bounds:
        slope = 1 if assumptions.peeking else 1 - assumptions.epsilon
        stakes, most = ratio * table["linear"] / slope, assumptions.epsilon + slope * means[:, None]
        factors = (1 + stakes * (values[:, None, None] - most)) * (stakes * most < 1)
    else:
        chosen = np.arange(table.size)
        if assumptions.epsilon == 0:
            chosen = np.searchsorted(-table["start"], -table["start"] / ratio, side="right") - 1
        used = Bets(*(table[name][chosen] for name in Bets._fields))
        whole = used.factors((values[:, None] - means) / assumptions.scale, assumptions.moment)
        factors = 1 + ratio * table["linear"] / used.linear * (whole - 1)
    with np.errstate(divide="ignore"):
        return np.tensordot(counts, np.log(np.maximum(factors, 0)), 1)


def by_definition(assumptions, values, counts, margin):
    """With each infimum taken over a dense grid, which can only overstate it."""
    test, means = load(assumptions, values, counts), 0.5 + np.sinh(np.linspace(-9, 9, 6001)) / 4
    terms = test.log_weights.copy()
    for period in range(counts.shape[1]):
        sizes, log_f = counts[:, period].sum(axis=1), 0
        reserve = min(sizes.min() ** -0.5, 0.5)
        sides = (values[0, period], means + margin), (1 - values[1, period], 1 - means)
        for (own, against), weights, size in zip(sides, counts[:, period], sizes, strict=True):
            logs = log_wealth(test.bets, assumptions, own, weights, sizes.min() / size, against)
            log_f += np.logaddexp(np.log(reserve), np.log1p(-reserve) + logs)
        terms[:-1] += log_f.min(axis=0)
    return special.logsumexp(terms)


@pytest.mark.parametrize("name", [name for name in ASSUMPTIONS if name != "sub-Gaussian"])
@settings(max_examples=12)
@given(
    sizes=st.tuples(*[st.sampled_from([0.3, 1, 5, 60, 3000])] * 4),
    rates=st.tuples(*[st.sampled_from([0.0, 0.02, 0.3, 0.6, 1.0])] * 4),
    margin=st.sampled_from([0.0, 0.07, -0.13]),
)
def test_it_is_just_below_a_dense_minimum(name, sizes, rates, margin):
    counts = clicks(np.multiply(sizes, rates), sizes).reshape(2, 2, 2)
    terms = ASSUMPTIONS[name], np.broadcast_to([0.0, 1], counts.shape), counts, margin
    least = by_definition(*terms)
    assert least - 0.1 - 0.02 * abs(least) <= log_e(*terms) <= least + 1e-9


@pytest.mark.parametrize("name", ["bounded", "variance", "corrupt"])
@pytest.mark.parametrize("size", [20, 140])
def test_so_it_is_for_spread_values_and_outliers(name, size):
    assumptions, rng = ASSUMPTIONS[name], np.random.default_rng(size)
    values = np.array([rng.beta(5, 2, (1, size)), rng.beta(2, 5, (1, size))])
    if assumptions.epsilon:
        values[:, 0, 0] = -1e9, 1e4
    terms = assumptions, values, np.ones(values.shape) * [[[1]], [[3]]], 0.0
    least = by_definition(*terms)
    assert 0.85 * least - 0.3 <= log_e(*terms) <= least + 1e-9


def test_sub_gaussian_bets_are_the_product_at_any_theta():
    test = load(ASSUMPTIONS["sub-Gaussian"], [[[0.9]], [[0.4]]], [[[30]], [[90]]]).first
    z = (np.array([0.9 - 0.1, -0.4]) + np.array([-7, 7])) / 0.5
    stakes = STAKES[:, None] * [1, 1 / 3]
    expected = special.logsumexp(test.log_weights + (stakes * (z - stakes / 2)) @ [30, 90])
    assert log_e_values(test, [0], 1, 0.1)[0] == pytest.approx(expected, abs=0.01)


def outcomes(assumptions, sizes, values, pooled=False):
    """E for every count of each cell's second value. Cells go by group, and then by period."""
    hits = [list(itertools.product(*(range(n + 1) for n in group))) for group in sizes]
    counts = np.concatenate([clicks(np.array(h), n) for h, n in zip(hits, sizes, strict=True)])
    values = np.repeat(values, [len(h) for h in hits], axis=0)[:, None]
    arms, controls = np.divmod(np.arange(len(hits[0]) * len(hits[1])), len(hits[1]))
    test = load(assumptions, values, counts, pooled)
    return np.exp(log_e_values(test, arms, len(hits[0]) + controls, 0.0)).reshape(
        np.ravel(sizes) + 1
    )


def chances(size, rate):
    return stats.binom.pmf(np.arange(size + 1), size, rate)


def best_expectation(assumptions, pooled):
    """What one can expect who sees a period, and then stops or picks the next one's split."""
    epsilon, values, best = assumptions.epsilon, [[0, 1], [0, 1]], 0
    alone = outcomes(assumptions, [[1], [16]], values, pooled)
    splits = [(16, 1), (4, 4)]
    ahead = [outcomes(assumptions, [[1, n], [16, m]], values, pooled) for n, m in splits]
    for first, second in itertools.product((0.02, 0.2, 0.5, 0.98), repeat=2):
        options = [
            np.einsum("aicj,i,j", e, chances(n, second + epsilon), chances(m, second - epsilon))
            for e, (n, m) in zip(ahead, splits, strict=True)
        ]
        later = np.max([alone, *options], axis=0)
        best = max(best, chances(1, first + epsilon) @ later @ chances(16, first - epsilon))
    return best


@pytest.mark.parametrize("name", ["bounded", "bounded, corrupt", "sub-Gaussian", "corrupt"])
def test_no_drift_ramp_and_stop_expects_more_than_1_unless_pooled(name):
    assumptions = ASSUMPTIONS[name]
    assert best_expectation(assumptions, False) <= 1 < best_expectation(assumptions, True) / 100


@pytest.mark.parametrize("sizes", [(40, 40), (15, 90), (90, 15)])
@pytest.mark.parametrize("rare", [0.02, 0.5, 0.98])
def test_nor_do_amounts_at_the_limit_of_sigma_unless_it_is_false(sizes, rare):
    noise = 0.5 * np.array([-rare, 1 - rare]) / np.sqrt(rare * (1 - rare))

    def expected(spread):
        values = 3 + spread * np.array([noise, -noise])
        e_values = outcomes(ASSUMPTIONS["variance"], np.array(sizes)[:, None], values)
        return chances(sizes[0], rare) @ e_values @ chances(sizes[1], rare)

    assert expected(1) <= 1
    assert rare > 0.5 or expected(2) > 1


@pytest.mark.parametrize("name", ["bounded", "sub-Gaussian", "variance"])
def test_nor_do_units_that_repeat_in_four_periods_unless_each_row_counts_whole(name):
    counts = np.repeat(clicks(np.arange(31), 30)[:, None], 4, axis=1)
    arms, controls = np.divmod(np.arange(31 * 31), 31)

    def expected(weight):
        logs = log_e_values(load(ASSUMPTIONS[name], [0, 1], weight * counts), arms, controls, 0.0)
        return chances(30, 0.5) @ np.exp(logs).reshape(31, 31) @ chances(30, 0.5)

    assert expected(1 / 4) <= 1 < expected(1)


def ramped(name, rng, trials, lift=0.0):
    """A rising mean, and a rising share for the arm. Corruption favours the arm all that it can."""
    assumptions, means = ASSUMPTIONS[name], np.linspace(0.1, 0.5, 6)
    sizes = np.array([np.linspace(20, 380, 6), np.linspace(380, 20, 6)]).astype(int)
    means = np.tile([means + lift, means], (trials, 1))
    sizes, signs = np.tile(sizes, (trials, 1)), np.tile([[1], [-1]], (trials, 1))
    if assumptions.bounds:
        moved = assumptions.epsilon * (1 if assumptions.peeking else (1 + signs) / 2 - means)
        shifted = means + moved * (signs if assumptions.peeking else 1)
        return np.array([0.0, 1]), clicks(rng.binomial(sizes, shifted), sizes)
    counts = rng.multinomial(sizes, [0.5 - assumptions.epsilon, 0.5, assumptions.epsilon])
    return means[..., None] + signs[..., None] * [-0.5, 0.5, np.inf], counts


@every_kind
def test_equal_arms_seldom_win_after_any_period_unless_pooled(name):
    values, counts = np.broadcast_arrays(*ramped(name, np.random.default_rng(0), 100))
    arms, wins = np.arange(0, 200, 2), {}
    for pooled in (False, True):
        ends = [6] if pooled else range(1, 7)
        tests = (load(ASSUMPTIONS[name], values[:, :end], counts[:, :end], pooled) for end in ends)
        logs = [log_e_values(test, arms, arms + 1, 0.0) for test in tests]
        wins[pooled] = np.mean(np.max(logs, axis=0) >= np.log(10))
    assert wins[False] <= 0.1
    assert wins[True] > 0.5 or name == "heavy"


@every_kind
def test_intervals_cover_a_lift_under_drift_and_invert_the_test(name):
    assumptions, (values, counts) = (
        ASSUMPTIONS[name],
        ramped(name, np.random.default_rng(1), 5, 0.3),
    )
    test, sizes = load(assumptions, values, counts), counts.sum(axis=(1, 2)).astype(float)
    pairs, critical = np.arange(10).reshape(5, 2).T, np.full(5, np.log(100))
    lower, upper = (
        sign
        * lower_bounds(test, assumptions, sizes, pairs[::sign], np.full(5, sign * 0.3), critical)
        for sign in (1, -1)
    )
    assert np.all((lower > -0.5) & (lower < 0.3) & (upper > 0.3))
    assert log_e_values(test, *pairs, lower) == pytest.approx(critical + 0.1, abs=0.1)


@every_kind
def test_the_order_of_periods_and_one_sided_periods_change_nothing(name):
    values, counts = np.broadcast_arrays(*ramped(name, np.random.default_rng(2), 1, 0.3))
    expected = log_e(ASSUMPTIONS[name], values, counts)
    order = [3, 0, 5, 1, 1, 4, 2, 0, 2]
    values, counts = values[:, order], counts[:, order]
    counts[0, 1] = counts[1, 3] = counts[:, 8] = 0
    assert log_e(ASSUMPTIONS[name], values, counts) == pytest.approx(expected, rel=1e-9)
    assert log_e(ASSUMPTIONS[name], values[:, [1, 3]], counts[:, [1, 3]]) == 0
    assert log_e(ASSUMPTIONS[name], values, 0 * counts) == 0


@every_kind
def test_extreme_values_give_no_nan_and_no_false_evidence(name):
    def apart(arm, control, margin=0.0):
        return log_e(ASSUMPTIONS[name], [[[arm]], [[control]]], [[[300]], [[1e9]]], margin)

    for value in (np.inf, -np.inf, 1.7e308, 1e17, 1e-200):
        assert -20 < apart(value, value) <= 0
    assert -20 < apart(-np.inf, np.inf) <= 0
    assert -20 < apart(1, 0, 1e300) <= 0
    assert 20 < apart(1e9, -1e9) < np.inf


def test_fourteen_periods_find_eleven_against_ten_percent_as_soon_as_pooling_does():
    rng = np.random.default_rng(0)
    own = rng.binomial(5000, 0.5, (400, 1, 14))
    sizes = np.hstack([own, 5000 - own])
    counts = clicks(rng.binomial(sizes, [[0.11], [0.1]]), sizes).reshape(800, 14, 2)
    arms = np.arange(0, 800, 2)
    periods, pooled = (
        np.mean(log_e_values(load(CLICKS, [0, 1], counts, pooled), arms, arms + 1, 0.0) > 3)
        for pooled in (False, True)
    )
    assert periods >= pooled > 0.75


@pytest.mark.parametrize("pooled", [True, False])
def test_a_further_assumption_at_most_halves_the_e_value(pooled):
    def found(values, counts, **assumptions):
        test = load(NoiseAssumptions(epsilon=0, **assumptions), values, counts, pooled)
        return log_e_values(test, [0], 1, 0.0)[0]

    rare = [0, 30], [[[9880, 120]], [[9960, 40]]]
    failed = [[[1, 3, 0]], [[0, 2, np.inf]]], [[[200, 200, 0]], [[200, 200, 1]]]
    options = {"bounds": (0, 200)}, {"sigma": 6}, {"sigma": 1, "sub_gaussian": True}
    for table, fewer, further in [
        (rare, options[0], options[1]),
        (rare, options[0], {"sigma": 60, "sub_gaussian": True}),
        (failed, {"sigma": 1}, options[0]),
        (failed, {"sigma": 1}, options[2]),
        (failed, options[2], options[0]),
    ]:
        assert found(*table, **fewer | further) >= found(*table, **fewer) - np.log(2) - 1e-9 > 3


def test_only_the_linear_bets_read_the_means_of_units():
    rows = Measurements.of(
        ["a", "b"], np.array([0, 0, 1]), np.array([0.0, 1, 0.1]), np.full(3, 50.0)
    )
    means = Measurements.of(["a", "b"], np.arange(2), np.array([0.5, 0.1]), np.array([100.0, 50]))
    both = CLICKS.replace(sigma=0.5)
    for build in (
        lambda table, **more: loaded(table, both, **more),
        lambda table, **more: loaded_by_periods(table, np.arange(2), np.zeros(2), 2, both, **more),
    ):
        tests = build(rows, unit_means=means), build(means), build(rows)
        linear, capped = (
            [log_e_values(test[kind], [0], 1, 0.0)[0] for test in tests] for kind in (0, 1)
        )
        assert linear[0] == linear[1] > linear[2]
        assert capped[0] == capped[2] != capped[1]
