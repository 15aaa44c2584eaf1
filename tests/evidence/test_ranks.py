import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmt_gym.evidence.ranks import BETS, MOST_BANDS, RankEvidence, Ranks, cut_bands
from bmt_gym.jit import bind


def e_values(cases):
    """For each pair of an arm's values and the controls', as a block of its own."""
    blocks = [case for case, pair in enumerate(cases) for part in pair for _ in part]
    arms = [
        arm
        for case, (values, controls) in enumerate(cases)
        for arm in [case] * len(values) + [len(cases)] * len(controls)
    ]
    evidence = RankEvidence(len(cases))
    values = np.concatenate([np.concatenate(pair) for pair in cases], dtype=float)
    evidence.add(np.array(blocks), np.array(arms), values)
    return np.exp(np.minimum(evidence.log_e, 700))


def splits(pool, n):
    """Every way for n of the values to be the arm's, all equally likely under the null."""
    picks = itertools.combinations(range(len(pool)), n)
    return [(np.take(pool, pick), np.delete(pool, pick)) for pick in picks]


@pytest.mark.parametrize(
    ("m", "n"), [(1, 1), (1, 6), (2, 2), (3, 1), (3, 4), (8, 3), (24, 2), (70, 2), (1000, 1)]
)
@pytest.mark.parametrize("levels", [2, 5, 10_000])
def test_the_mean_over_every_split_is_exactly_one(m, n, levels):
    pool = np.random.default_rng(m).integers(levels, size=m + n)
    assert e_values(splits(pool, n)).mean() == pytest.approx(1, rel=1e-10)


def test_that_catches_a_reuse_of_the_controls_and_ties_that_favour_the_arm():
    singles = [[([value], controls) for value in arm] for arm, controls in splits(range(7), 4)]
    assert np.mean([e_values(cases).prod() for cases in singles]) > 1.5
    favoured = [(arm + 0.5, controls) for arm, controls in splits([0, 0, 0, 1, 1, 1], 2)]
    assert e_values(favoured).mean() > 1.5


small_lists = st.lists(st.sampled_from([-math.inf, 0, 1, 2, 3, math.inf]), min_size=1, max_size=70)


@given(small_lists, small_lists, st.sampled_from([0.5, 1, 2]))
def test_a_lower_value_or_a_higher_control_never_adds_evidence(values, controls, step):
    lowered, raised = [values[0] - step, *values[1:]], [controls[0] + step, *controls[1:]]
    usual, *others = e_values([(values, controls), (lowered, controls), (values, raised)])
    assert max(others) <= usual * (1 + 1e-9)


def test_the_normaliser_has_its_known_values():
    ranks = Ranks.allocate(1, 2)
    bind(Ranks.open_unit, ranks)(np.zeros(0, np.int64), np.zeros(2))
    ranks.stakes[0, :3, 0] = 2, 1, 0
    means = [math.exp(bind(Ranks.log_mean_product, ranks)(0, 0, 3, n)) for n in (1, 2)]
    assert means == pytest.approx([1, 7 / 6])


def test_a_block_that_says_nothing_costs_nothing():
    assert e_values([([7, 7], [7] * 30), ([7], [])]) == pytest.approx(1)


def test_the_weights_sum_to_one_and_the_bands_fit():
    assert BETS["weight"].sum() == pytest.approx(1)
    edges = np.zeros(1000, np.int64)
    assert max(cut_bands(m, edges) for m in [*range(200), 10**5, 10**10]) <= MOST_BANDS


@pytest.mark.parametrize(("m", "n"), [(30, 50_000), (100_000, 5), (20_000, 20_000)])
def test_huge_blocks_keep_their_power_and_stay_finite(m, n):
    rng = np.random.default_rng(0)
    values, controls = rng.normal(size=n), rng.normal(size=m)
    null, hit = e_values([(values, controls), (values + 2.5, controls)])
    assert 0 <= null < 20
    assert hit > 10_000
