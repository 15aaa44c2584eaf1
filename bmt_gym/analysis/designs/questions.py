"""What is asked of a table: the hypotheses, and the assumptions about single measurements."""

import math
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from ...assumptions import (
    ABOUT_MEANS,
    SIGNS,
    Assumptions,
    Direction,
    NoiseAssumptions,
    margins_of,
    require_assumptions,
)
from ...fdr.intervals import signed_threshold, thresholds_of
from ...io.measurements import check_shares
from ...settings import Settings
from ..options import Options
from ..wording import figure

_OTHER_TESTS = """. Or take a test that needs less. If you have:
  controls measured beside the arms    --control ARM --ranks [--block COLUMN]
  a threshold, but no sigma            --threshold X --quantile 0.5 --epsilon X
See "Which test do I need?" in docs/which-test.md"""


class Question(NoiseAssumptions):
    """About means or quantiles. See `analyze` for the fields."""

    threshold: float
    direction: Direction = "above"
    control: str | None = None

    @classmethod
    def of(cls, options: Options, **fields: Any) -> Self:
        fields |= {name: getattr(options, name) for name in NoiseAssumptions.model_fields}
        options.refuse(["control_wells", "replay"], "{} goes with --control ARM --ranks")
        if len(options.control) > 1:
            raise ValueError("more than one --control needs --ranks")
        if options.quantile is not None:
            options.refuse(ABOUT_MEANS, "--quantile assumes nothing of the noise, so leave out {}")
        threshold, hint = options.threshold, ""
        if not options.control:
            options.refuse(["margin"], "{} goes with --control. With none, give --threshold")
        elif options.pair and threshold is None and options.margin is None:
            hint = " (against a control, the threshold is a difference, often 0)"
        else:
            threshold = signed_threshold(options.direction, threshold, options.margin)
        if options.successes:
            check_shares(np.ones(1), threshold or 0, options.bounds)
            fields["bounds"] = (0, 1) if options.bounds is None else options.bounds
        require_assumptions(
            fields | {"threshold": threshold}, not options.is_ab_test, hint + _OTHER_TESTS
        )
        control = options.control[0] if options.control else None
        return cls(**fields, threshold=threshold, direction=options.direction, control=control)

    @model_validator(mode="after")
    def _check_room(self) -> Self:
        for sign, margin in self.margins.items():
            if (ends := self.range_of(sign)) and not ends[0] <= margin < ends[1]:
                kind = "threshold" if self.control is None else "margin"
                raise ValueError(
                    f"the {kind} {self.threshold:g} must leave room for means on both sides of "
                    f"it, within the bounds {self.bounds}"
                )
        return self

    @property
    def margins(self) -> dict[int, float]:
        """For each sign that is tested, what a discovery times that sign exceeds."""
        return margins_of(self.direction, self.threshold, self.control is not None)

    def range_of(self, sign: int) -> tuple[float, float] | None:
        """That of the values, less any control's, times `sign`."""
        if self.bounds is None:
            return None
        low, high = self.bounds
        if self.control is not None:
            return low - high, high - low
        return (low, high) if sign > 0 else (-high, -low)

    @property
    def centre(self) -> str:
        """The name of what is tested."""
        usual = {None: "mean", 0.5: "median"}
        return usual.get(self.quantile) or f"{figure(self.quantile or 0)}-quantile"

    def lies(self) -> str:
        """Where a discovery lies, as in "above 1"."""
        if len(ends := [figure(end) for end in thresholds_of(self.margins)]) > 1:
            return f"above {ends[1]} or below {ends[0]}"
        return f"{self.direction.replace('both', 'above or below')} {ends[0]}"

    def summary(self) -> str:
        left_out = {"threshold", "direction", "control"}
        stated = self.model_dump(exclude=left_out, exclude_defaults=True, exclude_none=True)
        return ", ".join(f"{name} = {value}" for name, value in stated.items())

    def clauses(self) -> Iterator[str]:
        """The assumptions about single measurements, in words."""
        sigma, order = figure(self.sigma or 0), figure(self.moment)
        if self.sigma and self.sub_gaussian:
            yield f"the clean noise is sub-Gaussian with a scale of at most {sigma}"
        elif self.sigma and self.moment == 2:
            yield f"clean values have a standard deviation of at most {sigma}"
        elif self.sigma:
            yield (
                f"clean values have an absolute central moment of order {order} that is at most "
                f"{sigma} to the power {order}"
            )
        if self.bounds is not None:
            yield "clean values lie between {} and {}".format(*map(figure, self.bounds))
        manner = "perhaps depending on" if self.peeking else "regardless of"
        corruption = (
            "each measurement is replaced by an arbitrary value with probability at most "
            f"{figure(self.epsilon)}, {manner} its clean value (Huber 1964; Zhou and Liu 2026)"
        )
        yield corruption if self.epsilon else "no measurement is corrupted"


class ThresholdQuestion(Question):
    """About each arm's own values, or their differences from the control of their pair."""

    independent: bool = False

    @model_validator(mode="after")
    def _check_epsilon(self) -> Self:
        if self.control is not None and self.epsilon >= 0.25:
            raise ValueError(
                "against a control, epsilon must be below 0.25: "
                "a difference is corrupted if either measurement is"
            )
        return self

    def assumptions(self, sign: int) -> Assumptions:
        """What follows for the values less any controls, times `sign`.

        A difference is corrupted with probability at most 2ε. Its noise is at most 2σ by
        Minkowski's inequality, and √2·σ if the variances of independent measurements add. The same
        goes for sub-Gaussian scales, by Hölder's inequality. A change of sign turns the quantile q
        into 1 − q.
        """
        sources = 1 if self.control is None else 2
        widening = math.sqrt(sources) if self.independent and self.moment == 2 else sources
        sigma, epsilon = self.sigma and widening * self.sigma, sources * self.epsilon
        quantile = self.quantile if sign > 0 else self.quantile and 1 - self.quantile
        changes = {"epsilon": epsilon, "sigma": sigma, "quantile": quantile}
        return self.at(self.margins[sign], bounds=self.range_of(sign), **changes)


class RankQuestion(Settings):
    """Which arms lie beyond the controls? See `analyze` for the fields."""

    ranks: Literal[True] = True
    control: tuple[str, ...]
    block: tuple[str, ...] = ()
    direction: Direction = "above"
    independent: bool = False

    @property
    def margins(self) -> dict[int, float]:
        return dict.fromkeys(SIGNS[self.direction], 0.0)
