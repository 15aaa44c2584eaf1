"""Finds where a monotone function crosses zero, in compiled code."""

from typing import NamedTuple

from . import struct


@struct
class Bracket(NamedTuple):
    """Two points at which a function is below and above zero, for the Illinois secant method.

    The caller evaluates the function at `guess()`, and passes the result to `narrowed`.
    """

    below: float
    shortfall: float
    above: float
    surplus: float
    last_moved: int  # −1 for `below`, +1 for `above`, 0 at first

    def guess(self) -> float:
        share = self.shortfall / (self.shortfall - self.surplus)
        return self.below + (share if 0 < share < 1 else 0.5) * (self.above - self.below)

    def narrowed(self, point: float, height: float) -> "Bracket":
        """An end that stays twice running has its height halved, which draws guesses to it."""
        if height < 0:
            surplus = self.surplus / 2 if self.last_moved < 0 else self.surplus
            return Bracket(point, height, self.above, surplus, -1)
        shortfall = self.shortfall / 2 if self.last_moved > 0 else self.shortfall
        return Bracket(self.below, shortfall, point, height, 1)
