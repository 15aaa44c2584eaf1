"""Evidence about each arm's mean over a finite set of items, none of which it is scored on twice.

Scores are scaled to [0, 1], and for "below" are taken from 1. A call that failed scores 0 on either
side. An arm is null if its N scores add up to at most a level L, which is N times the threshold. If
up to a share ε of the scores may be wrong, in any way, L rises by εN. Against a control, which is
scored on every item first, L is its total plus the margin's, and 2εN.

Before each draw, the arm has n items not yet drawn, and a mean offset B > 0 is fixed. Then

1. m of those items become candidates, each with probability m/n;
2. each candidate j gets an offset bⱼ ≥ 0, whose mean over them is B, and a probability qⱼ > 0;
3. one is drawn. If it scores y, and the arm's earlier draws scored S in all, the wealth grows by

       (bⱼ + y) / (m·qⱼ·(B + μ)),    μ = (L − S) / n.

Validity: given the candidates, the factor's mean is (B + their mean score) / (B + μ). Over the
candidates, that mean score averages to the mean of all n, which under the null is at most μ. So the
factor has a mean of at most 1, whatever the scores are and however b and q were chosen. They may
use every result of every arm, and none of them need wait for S: results are counted in the order of
their draws. Once S > L the null is false, so the e-value may be infinite. Once S + n ≤ L it is 0.
With both directions, a draw bets on one side, which is fixed along with B, and the other side's
factor is 1. `evidence.directions` has the rest of that argument.

This is the betting without replacement of Waudby-Smith and Ramdas (2024), with predictions as a
control variate. For a prediction g, q is in proportion to b + g, and that to the residual's spread.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..assumptions import Assumptions, Hypothesis
from ..checks import check_memory
from ..jit import Floats, Ints, Records, apart, records, struct
from ..jit.intrinsics import clamp
from ..jit.supply import Supply
from .directions import ABOVE, BELOW, BySide
from .item_response import Effects, ItemResponse
from .scaling import FAR

MAX_CELLS, MAX_DRAWS = 10**9, 10**7
ANY_ITEM, NO_ARM = -1, -1
_CANDIDATES = 256
_ROUNDING = 1e-9  # of the range; a mean must pass the threshold by more than this
_REFIT_GROWTH, _EM_STEPS = 0.08, 3
_SUMMARISED = 32  # items, for each of an arm's results, from which its prediction is averaged

_DRAW = records(
    arm=np.int32,
    item=np.int32,
    place=np.int32,  # where the item was, among those not yet drawn
    unseen=np.int32,  # n
    side=np.int64,  # these four are its `BET`
    offset=np.float64,  # b
    mean_offset=np.float64,  # B
    weight=np.float64,  # 1 / (m·q)
    prediction=np.float64,
    score=np.float64,  # scaled to [0, 1]; the worst for its side, if it failed
    failed=np.bool_,
)
BET = ["side", "offset", "mean_offset", "weight"]
_ARM = records(
    unseen=np.int64,
    counted=np.int64,
    totals=(np.float64, 2),  # S, by side
    log_e=(np.float64, 2),
    # The rest guides the bets and the policy.
    awaited=np.float64,  # the sum of the predictions for draws that are not yet counted
    mean=np.float64,  # the predicted mean of the unseen items,
    precision=np.float64,  # its precision from the arm's own results,
    prior_precision=np.float64,  # and that of the model's prior,
    prior_mean=np.float64,  # towards whose mean it is shrunk
    spread=np.float64,  # the mean of their √(g·(1 − g))
    squares=np.float64,  # of the weighted residuals, in those units
    noise=np.float64,  # the standard deviation of a weighted residual
    probability=(np.float64, 2),  # that its total is above L,
    excess=(np.float64, 2),  # and a guess at how far, if so
)
_STATUS = records(
    drawn=np.int64, counted=np.int64, next_refit=np.int64, refits=np.int64, first_open=np.int64
)


class Outlook(NamedTuple):
    """What a policy may read of an `ItemBets`. Every arm's changes when `refits` does."""

    arms: Records
    status: Records
    posteriors: Floats  # as in `Effects`
    n_items: int


