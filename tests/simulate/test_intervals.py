"""Intervals cover at any number of trials, and "FDR exceeded" allows for sampling error."""

import numpy as np
import pytest
from scipy import stats

from bmt_gym import compare
from bmt_gym.simulate.intervals import bounded_interval, exceeds, total_interval
from bmt_gym.study.report import standings

SMALL = {"n_arms": 10, "effects": 2}


@pytest.mark.parametrize("n", [1, 2, 5, 20, 500])
def test_trials_that_succeed_or_fail_get_the_exact_binomial_interval(n):
    for successes in {0, 1, n // 2, n}:
        exact = stats.binomtest(successes, n).proportion_ci()
        values = (np.arange(n) < successes).astype(float)
        assert bounded_interval(values, 0, 1) == pytest.approx(exact, abs=1e-8)


@pytest.mark.parametrize("n", [1, 2, 5, 20, 100])
def test_skewed_values_are_covered(n):
    rng = np.random.default_rng(n)
    rates = rng.uniform(0.8, 1, (1000, n)) * (rng.random((1000, n)) < 0.97)
    limits = np.array([bounded_interval(row, 0, 1) for row in rates])
    assert np.mean((limits[:, 0] <= 0.873) & (limits[:, 1] >= 0.873)) >= 0.93
    limits = np.array([total_interval(row, 0, 1e6) for row in rng.exponential(size=(1000, n))])
    assert np.mean((limits[:, 0] <= 1) & (limits[:, 1] >= 1)) >= 0.93


@pytest.mark.parametrize("trials", [1, 5, 20])
def test_pulls_to_target_is_covered_with_few_trials(trials):
    truth = compare("paper", "adaptive", trials=5000, seed=99, **SMALL).summaries[0].pulls_to_target
    runs = [compare("paper", "adaptive", trials=trials, seed=s, **SMALL) for s in range(60)]
    assert all(run.summaries[0].pulls_to_target_high is None for run in runs)
    assert sum(run.summaries[0].pulls_to_target_low <= truth for run in runs) >= 56


@pytest.mark.parametrize("n", [1, 2, 10, 100])
def test_a_method_exactly_at_its_level_is_rarely_marked(n):
    shares = np.arange(n + 1) / n
    marked = [exceeds(p, np.sqrt(p * (1 - p) / max(n - 1, 1)), n, 0.05) for p in shares]
    assert stats.binom.pmf(np.arange(n + 1), n, 0.05) @ marked <= 0.01
    assert marked[-1] == (n > 1)


@pytest.mark.parametrize(
    ("scenario", "changes"),
    [("paper", SMALL), ("stream-clicks", {"n_experiments": 20, "n_arms": 3, "budget": 300})],
)
@pytest.mark.parametrize("broken", [False, True])
def test_the_ranking_and_the_cautions_agree(scenario, changes, broken):
    attack = {"contamination": {"rate": 0.9, "attack": "both"}} if broken else {}
    if broken and scenario != "paper":
        attack = {"contamination": {"null_rate": 1, "null_outliers": 1, "non_null_rate": 1}}
        attack["contamination"]["non_null_outliers"] = 0
    result = compare(scenario, "uniform", trials=20, **changes, **attack)
    assert standings(result)["fdr_exceeded"].tolist() == [broken]
    assert any("did not keep the FDR" in note for note in result.cautions) == broken
