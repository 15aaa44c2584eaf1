"""Simulated side information, and how it bears on which arms are non-null."""

import math
from typing import Annotated, Literal, Self

import numpy as np
import scipy
from pydantic import Field, model_validator

from ..checks import MAX_FEATURES
from ..core.side import Side
from ..jit import Floats, Ints
from ..settings import Settings

_Count = Annotated[int, Field(ge=1)]
_OPTIONS = {
    "grouped": {"groups", "peaks"},
    "linear": {"columns"},
    "landscape": {"columns", "peaks"},
}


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

    def draw(self, rng: np.random.Generator, trials: int, n_arms: int) -> tuple[Side, Ints]:
        """What policies may see, and each arm's rank by the hidden score, from 0 for the top."""
        side = Side.blank(trials, n_arms, widths=self.widths)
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

    def _nearness(self, rng: np.random.Generator, side: Side) -> Floats:
        places = side.features[..., : self.columns]
        nearest = np.full(places.shape[:2], np.inf)
        for peak in rng.random((self.peaks, len(places), 1, self.columns)):
            nearest = np.minimum(nearest, ((places - peak) ** 2).sum(axis=-1))
        return -nearest

    def _membership(self, rng: np.random.Generator, side: Side) -> Floats:
        """Deals the arms out in turn to the groups, which then get random numbers."""
        trials, n_arms = side.groups.shape[:2]
        n_groups = min(self.groups, n_arms)
        turns = rng.permuted(np.tile(np.arange(n_arms), (trials, 1)), axis=1)
        numbers = rng.permuted(np.tile(np.arange(n_groups), (trials, 1)), axis=1)
        side.groups[..., 0] = np.take_along_axis(numbers, turns % n_groups, axis=1)
        return n_arms * (turns % n_groups < self.peaks) - turns


def _ranks(values: Floats) -> Ints:
    return values.argsort(axis=1).argsort(axis=1)