@struct
class ItemBets(NamedTuple):
    """An `EvidenceKernel` for one trial. Each result follows a `draw`, and comes in their order."""

    arms: Records
    status: Records
    draws: Records
    moved: NDArray[np.int32]  # by arm: the unseen item at each place, less that place
    shuffled: Ints  # the items, so that neighbouring places are like a random sample
    model: ItemResponse
    effects: Effects
    uniforms: Supply
    candidates: Floats  # their predictions, and their offsets
    levels: Floats  # L by side, before any control's total; infinite if that side is not tested
    by_side: BySide
    control: int  # or −1
    bounds: tuple[float, float]

    @classmethod
    def of(
        cls,
        assumptions: Assumptions,
        hypotheses: tuple[Hypothesis, ...],
        by_side: BySide,
        control: int | None,
        n_items: int,
        hints: Any,
        rng: np.random.Generator,
    ) -> "ItemBets":
        if assumptions.bounds is None:
            raise ValueError(
                "with items, give the bounds of the scores in the assumptions. To test a quantile, "
                "let the function return whether its value is above the threshold"
            )
        n_arms, (low, high) = len(by_side.logs), assumptions.bounds
        if n_arms * n_items > MAX_CELLS:
            raise ValueError(f"there may be up to {MAX_CELLS:,} arms times items")
        check_memory(f"{n_arms:,} arms on {n_items:,} items", 4 * n_arms * n_items)
        levels = np.full(2, np.inf)
        for sign, margin, _ in hypotheses:
            origin = 0.0 if control is not None else low if sign > 0 else -high
            wrong = assumptions.epsilon * (1 if control is None else 2)
            levels[int(sign < 0)] = n_items * ((margin - origin) / (high - low) + wrong + _ROUNDING)
        usual = (assumptions.threshold - low) / (high - low) if control is None else 0.5
        model = ItemResponse.of(n_arms, n_items, usual, hints, rng)
        return cls(
            np.zeros(n_arms, _ARM),
            np.zeros(1, _STATUS),
            np.zeros(min(n_arms * n_items, MAX_DRAWS), _DRAW),  # untouched pages take no memory
            np.zeros((n_arms, n_items), np.int32),
            rng.permutation(n_items),
            model,
            Effects.of(n_arms, model.tuning.effect_spread, model.tuning.effect_arms),
            Supply.of([np.random.Generator.random], rng.spawn(1)[0]),
            np.zeros((2, _CANDIDATES)),
            levels,
            by_side,
            -1 if control is None else control,
            (float(low), float(high)),
        )

    def reset(self, ledger: Any) -> None:
        status = self.status[0]
        for draw in self.draws[: status.drawn]:
            self.moved[draw.arm, draw.place] = 0
        status.drawn = status.counted = status.next_refit = status.first_open = 0
        self.model.clear()
        self.effects.clear()
        for arm, own in enumerate(self.arms):
            own.unseen, own.counted, own.awaited, own.squares = self.shuffled.size, 0, 0.0, 0.0
            for side in range(2):
                own.totals[side] = 0.0
                own.log_e[side] = 0.0 if self.levels[side] < math.inf else -math.inf
            self.by_side.clear(arm)
        if self.control >= 0:
            ledger.arms[self.control].rejected = True  # so that policies pass over it
        self.refit(ledger)

    def level(self, side: int) -> float:
        if self.control < 0:
            return self.levels[side]
        return self.levels[side] + self.shuffled.size - self.arms[self.control]["totals"][1 - side]

    def item_at(self, arm: int, place: int) -> int:
        return self.shuffled[place + self.moved[arm, place]]

    def first_open(self, ledger: Any) -> int:
        """An arm that is undecided and has an item left, or `NO_ARM`."""
        status = self.status[0]
        while status.first_open < self.arms.size:
            if self.arms[status.first_open].unseen and not ledger.arms[status.first_open].rejected:
                return status.first_open
            status.first_open += 1
        return NO_ARM

    def redirect(self, ledger: Any, arm: int) -> int:
        """The arm that a policy asked for or, if a draw from it could tell nothing, another."""
        if self.arms[arm].unseen and not ledger.arms[arm].rejected:
            return arm
        ledger.arms[arm].pending -= 1
        other = self.first_open(ledger)
        if other != NO_ARM:
            ledger.arms[other].pending += 1
        return other

    @apart
    def draw(self, arm: int, wanted: int) -> int:
        """An arm's next item, with its bet. A journal may give the item, and then its `BET`."""
        own, status = self.arms[arm], self.status[0]
        if own.unseen == 0 or status.drawn == self.draws.size:
            raise ValueError("the arm has no item left, or there have been too many calls")
        draw, size = self.draws[status.drawn], min(own.unseen, _CANDIDATES)
        draw.arm, draw.unseen = arm, own.unseen
        draw.side = ABOVE if own.probability[ABOVE] >= own.probability[BELOW] else BELOW
        start = int(self.uniforms.take(0) * own.unseen)  # the candidates follow it, in a ring
        place = (start + self.choose(draw, start, size)) % own.unseen
        for _ in range(own.unseen if wanted != ANY_ITEM else 0):
            if self.item_at(arm, place) != wanted:
                place = (place + 1) % own.unseen
            else:
                break
        draw.place, draw.item = place, self.item_at(arm, place)
        draw.prediction = self.model.predict(arm, draw.item)[0]
        own.unseen, status.drawn = own.unseen - 1, status.drawn + 1
        self.moved[arm, place] = own.unseen + self.moved[arm, own.unseen] - place
        own.awaited += draw.prediction
        own.mean = clamp(own.mean + (own.mean - draw.prediction) / max(own.unseen, 1), 0.0, 1.0)
        return draw.item

    def choose(self, draw: Any, start: int, size: int) -> int:
        """Fill in the bet, and return the place among the candidates of the one that is drawn.

        An offset solves b·(b + g) = c²·g·(1 − g), which is near the log-optimal one at any stake.
        """
        own, tuning = self.arms[draw.arm], self.model.tuning
        predictions, offsets = self.candidates[0], self.candidates[1]
        null, draw.mean_offset = self.stake(draw.arm, draw.side)
        scale, all_offsets, total = (draw.mean_offset + null / 2) / own.spread, 0.0, 0.0
        for turn in range(size):
            place = start + turn - own.unseen * (start + turn >= own.unseen)
            g = self.model.predict(draw.arm, self.item_at(draw.arm, place))[0]
            predictions[turn] = g = g if draw.side == ABOVE else 1 - g
            square = scale**2 * (g * (1 - g) + tuning.least_variance)
            offsets[turn] = square / (math.sqrt(g * g / 4 + square) + g / 2)
            all_offsets, total = all_offsets + offsets[turn], total + g + draw.mean_offset
        left, chosen, stretch = (
            self.uniforms.take(0) * total,
            0,
            size * draw.mean_offset / all_offsets,
        )
        while chosen < size - 1:
            left -= stretch * offsets[chosen] + predictions[chosen]
            if left < 0:
                break
            chosen += 1
        draw.offset = stretch * offsets[chosen]
        draw.weight = total / size / (draw.offset + predictions[chosen])
        return chosen

    def stake(self, arm: int, side: int) -> tuple[float, float]:
        """A forecast of μ, and the B that Kelly's rule gives if the null is false.

        For coins whose mean is μ + δ, that is μ·(1 − μ − δ)/δ. Predictions lower it, by the share
        of the variance that they leave.
        """
        own, tuning = self.arms[arm], self.model.tuning
        mean = own.mean if side == ABOVE else 1 - own.mean
        null = clamp(mean - self.surplus(arm, side) / own.unseen, 1e-6, 1 - 1e-6)
        share = max(tuning.stake * own.excess[side] / own.unseen / (1 - null), 1e-9)
        share /= (1 + share**3) ** (1 / 3)  # δ / (1 − μ), which cannot reach 1
        unexplained = own.noise**2 / (mean * (1 - mean) + tuning.least_variance)
        return null, null * max(unexplained * (1 - share) / share, tuning.least_offset)

    def surplus(self, arm: int, side: int) -> float:
        """An arm's predicted total, less L."""
        own = self.arms[arm]
        rest = own.awaited + own.unseen * own.mean
        rest = rest if side == ABOVE else self.shuffled.size - own.counted - rest
        return own.totals[side] + rest - self.level(side)

    def next_item(self) -> int:
        """That of the result that is due."""
        return self.draws[self.status[0].counted].item

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        """`value` is NaN if the call failed."""
        own, status, (low, high) = self.arms[slot], self.status[0], self.bounds
        if status.counted == status.drawn or self.draws[status.counted].arm != slot:
            raise ValueError("results must come in the order of their draws")
        draw = self.draws[status.counted]
        draw.failed = value != value
        draw.score = draw.side if draw.failed else clamp((value - low) / (high - low), 0.0, 1.0)
        own.counted, status.counted = own.counted + 1, status.counted + 1
        for side in range(2):
            score = 0.0 if draw.failed else draw.score if side == ABOVE else 1 - draw.score
            room = self.level(side) - own.totals[side]
            own.totals[side] += score
            if score > room:
                own.log_e[side] = FAR
            elif score + draw.unseen - 1 <= room:
                own.log_e[side] = min(own.log_e[side], -FAR)
            elif side == draw.side:
                gain = (draw.offset + score) * draw.weight / (draw.mean_offset + room / draw.unseen)
                own.log_e[side] += math.log(gain)
        self.learn(draw)
        return self.by_side.note(slot, own.log_e[ABOVE], own.log_e[BELOW])

    def learn(self, draw: Any) -> None:
        own = self.arms[draw.arm]
        residual = (draw.score - draw.prediction) * draw.weight
        own.awaited -= draw.prediction
        own.squares += (residual / own.spread) ** 2
        own.precision += own.noise**-2
        step = residual / own.noise**2 / (own.precision + own.prior_precision)
        own.mean = clamp(own.mean + step, 0.0, 1.0)
        self.model.add(draw.arm, draw.item, draw.score)

    def show(self, value: float) -> float:
        (low, high), draw = self.bounds, self.draws[self.status[0].counted - 1]
        if value != value:
            value = low + (high - low) * draw.score
        return clamp(value, low, high) - self.origin(draw.side)

    def origin(self, side: int) -> float:
        """Any control's estimate, as the test of that side counts it."""
        return 0.0 if self.control < 0 else self.estimate(self.control, 1 - side)

    def estimate(self, arm: int, side: int) -> float:
        """With each failure at its worst for that side."""
        own, (low, high) = self.arms[arm], self.bounds
        seen = own.totals[ABOVE] if side == ABOVE else own.counted - own.totals[BELOW]
        total = seen + own.awaited + own.unseen * own.mean
        return low + (high - low) * total / self.shuffled.size

    def locate(self, ledger: Any, arm: int, shown: float) -> None:
        own, status = self.arms[arm], self.status[0]
        if max(own.log_e[ABOVE], own.log_e[BELOW]) <= -FAR:
            ledger.arms[arm].rejected = True  # hopeless; it is closed, and is no discovery
        if status.counted >= status.next_refit:
            self.refit(ledger)
        else:
            self.forecast(ledger, arm)

    @apart
    def refit(self, ledger: Any) -> None:
        """It costs O(K + N + calls), and comes so seldom that each call pays O(1)."""
        status = self.status[0]
        counted = status.counted - (0 if self.control < 0 else self.arms[self.control].counted)
        wait = max(_REFIT_GROWTH * counted, self.arms.size / 2, self.shuffled.size / 100, 8)
        status.next_refit, status.refits = status.counted + int(wait), status.refits + 1
        if self.control >= 0 and status.counted < self.shuffled.size:  # its total sets the level
            status.next_refit = min(2 * status.next_refit, self.shuffled.size)
        self.model.refit(self.draws[: status.counted])
        for arm in range(self.arms.size):
            self.summarise(arm)
        for _ in range(_EM_STEPS):
            for side in range(2):
                self.effects.refit(side, self.level(side) / self.shuffled.size)
            for arm in range(self.arms.size):
                self.forecast(ledger, arm)

    @apart
    def summarise(self, arm: int) -> None:
        """Take an arm's mean and its precision from the model, by the delta method."""
        own, model = self.arms[arm], self.model
        size = min(own.unseen, max(_CANDIDATES, _SUMMARISED * own.counted))
        mean = spread = slope = 0.0
        for place in range(size):
            g, _, left, whole = model.predict(arm, self.item_at(arm, place))
            mean, slope = mean + g, slope + g * (1 - g) * whole / left
            spread += math.sqrt(g * (1 - g) + model.tuning.least_variance)
        if size:
            own.mean, own.spread, slope = mean / size, spread / size, max(slope / size, 0.02)
            precision, prior_precision, gap = model.shrinkage(arm)
            own.precision, own.prior_precision = precision / slope**2, prior_precision / slope**2
            own.prior_mean = own.mean - gap * slope

    @apart
    def forecast(self, ledger: Any, arm: int) -> None:
        """Bring an arm's outlook up to date."""
        own, tuning, size = self.arms[arm], self.model.tuning, self.shuffled.size
        squares = own.squares + tuning.variance_calls * self.model.dispersion[0]
        own.noise = own.spread * math.sqrt(squares / (own.counted + tuning.variance_calls))
        rest, precision = size - own.counted, own.precision + 1e-3
        variance = (rest**2 / precision + rest * own.noise**2 + 1e-6) / size**2
        shrunk = rest * (own.mean - own.prior_mean) * own.prior_precision / precision
        for side in range(2):
            own.probability[side] = own.excess[side] = 0.0
            if self.levels[side] < math.inf and arm != self.control:
                estimate = self.surplus(arm, side) + (shrunk if side == ABOVE else -shrunk)
                self.effects.update(arm, side, estimate / size, variance)
                own.probability[side], mean, square = self.effects.moments(arm, side)
                mean += tuning.optimism * square / (mean + 1e-300)
                own.excess[side] = size * mean / (1 + tuning.optimism)
        side = ABOVE if own.log_e[ABOVE] >= own.log_e[BELOW] else BELOW
        ledger.arms[arm].location = ledger.standardise(self.estimate(arm, side) - self.origin(side))
        ledger.arms[arm].support = own.counted
