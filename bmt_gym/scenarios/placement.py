"""Puts a scenario's effects on the sides of the threshold that are tested."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import SIGNS, Direction
from ..jit import Floats
from .distributions import Distribution, Point, support


class Placement(NamedTuple):
    """A positive effect is a size, on whichever side its arm faces. A negative one lies below.

    Attributes:
        top, bottom: The means past which an arm is above, and below. They differ only for both
            directions against a control, whose margin leaves room between them.
    """

    effects: Distribution | tuple[float, ...]
    null_effects: Distribution
    share_below: float | None
    direction: Direction
    top: float
    bottom: float

    def check(self) -> None:
        self._check_effects()
        self._check_null_effects()

    @property
    def probability_below(self) -> float:
        """With both directions, that of a positive effect being put below."""
        usual = 0.0 if support(self.effects)[0] < 0 else 0.5
        return usual if self.share_below is None else self.share_below

    def means(self, below: Any, beyond: Floats) -> Floats:
        """Of arms that lie so far `beyond` the limit on their side, or short of it if negative."""
        return np.where(below, self.bottom - beyond, self.top + beyond)

    def ranges(self, with_effects: bool = True) -> list[Floats]:
        """Pairs of a lowest and a highest mean, which cover the nulls and the non-null arms."""
        faces, effects = (
            [sign < 0 for sign in SIGNS[self.direction]],
            np.array(support(self.effects)),
        )
        nulls = [self.means(below, -np.abs(support(self.null_effects))) for below in faces]
        if effects[0] < 0:
            found = [self.means(effects < 0, np.abs(effects))]
        else:
            probabilities = 1 - self.probability_below, self.probability_below
            found = [self.means(below, effects) for below in faces if probabilities[below]]
        return [np.sort(ends) for ends in nulls + found * with_effects]

    def _check_effects(self) -> None:
        effects, (low, high), direction = self.effects, support(self.effects), self.direction
        if isinstance(effects, tuple):
            has_zero = 0 in effects
        else:
            has_zero = low <= 0 <= high and (low == high or effects.has_mass_at(0))
        if has_zero or effects in (Point(math.inf), Point(-math.inf)):
            raise ValueError("effects must be finite and above 0; null_effects are for the rest")
        if low < 0 and (direction == "above" or (direction == "below" and high > 0)):
            raise ValueError(
                f"effects must be finite and {direction} 0; null_effects are for the rest. To look "
                "on each side, give the assumptions the direction 'both'"
            )
        if self.share_below is not None and (direction != "both" or low < 0):
            raise ValueError("share_below needs the direction 'both', and effects above 0")

    def _check_null_effects(self) -> None:
        (low, high), least = support(self.null_effects), self.bottom - self.top
        if self.direction == "below" and low >= 0:
            low, high = -high, -low
        if not -math.inf < high <= 0:
            raise ValueError("null_effects must be finite and at most 0")
        if self.direction == "both" and low < least * (1 + 1e-9):
            raise ValueError(
                f"with both directions, null_effects must be at least {least:g}: a lower arm is "
                "non-null. Give it in effects, which may be negative"
            )
