import numpy as np
import pytest

from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions
from bmt_gym.evidence.estimates import robust_means

RNG = np.random.default_rng(0)
CLICKS = RNG.permutation(np.arange(2000) < 50).astype(float)
SKEWED = RNG.lognormal(0, 1, 2000)


def both_estimates(values, assumptions):
    agent = EBHAgent(Uniform(), 1, assumptions)
    agent.tell(0, values)
    entries, counts = np.unique(values, return_counts=True)
    table = robust_means(np.zeros(entries.size, int), entries, counts * 1.0, 1, assumptions)
    return [agent.view.estimates[0], table[0]]


@pytest.mark.parametrize(
    ("values", "promises"),
    [
        (CLICKS, {"epsilon": 0, "sigma": 0.16}),
        (CLICKS, {"epsilon": 0, "sigma": 0.16, "bounds": (0, 1)}),
        (CLICKS, {"epsilon": 0.05, "sigma": 0.16, "bounds": (0, 1)}),
        (CLICKS, {"epsilon": 0.001, "sigma": 0.16}),
        (CLICKS, {"epsilon": 0.1, "bounds": (0, 1)}),
        (SKEWED, {"epsilon": 0, "sigma": 2.2}),
    ],
)
def test_with_nothing_to_distrust_the_estimate_is_the_mean(values, promises):
    estimates = both_estimates(values, Assumptions(threshold=0.01, **promises))
    assert estimates == pytest.approx([values.mean()] * 2)


@pytest.mark.parametrize("bounds", [None, (-6, 8), (-1000, 1000)])
def test_outliers_move_neither_estimate(bounds):
    rng = np.random.default_rng(1)
    values = np.where(rng.random(3000) < 0.05, 900, rng.normal(1, 1, 3000))
    estimates = both_estimates(
        values, Assumptions(threshold=0, sigma=1, epsilon=0.05, bounds=bounds)
    )
    assert estimates == pytest.approx([values[values < 900].mean()] * 2, abs=0.02)


def test_weights_of_any_size_ties_and_empty_arms():
    arms, values = np.array([0, 0, 2, 2, 2, 3, 3, 4]), np.array([1, 99, -50, 2, 3, -90, 1, 7.0])
    counts = np.array([1e15, 1e14, 0.25, 0.5, 0.5, 1, 1, 0])
    promises = Assumptions(threshold=0, sigma=1, epsilon=0.1)
    expected = [1, np.nan, 2.5, 1, np.nan]
    assert robust_means(arms, values, counts, 5, promises) == pytest.approx(expected, nan_ok=True)
    assert np.isnan(robust_means(arms[:0], values[:0], counts[:0], 2, promises)).all()
