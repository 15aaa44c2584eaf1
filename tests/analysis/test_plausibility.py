import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bmt_gym import Assumptions, ImplausibleAssumptionsError, analyze
from bmt_gym.analysis.plausibility import FALSE_ALARMS, check_plausible
from bmt_gym.measurements import Measurements

ASSUMPTIONS = Assumptions(threshold=0, sigma=1, epsilon=0.05)
NOISE = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "t(3)": lambda rng, shape: rng.standard_t(3, shape) / np.sqrt(3),
    "two points": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
    "rare jumps": lambda rng, shape: rng.choice([-4.0, 0, 4], shape, p=[1 / 32, 15 / 16, 1 / 32]),
}


def readings(rng, noise, shape, sigma=1, rate=0.05):
    clean = rng.normal(0, 20, (shape[0], 1)) + sigma * NOISE[noise](rng, shape)
    return np.where(rng.random(shape) < rate, 1000, clean)


def is_refused(values, measured=True, paired=False):
    arms, counts = np.indices(values.shape)[0].ravel(), (measured * np.ones(values.shape)).ravel()
    table = Measurements.of(["arm"] * len(values), arms, values.ravel(), counts, 0)
    try:
        check_plausible(table, ASSUMPTIONS, 1, paired)
    except ImplausibleAssumptionsError:
        return True
    return False


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize(("shape", "files"), [((20, 2), 300), ((5, 200), 300), ((10_000, 2), 20)])
def test_valid_files_are_rarely_refused(noise, shape, files):
    rng = np.random.default_rng(0)
    refused = sum(is_refused(readings(rng, noise, shape)) for _ in range(files))
    assert refused <= stats.binom.ppf(0.999, files, FALSE_ALARMS)


def test_a_corrupted_control_is_not_counted_once_for_every_arm():
    rng = np.random.default_rng(0)
    runs = (readings(rng, "normal", (96, 10), 0.7, 0.025) for _ in range(200))
    refused = sum(is_refused(run[1:] - run[0], paired=True) for run in runs)
    assert refused <= stats.binom.ppf(0.999, 200, FALSE_ALARMS)
    assert is_refused(readings(rng, "normal", (96, 20), sigma=10), paired=True)


def test_measuring_outliers_again_is_not_held_against_the_file():
    values = readings(np.random.default_rng(0), "normal", (5000, 2))
    first_was_an_outlier = values[:, 0] == 1000
    assert not is_refused(values, np.column_stack([np.ones(5000), first_was_an_outlier]))


@pytest.mark.parametrize(
    ("shape", "sigma", "rate"),
    [((50, 10), 3, 0.05), ((384, 2), 3, 0.05), ((3, 5), 100, 0), ((384, 5), 1, 0.12)],
)
def test_plain_contradictions_are_refused(shape, sigma, rate):
    rng = np.random.default_rng(0)
    assert sum(is_refused(readings(rng, "normal", shape, sigma, rate)) for _ in range(50)) >= 48


def test_the_message_says_what_was_seen():
    frame = pd.DataFrame({"arm": "a", "value": [0, 70], "n": 20})
    columns = {"value": "value", "count": "n", "threshold": 0}
    with pytest.raises(ImplausibleAssumptionsError, match=r"20 separate pairs.*0 and 70 for 'a'"):
        analyze(frame, sigma=1, epsilon=0.05, direction="below", **columns)
    with pytest.raises(ImplausibleAssumptionsError, match="20 of 40 measurements lie outside"):
        analyze(frame, bounds=(0, 1), epsilon=0, **columns)
