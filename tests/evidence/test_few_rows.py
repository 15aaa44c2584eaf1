"""Huge effects are found from a few rows, and the bets that find them keep the FDR."""

import numpy as np
import pandas as pd
import pytest

from bmt_gym import Assumptions, ImplausibleAssumptionsError, analyze, compare, ebh
from bmt_gym.evidence.auto import log_e_values
from tests.reference import log_e_after

LIGHT = Assumptions(threshold=0, sigma=1, epsilon=0.01, sub_gaussian=True)


def rejected(values, assumptions, as_one_unit=False):
    arms = np.repeat(np.arange(len(values)), values.shape[1])
    entries = arms, values.ravel(), np.ones(values.size), arms if as_one_unit else None
    return ebh(log_e_values(assumptions, len(values), *entries), 0.05, log=True)


def analysed(values, **promises):
    arm, plate = np.indices(values.shape).reshape(2, -1)
    table = pd.DataFrame({"arm": arm, "plate": plate, "value": values.ravel()})
    return analyze(table, value="value", **LIGHT.model_dump(exclude_unset=True) | promises)


def test_three_rows_find_four_sigmas():
    hits = np.arange(200_000) < 4000
    found = rejected(
        4 * hits[:, None] + np.random.default_rng(0).normal(size=(hits.size, 3)), LIGHT
    )
    assert found[hits].mean() > 0.93
    assert found[~hits].sum() <= 0.05 * found.sum()


@pytest.mark.parametrize("sub_gaussian", [False, True])
@pytest.mark.parametrize("epsilon", [1e-9, 1e-4, 0.01, 0.1])
def test_a_huge_row_is_worth_most_of_all_that_it_can_be(epsilon, sub_gaussian):
    promised = LIGHT.replace(epsilon=epsilon, sub_gaussian=sub_gaussian)
    growth = log_e_after([1e6] * 11, promised) - log_e_after([1e6] * 10, promised)
    assert 0.7 < np.exp(growth) * epsilon < 1


def test_with_no_corruption_one_row_can_be_enough():
    assert log_e_after([30], LIGHT.replace(epsilon=0)) > np.log(1e12)
    assert log_e_after([1e6], LIGHT.replace(epsilon=0, sub_gaussian=False)) > np.log(1e10)


ERRORS = {
    "ties": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
    "plate effects": lambda rng, shape: rng.normal(size=shape[1]) + np.zeros(shape),
    "failed plates": lambda rng, shape: rng.normal(size=shape) + 99 * (rng.random(shape[1]) < 0.01),
    "peeking": lambda rng, shape: np.where((z := rng.normal(size=shape)) < -2.33, 99, z),
}


def false_alarms(errors, promised, repeats=1, as_one_unit=False):
    rng, shape = np.random.default_rng(0), (3, 1 if repeats > 1 else 8)
    screens = (np.repeat(errors(rng, shape), repeats, axis=1) for _ in range(600))
    return np.mean([rejected(values, promised, as_one_unit).any() for values in screens])


@pytest.mark.parametrize("errors", ERRORS)
def test_null_screens_name_nothing(errors):
    assert false_alarms(ERRORS[errors], LIGHT) <= 0.05
    assert false_alarms(ERRORS[errors], LIGHT, repeats=20, as_one_unit=True) <= 0.05


def test_the_same_screens_catch_each_false_assumption():
    assert false_alarms(ERRORS["ties"], LIGHT.replace(sigma=0.4)) > 0.1
    assert false_alarms(ERRORS["plate effects"], LIGHT, repeats=20) > 0.1
    assert false_alarms(ERRORS["peeking"], LIGHT.replace(epsilon=0)) > 0.1


def test_analyze_uses_the_assumption_and_refuses_heavy_tails():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, 3)) + 5 * (np.arange(5000) < 100)[:, None]
    assert len(analysed(values).discoveries) > 95
    assert not analysed(values, sub_gaussian=False).discoveries
    for heavy, epsilon in (
        (rng.standard_t(3, (5000, 3)) / 3**0.5, 0),
        (rng.choice([-9.0, 0, 9], (200, 100), p=[0.011, 0.978, 0.011]), 0.01),
    ):
        analysed(heavy, epsilon=epsilon, sub_gaussian=False)
        with pytest.raises(
            ImplausibleAssumptionsError, match=r"too much for .*sub_gaussian = True"
        ):
            analysed(heavy, epsilon=epsilon)


@pytest.mark.parametrize("errors", ERRORS)
def test_analyze_accepts_light_tails(errors):
    rng = np.random.default_rng(0)
    for _ in range(25):
        analysed(ERRORS[errors](rng, (96, 12)) + rng.normal(0, 0.01, (96, 12)) * (errors != "ties"))


@pytest.mark.parametrize(
    ("world", "sigma", "doubted"),
    [
        ({"noise": {"low": -1, "high": 1}}, 0.58, False),
        ({"noise": {"name": "binom", "n": 1, "p": 0.02}}, 0.36, False),
        ({"noise": {"name": "binom", "n": 1, "p": 0.02}}, 0.3, True),
        ({"noise": "bernoulli", "effects": 0.05}, 0.4, False),
        ({"noise": "bernoulli", "effects": 0.05}, 0.3, True),
    ],
)
def test_a_scenario_is_doubted_just_when_its_tails_are_too_heavy(world, sigma, doubted):
    result = compare("clean", "uniform", trials=1, budget=1, assumptions={"sigma": sigma}, **world)
    assert any("not sub-Gaussian" in note for note in result.cautions) == doubted
