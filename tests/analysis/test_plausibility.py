import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bmt_gym import ImplausibleAssumptionsError, analyze
from bmt_gym.analysis.checks.scatter import FALSE_ALARMS
from tests.analysis import plates

NOISE = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "t(3)": lambda rng, shape: rng.standard_t(3, shape) / np.sqrt(3),
    "two points": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
    "rare jumps": lambda rng, shape: rng.choice([-4.0, 0, 4], shape, p=[1 / 32, 15 / 16, 1 / 32]),
}


def readings(rng, noise, shape, sigma=1, rate=0.05):
    clean = rng.normal(0, 20, (shape[0], 1)) + sigma * NOISE[noise](rng, shape)
    return np.where(rng.random(shape) < rate, 1000, clean)


def as_table(values):
    arm, plate = np.indices(values.shape).reshape(2, -1)
    return pd.DataFrame({"arm": arm, "plate": plate, "value": values.ravel()})


def is_refused(values, measured=True, paired=False):
    table = as_table(np.where(measured, values, np.nan))
    if paired:
        promises = {"sigma": 0.5**0.5, "epsilon": 0.025, "independent": True}
        return plates.is_refused(table, control="0", pair="plate", **promises)
    return plates.is_refused(table, allow_ties=True)  # some of the noise is mostly exactly 0


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize(("shape", "files"), [((20, 2), 300), ((5, 200), 300), ((10_000, 2), 20)])
def test_valid_files_are_rarely_refused(noise, shape, files):
    rng = np.random.default_rng(0)
    refused = sum(is_refused(readings(rng, noise, shape)) for _ in range(files))
    assert refused <= stats.binom.ppf(0.999, files, FALSE_ALARMS)


def test_a_corrupted_control_is_not_counted_once_for_every_arm():
    rng = np.random.default_rng(0)
    runs = (readings(rng, "normal", (96, 10), 0.7, 0.025) for _ in range(200))
    refused = sum(is_refused(run, paired=True) for run in runs)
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


@pytest.mark.parametrize("n_plates", [2, 3, 8])
@pytest.mark.parametrize("order", ["plate", "arm", "value"])
@pytest.mark.parametrize("failure", [1000, -1000, "shift", "wild"])
def test_a_plate_that_failed_outright_counts_and_the_analysis_goes_on(n_plates, order, failure):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(96, n_plates))
    wrong = {"shift": values[:, 1] + 8, "wild": rng.normal(0, 50, 96)}
    values[:, 1] = wrong.get(failure, failure)
    table = as_table(values).sort_values(order, kind="stable")
    assert analyze(table, **plates.ASSUMED).counts.sum() == values.size
    assert plates.is_refused(table, epsilon=0)
    if order != "value" or failure not in wrong:
        assert not plates.is_refused(table.drop(columns="plate"))
    if failure not in wrong:
        assert not plates.is_refused(table, sigma=None, bounds=(-6, 6))


def test_more_than_epsilon_and_sigma_allow_is_not_put_down_to_plates():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(96, 10))
    assert is_refused(values + 1000 * (np.arange(10) % 2))
    assert is_refused(values + np.linspace(-5, 5, 10))
    assert is_refused(100 * values[:, :2])


def test_the_message_says_what_was_seen():
    frame = pd.DataFrame({"arm": "a", "value": [0, 70], "n": 20})
    columns = {"value": "value", "count": "n", "threshold": 0}
    with pytest.raises(ImplausibleAssumptionsError, match=r"20 separate pairs.*0 and 70 for 'a'"):
        analyze(frame, sigma=1, epsilon=0.05, direction="below", **columns)
    with pytest.raises(ImplausibleAssumptionsError, match="20 of 40 measurements lie outside"):
        analyze(frame, bounds=(0, 1), epsilon=0, **columns)
