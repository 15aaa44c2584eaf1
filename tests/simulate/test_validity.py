"""The FDR holds in simulation, and the same simulation catches each known way of losing it."""

import math

import numpy as np
import pytest

from bmt_gym import Assumptions, check_evidence, compare
from tests.plain import OneBet
from tests.reference import PAPER

BLIND = PAPER.replace(peeking=False)
CLEAN = Assumptions(threshold=0, sigma=1, epsilon=0, sub_gaussian=True)
QUICK = {"trials": 100, "pulls": 150}


@pytest.mark.parametrize(
    ("evidence", "assumptions"),
    [
        ("auto", PAPER),
        ("auto", BLIND),
        ("auto", CLEAN),
        ("auto", CLEAN.replace(epsilon=0.02)),
        ("auto", CLEAN.replace(sub_gaussian=False)),
        ("auto", Assumptions(threshold=5, sigma=3, epsilon=0.02, moment=1.5)),
        ("auto", Assumptions(threshold=0.3, bounds=(0, 1), epsilon=0.05)),
        ("auto", Assumptions(threshold=0.1, bounds=(0, 1), sigma=0.1, epsilon=0.01)),
        ("auto", Assumptions(threshold=0, bounds=(0, 1), epsilon=0.05)),
        ("catoni", PAPER),
        ("hoeffding", CLEAN),
    ],
)
def test_our_evidence_keeps_the_fdr(evidence, assumptions):
    check = check_evidence(evidence, assumptions, trials=500)
    assert check, str(check)


def test_a_users_valid_bet_passes_and_is_pressed_hard():
    check = check_evidence(OneBet, BLIND, **QUICK)
    assert check, str(check)
    assert check.first_factor > 0.999
    assert max(case.fdr for case in check.cases) > 0.015


class ChoosesAfterSeeing(OneBet):
    def log_factor(self, value):
        factors = []
        for self.knee in (0.5, 2.0, 20.0):
            factors.append(super().log_factor(value))
        return max(factors)


class FlooredAtOne(OneBet):
    def update(self, value):
        self.log_e = max(super().update(value), 0.0)
        return self.log_e


class CountsFiveTimes(OneBet):
    def log_factor(self, value):
        return 5 * super().log_factor(value)


class EstimatesTheThreshold(OneBet):
    controls = np.random.default_rng(0)

    def __init__(self, assumptions):
        super().__init__(assumptions)
        self.threshold += self.controls.normal(size=20).mean()


class HalvesEpsilon(OneBet):
    def __init__(self, assumptions):
        super().__init__(assumptions.replace(epsilon=assumptions.epsilon / 2))


class UnderstatesSigma(OneBet):
    def __init__(self, assumptions):
        super().__init__(assumptions.replace(sigma=assumptions.sigma / 3))


class IgnoresPeeking(OneBet):
    def __init__(self, assumptions):
        super().__init__(assumptions.replace(peeking=False))


class MeetsAllCorruptionFirst(OneBet):
    seen = 0

    def update(self, value):
        self.seen += 1
        return super().update(1000.0 if self.seen <= 15 else value)


class RunningMaximum(OneBet):
    best = 0.0

    def update(self, value):
        self.best = max(self.best, super().update(value))
        return self.best


@pytest.mark.parametrize(
    ("broken", "assumptions"),
    [
        (ChoosesAfterSeeing, BLIND),
        (FlooredAtOne, BLIND),
        (CountsFiveTimes, BLIND),
        (EstimatesTheThreshold, BLIND),
        (HalvesEpsilon, BLIND),
        (UnderstatesSigma, BLIND),
        (IgnoresPeeking, PAPER),
        (MeetsAllCorruptionFirst, BLIND),
        ("hoeffding", PAPER),
    ],
)
def test_broken_evidence_is_caught_both_ways(broken, assumptions):
    check = check_evidence(broken, assumptions, trials=100, pulls=300)
    assert check.first_factor > 1.01
    assert not all(case.passed for case in check.cases), str(check)
    assert "NOT VALID" in str(check)


def test_a_running_maximum_is_caught_by_the_exact_search():
    check = check_evidence(RunningMaximum, BLIND, trials=10, pulls=10)
    assert check.first_factor > 1.01
    assert not check


def test_bh_on_always_valid_p_values_keeps_the_fdr_on_clean_data():
    result = compare("clean", "ucb/jamieson-jain/bh", non_nulls=0, n_arms=5, budget=2000, fdr=0.1)
    assert result.summaries[0].fdr <= 0.1
    assert compare("clean", "ucb/jamieson-jain/bh", trials=50).summaries[0].tpr > 0.95


@pytest.mark.parametrize("outliers", ["paper", -1000])
@pytest.mark.parametrize("epsilon", [0.02, 1 / 7])
def test_theorem_8_bounds_the_pulls(epsilon, outliers):
    arms, non_nulls, fdr = 10, 2, 0.05
    per_arm, per_effect = math.log(4 * arms / fdr**2) + 1, math.log(4 * non_nulls / fdr**2)
    bound = 4 * (arms * per_arm + non_nulls * per_effect) / epsilon
    result = compare(
        "paper",
        {"policy": {"name": "e-process", "burn_in": "printed"}, "evidence": "catoni"},
        trials=200,
        n_arms=arms,
        effects=14.01 * math.sqrt(epsilon),
        contamination={"rate": epsilon, "outliers": outliers},
        assumptions={"epsilon": epsilon},
        budget=int(bound),
    )
    assert (result.trials["tpr"] == 1).mean() >= 1 - fdr
    assert result.summaries[0].fdr <= fdr
