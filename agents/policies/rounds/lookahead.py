"""What samples in this round are worth to an arm, given the rounds that follow.

This is a Lagrangian relaxation, as in Whittle (1988). The arms compete only for each round's
samples, and share only e-BH's critical value. With that fixed, and a price pₜ on each sample of
round t, every arm faces the same small dynamic programme over its state x:

    V_end(x) = P(a true discovery | x),    Vₜ(x) = maxₙ E[Vₜ₊₁(x′) | x, n samples] − pₜ·n.

The prices and the critical value are then revised in turn, until the rounds are full and the
critical value is the one that the expected discoveries would set.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
import scipy

from bmt_gym.jit import Floats, Ints, bind

from ..tuning import Rounds
from .knapsack import allocate
from .model import Model, Posterior, normalised
from .schedule import Schedule
from .walks import Walks, Z, between

_PASSES = 4
_OFFSETS = np.array([-2.0, 0.0, 2.0])  # nats by which an arm's evidence is ahead of its walk
_STEPS = np.gradient(Z)
_SPREADS = np.linspace(0, 1, 41)


class Lookahead:
    """States are counts × `Z` × `_OFFSETS`. `sizes` are the choices in a round, 0 first."""

    def __init__(
        self, posterior: Posterior, walks: Walks, counts: Floats, log_e: Floats, sizes: Floats
    ) -> None:
        model = posterior.model
        components = normalised(model.likelihoods(walks.counts, Z) + np.log(model.prior))
        self.walks, self.sizes, self.findable = walks, sizes, components @ (model.growth > 0)
        self.moves, self.onward = _moves(model, components, walks, sizes[1:])
        self.corners, self.shares = _place(posterior, components, walks, counts, log_e)
        self.shape = (*walks.log_e.shape, _OFFSETS.size)
        arms = np.bincount(self.corners.ravel(), self.shares.ravel(), math.prod(self.shape))
        self.arms: Floats = arms.astype(np.float64)

    def values(
        self, schedule: Schedule, critical_for: Callable[[float], float], expected: float
    ) -> Floats:
        """By arm and size. `critical_for` takes a number of discoveries, at most `expected`."""
        capacities, discount = schedule
        prices = np.full(capacities.size, 0.3 * expected / capacities.sum())
        critical = critical_for(0.8 * expected)
        for turn in range(_PASSES + 1):
            won = self._won(critical)
            worth = self._backward(won, prices, discount)
            if turn < _PASSES:
                cleared, ends = self._forward(worth, capacities)
                prices = cleared if turn == 0 else np.sqrt(prices * cleared)
                critical = critical_for(float(ends @ won.ravel()))
        corners = zip(self.shares.T, self.corners.T, strict=True)
        return sum((share[:, None] * worth[0][corner] for share, corner in corners), np.zeros(1))

    def _won(self, critical: float) -> Floats:
        """The probability that an arm which ends in each state is a true discovery."""
        targets = self.walks.z_to_reach(critical - _OFFSETS[:, None, None]).T
        widths = np.hypot(Rounds.critical_error, 0.3 * _STEPS)[:, None]
        margins = (Z[:, None] - targets[:, None]) / widths
        return self.findable[..., None] * scipy.special.ndtr(margins)

    def _backward(self, won: Floats, prices: Floats, discount: float) -> list[Floats]:
        """For each round, by state and size, the value net of what later rounds charge."""
        worth, value, n_levels = [], won, len(won)
        for price in prices[::-1]:
            ahead = (self.onward @ value.reshape(n_levels, -1)).reshape(-1, *self.shape)
            choices = np.concatenate([value[None], self.moves @ ahead]).reshape(self.sizes.size, -1)
            worth.append(choices.T)
            value = (choices - price * self.sizes[:, None]).max(axis=0).reshape(self.shape)
            value += discount * won
        return worth[::-1]

    def _forward(self, worth: list[Floats], capacities: Floats) -> tuple[Floats, Floats]:
        """The prices that fill the rounds, and the number of arms that end in each state."""
        arms, prices = self.arms, np.zeros(capacities.size)
        for turn, (values, capacity) in enumerate(zip(worth, capacities, strict=True)):
            held = np.flatnonzero(arms > 1e-4)
            allocation = allocate(values[held], arms[held], self.sizes, capacity)
            chosen = np.zeros((self.sizes.size, arms.size))
            chosen[allocation.fewer, held] = (1 - allocation.mix) * arms[held]
            chosen[allocation.more, held] += allocation.mix * arms[held]
            moved = self.moves.swapaxes(2, 3) @ chosen[1:].reshape(-1, *self.shape)
            arms = chosen[0] + (self.onward.T @ moved.reshape(len(self.onward), -1)).ravel()
            prices[turn] = allocation.price
        return prices, arms


def _moves(model: Model, components: Floats, walks: Walks, sizes: Floats) -> tuple[Floats, Floats]:
    """By size and count: the transition matrix of z, and the counts that an arm lands among."""
    totals = sizes[:, None] + walks.counts
    level, share = walks.levels(totals.ravel())
    onward = np.zeros((totals.size, walks.counts.size))
    onward[np.arange(totals.size), level] = 1 - share
    onward[np.arange(totals.size), level + 1] = share
    centres = np.zeros((*totals.shape, Z.size, Z.size))
    bind(_drift, components, centres)(walks.counts, sizes, model.drifts, Z)
    spreads = np.rint(np.sqrt(sizes[:, None] / totals) * (_SPREADS.size - 1)).astype(np.int64)
    return centres @ _blurs()[spreads], onward


def _drift(
    components: Floats, centres: Floats, counts: Floats, sizes: Floats, drifts: Floats, grid: Floats
) -> None:
    """Adds each component's probability to the two grid points about its expected z."""
    for size in range(sizes.size):
        for level in range(counts.size):
            root = math.sqrt(counts[level] + sizes[size])
            kept = math.sqrt(counts[level]) / root
            for component in range(drifts.size):
                shift, below = sizes[size] * drifts[component] / root, 0
                for start in range(grid.size):
                    probability = components[level, start, component]
                    if probability > 1e-7:
                        z = min(max(kept * grid[start] + shift, grid[0]), grid[-1])
                        while grid[below + 1] < z:
                            below += 1
                        upper = probability * (z - grid[below]) / (grid[below + 1] - grid[below])
                        centres[size, level, start, below] += probability - upper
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
    posterior: Posterior, components: Floats, walks: Walks, counts: Floats, log_e: Floats
) -> tuple[Ints, Floats]:
    """The eight states about each arm, and its share in each.

    An arm's z is the one at which a walk would have as much merit as its own posterior has.
    """
    merit = np.sqrt(posterior.model.growth)
    table = np.maximum.accumulate(np.log(components @ merit), axis=1) + 1e-6 * Z
    own = walks.z_at(counts, log_e)
    wanted = np.log(posterior.probabilities @ merit + 1e-300)
    # Where the posterior has settled, any z in a wide range fits them, and the evidence decides.
    z = own.clip(*(walks.invert(table, counts, wanted + slack) for slack in (-0.03, 0.03)))
    (level, up), (point, right) = walks.levels(counts), between(z, Z)
    corners = (level * Z.size + point)[:, None] + [0, 1, Z.size, Z.size + 1]
    shares = np.column_stack(
        [(1 - up) * (1 - right), (1 - up) * right, up * (1 - right), up * right]
    )
    layer, ahead = between(log_e - (shares * walks.log_e.ravel()[corners]).sum(axis=1), _OFFSETS)
    corners = corners * _OFFSETS.size + layer[:, None]
    ahead = ahead[:, None]
    return np.hstack([corners, corners + 1]), np.hstack([shares * (1 - ahead), shares * ahead])
