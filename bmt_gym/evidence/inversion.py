"""Turns a family of tests, one for each threshold, into a confidence bound."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..jit import Floats, Ints, kernel

TOLERANCE = 0.1  # on the log e-value, which is about 0.6% of the bound's distance
_CLOSE = 1e-3  # a search also ends when it has the distance to within this share
_MIXING_COST = 2.0  # about what a mixture's log wealth falls short of its best bet's
_LONGEST_STRIDE, _FURTHEST, _MOST_STEPS = 16.0, 1e9, 60
_PILOTS = 16


def invert(
    log_e: Callable[[Ints, Floats], Floats], estimates: Floats, errors: Floats, critical: Floats
) -> Floats:
    """For each of many tests, nearly the highest threshold below its estimate that it rejects.

    Only a threshold at which the log e-value was seen to reach its `critical` value is returned, or
    else −∞. So if e-values fall as the threshold rises, every lower one is rejected too, however
    rough the search was. A few tests go first, to show the others where to look.

    Args:
        log_e: Gives the log e-values of the tests at some places, each at its own threshold.
        errors: About the standard error of each estimate. Only the search's speed depends on it.
    """
    places, first, zero = np.flatnonzero(critical < np.inf), 1.0, 0.0
    units = (
        np.sqrt(2) * errors * straightened(critical)
    )  # the bound's distance, for clean normal noise

    def at(chosen: Ints, distances: Floats) -> Floats:
        return log_e(chosen, estimates[chosen] - units[chosen] * distances)

    if places.size > 16 * _PILOTS:
        pilots = places[:: places.size // _PILOTS]
        found = _distances(at, pilots, critical[pilots], first, zero)
        pilots, found = pilots[found < np.inf], found[found < np.inf]
        if pilots.size:
            drop = np.median(
                1 - straightened(at(pilots, 0.9 * found)) / straightened(critical[pilots])
            )
            first = float(np.median(found))
            zero = first * (1 - 0.1 / max(float(drop), 0.01))
    bounds = np.full(critical.size, -np.inf)
    distances = _distances(at, places, critical[places], first, zero)
    bounds[places] = estimates[places] - units[places] * distances
    return bounds


def _distances(
    log_e: Callable[[Ints, Floats], Floats],
    places: Ints,
    critical: Floats,
    first: float,
    zero: float,
) -> Floats:
    """By secants on the `straightened` log e-value, which is guessed to be 0 at `zero`."""
    aims, going = straightened(critical + TOLERANCE / 2), np.arange(critical.size)
    near, far = np.zeros(critical.size), np.full(critical.size, np.inf)
    distance, last, last_height = np.full(critical.size, first), np.full(critical.size, zero), -aims
    for step in range(_MOST_STEPS):
        if not going.size:
            break
        logs = log_e(places[going], distance)
        rejects, height = logs >= critical[going], straightened(logs) - aims[going]
        far[going[rejects]], near[going[~rejects]] = distance[rejects], distance[~rejects]
        low, high = near[going], far[going]
        with np.errstate(divide="ignore", invalid="ignore"):
            guess = distance - height * (distance - last) / (height - last_height)
        is_open, halves = high == np.inf, step > 4 and step % 2 == 1
        limit = np.where(is_open, _LONGEST_STRIDE * low, high)
        trusted = (low < guess) & (guess < limit) & (not halves)
        guess = np.where(trusted, guess, np.where(is_open, limit, (low + high) / 2))
        is_found = (rejects & (logs <= critical[going] + TOLERANCE)) | (low >= (1 - _CLOSE) * high)
        rest = ~is_found & (low < _FURTHEST)
        going, last, last_height, distance = going[rest], distance[rest], height[rest], guess[rest]
    return far


@kernel
def straightened(log_e: Any) -> Any:
    """This grows nearly in proportion to the distance of the threshold from the estimate."""
    return np.sqrt(np.maximum(log_e + _MIXING_COST, 1e-6))
