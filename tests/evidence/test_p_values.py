"""Each exact p-value of a last look, through `analyze`, against SciPy or enumeration."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bmt_gym import analyze
from bmt_gym.evidence.p_values import rank_sum_tail

CLICKS = {"successes": "clicks", "trials": "users", "final": True}


@pytest.mark.parametrize(
    ("terms", "rate"),
    [
        ({"epsilon": 0}, 0.3),
        ({"epsilon": 0.05}, 0.35),
        ({"epsilon": 0.05, "peeking": False}, 0.95 * 0.3 + 0.05),
    ],
)
def test_successes_have_the_binomial_tail(rng, terms, rate):
    users = rng.integers(1, 400, 30)
    table = pd.DataFrame({"arm": range(30), "users": users, "clicks": rng.binomial(users, 0.35)})
    result = analyze(table, threshold=0.3, **terms, **CLICKS)
    assert result.p_values == pytest.approx(stats.binom.sf(table.clicks - 1, users, rate))
    assert (result.rejected == (stats.false_discovery_control(result.p_values) <= 0.05)).all()


def test_a_quantile_has_the_sign_test_on_either_side_with_ties_against_it(rng):
    values = (rng.normal(size=(20, 40)) + np.linspace(-2, 2, 20)[:, None]).round(1)
    table = pd.DataFrame({"arm": np.repeat(range(20), 40), "value": values.ravel()})
    terms = {"threshold": 0.1, "quantile": 0.6, "epsilon": 0.02, "direction": "both"}
    result = analyze(table, value="value", final=True, allow_ties=True, **terms)
    above = stats.binom.sf((values > 0.1).sum(1) - 1, 40, 0.42)
    below = stats.binom.sf((values < 0.1).sum(1) - 1, 40, 0.62)
    assert result.p_values == pytest.approx((2 * np.minimum(above, below)).clip(max=1))
    assert (result.directions == np.where(above < below, "above", "below"))[result.rejected].all()


@pytest.mark.parametrize(("direction", "side"), [("above", "greater"), ("below", "less")])
def test_variants_have_fishers_tail(rng, direction, side):
    users = rng.integers(5, 3000, 8)
    clicks = rng.binomial(users, np.linspace(0.05, 0.15, 8))
    table = pd.DataFrame({"arm": list("abcdefgh"), "users": users, "clicks": clicks})
    result = analyze(table, control="d", epsilon=0, direction=direction, **CLICKS)
    rows = np.column_stack([clicks, users - clicks])
    expected = [stats.fisher_exact([row, rows[3]], side).pvalue for row in np.delete(rows, 3, 0)]
    assert result.p_values == pytest.approx(expected)


def test_ranks_in_blocks_agree_with_enumeration(rng):
    controls = [rng.integers(8, size=size) for size in (2, 5, 3, 3)]
    arms, rows = rng.integers(10, size=(12, 4)), []
    for plate, own in enumerate(controls):
        rows += [("control", plate, value) for value in own]
        rows += [(f"{arm:02}", plate, arms[arm, plate]) for arm in range(12) if arm != plate]
    table = pd.DataFrame(rows, columns=["arm", "plate", "value"])
    terms = {"value": "value", "control": "control", "block": "plate", "allow_ties": True}
    result = analyze(table, ranks=True, final=True, **terms)
    for arm, p_value in zip(map(int, result.names), result.p_values, strict=True):
        plates = [plate for plate in range(4) if plate != arm]
        beaten = sum((arms[arm, plate] > controls[plate]).sum() for plate in plates)
        ranks = itertools.product(*(range(controls[plate].size + 1) for plate in plates))
        assert p_value == pytest.approx(np.mean([sum(each) >= beaten for each in ranks]))


def test_experiments_with_their_own_controls_have_the_rank_sum_tail(rng):
    groups = [[rng.normal(mean, size=rng.integers(1, 25)) for mean in (1, 0)] for _ in range(10)]
    rows = [
        (test, arm, value)
        for test, pair in enumerate(groups)
        for arm, values in zip(("new", "old"), pair, strict=True)
        for value in values
    ]
    table = pd.DataFrame(rows, columns=["test", "arm", "value"])
    terms = {"value": "value", "control": "old", "experiment": "test", "direction": "both"}
    expected = [stats.mannwhitneyu(*pair, method="exact").pvalue for pair in groups]
    assert analyze(table, ranks=True, final=True, **terms).p_values == pytest.approx(expected)


def test_repeats_against_a_shared_control_pay_for_any_dependence(rng):
    values = rng.normal([[0], [1], [2], [0.5]], size=(4, 9))
    table = pd.DataFrame({"arm": np.repeat(list("abcd"), 9), "value": values.ravel()})
    result = analyze(table, value="value", control="a", ranks=True, final=True)
    plain = stats.mannwhitneyu(
        values[1:], values[:1], alternative="greater", axis=1, method="exact"
    )
    assert result.p_values == pytest.approx((plain.pvalue * (1 + 1 / 2 + 1 / 3)).clip(max=1))


@pytest.mark.parametrize(
    "blocks",
    [
        [(45, 50)],
        [(60, 70)],
        [(31, 900)],
        [(1, 1)] * 30,
        [(1, 12)] * 200,
        [(1, 1)] * 3000,
        [(1, 900), (2, 3)] * 20,
    ],
)
def test_large_rank_sums_agree_with_counting_in_whole_numbers(blocks):
    n, m = np.transpose(blocks)
    ways = np.zeros(n @ m + 1, object)
    ways[0] = 1
    for own, controls in blocks:
        for i in range(1, own + 1):
            for start in range(i):
                ways[start::i] = ways[start::i].cumsum()
            ways[controls + i :] -= ways[: -controls - i].copy()
    exact = (ways.cumsum() / math.prod(math.comb(a + b, a) for a, b in blocks)).astype(float)
    tails = rank_sum_tail(np.arange(exact.size), n, m)
    assert (tails >= np.minimum(exact * (1 - 1e-6), 1)).all()
    assert tails[exact > 1e-12] == pytest.approx(exact[exact > 1e-12], rel=1e-4, abs=0)


@pytest.mark.parametrize("large", [(80, 107), (150, 200), (500, 500)])
def test_a_block_of_many_controls_leaves_a_large_blocks_tail_stable(large):
    n, m = np.transpose([large, (20, 6000)])
    losses = np.linspace(0, n @ m - 1, 2001).astype(int)
    tails, mirrored = (rank_sum_tail(each, n, m) for each in (losses, n @ m - 1 - losses))
    assert tails + mirrored == pytest.approx(1, abs=1e-4)
