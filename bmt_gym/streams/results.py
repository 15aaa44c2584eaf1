"""The results of a comparison on a stream, as figures of merit, tables and files."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core.method import Method
from ..evidence.sequences import make_sequence
from ..jit import Floats, Ints
from ..simulate.audit import stream_cautions
from ..simulate.intervals import mean_and_error, total_interval
from ..simulate.metrics import Gap, final_figures
from ..simulate.outcome import Outcome
from ..simulate.results import CURVE_POINTS, Results, format_rate, log_spaced
from .scenario import StreamScenario

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class StreamSummary(NamedTuple):
    """One method's figures. None stands for what these trials cannot tell.

    Attributes:
        method: Its label.
        pulls: The mean over trials of the whole stream's pulls.
        bdr: The share of non-null experiments that were rejected with a best arm.
        fdr: The mean of V / max(R, 1), for V false rejections among R.
        mfdr: The mean of V, over 1 plus the mean of R.
        pulls_error, bdr_error, fdr_error: Standard errors.
        trials, total_pulls, seconds: What the simulation took.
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


class StreamComparison(Results):
    """What `compare` returns for a stream. It unpacks like a `Comparison`."""

    scenario: StreamScenario
    saved = ("summary", "trials", "rejections", "experiments", "curves")
    cost, power, hits = "pulls", "bdr", "best"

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
                experiments = np.array(replay.grouping.experiments, dtype=object)
                found["experiment_name"] = experiments[found["experiment"]]
                found["name"] = np.array(replay.grouping.arm_names, dtype=object)[origins]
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
        evenly = np.linspace(1, self.scenario.n_experiments, CURVE_POINTS)
        shown = np.unique(evenly.round().astype(np.int64))

        def columns(outcome: Outcome) -> dict[str, Any]:
            running = self._running(outcome, shown)
            return {"experiments": shown} | {name: running[name].mean(axis=0) for name in running}

        return self._by_method(columns)

    def figure_later(self) -> Callable[[], "Figure"]:
        from ..plotting.curves import stream_figure  # on demand, since it loads Matplotlib

        return partial(stream_figure, self.curves, self.scenario.fdr)

    def cells(self, summary: StreamSummary) -> dict[str, str]:
        return {
            "pulls": f"{summary.pulls:,.0f}",
            "BDR": format_rate(summary.bdr, summary.bdr_error),
            "FDR": format_rate(summary.fdr, summary.fdr_error),
            "mFDR": f"{summary.mfdr:.3f}",
        }

    def legend(self) -> tuple[str, str]:
        return (
            "BDR is the share of non-null experiments won by a best arm",
            f"Pulls are for the whole stream, at up to {self.scenario.budget:,} an experiment. "
            "Here auto is the joint test.",
        )

    def shortfalls(self) -> Iterator[str]:
        for label, outcome in self.outcomes.items():
            spent = (outcome.rejections["pulls"] == self.scenario.budget).mean()
            if spent >= 0.1:
                yield f"{label} ran out of budget in {spent:.0%} of the experiments."

    def ranking_keys(self, table: "DataFrame") -> list[Any]:
        return [table["pulls"], -table["bdr"].round(2)]

    def pull_gaps(self, table: "DataFrame", best: int) -> list[Gap]:
        most = self.scenario.budget * self.scenario.n_experiments
        pulls = np.array([outcome.trials["pulls"] for outcome in self.outcomes.values()])
        table[["pulls_low", "pulls_high"]] = [total_interval(own, 0, most) for own in pulls]
        return [(each.mean(), *total_interval(each, -most, most)) for each in pulls - pulls[best]]

    def _summarise(self, label: str, outcome: Outcome) -> StreamSummary:
        pulls, true, false = (outcome.trials[name] for name in ("pulls", "true", "false"))
        mfdr = float(false.mean() / ((true + false).mean() + 1))
        figures = final_figures(outcome, self.power, self.hits)
        return StreamSummary(
            label, pulls.mean().item(), mean_and_error(pulls)[1], **figures, mfdr=mfdr
        )

    def _size(self) -> str:
        return f"{self.scenario.n_experiments:,} experiments of up to {self.scenario.n_arms:,} arms"

    def _scenario_cautions(self) -> list[str]:
        means = self.scenario.best, self.scenario.rest
        return stream_cautions(self.scenario, [each.support() for each in means if each])

    def objection(self, method: Method) -> str | None:
        return make_sequence(method.evidence, self.scenario.assumptions).objection()

    def _fdr_series(self, outcome: Outcome) -> tuple[Floats, Floats]:
        fdp = self._running(outcome, log_spaced(self.scenario.n_experiments))["fdr"]
        return fdp.mean(axis=0), fdp.std(axis=0) / np.sqrt(max(len(fdp) - 1, 1))

    def _running(self, outcome: Outcome, lengths: Ints) -> dict[str, Any]:
        """The figures of `curves` after so many experiments, with a row for each trial."""
        runs = outcome.rejections.reshape(-1, self.scenario.n_experiments)
        counted = runs["pulls"], runs["best"], runs["rejected"], runs["rejected"] & ~runs["truth"]
        pulls, best, rejected, false = (each.cumsum(axis=1)[:, lengths - 1] for each in counted)
        return {"pulls": pulls, "best_discoveries": best, "fdr": false / np.maximum(rejected, 1)}
