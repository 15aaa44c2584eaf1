"""`log` and `exp` of lanes, each within a few units of the last place."""

import math

from . import kernel
from .lanes import Lanes, exponent, larger, multiply_add, power_of_two, smaller, spread, where

_LOG_2 = math.log(2)
_LOG_2_HEAD = 0.6931471803691238  # short enough that its whole multiples are exact
_LOG_2_TAIL = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # a sum with this keeps no fraction
_LEAST, _MOST = 2.0**-1020, 2.0**1020
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))


@kernel
def log(x: Lanes) -> Lanes:
    """Beyond 2^±1020 it errs low: it is −∞ below, and stops rising above."""
    within = smaller(larger(x, _LEAST), _MOST)
    doublings = exponent(within * math.sqrt(2))
    near_1 = within * power_of_two(0.0 - doublings)
    ratio = (near_1 - 1.0) / (near_1 + 1.0)
    square, series = ratio * ratio, spread(0.0)
    for term in _ATANH_SERIES:
        series = multiply_add(series, square, term)
    return where(x < _LEAST, -math.inf, doublings * _LOG_2 + series * ratio)


@kernel
def exp(x: Lanes) -> Lanes:
    """Of no more than 700. It is 0 below −700."""
    within = larger(x, -700.0)
    doublings = (within * (1 / _LOG_2) + _ROUNDER) - _ROUNDER
    rest, series = (within - doublings * _LOG_2_HEAD) - doublings * _LOG_2_TAIL, spread(0.0)
    for term in _EXP_SERIES:
        series = multiply_add(series, rest, term)
    return where(x < -700.0, 0.0, series * power_of_two(doublings))
