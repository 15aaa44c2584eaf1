"""Compiled lanes against their plain definitions, and the logarithms against NumPy's."""

import numpy as np
import pytest

from bmt_gym.jit import Floats, bind, lanes
from bmt_gym.jit.logarithms import exp, log


def every_operation(values: Floats, results: Floats):
    a, b = lanes.load(values, 1), lanes.load(values, 5)
    mixed = (2 - a) * b + a / 3.0
    mixed += lanes.where(a < b, lanes.larger(a, 0.5), 7.0) * (b > 0) - lanes.smaller(a, b)
    lanes.store(results, 0, mixed)
    lanes.store(results, 4, lanes.power_of_two(lanes.exponent(a * a) - lanes.spread(3.0)))
    results[8], results[9] = lanes.sum_of(a), lanes.largest_of(b)
    results[10] = lanes.any_of(a > 1.0)


def test_compiled_lanes_give_exactly_what_arrays_do():
    compiled, plain = np.zeros((2, 11))
    for values in np.random.default_rng(0).normal(size=(200, 9)):
        bind(every_operation)(values, compiled)
        every_operation(values, plain)
        assert compiled.tolist() == plain.tolist()


def logs(values: Floats):
    for first in range(0, values.size, lanes.WIDTH):
        lanes.store(values, first, log(lanes.load(values, first)))


def exps(values: Floats):
    for first in range(0, values.size, lanes.WIDTH):
        lanes.store(values, first, exp(lanes.load(values, first)))


def applied(function, values):
    values = np.array(values, float)
    bind(function)(values)
    return values


@pytest.mark.parametrize("reach", [1e-9, 1.0, 700.0])
def test_log_and_exp_are_right_to_rounding(reach):
    x = np.random.default_rng(0).uniform(-reach, reach, 20_000)
    np.testing.assert_array_max_ulp(applied(exps, x), np.exp(x), 2)
    np.testing.assert_array_max_ulp(applied(logs, np.exp(x)), np.log(np.exp(x)), 4)


def test_out_of_range_they_err_low():
    assert applied(exps, [-np.inf, -1e300, -701, 0]).tolist() == [0, 0, 0, 1]
    *small, huge = applied(logs, [0, 5e-324, 1, np.inf])
    assert small == [-np.inf, -np.inf, 0]
    assert 700 < huge < 710
