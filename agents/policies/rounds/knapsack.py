"""Shares out a round's samples: a multiple-choice knapsack, solved by its Lagrange multiplier."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym.jit import Floats, Ints, bind

_CHEAPEST, _DEAREST = 1e-12, 2.0
_HALVINGS = 18


class Allocation(NamedTuple):
    """The positions of the best sizes when the multiplier is just above and just below `price`."""

    price: float
    fewer: Ints
    more: Ints
    mix: float  # the share of the way from `fewer` to `more` that spends the capacity

    def worth(self, values: Floats) -> float:
        """The total value, with one arm to a row."""
        fewer, more = (values[np.arange(len(values)), at].sum() for at in (self.fewer, self.more))
        return float(fewer + self.mix * (more - fewer))


def allocate(values: Floats, weights: Floats, sizes: Floats, capacity: float) -> Allocation:
    """`values[i, j]` is what `sizes[j]` samples are worth to each of `weights[i]` arms.

    The multiplier is a price for each sample. Each row takes the size with the most value less its
    cost, at the price that fills the capacity (Everett, 1963). The sizes rise from 0. If the
    capacity exceeds all demand, some is left over.
    """
    choices = np.zeros((3, len(values)), np.int64)
    values = np.ascontiguousarray(values, np.float64)
    price, mix = bind(_find_price, values, choices)(weights, sizes, capacity)
    return Allocation(price, choices[0], choices[1], mix)


def _find_price(
    values: Floats, choices: Ints, weights: Floats, sizes: Floats, capacity: float
) -> tuple[float, float]:
    """By bisection. Demand falls with the price, so each choice lies between its last two."""
    fewer, more, tried = choices[0], choices[1], choices[2]
    for row in range(weights.size):
        more[row] = sizes.size - 1
    low, high, price, least, most = _CHEAPEST, _DEAREST, _CHEAPEST, 0.0, 0.0
    for _ in range(_HALVINGS):
        demand = 0.0
        for row in range(weights.size):
            best, profit = fewer[row], -math.inf
            for size in range(fewer[row], more[row] + 1):
                if values[row, size] - price * sizes[size] > profit:
                    best, profit = size, values[row, size] - price * sizes[size]
            tried[row] = best
            demand += weights[row] * sizes[best]
        if demand > capacity or price == _CHEAPEST:
            low, most, kept = price, demand, more
        else:
            high, least, kept = price, demand, fewer
        for row in range(weights.size):
            kept[row] = tried[row]
        if most <= capacity:
            return price, 1.0
        price = math.sqrt(low * high)
    return price, (capacity - least) / (most - least)


def whole_samples(allocation: Allocation, sizes: Floats, capacity: int, cap: int) -> Ints:
    """Each arm's samples. Undecided arms take all or nothing, and the rest stretch to fit."""
    wanted, extra = sizes[allocation.fewer], sizes[allocation.more] - sizes[allocation.fewer]
    wanted = wanted + extra * (np.cumsum(extra) - extra / 2 <= capacity - wanted.sum())
    if not wanted.any():
        wanted = extra * (np.arange(extra.size) == extra.argmax())
    wanted = np.minimum(wanted * capacity / max(wanted.sum(), 1.0), cap)
    return np.diff(np.round(np.cumsum(wanted)), prepend=0).astype(np.int64).clip(0, cap)
