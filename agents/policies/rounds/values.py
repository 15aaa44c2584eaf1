"""What samples are worth to each arm, and the sample sizes that are worth most in all."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from bmt_gym import View
from bmt_gym.core.tuning import Rounds
from bmt_gym.jit import Floats, Ints, bind

from .model import Model, Posterior, Walks, Z, between, normalised

_STAGES = 4  # rounds looked at, this one included; later ones are merged
_SCRAP = 1 / 8  # of a round: too little to count as another

_CHEAPEST, _DEAREST = 1e-12, 2.0
_HALVINGS = 18

_PASSES = 4
_OFFSETS = np.array([-2.0, 0.0, 2.0])  # nats by which an arm's evidence is ahead of its walk
_STEPS = np.gradient(Z)
_SPREADS = np.linspace(0, 1, 41)


class Schedule(NamedTuple):
    """The rounds that a plan looks ahead to."""

    capacities: Floats  # the pulls between one look at the results and the next
    discount: float  # what a discovery gains by coming a look sooner

    @classmethod
    def of(cls, view: View, size: int) -> "Schedule":
        """Pending results come with this round's, and later ones are taken to lag alike."""
        now, tally = size + int(view.pending.sum()), view.ledger.tally[0]
        remaining = tally["last_pull"] - view.pulls if tally["last_pull"] else view.remaining
        left = max((remaining or 0) - tally["lost"], 0)
        rounds, discount = (left or math.inf) / now - 1, Rounds.discount
        if rounds > Rounds.most_rounds:
            rounds, discount = Rounds.open_rounds - 1, Rounds.open_discount
        if rounds <= _STAGES - 1:
            ends = np.minimum(np.arange(max(math.ceil(rounds - _SCRAP), 0) + 1), rounds)
        else:
            ends = np.append(0, np.geomspace(max(rounds / 6, 1), rounds, _STAGES - 1))
        return cls(now * np.append(1.0, np.diff(ends)), discount)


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
    """A multiple-choice knapsack, solved by its Lagrange multiplier (Everett, 1963).

    `values[i, j]` is what `sizes[j]` samples are worth to each of `weights[i]` arms, and the sizes
    rise from 0. The multiplier is a price for each sample. Each row takes the size with the most
    value less its cost, at the price that fills the capacity, if any does.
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


class Lookahead:
    """What samples in this round are worth to an arm, given the rounds that follow.

    This is a Lagrangian relaxation, as in Whittle (1988). The arms compete only for each round's
    samples, and share only e-BH's critical value. With that fixed, and a price pₜ on each sample of
    round t, every arm faces the same small dynamic programme over its state x:

        V_end(x) = P(a true discovery | x),    Vₜ(x) = maxₙ E[Vₜ₊₁(x′) | x, n samples] − pₜ·n.

    The prices and the critical value are then revised in turn, until the rounds are full and the
    critical value is the one that the expected discoveries would set.

    States are counts × `Z` × `_OFFSETS`. `sizes` are the choices in a round, 0 first.
    """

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


def rejection_probabilities(
    posterior: Posterior, walks: Walks, counts: Floats, log_e: Floats, more: Floats, critical: float
) -> Floats:
    """For the last round: by arm and size, the probability that `more` samples get it rejected."""
    model, components = posterior.model, posterior.model.growth > 0
    totals = counts[:, None] + more
    heights = walks.z_at(counts, log_e) * np.sqrt(counts)
    targets = np.interp(np.log1p(totals), walks.places, walks.z_to_reach(critical))
    gaps = targets * np.sqrt(totals) - heights[:, None]
    probabilities = np.zeros_like(gaps)
    errors = totals * Rounds.last_critical_error**2
    state = np.ascontiguousarray(posterior.probabilities[:, components]), gaps, more, errors
    bind(_add_up, *state, probabilities)(model.drifts[components], 1 + model.jitter[components])
    return probabilities


def exact_test_power(posterior: Posterior, log_e: Floats, more: Floats, critical: float) -> Floats:
    """The same for a final round, whose own p-value must be below the e-value over `critical`.

    That is a z-test, whose drift is √(2g) if the best bet gains g nats a sample.
    """
    growth = posterior.model.growth
    needed = -scipy.special.ndtri(np.exp((log_e - critical).clip(-600, -0.01)))
    components = np.ascontiguousarray(posterior.probabilities[:, growth > 0])
    gaps, powers = needed[:, None] * np.sqrt(more) + (more == 0), np.zeros_like(more)
    drifts = np.sqrt(2 * growth[growth > 0])
    bind(_add_up, components, gaps, more, 0 * more, powers)(drifts, np.ones(drifts.size))
    return powers


def _add_up(
    components: Floats,
    gaps: Floats,
    more: Floats,
    errors: Floats,
    probabilities: Floats,
    drifts: Floats,
    variances: Floats,
) -> None:
    for arm in range(len(gaps)):
        for component in range(drifts.size):
            share = components[arm, component]
            for size in range(gaps.shape[1] if share > 1e-6 else 0):
                n = more[arm, size]
                variance = n * variances[component] + errors[arm, size] + 1e-9
                x = (n * drifts[component] - gaps[arm, size]) / math.sqrt(variance)
                # Near the normal distribution function, with a longer tail and no exponential.
                x *= 0.8 + 0.17 * x * x
                probabilities[arm, size] += share * (0.5 + 0.5 * x / math.sqrt(1 + x * x))
