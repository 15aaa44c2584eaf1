"""A stream of A/B/n experiments to simulate: its terms, any table to replay, and its truth."""

import math
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from ..assumptions import Assumptions, NoiseAssumptions, as_noise_assumptions
from ..checks import MAX_STREAM_ARMS, check_memory
from ..jit import Bools, Floats, Ints, Records
from ..scenarios.distributions import DistributionField, Point
from ..scenarios.instances import ARM, Instances
from ..scenarios.loading import load_as
from ..scenarios.replay import Replay
from ..scenarios.world import World
from ..settings import Level, NonNegative

if TYPE_CHECKING:
    from ..io.tables import Table

MAX_EXPERIMENTS = 10_000_000
_BYTES_PER_ARM = 100
_ROUNDING = 1e-13


class Grouping(NamedTuple):
    """The table's experiments in order of appearance, and what each of its arms belongs to."""

    experiments: list[str]
    experiment_of: Ints
    arm_names: list[str]


class StreamReplay(Replay):
    """A `Replay` with several experiments. The same name in two experiments is two arms.

    Attributes:
        experiment: The column of experiment names. They run in order of first appearance.
        control: The name of every experiment's control arm, if the table has one.
    """

    experiment: str
    control: str | None = None
    item: None = None  # each experiment has users of its own

    @cached_property
    def grouping(self) -> Grouping:
        assert self.measurements  # reading the table, once, finds its grouping
        return vars(self)["grouping"]

    def used(self) -> list[str]:
        return [*super().used(), self.experiment]

    def identify(self, table: "Table") -> tuple[list[str], Ints]:
        experiments, experiment_codes = table.labels(self.experiment, needed=True)
        names, name_codes = table.labels(self.arm, needed=True)
        pairs, arm_of_row = np.unique(
            experiment_codes * len(names) + name_codes, return_inverse=True
        )
        experiment_of, name_of = np.divmod(pairs, len(names))
        arm_names = [names[code] for code in name_of]
        vars(self)["grouping"] = Grouping(experiments, experiment_of, arm_names)
        named = zip(experiment_of, arm_names, strict=True)
        return [f"{name} of {experiments[number]}" for number, name in named], arm_of_row

    @property
    def sizes(self) -> Ints:
        """Each experiment's number of arms."""
        return np.bincount(self.grouping.experiment_of)

    def ranked(self, n_experiments: int, n_arms: int) -> Ints:
        """A row for each experiment, of its arms from the best down, padded with −1."""
        check_memory(f"{n_experiments:,} × {n_arms:,} arms", 8 * n_experiments * n_arms)
        experiment_of, sizes = self.grouping.experiment_of, self.sizes
        order = np.lexsort((-self.means, experiment_of))
        starts, ranks = (np.cumsum(sizes) - sizes)[:n_experiments, None], np.arange(n_arms)
        places = np.minimum(starts + ranks, order.size - 1)
        return np.where(ranks < sizes[:n_experiments, None], order[places], -1)

    def is_control(self) -> np.ndarray:
        """Which of the table's arms are named `control`."""
        return np.array([name == self.control for name in self.grouping.arm_names])

    def check_experiments(self) -> None:
        controls = np.bincount(self.grouping.experiment_of, self.is_control())
        for lacking, what in (
            (self.sizes < 2, "only one arm"),
            ((controls == 0) & (self.control is not None), f"no arm named {self.control!r}"),
        ):
            if lacking.any():
                name = self.grouping.experiments[lacking.argmax()]
                raise ValueError(f"{self.file}: experiment {name!r} has {what}")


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
    best: DistributionField | None = None
    rest: DistributionField | None = None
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


def draw_streams(scenario: StreamScenario, rng: np.random.Generator, trials: int) -> Instances:
    """A row for each experiment of each trial, the control first.

    `non_null` marks the right answers, so an experiment is null just when its control is marked.
    """
    rows = trials * scenario.n_experiments
    check_memory(f"{rows:,} × {scenario.n_arms:,} arms", rows * scenario.n_arms * _BYTES_PER_ARM)
    means, origins = _ranked_arms(scenario, rng, trials)
    sizes = np.count_nonzero(origins >= 0, axis=1)
    places = rng.random(means.shape) + (origins < 0)
    places[np.arange(rows), _control_ranks(scenario, rng, origins, sizes)] = -1
    order = places.argsort(axis=1)
    arms = np.zeros(means.shape, ARM)
    arms["mean"] = means = np.take_along_axis(means, order, axis=1)
    arms["origin"] = np.take_along_axis(origins, order, axis=1)
    arms["scale"], arms["non_null"] = 1.0, _right_answers(means, scenario.margin)
    return Instances.of(scenario, rng, arms)


def arm_counts(arms: Records) -> Ints:
    """Each experiment's number of arms. The rest of its row is padding."""
    return np.count_nonzero(arms["origin"] >= 0, axis=1)


def _ranked_arms(
    scenario: StreamScenario, rng: np.random.Generator, trials: int
) -> tuple[Floats, Ints]:
    """Means from the best down, and their origins. An absent arm has −∞ and −1."""
    if scenario.replay is not None:
        ranked = scenario.replay.ranked(scenario.n_experiments, scenario.n_arms)
        origins = np.tile(ranked, (trials, 1))
        return np.where(origins < 0, -np.inf, scenario.replay.means[origins]), origins
    assert scenario.best is not None
    assert scenario.rest is not None
    rows = trials * scenario.n_experiments
    rest = scenario.rest.sample(rng, rows * (scenario.n_arms - 1)).reshape(rows, -1)
    means = np.sort(np.column_stack([scenario.best.sample(rng, rows), rest]))[:, ::-1]
    return means, np.broadcast_to(np.arange(scenario.n_arms), means.shape)


def _control_ranks(
    scenario: StreamScenario, rng: np.random.Generator, origins: Ints, sizes: Ints
) -> Ints:
    """Each control's rank, from 0."""
    if scenario.replay is not None and scenario.replay.control is not None:
        return scenario.replay.is_control()[origins].argmax(axis=1)
    if scenario.non_null_share is None:
        return rng.integers(sizes)
    length = scenario.n_experiments
    shuffled = rng.permuted(np.arange(sizes.size).reshape(-1, length) % length, axis=1)
    beaten = shuffled.ravel() < round(scenario.non_null_share * length)
    return beaten * rng.integers(1, np.minimum(sizes, scenario.worst_control_rank))


def _right_answers(means: Floats, margin: float) -> Bools:
    """Variants within the margin of the best and that far above the control; else the control."""
    best, control = means.max(axis=1, keepdims=True), means[:, :1]
    rounding = _ROUNDING * np.maximum(np.abs(best), np.abs(control))
    non_null = best > control + margin + rounding
    right = non_null & (means >= np.maximum(best - margin, control + margin) - rounding)
    right[:, :1] = ~non_null
    return right
