"""Checks of the FDR on nulls that are tight enough for them to fail."""

import pytest
from scipy import stats

from bmt_gym import Assumptions, Scenario, compare

TRIALS = 1000


def trials_with_a_false_discovery(policy, epsilon, fdr):
    """Every arm is null, so their share is the FDR. Corruption lifts each as far as it can."""
    scenario = Scenario(
        assumptions=Assumptions(threshold=0.5, bounds=(0, 1), epsilon=epsilon, peeking=False),
        n_arms=3,
        non_nulls=0,
        effects=0.1,
        noise="bernoulli",
        contamination={"rate": epsilon, "outliers": 1.0},
        budget=600,
        fdr=fdr,
    )
    return (compare(scenario, policy, trials=TRIALS).trials["false_discoveries"] > 0).sum()


@pytest.mark.parametrize("policy", ["adaptive", "learned"])
@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_the_fdr_is_held_and_the_check_fails_at_a_looser_level(policy, epsilon):
    most = stats.binom.ppf(0.999, TRIALS, 0.05)
    assert 0 < trials_with_a_false_discovery(policy, epsilon, 0.05) <= most
    assert trials_with_a_false_discovery(policy, epsilon, 0.5) > 2 * most
