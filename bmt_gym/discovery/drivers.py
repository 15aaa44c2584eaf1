"""Drivers whose results all come, in the order asked. NaN is the result of a call that failed."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ..checks import MAX_BUDGET
from ..core.directions import exchange
from ..core.driver import Driver
from ..core.items import ItemDriver
from ..evidence.items import ANY_ITEM, BET, NO_ARM
from ..jit import Bools
from .journal import Call

_RARELY = 1e-4  # that an arm which is given up is non-null


class InOrder(Driver):
    _faces_user = _takes_failures = True

    def __init__(self, *terms: Any, **options: Any) -> None:
        super().__init__(*terms, **options)
        self._stale.clock["due"] = MAX_BUDGET
        self._start()

    def count(self, arm: int, value: float) -> None:
        is_own_worst = value != value and not self._evidence_takes_failures
        self.tell(arm, self._plausibility.test.worst if is_own_worst else value)

    @property
    def _evidence_takes_failures(self) -> bool:
        return self.control is not None

    def least_success_rate(self) -> float:
        """For an arm on the threshold whose worst values all fail; 1 if nothing bounds that."""
        stated, rates = self.view.assumptions, [1.0]
        for side in (stated.facing(sign).for_means for sign in stated.signs):
            if self.control is None and side.bounds and (gap := side.threshold - side.bounds[0]):
                by_spread = gap**2 / (gap**2 + side.scale**2) * (side.moment == 2)  # Cantelli's
                rates.append(max(gap / (side.bounds[1] - side.bounds[0]), by_spread))
        return min(rates)

    def choose(self, affordable: Bools | None) -> int:
        """An arm, or `NO_ARM` if no call could tell anything. None means all are affordable."""
        if affordable is None:
            return self.ask()
        available = affordable & self._is_open()
        if not available.any():
            return NO_ARM
        return self.ask(among=available | affordable & ~self._tested & self._is_joint)

    def draw(self, arm: int) -> Call:
        return {"arm": arm}

    def exchange(self, chosen: int, arm: int) -> int:
        """Ask for an arm, in place of the one that was `chosen`."""
        if chosen not in (NO_ARM, arm):
            exchange(self.loop, chosen, arm)
        return arm

    def follow(self, chosen: int, call: Call) -> None:
        """Likewise, for a journal's call."""
        self.exchange(chosen, call["arm"])

    def can_be_called(self) -> Bools:
        return np.ones(self.n_arms, np.bool_)

    def is_decided(self, hopeless: Bools) -> bool:
        """Whether each open arm is plainly null. No guarantee rests on this."""
        return not (self._is_open() & ~hopeless & self._is_hopeful()).any()

    def _is_open(self) -> Bools:
        return ~self.view.rejected & self.can_be_called()

    def _is_hopeful(self) -> Bools:
        """By the law of the iterated logarithm, in the units of the noise."""
        stated, counts = self.view.assumptions, np.maximum(self.view.ledger.arms["support"], 1)
        nats = 2 * np.log(np.log2(2 * counts)) - math.log(_RARELY) / 2
        radius = (2 * nats / counts) ** (1 - 1 / stated.moment)
        if self.control is not None:
            radius = np.hypot(radius, radius[self.control])
        centre = self.view.ledger.arms["location"] + stated.threshold / stated.scale
        sides = stated.hypotheses(self.control is not None)
        return np.any([s.sign * centre + radius > s.margin / stated.scale for s in sides], axis=0)


class InOrderOnItems(InOrder, ItemDriver):
    _evidence_takes_failures = True

    def least_success_rate(self) -> float:
        """Once a control is scored, its mean is a threshold."""
        bets = self.loop.evidence
        if self.control is None or not self.view.pulls:
            return super().least_success_rate()
        rates = (bets.level(side) / self.n_items for side in range(2))
        return min([1.0, *(rate for rate in rates if rate >= 1 / self.n_items)])

    def choose(self, affordable: Bools | None) -> int:
        if self.control is not None and self.loop.evidence.arms["unseen"][self.control]:
            return self.control
        arm = super().choose(affordable)
        return arm if arm == NO_ARM else self._redirect(arm)

    def draw(self, arm: int) -> Call:
        item = self._draw(arm, ANY_ITEM)
        return {"arm": arm, "item": item, "bet": self._bets[self._drawn[0] - 1].item()}

    def follow(self, chosen: int, call: Call) -> None:
        super().follow(chosen, call)
        if self._draw(call["arm"], call["item"]) != call["item"]:
            raise ValueError("the journal is damaged: it scores an arm twice on one item")
        self._bets[self._drawn[0] - 1] = tuple(call["bet"])

    def can_be_called(self) -> Bools:
        return self.loop.evidence.arms["unseen"] > 0

    def _is_hopeful(self) -> Bools:
        """By the model or, since that may be misled, by three standard errors of the plain mean."""
        bets, counts = self.loop.evidence, np.maximum(self.view.counts, 1)[:, None]
        highest = bets.arms["totals"] / counts + 1.5 * np.sqrt(1 / counts - 1 / self.n_items)
        levels = np.array([bets.level(side) for side in range(2)]) / self.n_items
        return ((bets.arms["probability"] > _RARELY) | (highest > levels)).any(axis=1)

    _redirect = cached_property(lambda self: self._entry(_redirect))
    _draw = cached_property(lambda self: self._entry(_draw))
    _bets = cached_property(lambda self: self.loop.evidence.draws[BET])
    _drawn = cached_property(lambda self: self.loop.evidence.status["drawn"])


def _redirect(loop: Any, arm: int) -> int:
    return loop.evidence.redirect(loop.ledger, arm)


def _draw(loop: Any, arm: int, wanted: int) -> int:
    return loop.evidence.draw(arm, wanted)
