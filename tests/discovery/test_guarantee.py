"""The FDR of `discover` where it is tight: few arms, all null, at a high level."""

import time

import numpy as np
import pytest

import bmt_gym
from tests.discovery.tables import run, scores, table

LEVEL, TRIALS = 0.3, 150
MOST = LEVEL + 2.5 * (LEVEL * (1 - LEVEL) / TRIALS) ** 0.5


def fdr(play):
    return np.mean([bool(play(seed).discoveries) for seed in range(TRIALS)])


@pytest.mark.parametrize("hints", ["none", "true", "opposite", "another arm's"])
@pytest.mark.parametrize("direction", ["above", "both"])
def test_nulls_on_the_threshold_with_any_predictions(hints, direction):
    def play(seed):
        cells = table([0.5] * 2, 120, seed)
        given = {"true": cells, "opposite": 1 - cells, "another arm's": cells[::-1]}.get(hints)
        return run(cells, scores(direction=direction), predictions=given, fdr=LEVEL, seed=seed)

    assert (hints != "true") / TRIALS <= fdr(play) <= MOST


def test_a_control_that_is_as_good_as_the_others():
    def play(seed):
        return run(table([0.5] * 3, 100, seed), scores(0), control=0, fdr=LEVEL, seed=seed)

    assert 0 < fdr(play) <= MOST


@pytest.mark.parametrize("has_items", [False, True])
@pytest.mark.parametrize("fault", ["slow", "fails"])
def test_when_the_bad_scores_are_the_slow_ones_or_fail(has_items, fault):
    def play(seed):
        cells, rng = table([0.5] * 2, 40, seed), np.random.default_rng(seed)

        def measure(arm, item=None):
            score = cells[arm, rng.integers(40) if item is None else item]
            if score == 0 and fault == "fails":
                raise RuntimeError("no answer")
            time.sleep(0.001 * (1 - score))
            return score

        items = range(40) if has_items else None
        return run(cells, measure=measure, items=items, workers=16, fdr=LEVEL, seed=seed)

    assert fdr(play) <= MOST


@pytest.mark.parametrize("noise", [{"sigma": 0.5}, {"bounds": (0, 1)}])
@pytest.mark.parametrize("direction", ["above", "below", "both"])
@pytest.mark.parametrize(("control", "failing"), [(None, 1), (0, 0), (0, 1)])
def test_failures_count_at_their_worst_on_each_side(noise, direction, control, failing):
    """Dropping these failures would make the arm's mean 1 or 0."""
    stated = bmt_gym.Assumptions(
        threshold=0.5 * (control is None), epsilon=0, direction=direction, **noise
    )
    for lost in (0, 1):
        rng = np.random.default_rng(lost)

        def measure(arm, rng=rng, lost=lost):
            value = rng.integers(2)
            return np.nan if (arm, value) == (failing, lost) else value

        options = {"control": control, "fdr": 1e-4, "budget": 600, "progress": False}
        assert bmt_gym.discover(measure, [0, 1], stated, **options).discoveries == []


def test_a_random_function_is_not_retried_until_it_scores():
    def play(seed):
        rng = np.random.default_rng(seed)

        def measure(arm, item):
            if rng.random() < 0.6:
                raise TimeoutError
            return 1

        return run(table([0.5] * 2, 100), measure=measure, fdr=LEVEL, seed=seed)

    assert fdr(play) <= MOST


def test_rare_successes_are_not_taken_for_a_broken_function():
    """A user would run again after each stop, and so keep only the lucky starts."""
    for seed in range(50):
        rng = np.random.default_rng(seed)

        def measure(arm, rng=rng):
            return 1 if rng.random() < 0.01 else np.nan

        result = bmt_gym.discover(measure, [0, 1], scores(0.01), budget=800, progress=False)
        assert result.calls["value"].sum() >= 1


def test_the_intervals_cover():
    means, missed, widths = np.array([0.52, 0.55, 0.6, 0.8, 0.5]), [], []
    for seed in range(TRIALS):
        result = run(table(means, 200, seed), fdr=LEVEL, seed=seed, budget=300)
        is_out = (means < result.lower - 1e-9) | (means > result.upper + 1e-9)
        missed.append(is_out.sum() / max(result.rejected.sum(), 1))
        widths.append(result.upper[3] - result.lower[3])
    assert np.mean(missed) <= LEVEL
    assert np.mean(widths) < 0.5
