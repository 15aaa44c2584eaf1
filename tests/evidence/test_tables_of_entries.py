import numpy as np
import pytest
from scipy.special import logsumexp

from bmt_gym import Assumptions
from bmt_gym.evidence.auto import log_e_values
from bmt_gym.evidence.design import design

ASSUMED = [
    Assumptions(threshold=1, sigma=2, epsilon=0.05),
    Assumptions(threshold=0.3, bounds=(0, 1), epsilon=0),
]


@pytest.mark.parametrize("assumptions", ASSUMED)
@pytest.mark.parametrize("in_units", [False, True])
def test_a_table_gives_the_mixture_of_its_products(assumptions, in_units):
    rng = np.random.default_rng(0)
    arms, units = np.divmod(np.sort(rng.integers(4, 160, 300)), 4)
    values = rng.choice([-np.inf, np.inf, *rng.normal(1, 2, 20)], 300)
    counts = rng.choice([0, 1, 2, 900, 1e15], 300, p=[0.1, 0.7, 0.1, 0.07, 0.03])
    bets, weights = design(assumptions)
    z = np.clip((values - assumptions.threshold) / assumptions.scale, -1e9, 1e9)
    factors, logs = bets.factors(z, 2), np.tile(np.log(weights), (41, 1))
    groups = 4 * arms + units if in_units else np.arange(300)
    for group in np.unique(groups[counts > 0]):
        rows = groups == group
        mean = np.average(factors[rows], axis=0, weights=counts[rows])
        logs[arms[rows][0]] += np.log(mean) * (1 if in_units else counts[rows])
    found = log_e_values(assumptions, 41, arms, values, counts, units if in_units else None)
    assert found == pytest.approx(logsumexp(logs, axis=1), rel=1e-9, abs=1e-9)
    assert found[0] == found[40] == 0


@pytest.mark.parametrize("epsilon", [0, 0.001, 0.01])
@pytest.mark.parametrize(
    ("fewer", "further", "cost"),
    [
        ({"sigma": 1}, {"sub_gaussian": True}, 2),
        ({"sigma": 1}, {"bounds": (-10, 13)}, 4),
        ({"bounds": (-10, 13)}, {"sigma": 1}, 4),
    ],
)
def test_a_further_assumption_costs_a_small_factor_on_narrow_noise(epsilon, fewer, further, cost):
    effects = np.geomspace(0.02, 3, 12)
    values, counts = (effects[:, None] * [0.5, 1.5]).ravel(), np.repeat(200 / effects**2, 2)
    before, after = (
        log_e_values(
            Assumptions(threshold=0, epsilon=epsilon, **made),
            12,
            np.arange(24) // 2,
            values,
            counts,
        )
        for made in (fewer, fewer | further)
    )
    assert before.max() > 10
    assert np.all(after >= before - np.log(cost) - 1e-9)
