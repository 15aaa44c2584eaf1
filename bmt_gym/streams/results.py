"""The results of a comparison on a stream, as figures of merit, tables and files."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..evidence.sequences import make_sequence
from ..jit import Floats
from ..simulate.cautions import broken_promises
from ..simulate.intervals import mean_and_error
from ..simulate.results import Results, frame
from ..simulate.runner import Outcome
from .scenario import StreamScenario

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_CURVE_POINTS = 500
_FDR_LOOKS = 50


class StreamSummary(NamedTuple):
    """One method's figures. None stands for what these trials cannot tell.

    Attributes:
        pulls: The mean over trials of the whole stream's pulls.
        bdr: The share of non-null experiments that were rejected with a best arm.
        fdr: The mean of V / max(R, 1), for V false rejections among R.
        mfdr: The mean of V, over 1 plus the mean of R.
    """

    method: str
    pulls: float
    pulls_error: float | None
    bdr: float | None
    bdr_error: float | None
    fdr: float
    fdr_error: float | None
    mfdr: float
    trials: int
    total_pulls: int
    seconds: float


def summarise_stream(label: str, outcome: Outcome) -> StreamSummary:
    trials = outcome.trials
    with_effects, rejections = trials[trials["non_nulls"] > 0], trials["true"] + trials["false"]
    bdr, bdr_error = mean_and_error(with_effects["best"] / with_effects["non_nulls"])
    fdp = trials["false"] / np.maximum(rejections, 1)
    return StreamSummary(
        method=label,
        pulls=float(trials["pulls"].mean()),
        pulls_error=mean_and_error(trials["pulls"])[1],
        bdr=bdr,
        bdr_error=bdr_error,
        fdr=float(fdp.mean()),
        fdr_error=mean_and_error(fdp)[1],
        mfdr=float(trials["false"].mean() / (rejections.mean() + 1)),
        trials=trials.size,
        total_pulls=int(trials["pulls"].sum()),
        seconds=outcome.seconds,
    )


class StreamComparison(Results):
    """What `compare` returns for a stream. It unpacks like a `Comparison`."""

    scenario: StreamScenario
    saved = ("summary", "trials", "rejections", "experiments", "curves")

    @cached_property
    def summaries(self) -> list[StreamSummary]:
        return [summarise_stream(label, outcome) for label, outcome in self.outcomes.items()]

    @property
    def summary(self) -> "DataFrame":
        """One row a method, with the fields of `StreamSummary`."""
        return frame(self.summaries)

    def _fdr_series(self, outcome: Outcome) -> tuple[Floats, Floats]:
        runs = outcome.rejections.reshape(-1, self.scenario.n_experiments)
        looks = np.unique(np.geomspace(1, runs.shape[1], _FDR_LOOKS).round().astype(np.int64)) - 1
        counted = runs["rejected"], runs["rejected"] & ~runs["truth"]
        rejected, false = (each.cumsum(axis=1)[:, looks] for each in counted)
        fdp = false / np.maximum(rejected, 1)
        return fdp.mean(axis=0), fdp.std(axis=0) / np.sqrt(max(len(fdp) - 1, 1))

    def _doubts(self) -> list[str]:
        notes = broken_promises(self.scenario)
        for label, method in self.methods.items():
            if objection := make_sequence(method.evidence, self.scenario.assumptions).objection():
                notes.append(f"{label} has no FDR guarantee here: {objection}.")
        return notes

    def _power(self, outcome: Outcome) -> dict[str, Any]:
        best, non_nulls = outcome.trials["best"], outcome.trials["non_nulls"]
        return {"best_discoveries": best, "bdr": best / np.where(non_nulls, non_nulls, np.nan)}

    @cached_property
    def experiments(self) -> "DataFrame":
        """One row for each experiment: its pulls, level, p-value and the arm returned.

        `truth` is whether it is non-null, and `best` whether it was rejected with a best arm.
        A replay adds the table's `experiment_name` and the arm's `name`.
        """
        replay = self.scenario.replay

        def columns(outcome: Outcome) -> dict[str, Any]:
            found = {name: outcome.rejections[name] for name in outcome.rejections.dtype.names}
            origins = found.pop("origin")
            if replay is not None:
                experiments = np.array(replay.layout.experiments, dtype=object)
                found["experiment_name"] = experiments[found["experiment"]]
                found["name"] = np.array(replay.layout.arm_names, dtype=object)[origins]
            return found

        return self._by_method(columns)

    @cached_property
    def rejections(self) -> "DataFrame":
        """The rows of `experiments` that were rejected."""
        rejected = self.experiments[self.experiments["rejected"]]
        return rejected.drop(columns="rejected").reset_index(drop=True)

    @cached_property
    def curves(self) -> "DataFrame":
        """The mean pulls, best-arm discoveries and FDR after so many experiments."""
        length = self.scenario.n_experiments
        shown = np.unique(np.linspace(1, length, _CURVE_POINTS).round().astype(np.int64))

        def columns(outcome: Outcome) -> dict[str, Any]:
            runs = outcome.rejections.reshape(-1, length)
            counted = (
                runs["pulls"],
                runs["best"],
                runs["rejected"],
                runs["rejected"] & ~runs["truth"],
            )
            pulls, best, rejected, false = (each.cumsum(axis=1)[:, shown - 1] for each in counted)
            return {
                "experiments": shown,
                "pulls": pulls.mean(axis=0),
                "best_discoveries": best.mean(axis=0),
                "fdr": (false / np.maximum(rejected, 1)).mean(axis=0),
            }

        return self._by_method(columns)

    def figure(self) -> "Figure":
        from ..plotting.streams import stream_figure

        return stream_figure(self)
