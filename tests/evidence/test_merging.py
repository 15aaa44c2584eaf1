import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import integrate

from bmt_gym import calibrate, merge_e_values


@given(arrays(float, (3, 4), elements=st.floats(0, 1e50)))
def test_merging_is_the_plain_formula(e_values):
    assert merge_e_values(e_values) == pytest.approx(e_values.mean(axis=0))
    assert merge_e_values(e_values, "product") == pytest.approx(e_values.prod(axis=0))
    weighted = np.average(e_values, axis=0, weights=[1, 2, 5])
    assert merge_e_values(e_values, weights=[1, 2, 5]) == pytest.approx(weighted)


def test_each_arm_is_averaged_over_the_groups_that_hold_it():
    merged = merge_e_values([[8, 4, 1], [1, 2, 6]], weights=[[1, 1, 0], [0, 1, 1]])
    assert merged == pytest.approx([8, 3, 6])


def test_extremes_give_no_nan():
    logs = [[np.inf, 5000, -np.inf], [-np.inf, 5000, -np.inf]]
    assert merge_e_values(logs, log=True).tolist() == [np.inf, 5000, -np.inf]
    assert merge_e_values(logs, "product", log=True).tolist() == [-np.inf, 10_000, -np.inf]


@pytest.mark.parametrize("kappa", [0.2, 0.5, 0.9])
def test_a_calibrated_uniform_p_value_has_mean_one(kappa):
    assert integrate.quad(lambda p: calibrate([p], kappa)[0], 0, 1)[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: merge_e_values([1, 2]), "a row for each party"),
        (lambda: merge_e_values([[np.nan]]), "NaN"),
        (lambda: merge_e_values([[-1]]), "negative"),
        (lambda: merge_e_values([[1]], "max"), "unknown merge"),
        (lambda: merge_e_values([[1], [1]], weights=[2, -1]), "at least 0"),
        (lambda: merge_e_values([[1], [1]], "product", [1, 1]), "takes none"),
        (lambda: calibrate([0.0]), "above 0"),
        (lambda: calibrate([0.5], kappa=1), "kappa"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
