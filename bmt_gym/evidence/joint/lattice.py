"""A lower bound on the joint test over every θ, from its bets' wealth on a lattice."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...io.measurements import Measurements
from ...jit import struct
from ..scaling import FINITE
from .mixing import ARM, CONTROL, TOLERANCE, convex_floor

_EDGE = 2.0**48  # the lattice's last point
_SLACK = 0.002  # the share of a large log e-value that is not worth searching for
_AMPLE = 1.0  # this far above what is enough, the lowest point is not worth finding first
_MOST_STEPS = 4000


@struct
class Lattice(NamedTuple):
    """Point i stands for θ = i·`test.cell`. Every θ is covered by one of three bounds.

    - Between any two points, the arm's wealth is at least that at the higher one, and the control's
      at least that at the lower one.
    - Beyond a point, the same holds for one of them, and the other keeps what it did not bet.
    - Within a cell, each log wealth is at least its chord less its bet's sag for each sample.
      With those lines in their place, the log of the mixture is convex.
    """

    test: Any
    slot: int
    control: int
    shifts: tuple[float, float]  # from θ to each side's mean; the arm's is higher by the margin

    def floor(self, start: float, step: float, critical: float, enough: float) -> float:
        """The bound, or −∞ if a point is below `critical`. A good `start` shortens the search."""
        if critical > -math.inf and self.at_infinity() < critical:
            return -math.inf
        point = min(max(start / self.test.cell, -_EDGE), _EDGE) // 1
        stride = max(min(step / self.test.cell, _EDGE) // 1, 1.0)
        least = self.at(point)
        for _ in range(_MOST_STEPS):
            if stride < 1 or least < critical or least > enough + _AMPLE:
                break
            for tried in (point + stride, point - stride):
                height = self.at(tried)
                if height < least - TOLERANCE and abs(tried) < _EDGE:
                    point, least = tried, height
                    break
            else:
                stride //= 2
        for direction in (1.0, -1.0):
            least = self.sweep(point, direction, least, critical, enough)
        return least

    def sweep(
        self, point: float, direction: float, least: float, critical: float, enough: float
    ) -> float:
        """The lower of `least` and a bound on all that lies to one side of `point`."""
        stride, aim = 1.0 if least < enough else 4.0, least
        near, far = (CONTROL, ARM) if direction > 0 else (ARM, CONTROL)
        mixer, beyond, moved = self.test.mixer, -math.inf, True
        for _ in range(_MOST_STEPS):
            if least < critical:
                return -math.inf
            if moved:
                self.show(near, point)
                beyond = mixer.alone(near)
            wanted = min(aim - TOLERANCE - _SLACK * abs(aim), enough)
            if abs(point) > _EDGE or (stride > 1 and beyond >= wanted):
                return min(least, beyond)
            other = point + direction * stride
            self.show(far, other)
            bound = mixer.height()
            moved = bound >= wanted or stride == 1
            if bound >= wanted:
                point, stride, least = other, 2 * stride, min(least, bound)
            elif stride > 1:
                stride //= 2
            else:
                bound = max(bound, self.within(min(point, other)))
                point, stride, least, aim = other, 2.0, min(least, bound), min(aim, bound)
        return min(least, beyond)

    def at_infinity(self) -> float:
        """The limit where the side with fewer samples wins every bet, and the other loses all."""
        test, logs = self.test, self.test.mixer.logs
        counts = test.slots[self.slot].chords, test.slots[self.control].chords
        fewer = ARM if counts[ARM] < counts[CONTROL] else CONTROL
        for place, bet in enumerate(test.terms):
            logs[fewer, place] = counts[fewer] * bet.log_cap
            logs[1 - fewer, place] = counts[1 - fewer] * bet.log_floor
        return test.mixer.tangent()[0]

    def at(self, point: float) -> float:
        for side in (ARM, CONTROL):
            self.show(side, point)
        return self.test.mixer.height()

    def within(self, low: float) -> float:
        for side in (ARM, CONTROL):
            for end in range(2):
                slot, mean = self.locate(side, low + end)
                self.test.log_wealth(slot, side, mean, self.test.ends[side, end])
        return convex_floor(self, 0.0, 1.0, 0.5, 0.5, -math.inf, math.inf)

    def tangent(self, share: float) -> tuple[float, float]:
        """Of the chords, so far across the cell."""
        test, mixer = self.test, self.test.mixer
        for side in (ARM, CONTROL):
            chords = test.slots[self.slot if side == ARM else self.control].chords
            for place, bet in enumerate(test.terms):
                start = test.ends[side, 0, place]
                mixer.slopes[side, place] = rise = test.ends[side, 1, place] - start
                mixer.logs[side, place] = start + share * rise - chords * bet.sag
        return mixer.tangent()

    def show(self, side: int, point: float) -> None:
        slot, mean = self.locate(side, point)
        self.test.show(slot, side, mean)

    def locate(self, side: int, point: float) -> tuple[int, float]:
        """A side's slot, and the mean that it bets against at this point."""
        slot = self.slot if side == ARM else self.control
        return slot, point * self.test.cell + self.shifts[side]


def cell_width(moment: float) -> float:
    """In sigmas. |z|ᵖ bends sharply at 0."""
    return 1 / 16 if moment == 2 else 1 / 128


def gathered(table: Measurements, crowded: Any, cell: float) -> Measurements:
    """Each value of a crowded arm is split between the lattice's two nearest points.

    That puts a chord in the place of its log factor, and so costs the bet's sag at every θ.
    """
    if not crowded.any():
        return table
    parts = []
    for arm in np.flatnonzero(crowded):
        own = slice(table.starts[arm], table.starts[arm + 1])
        places = np.clip(table.values[own], -FINITE * cell, FINITE * cell) / cell
        points, counts = np.floor(places), table.counts[own]
        firsts = np.flatnonzero(np.diff(points, prepend=-np.inf))
        upper = np.add.reduceat(counts * (places - points), firsts)
        lower = np.maximum(np.add.reduceat(counts, firsts) - upper, 0)
        values = np.append(points[firsts], points[firsts] + 1) * cell
        parts.append((np.full(values.size, arm), values, np.append(lower, upper)))
    new = Measurements.of(table.names, *map(np.concatenate, zip(*parts, strict=True)))
    at = table.arms[kept := ~crowded[table.arms]].searchsorted(new.arms)  # the rest stay sorted
    pairs = (table.arms, new.arms), (table.values, new.values), (table.counts, new.counts)
    arms, values, counts = (np.insert(old[kept], at, own) for old, own in pairs)
    return Measurements(table.names, arms, values, counts)
