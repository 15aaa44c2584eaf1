"""Where a scenario's effects lie: on which side of the threshold, and on which arms."""

import math
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import scipy
from pydantic import Field, model_validator

from ..assumptions import SIGNS, Direction
from ..checks import MAX_FEATURES
from ..core.covariates import Covariates
from ..jit import Floats, Ints
from ..settings import Settings
from .distributions import Distribution, Point, support

_Count = Annotated[int, Field(ge=1)]
_OPTIONS = {
    "grouped": {"groups", "peaks"},
    "linear": {"columns"},
    "landscape": {"columns", "peaks"},
}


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


class Structure(Settings):
    """Gives each arm a hidden score. Those with the highest are non-null.

    All of it is drawn anew for each trial, and each arm's place says nothing.

    Attributes:
        name: What the score follows. "linear": a random linear function of normal features.
            "landscape": nearness to hidden points in a unit cube, whose coordinates are the
            features. "grouped": membership of a few groups, which share the non-null arms evenly.
        explained: The share of the score's variance that this accounts for. The rest is noise.
        columns: The number of features that bear on the score.
        useless: The number of further features, which do not.
        groups: The number of groups, of equal size.
        peaks: The number of hidden points, or of groups with high scores.
    """

    name: Literal["grouped", "linear", "landscape"]
    explained: Annotated[float, Field(ge=0, le=1)] = 1.0
    columns: _Count = 2
    useless: Annotated[int, Field(ge=0)] = 0
    groups: _Count = 50
    peaks: Annotated[int, Field(ge=1, le=1000)] = 2

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        for option in sorted({"columns", "groups", "peaks"} - _OPTIONS[self.name]):
            if getattr(self, option) != type(self).model_fields[option].default:
                raise ValueError(f"a {self.name} structure has no {option}")
        if (width := self.widths[0]) > MAX_FEATURES:
            raise ValueError(f"features may have up to {MAX_FEATURES:,} columns, not {width:,}")
        return self

    @property
    def widths(self) -> tuple[int, int]:
        return (self.useless, 1) if self.name == "grouped" else (self.columns + self.useless, 0)

    def draw(self, rng: np.random.Generator, trials: int, n_arms: int) -> tuple[Covariates, Ints]:
        """What policies may see, and each arm's rank by the hidden score, from 0 for the top."""
        side = Covariates.blank(trials, n_arms, widths=self.widths)
        (rng.random if self.name == "landscape" else rng.standard_normal)(out=side.features)
        if self.name == "linear":
            signal = self._slope(rng, side.features[..., : self.columns])
        else:
            order = self._nearness if self.name == "landscape" else self._membership
            signal = scipy.special.ndtri((_ranks(order(rng, side)) + 0.5) / n_arms)
        side.features[:] = side.features[..., rng.permutation(self.widths[0])]
        noise = math.sqrt(1 - self.explained) * rng.standard_normal(signal.shape)
        return side, _ranks(-math.sqrt(self.explained) * signal - noise)

    def _slope(self, rng: np.random.Generator, features: Floats) -> Floats:
        direction = rng.standard_normal((len(features), self.columns, 1))
        return (features @ (direction / np.linalg.norm(direction, axis=1, keepdims=True)))[..., 0]

    def _nearness(self, rng: np.random.Generator, side: Covariates) -> Floats:
        places = side.features[..., : self.columns]
        nearest = np.full(places.shape[:2], np.inf)
        for peak in rng.random((self.peaks, len(places), 1, self.columns)):
            nearest = np.minimum(nearest, ((places - peak) ** 2).sum(axis=-1))
        return -nearest

    def _membership(self, rng: np.random.Generator, side: Covariates) -> Floats:
        """Deals the arms out in turn to the groups, which then get random numbers."""
        trials, n_arms = side.groups.shape[:2]
        n_groups = min(self.groups, n_arms)
        turns = rng.permuted(np.tile(np.arange(n_arms), (trials, 1)), axis=1)
        numbers = rng.permuted(np.tile(np.arange(n_groups), (trials, 1)), axis=1)
        side.groups[..., 0] = np.take_along_axis(numbers, turns % n_groups, axis=1)
        return n_arms * (turns % n_groups < self.peaks) - turns


def _ranks(values: Floats) -> Ints:
    return values.argsort(axis=1).argsort(axis=1)
