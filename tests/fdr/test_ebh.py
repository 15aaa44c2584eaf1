import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmt_agents import EBHAgent, Uniform
from bmt_gym import ebh
from tests import reference
from tests.plain import Told


def test_two_arms_cross_together_where_one_alone_would_not():
    assert ebh([600.0, 600.0] + [1.0] * 48).tolist() == [True, True] + [False] * 48
    assert not ebh([600.0] + [1.0] * 49).any()


@pytest.mark.parametrize("n", [1, 3, 7, 50, 1000])
def test_an_e_value_exactly_on_the_line_is_rejected(n):
    assert ebh([20.0 * n] + [0.0] * (n - 1))[0]
    assert ebh([20.0] * n).all()
    assert not ebh([19.999999] * n).any()


def test_extremes():
    assert ebh([]).shape == (0,)
    assert ebh([math.inf, 0.0, 1e-320]).tolist() == [True, False, False]
    assert ebh([1e308, -math.inf, -1e308], log=True).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("values", "fdr", "cause"),
    [
        ([1, math.nan], 0.05, "NaN"),
        ([-1], 0.05, "negative"),
        ([1], 1, "fdr"),
        ([[1]], 0.1, "vector"),
    ],
)
def test_bad_input(values, fdr, cause):
    with pytest.raises(ValueError, match=cause):
        ebh(values, fdr)


@given(st.lists(st.floats(0, 2000), max_size=30), st.sampled_from([0.013, 0.21]))
def test_agrees_with_the_definition(values, fdr):
    assert (ebh(values, fdr) == reference.ebh(values, fdr)).all()


@given(st.integers(1, 40), st.integers(0, 10**6), st.sampled_from(["e-bh", "bh"]))
def test_incremental_rule_agrees_with_starting_over(n_arms, seed, rule):
    rng = np.random.default_rng(seed)
    agent = EBHAgent(Uniform(), n_arms, reference.PAPER, evidence=Told, rule=rule)
    e_values, rejected = np.ones(n_arms), np.zeros(n_arms, bool)
    for arm, log_e in zip(rng.integers(n_arms, size=150), rng.normal(3, 1, 150), strict=True):
        agent.tell(arm, log_e)
        if not rejected[arm]:
            e_values[arm] = max(math.exp(log_e), e_values[arm] if rule == "bh" else 0)
        rejected = reference.ebh(e_values, 0.05)
        assert agent.discoveries == np.flatnonzero(rejected).tolist()
