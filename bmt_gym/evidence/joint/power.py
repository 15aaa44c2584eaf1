"""Before any data: how many users does an A/B test of two rates need?"""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ...assumptions import NoiseAssumptions
from ...checks import MAX_ARMS, MAX_BUDGET, check_level, check_whole
from ...io.measurements import Measurements
from ...jit import Bools, Floats
from ...pages import view
from ..p_values import fisher_tail
from .mixing import PRIOR, Prior
from .tables import loaded, log_e_values

_CONTROLS = 24  # evenly spaced quantiles of the control's successes, over which power is averaged


class Traffic(NamedTuple):
    """The users that each arm needs. None means that no number is enough.

    Attributes:
        users: For the joint test to find the lift with the power asked for, at one look then.
            Looking sooner as well only adds to that power.
        median_users: The same for a power of ½: half of such tests are over by then.
        fixed_horizon_users: For a one-sided z-test at the same level, which allows one look and no
            corruption.
        final_users: For Fisher's exact test, which `analyze` runs on a finished experiment.
    """

    users: int | None
    median_users: int | None
    fixed_horizon_users: int
    final_users: int | None

    def _repr_html_(self) -> str:
        tests = "Stopping at any time", "The same, for a power of ½", "A z-test with one look"
        users = [number or "never" for number in self]
        return view(
            "The users that each arm needs", {"test": (*tests, "One final look"), "users": users}
        )


def plan_traffic(
    base_rate: float,
    lift: float,
    variants: int = 1,
    fdr: float = 0.05,
    power: float = 0.8,
    epsilon: float = 0.0,
) -> Traffic:
    """Plan for one of `variants` to have the rate `base_rate`·(1 + `lift`), with equal groups.

    The other variants are taken to be null, so it must reach the level `fdr` / `variants` alone. A
    negative lift is a fall, sought with the direction "below".
    """
    rate = base_rate * (1 + lift)
    if not 0 < base_rate < 1:
        raise ValueError(
            f"the base rate must lie between 0 and 1, as 0.1 does for 10%: {base_rate}"
        )
    if not (0 <= rate <= 1 and rate != base_rate):
        raise ValueError(
            f"a lift of {lift:g} makes the rate {rate:g}, which must differ from the base rate and "
            "lie from 0 to 1. The lift is relative: 0.1 takes a rate of 0.2 to 0.22"
        )
    if not 0.5 <= power <= 0.999:
        raise ValueError(f"power must lie from 0.5 to 0.999, not {power}")
    level = check_level(fdr) / check_whole("the number of variants", variants, 1, MAX_ARMS)
    rates = (rate, base_rate) if lift > 0 else (1 - rate, 1 - base_rate)
    clicks = NoiseAssumptions(bounds=(0, 1), epsilon=epsilon)
    users = (users_needed(clicks, rates, level, target) for target in (power, 0.5))
    fixed = _fixed_horizon(rates, level, power)
    final = None if epsilon else _fewest(lambda n: _final_power(rates, n, level) >= power, fixed)
    return Traffic(next(users), next(users), fixed, final)


def users_needed(
    assumptions: NoiseAssumptions,
    rates: tuple[float, float],
    level: float,
    power: float,
    ratio: float = 1.0,
    prior: Prior = PRIOR,
) -> int | None:
    """The variant's users, to within 0.5%, if the control has `ratio` times as many."""

    def is_enough(users: int) -> bool:
        return power_at(assumptions, rates, (users, round(ratio * users)), level, prior) >= power

    return _fewest(is_enough, _fixed_horizon(rates, level, power))


def _fewest(is_enough: Callable[[int], bool], guess: int) -> int | None:
    low, high = 0, guess
    while not is_enough(high):
        low, high = high, 2 * high
        if high > MAX_BUDGET:
            return None
    while high - low > max(1, high // 200):
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def power_at(
    assumptions: NoiseAssumptions,
    rates: tuple[float, float],
    sizes: tuple[int, int],
    level: float,
    prior: Prior = PRIOR,
) -> float:
    """P(E ≥ 1 / `level`) at these sizes. Rates and sizes are the variant's first."""
    slots, trials = np.arange(2 * _CONTROLS), np.repeat(sizes, _CONTROLS)

    def finds(own: Floats, controls: Floats) -> Bools:
        hits = np.append(own, controls)
        entries = np.tile(slots, 2), np.repeat([1.0, 0], slots.size), np.append(hits, trials - hits)
        test = loaded(Measurements.of([""] * slots.size, *entries), assumptions, prior)
        return log_e_values(test, slots[:_CONTROLS], slots[_CONTROLS:], 0.0) >= -math.log(level)

    return _power(finds, rates, sizes)


def _final_power(rates: tuple[float, float], users: int, level: float) -> float:
    n = np.full(_CONTROLS, float(users))
    return _power(lambda x, y: fisher_tail(x, n, y, n) <= level, rates, (users, users))


def _power(
    finds: Callable[[Floats, Floats], Bools], rates: tuple[float, float], sizes: tuple[int, int]
) -> float:
    """Of a test that takes the variant's successes and the control's, by bisection on the first."""
    from scipy.stats import binom

    controls = binom.ppf((np.arange(_CONTROLS) + 0.5) / _CONTROLS, sizes[1], rates[1])
    too_few, enough = np.full(_CONTROLS, -1.0), np.full(_CONTROLS, sizes[0] + 1.0)
    while (unsure := enough - too_few > 1).any():
        found = finds(tried := np.clip((too_few + enough) // 2, 0, sizes[0]), controls)
        too_few = np.where(unsure & ~found, tried, too_few)
        enough = np.where(unsure & found, tried, enough)
    return float(binom.sf(too_few, sizes[0], rates[0]).mean())


def _fixed_horizon(rates: tuple[float, float], level: float, power: float) -> int:
    quantile, pooled = NormalDist().inv_cdf, sum(rates) / 2
    null, truth = 2 * pooled * (1 - pooled), sum(rate * (1 - rate) for rate in rates)
    distance = -quantile(level) * math.sqrt(null) + quantile(power) * math.sqrt(truth)
    return max(math.ceil((max(distance, 0) / (rates[0] - rates[1])) ** 2), 1)
