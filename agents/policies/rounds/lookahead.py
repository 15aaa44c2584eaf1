"""What samples in this round are worth to an arm, given the rounds that follow.

The arms compete only for each round's samples and share only e-BH's bar. With a price on the
samples of each round, and the bar fixed, every arm faces the same small dynamic programme. The
prices and the bar are then revised in turn, until the rounds are full and the bar is the one that
the expected discoveries would set.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
import scipy

from bmt_gym.jit import Floats, Ints, bind

from ..tuning import Rounds
from .market import sell
from .model import Beliefs, Model, normalised
from .schedule import Schedule
from .walks import Walks, Z, between

_PASSES = 4
_LEADS = np.array([-2.0, 0.0, 2.0])  # nats by which an arm's evidence is ahead of its walk
_STEPS = np.gradient(Z)
_SPREADS = np.linspace(0, 1, 41)


class Lookahead:
    """States are counts × `Z` × `_LEADS`. `sizes` are the choices in a round, 0 first."""

    def __init__(
        self, beliefs: Beliefs, walks: Walks, counts: Floats, log_e: Floats, sizes: Floats
    ) -> None:
        model = beliefs.model
        kinds = normalised(model.likelihoods(walks.counts, Z) + np.log(model.prior))
        self.walks, self.sizes, self.findable = walks, sizes, kinds @ (model.growth > 0)
        self.moves, self.onward = _moves(model, kinds, walks, sizes[1:])
        self.corners, self.shares = _place(beliefs, kinds, walks, counts, log_e)
        self.shape = (*walks.log_e.shape, _LEADS.size)
        arms = np.bincount(self.corners.ravel(), self.shares.ravel(), math.prod(self.shape))
        self.arms: Floats = arms.astype(np.float64)

    def values(self, schedule: Schedule, bar_for: Callable[[float], float], hope: float) -> Floats:
        """By arm and size. `bar_for` gives the bar for so many more discoveries, at most `hope`."""
        supplies, haste = schedule
        prices = np.full(supplies.size, 0.3 * hope / supplies.sum())
        bar = bar_for(0.8 * hope)
        for turn in range(_PASSES + 1):
            won = self._won(bar)
            worth = self._backward(won, prices, haste)
            if turn < _PASSES:
                cleared, ends = self._forward(worth, supplies)
                prices = cleared if turn == 0 else np.sqrt(prices * cleared)
                bar = bar_for(float(ends @ won.ravel()))
        corners = zip(self.shares.T, self.corners.T, strict=True)
        return sum((share[:, None] * worth[0][corner] for share, corner in corners), np.zeros(1))

    def _won(self, bar: float) -> Floats:
        """The chance that an arm which ends in each state is a true discovery."""
        bars = self.walks.z_of_bar(bar - _LEADS[:, None, None]).T
        widths = np.hypot(Rounds.critical_error, 0.3 * _STEPS)[:, None]
        return self.findable[..., None] * scipy.special.ndtr((Z[:, None] - bars[:, None]) / widths)

    def _backward(self, won: Floats, prices: Floats, haste: float) -> list[Floats]:
        """For each round, by state and size, the value net of what later rounds charge."""
        worth, value, n_levels = [], won, len(won)
        for price in prices[::-1]:
            ahead = (self.onward @ value.reshape(n_levels, -1)).reshape(-1, *self.shape)
            choices = np.concatenate([value[None], self.moves @ ahead]).reshape(self.sizes.size, -1)
            worth.append(choices.T)
            value = (choices - price * self.sizes[:, None]).max(axis=0).reshape(self.shape)
            value += haste * won
        return worth[::-1]

    def _forward(self, worth: list[Floats], supplies: Floats) -> tuple[Floats, Floats]:
        """The prices that fill the rounds, and the number of arms that end in each state."""
        arms, prices = self.arms, np.zeros(supplies.size)
        for turn, (values, supply) in enumerate(zip(worth, supplies, strict=True)):
            held = np.flatnonzero(arms > 1e-4)
            sale = sell(values[held], arms[held], self.sizes, supply)
            chosen = np.zeros((self.sizes.size, arms.size))
            chosen[sale.fewer, held] = (1 - sale.mix) * arms[held]
            chosen[sale.more, held] += sale.mix * arms[held]
            moved = self.moves.swapaxes(2, 3) @ chosen[1:].reshape(-1, *self.shape)
            arms = chosen[0] + (self.onward.T @ moved.reshape(len(self.onward), -1)).ravel()
            prices[turn] = sale.price
        return prices, arms


def _moves(model: Model, kinds: Floats, walks: Walks, sizes: Floats) -> tuple[Floats, Floats]:
    """By size and count: the chance of each z from each, and the counts that it lands among."""
    totals = sizes[:, None] + walks.counts
    level, share = walks.levels(totals.ravel())
    onward = np.zeros((totals.size, walks.counts.size))
    onward[np.arange(totals.size), level] = 1 - share
    onward[np.arange(totals.size), level + 1] = share
    centres = np.zeros((*totals.shape, Z.size, Z.size))
    bind(_drift, kinds, centres)(walks.counts, sizes, model.drifts, Z)
    spreads = np.rint(np.sqrt(sizes[:, None] / totals) * (_SPREADS.size - 1)).astype(np.int64)
    return centres @ _blurs()[spreads], onward


def _drift(
    kinds: Floats, centres: Floats, counts: Floats, sizes: Floats, drifts: Floats, grid: Floats
) -> None:
    """Adds each kind's chance to the two grid points about the z that it is expected to reach."""
    for size in range(sizes.size):
        for level in range(counts.size):
            root = math.sqrt(counts[level] + sizes[size])
            kept = math.sqrt(counts[level]) / root
            for kind in range(drifts.size):
                shift, below = sizes[size] * drifts[kind] / root, 0
                for start in range(grid.size):
                    chance = kinds[level, start, kind]
                    if chance > 1e-7:
                        z = min(max(kept * grid[start] + shift, grid[0]), grid[-1])
                        while grid[below + 1] < z:
                            below += 1
                        upper = chance * (z - grid[below]) / (grid[below + 1] - grid[below])
                        centres[size, level, start, below] += chance - upper
                        centres[size, level, start, below + 1] += upper


