"""Shares out a round's samples by putting a price on them: each buyer takes what pays it best."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym.jit import Floats, Ints, bind

_CHEAPEST, _DEAREST = 1e-12, 2.0
_HALVINGS = 18


class Sale(NamedTuple):
    """The sizes that buyers choose just above and just below the price, by their positions."""

    price: float
    fewer: Ints
    more: Ints
    mix: float  # the share of the way from `fewer` to `more` that spends the supply

    def worth(self, values: Floats) -> float:
        """The total value bought, with one arm to a row."""
        fewer, more = (values[np.arange(len(values)), at].sum() for at in (self.fewer, self.more))
        return float(fewer + self.mix * (more - fewer))


def sell(values: Floats, buyers: Floats, sizes: Floats, supply: float) -> Sale:
    """`values[i, j]` is what `sizes[j]` samples are worth to each of `buyers[i]` arms.

    The sizes rise from 0. If the supply exceeds all demand, some is left over.
    """
    choices = np.zeros((3, len(values)), np.int64)
    values = np.ascontiguousarray(values, np.float64)
    price, mix = bind(_find_price, values, choices)(buyers, sizes, supply)
    return Sale(price, choices[0], choices[1], mix)


def _find_price(
    values: Floats, choices: Ints, buyers: Floats, sizes: Floats, supply: float
) -> tuple[float, float]:
    """By bisection. Demand falls with the price, so each choice lies between its last two."""
    fewer, more, tried = choices[0], choices[1], choices[2]
    for row in range(buyers.size):
        more[row] = sizes.size - 1
    low, high, price, least, most = _CHEAPEST, _DEAREST, _CHEAPEST, 0.0, 0.0
    for _ in range(_HALVINGS):
        demand = 0.0
        for row in range(buyers.size):
            best, profit = fewer[row], -math.inf
            for size in range(fewer[row], more[row] + 1):
                if values[row, size] - price * sizes[size] > profit:
                    best, profit = size, values[row, size] - price * sizes[size]
            tried[row] = best
            demand += buyers[row] * sizes[best]
        if demand > supply or price == _CHEAPEST:
            low, most, kept = price, demand, more
        else:
            high, least, kept = price, demand, fewer
        for row in range(buyers.size):
            kept[row] = tried[row]
        if most <= supply:
            return price, 1.0
        price = math.sqrt(low * high)
    return price, (supply - least) / (most - least)


def whole_samples(sale: Sale, sizes: Floats, supply: int, cap: int) -> Ints:
    """Each arm's samples. Undecided arms take all or nothing, and the rest stretch to fit."""
    wanted, extra = sizes[sale.fewer], sizes[sale.more] - sizes[sale.fewer]
    wanted = wanted + extra * (np.cumsum(extra) - extra / 2 <= supply - wanted.sum())
    if not wanted.any():
        wanted = extra * (np.arange(extra.size) == extra.argmax())
    wanted = np.minimum(wanted * supply / max(wanted.sum(), 1.0), cap)
    return np.diff(np.round(np.cumsum(wanted)), prepend=0).astype(np.int64).clip(0, cap)
