"""Draws agree with the mean and support that scenarios rely on."""

import numpy as np
import pytest
from scipy import stats

from bmt_gym import compare
from bmt_gym.scenarios import load_any
from bmt_gym.scenarios.distributions import as_distribution


@pytest.mark.parametrize(
    "source",
    [
        {"name": "poisson", "mu": 1, "loc": -0.5},
        {"name": "vonmises", "kappa": 4, "loc": -3},
        {"name": "vonmises_line", "kappa": 1, "scale": 3},
        {"name": "wrapcauchy", "c": 0.3, "loc": -2},
        stats.binom(3, 0.5, 0.25),
        stats.vonmises(2, 10, 2),
        stats.rv_discrete(values=([0.5, 2.25], [0.5, 0.5]))(loc=0.1),
    ],
)
def test_shifted_draws_have_the_stated_mean(source):
    law = as_distribution(source)
    draws = law.sample(np.random.default_rng(0), 20_000)
    assert draws.mean() == pytest.approx(law.mean(), abs=4 * draws.std() / 20_000**0.5)
    assert law.support()[0] <= draws.min() <= draws.max() <= law.support()[1]


def test_shifted_noise_makes_no_null_look_like_an_effect():
    noise = {"name": "poisson", "mu": 0.5, "loc": -0.5}
    result = compare("clean", "uniform", trials=20, n_arms=5, non_nulls=0, budget=3000, noise=noise)
    assert result.summaries[0].fdr <= 0.15


@pytest.mark.parametrize(
    "noise", [stats.invweibull(0.9), stats.gengamma(1, -0.4), stats.tukeylambda(-1.5)]
)
def test_noise_without_a_mean_is_refused_though_scipy_gives_one(noise):
    with pytest.raises(ValueError, match="has no mean"):
        load_any("paper", noise=noise)


def test_an_effect_that_can_be_exactly_zero_is_refused():
    load_any("paper", effects="expon")
    load_any("paper", effects={"name": "poisson", "mu": 1, "loc": 0.5})
    with pytest.raises(ValueError, match="above 0"):
        load_any("paper", effects={"name": "poisson", "mu": 1})