@functools.cache
def _blurs() -> Floats:
    """Normal noise of each of `_SPREADS`, from z to z, less the blur that the grid itself adds."""
    widths = np.sqrt((_SPREADS[:, None] ** 2 - _STEPS**2 / 3).clip(1e-6))
    nodes = np.linspace(-4, 4, 81)
    below, share = between(Z[:, None] + widths[..., None] * nodes, Z)
    blurs, weights = np.zeros((*widths.shape, Z.size)), normalised(-(nodes**2) / 2)
    spread, start, _ = np.indices(below.shape)
    np.add.at(blurs, (spread, start, below), weights * (1 - share))
    np.add.at(blurs, (spread, start, below + 1), weights * share)
    return blurs


def _place(
    beliefs: Beliefs, kinds: Floats, walks: Walks, counts: Floats, log_e: Floats
) -> tuple[Ints, Floats]:
    """The eight states about each arm, and its share in each.

    An arm's z is the one that promises as much as its own chances do, whatever those rest on.
    """
    promise = np.sqrt(beliefs.model.growth)
    table = np.maximum.accumulate(np.log(kinds @ promise), axis=1) + 1e-6 * Z
    own = walks.z_at(counts, log_e)
    wanted = np.log(beliefs.chances @ promise + 1e-300)
    # Where the chances have settled, any z in a wide range fits them, and the evidence decides.
    z = own.clip(*(walks.invert(table, counts, wanted + slack) for slack in (-0.03, 0.03)))
    (level, up), (point, right) = walks.levels(counts), between(z, Z)
    corners = (level * Z.size + point)[:, None] + [0, 1, Z.size, Z.size + 1]
    shares = np.column_stack(
        [(1 - up) * (1 - right), (1 - up) * right, up * (1 - right), up * right]
    )
    layer, ahead = between(log_e - (shares * walks.log_e.ravel()[corners]).sum(axis=1), _LEADS)
    corners = corners * _LEADS.size + layer[:, None]
    ahead = ahead[:, None]
    return np.hstack([corners, corners + 1]), np.hstack([shares * (1 - ahead), shares * ahead])
