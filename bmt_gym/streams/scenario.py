"""A stream of A/B/n experiments to simulate."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from ..assumptions import Assumptions, NoiseAssumptions, as_noise_assumptions
from ..checks import MAX_STREAM_ARMS
from ..scenarios.distributions import Law, Point
from ..scenarios.loading import load_as
from ..scenarios.world import World
from ..settings import Level, NonNegative
from .replay import StreamReplay

MAX_EXPERIMENTS = 10_000_000


class StreamScenario(World):
    """Experiments, each with a control and some variants, and their terms. See docs/streams.md.

    Attributes:
        assumptions: What the analyst assumes. The rest is the truth, and may break them.
        n_experiments: How many. For a replay, the first so many; by default all.
        n_arms: The arms of each, control included. For a replay, its best so many; by default all.
        best: One arm's mean: a number, or a distribution drawn from for each experiment.
        rest: The other arms' means: a number, or a distribution drawn from for each arm.
        replay: A table to resample, in place of `best`, `rest` and `noise`.
        non_null_share: The share of experiments whose control is not the best arm. By default the
            control is any arm at random, or the one that a replay names.
        worst_control_rank: In that share, the control is drawn from ranks 2 to this.
        margin: The smallest improvement on the control that matters.
        fdr: The level of the online rule.
        budget: The most pulls in one experiment.
        noise, contamination: As in a `Scenario`. Attacks treat an experiment's right answers as
            its non-null arms: the best arm, or the control if no variant is worth adopting.
    """

    assumptions: Annotated[NoiseAssumptions, BeforeValidator(as_noise_assumptions)]
    n_experiments: Annotated[int, Field(ge=1, le=MAX_EXPERIMENTS)] = 0
    n_arms: Annotated[int, Field(ge=2, le=MAX_STREAM_ARMS)] = 0
    best: Law | None = None
    rest: Law | None = None
    replay: StreamReplay | None = None
    non_null_share: Annotated[float, Field(ge=0, le=1)] | None = None
    worst_control_rank: Annotated[int, Field(ge=2, le=MAX_STREAM_ARMS)] = 11
    margin: NonNegative = 0.0
    fdr: Level = 0.1

    @model_validator(mode="after")
    def _check_arms(self) -> Self:
        if self.replay is not None:
            self._check_replay(self.replay)
            return self
        if not (self.n_experiments and self.n_arms and self.best and self.rest):
            raise ValueError("give n_experiments, n_arms, best and rest, or a table to replay")
        for name, means in (("best", self.best), ("rest", self.rest)):
            low, high = means.support()
            if isinstance(means, Point) and not math.isfinite(low):
                raise ValueError(f"{name} must be finite")
            if self.noise == "bernoulli" and not 0 <= low <= high <= 1:
                raise ValueError(f"with Bernoulli noise, {name} must lie from 0 to 1")
        return self

    def _check_replay(self, replay: StreamReplay) -> None:
        self._refuse_beside_replay("best", "rest", "noise")
        if replay.features or replay.groups:
            raise ValueError("features and groups are for one multiple test, not for a stream")
        replay.check_experiments()
        _ = replay.measurements  # so that a bad cell is reported now
        listed = replay.sizes.size
        if self.n_experiments > listed:
            raise ValueError(
                f"n_experiments is {self.n_experiments}, but {replay.file} has {listed}"
            )
        vars(self)["n_experiments"] = self.n_experiments or listed
        widest = int(replay.sizes[: self.n_experiments].max())
        vars(self)["n_arms"] = min(self.n_arms or widest, widest)
        if replay.control is not None and (self.non_null_share is not None or self.n_arms < widest):
            raise ValueError("the table names its controls, so leave out non_null_share and n_arms")

    @property
    def anchored(self) -> Assumptions:
        if self.assumptions.bounds is not None:
            return self.assumptions.at(self.assumptions.bounds[0])
        if self.replay is not None:
            return self.assumptions.at(float(self.replay.means.mean()))
        assert self.best is not None
        typical = self.best.mean() if isinstance(self.best, Point) else self.best.scipy.median()
        return self.assumptions.at(float(typical))


def load_stream(source: str | Path | StreamScenario, /, **changes: Any) -> StreamScenario:
    """A stream from a preset's name, a TOML file or a `StreamScenario`, with any fields changed."""
    return load_as(StreamScenario, source, changes)
