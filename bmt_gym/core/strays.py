"""Notices when more values lie outside the promised bounds than ε explains."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..assumptions import NoiseAssumptions
from ..jit import Floats, Ints, Records, bind, records, struct
from ..jit.state import Stateful

FALSE_ALARMS = 0.001
_ROUNDING = 1e-6  # of the range; a bound kept as a float32 may be this far outside itself
_N_RATES = 8
_ARM = records(
    strays=np.float64,  # a unit counts as the share of its rows that are strays
    pooled=np.int64,  # rows beyond the first of each unit
    e_value=np.float64,  # as of its last stray; it can only have fallen since
)


class BoundsCheck(Stateful):
    """A sequential test of the promise that only corrupted values lie outside the bounds.

    Validity: each row is a stray with chance at most ε, so a unit's share of strays has mean at
    most ε. If an arm's N units have shares that add up to S, then for any r > ε

        (r / ε)^S · ((1 − r) / (1 − ε))^(N − S)

    is a supermartingale, by convexity. The test is its mean over a grid of r and over the arms. A
    mean, because the arms of one plate may fail together. By Ville's inequality, it ever reaches
    1 / `level` with chance at most `level`.

    Args:
        ledger: The table of arms that counts their `pulls`.
        worst: The least favourable reading, −inf or inf, which says nothing of the bounds; or NaN.
    """

    def __init__(
        self, assumptions: NoiseAssumptions, ledger: Records, level: float, worst: float
    ) -> None:
        assert assumptions.bounds is not None
        self.assumptions, self.worst = assumptions, worst
        n_arms, (low, high) = ledger.size, assumptions.bounds
        self.low, self.high = low - _ROUNDING * (high - low), high + _ROUNDING * (high - low)
        self.tally = _Tally(
            np.zeros(n_arms, _ARM), np.zeros(1), assumptions.epsilon, n_arms / level
        )
        self.ledger, self._one = (
            ledger,
            (np.zeros(1, np.int64), np.ones(1, np.int64), np.ones(1), 0),
        )

    def admit(self, arms: Ints, values: Floats, unit: bool) -> None:
        """Note a batch that is about to be counted, or else raise and note nothing."""
        strays = ((values < self.low) | (values > self.high)) & (values != self.worst)
        if unit or strays.any():
            told, places, rows = np.unique(arms, return_inverse=True, return_counts=True)
            if not self._admit(told, rows, np.bincount(places, strays).astype(float), int(unit)):
                raise self._error(arms[strays.argmax()], values[strays.argmax()])

    def admit_stray(self, arm: int, value: float) -> None:
        """`admit`, for a single value that is known to be outside the bounds."""
        self._one[0][0] = arm
        if not (value == self.worst or self._admit(*self._one)):
            raise self._error(arm, value)

    _admit = cached_property(lambda self: bind(_Tally.admit, self.tally, self.ledger))

    def _error(self, arm: int, value: float) -> ValueError:
        return ValueError(
            f"more values lie outside the bounds {self.assumptions.bounds} than epsilon = "
            f"{self.assumptions.epsilon:g} explains, such as {value:g} for arm {arm}, so nothing "
            "in this call was counted. If they are in other units, convert them and tell them "
            "again. Otherwise the promise is false and this agent's discoveries cannot be trusted: "
            "make a new agent, with bounds or a sigma from what is known of the measurement. "
            "Do not drop or clip the values"
        )


@struct
class _Tally(NamedTuple):
    """`ledger` is the table of arms, with the `pulls` that each had before the batch."""

    arms: Records
    total: Floats  # of the arms' `e_value`
    epsilon: float
    bar: float

    def admit(self, ledger: Records, arms: Ints, rows: Ints, strays: Floats, unit: int) -> bool:
        for attempt in range(2):
            total = self.total[0]
            for place, arm in enumerate(arms):
                if strays[place]:
                    size = 1 if unit else rows[place]
                    total += self.e_value(ledger, arm, size, strays[place] * size / rows[place])
                    total -= self.arms[arm].e_value
            if total < self.bar:
                break
            if attempt:
                return False
            self.refresh(ledger)
        self.total[0] = total
        for place, arm in enumerate(arms):
            size = 1 if unit else rows[place]
            if strays[place]:
                share = strays[place] * size / rows[place]
                self.arms[arm].e_value = self.e_value(ledger, arm, size, share)
                self.arms[arm].strays += share
            self.arms[arm].pooled += rows[place] - size
        return True

    def refresh(self, ledger: Records) -> None:
        self.total[0] = 0.0
        for arm, entry in enumerate(self.arms):
            entry.e_value = self.e_value(ledger, arm, 0, 0.0) if entry.strays else 0.0
            self.total[0] += entry.e_value

    def e_value(self, ledger: Records, arm: int, size: int, strays: float) -> float:
        """The arm's test, after `size` more units with these strays among them."""
        if self.epsilon == 0:
            return math.inf
        strays += self.arms[arm].strays
        inside = ledger[arm].pulls - self.arms[arm].pooled + size - strays
        total, excess = 0.0, 0.95  # (r − ε) / (1 − ε)
        for _ in range(_N_RATES):
            gain = math.log1p(excess * (1 / self.epsilon - 1))
            total += math.exp(strays * gain + inside * math.log1p(-excess))
            excess /= 2
        return total / _N_RATES
