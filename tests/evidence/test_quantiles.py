"""Bets on quantiles, exactly and in simulation, and the estimates that go with them."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmt_agents import LUCB, EBHAgent, StreamAgent, Uniform
from bmt_gym import Assumptions, check_evidence, compare, e_values, plan
from bmt_gym.evidence.design import design
from bmt_gym.evidence.worst_case import grid, maximise
from tests.reference import log_e_after

MEDIAN = Assumptions(threshold=0, epsilon=0.05, quantile=0.5)


def worst_means(bets, assumptions):
    points = grid(assumptions, 0.0, 200)
    return np.array([maximise(f, points, assumptions, 0.0).mean for f in bets.factors(points, 2).T])


@pytest.mark.parametrize(
    ("quantile", "epsilon", "peeking"),
    list(itertools.product((0.25, 0.5, 0.999), (0, 0.2), (True, False))),
)
def test_every_bet_breaks_even_on_its_worst_null(quantile, epsilon, peeking):
    promised = MEDIAN.replace(quantile=quantile, epsilon=epsilon, peeking=peeking)
    assert worst_means(design(promised)[0], promised) == pytest.approx(1, abs=1e-9)


def test_the_programme_catches_ties_that_win_and_each_false_assumption():
    blind = MEDIAN.replace(peeking=False)
    bets = design(blind)[0]
    assert worst_means(bets._replace(start=bets.start - 1e-9), blind).max() > 1.5
    for truth in {"peeking": True}, {"epsilon": 0.06}, {"quantile": 0.49}:
        assert worst_means(bets, blind.replace(**truth)).max() > 1.005


@pytest.mark.parametrize("evidence", ["auto", "catoni", "hoeffding"])
@given(st.lists(st.sampled_from([-math.inf, -3, 2, 2 + 1e-15, 7, math.inf]), min_size=1))
def test_evidence_sees_only_which_values_are_strictly_above(evidence, values):
    promised = MEDIAN.replace(threshold=2, quantile=0.8)
    on_sides = log_e_after(np.array(values) > 2, promised.for_means, evidence)
    assert log_e_after(values, promised, evidence) == pytest.approx(on_sides, abs=1e-9)


class Signs:
    def __init__(self, assumptions):
        self.threshold, self.log_e = assumptions.threshold, 0.0
        self.most = 1 - assumptions.quantile + assumptions.epsilon

    def wins(self, value):
        return value > self.threshold

    def update(self, value):
        self.log_e += math.log1p(0.4 * (self.wins(value) / self.most - 1))
        return self.log_e


class CountsTies(Signs):
    def wins(self, value):
        return value >= self.threshold


class HasNoEpsilon(Signs):
    def __init__(self, assumptions):
        super().__init__(assumptions.replace(epsilon=0))


@pytest.mark.parametrize(
    ("evidence", "valid"),
    [("auto", True), (Signs, True), (CountsTies, False), (HasNoEpsilon, False)],
)
def test_check_evidence(evidence, valid):
    promised = Assumptions(threshold=3, epsilon=0.15, quantile=0.7)
    check = check_evidence(evidence, promised, trials=60, pulls=150)
    assert (check.growth is None) == valid
    assert all(case.passed for case in check.cases) == valid, str(check)


def test_plans_are_in_shares():
    answer = plan(MEDIAN, 0.34, n_arms=50)
    assert answer.smallest_effect == pytest.approx(0.1)
    assert not plan(MEDIAN, 0.09).detectable
    one_arm = {"n_arms": 1, "non_nulls": 1, "fdr": 0.001, "assumptions": MEDIAN}
    pulls = compare("quiet", "uniform", **one_arm).trials["pulls"].mean()
    assert answer.typical_pulls == pytest.approx(pulls, rel=0.3)
    with pytest.raises(ValueError, match="share of values above"):
        plan(MEDIAN, 1.0)


def estimate(values, quantile):
    agent = EBHAgent(Uniform(), 2, MEDIAN.replace(quantile=quantile, epsilon=0))
    agent.tell(1, np.asarray(values, float))
    return agent.report().estimates[1]


@given(
    st.lists(st.integers(-8, 7), min_size=1, max_size=60),
    st.sampled_from([0.1, 0.25, 0.5, 0.875]),
)
def test_the_estimate_of_few_distinct_values_is_the_sample_quantile(values, quantile):
    expected = np.quantile(values, quantile, method="averaged_inverted_cdf")
    assert estimate(values, quantile) == pytest.approx(expected)


@pytest.mark.parametrize("quantile", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("size", [100, 20_000])
def test_the_estimate_of_many_is_off_by_at_most_about_its_sampling_error(quantile, size):
    rng, errors = np.random.default_rng(0), []
    for _ in range(20):
        values = rng.standard_cauchy(size)
        errors.append(np.mean(values <= estimate(values, quantile)) - quantile)
    assert np.sqrt(np.mean(np.square(errors))) < 1.5 * math.sqrt(quantile * (1 - quantile) / size)


def test_a_quantile_takes_the_place_of_the_assumptions_about_noise():
    assert MEDIAN.replace(sigma=1, bounds=(5, 6), sub_gaussian=True) == MEDIAN
    assert e_values([1e-300] * 20, MEDIAN)[-1] > 1000


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Assumptions(threshold=0, epsilon=0), "quantile=0.5"),
        (lambda: MEDIAN.replace(quantile=50), "quantile"),
        (lambda: MEDIAN.replace(quantile=0), "quantile"),
        (lambda: EBHAgent(Uniform(), 2, MEDIAN.replace(quantile=0.04)), "nothing can be found"),
        (lambda: StreamAgent(LUCB(), MEDIAN), "a stream compares means"),
        (lambda: compare("stream-gaussian", assumptions={"quantile": 0.5}), "compares means"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
