"""The results of a comparison, as tables and files."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks import check_whole
from ..core.method import Method
from ..io.files import MANIFEST, own_files, write_csv, write_png
from ..jit import Floats
from ..scenarios import Scenario
from ..settings import unknown
from .cautions import cautions
from .intervals import exceeds, rate_limits
from .metrics import Summary, fdr_curve, summarise, tpr_curve
from .play import PULL, TRIAL
from .runner import Chunk, Outcome, chunk_size, run_chunk

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_CURVE_POINTS = 500
_FDR_LOOKS = 50


class Results:
    """What every kind of comparison has. A subclass adds the other tables that `saved` names."""

    saved: tuple[str, ...]

    def __init__(self, scenario: Any, seed: int, runs: list[tuple[Method, Outcome]]) -> None:
        self.scenario, self.seed = scenario, seed
        self.methods = {method.label: method for method, _ in runs}
        self.outcomes = {method.label: outcome for method, outcome in runs}

    def __iter__(self) -> Iterator["DataFrame"]:
        return iter((self.trials, self.rejections))

    def __repr__(self) -> str:
        return "\n".join([self.summary.to_string(index=False), *self.cautions])

    @cached_property
    def trials(self) -> "DataFrame":
        """One row for each trial of each method. `tpr` or `bdr` is NaN with no non-nulls."""

        def columns(outcome: Outcome) -> dict[str, Any]:
            pulls, non_nulls, true, false = (outcome.trials[n] for n in TRIAL.names or ())
            return {
                "trial": np.arange(pulls.size),
                "pulls": pulls,
                "non_nulls": non_nulls,
                "true_discoveries": true,
                "false_discoveries": false,
                **self._power(outcome),
                "fdp": false / np.maximum(true + false, 1),
            }

        return self._by_method(columns)

    @classmethod
    def check_folder(cls, folder: str | Path, scenario: Any) -> list[Path]:
        """The paths that `save` would write. It raises what `save` would, before any simulating."""
        folder, replay = Path(folder).expanduser(), scenario.replay
        names = [*(f"{name}.csv" for name in cls.saved), "curves.png"]
        if replay is not None and replay.file.resolve() in [(folder / n).resolve() for n in names]:
            raise ValueError(f"saving in {folder} would overwrite the table {replay.file}")
        if (folder / MANIFEST).exists():
            raise ValueError(f"{folder} holds a study; choose another folder")
        return own_files(folder, names)

    def save(self, folder: str | Path) -> list[Path]:
        """Write the tables as CSV and the curves as a figure. Returns the paths."""
        paths = self.check_folder(folder, self.scenario)
        for path in paths[:-1]:
            write_csv(getattr(self, path.stem), path)
        write_png(self.figure(), paths[-1])
        return paths

    @cached_property
    def fdr_exceeded(self) -> dict[str, bool]:
        """For each method, whether its FDR was ever above the level, beyond sampling error."""
        return {
            label: exceeds(*self._fdr_series(outcome), outcome.trials.size, self.scenario.fdr)
            for label, outcome in self.outcomes.items()
        }

    @cached_property
    def cautions(self) -> list[str]:
        """What a reader should know before trusting these results, as sentences."""
        lost = [label for label, exceeded in self.fdr_exceeded.items() if exceeded]
        notes = [f"{label} did not keep the FDR under {self.scenario.fdr:g}." for label in lost]
        return self._doubts() + notes

    def _doubts(self) -> list[str]:
        """The cautions that follow from the scenario and the methods alone."""
        raise NotImplementedError

    def _fdr_series(self, outcome: Outcome) -> tuple[Floats, Floats]:
        """The FDR and its standard error as the trials go on, ending with the final ones."""
        raise NotImplementedError

    @property
    def summary(self) -> "DataFrame":
        raise NotImplementedError

    @cached_property
    def rejections(self) -> "DataFrame":
        raise NotImplementedError

    @cached_property
    def curves(self) -> "DataFrame":
        raise NotImplementedError

    def figure(self) -> "Figure":
        raise NotImplementedError

    def figure_later(self) -> Callable[[], "Figure"]:
        """`figure` as a function that holds only the curves, and so is cheap to keep or send."""
        light = type(self)(self.scenario, self.seed, [])
        light.methods, light.curves = self.methods, self.curves
        return light.figure

    def _power(self, outcome: Outcome) -> dict[str, Any]:
        raise NotImplementedError

    def _by_method(self, columns: Any) -> "DataFrame":
        import pandas as pd

        parts = [frame({"method": name, **columns(run)}) for name, run in self.outcomes.items()]
        return pd.concat(parts, ignore_index=True)


class Comparison(Results):
    """What `compare` returns. It unpacks into its two main tables: `trials, rejections = ...`."""

    scenario: Scenario
    saved = ("summary", "trials", "rejections", "curves")

    def _doubts(self) -> list[str]:
        return cautions(self.scenario, self.methods.values())

    def _fdr_series(self, outcome: Outcome) -> tuple[Floats, Floats]:
        pulls = np.geomspace(1, outcome.trials["pulls"].max(initial=1), _FDR_LOOKS)
        return fdr_curve(outcome).at(np.unique(pulls.round().astype(np.int64)))[1:]

    @cached_property
    def summaries(self) -> list[Summary]:
        return [summarise(label, outcome) for label, outcome in self.outcomes.items()]

    @property
    def summary(self) -> "DataFrame":
        """One row a method: pulls to target with its 95% interval, and final TPR and FDR."""
        counts = [name for name in Summary._fields if name.startswith("pulls_to_target")]
        return frame(self.summaries).astype(dict.fromkeys(counts, "Int64"))

    def _power(self, outcome: Outcome) -> dict[str, Any]:
        true, non_nulls = outcome.trials["true"], outcome.trials["non_nulls"]
        return {"tpr": true / np.where(non_nulls, non_nulls, np.nan)}

    @cached_property
    def rejections(self) -> "DataFrame":
        """One row a rejection. `truth` is whether the arm is non-null; a replay adds `name`."""
        replay = self.scenario.replay

        def columns(outcome: Outcome) -> dict[str, Any]:
            found = {name: outcome.rejections[name] for name in ("trial", "pull", "arm", "truth")}
            if replay is not None:
                names = np.array(replay.measurements.names, dtype=object)
                found["name"] = names[outcome.rejections["origin"]]
            return found

        return self._by_method(columns)

    @cached_property
    def curves(self) -> "DataFrame":
        """TPR and FDR against pulls, with errors and 95% limits. Finished trials keep theirs."""
        last = max(int(outcome.trials["pulls"].max()) for outcome in self.outcomes.values())
        pulls = np.unique(np.geomspace(1, last, _CURVE_POINTS).round().astype(np.int64))

        def columns(outcome: Outcome) -> dict[str, Any]:
            tpr, fdr = tpr_curve(outcome).at(pulls), fdr_curve(outcome).at(pulls)
            with_effects = int(np.count_nonzero(outcome.trials["non_nulls"]))
            tpr_low, tpr_high = rate_limits(tpr.mean, tpr.error, with_effects)
            fdr_low, fdr_high = rate_limits(fdr.mean, fdr.error, outcome.trials.size)
            return {
                "pull": pulls,
                "tpr": tpr.mean,
                "tpr_error": tpr.error,
                "fdr": fdr.mean,
                "fdr_error": fdr.error,
                "tpr_low": tpr_low,
                "tpr_high": tpr_high,
                "fdr_low": fdr_low,
                "fdr_high": fdr_high,
            }

        return self._by_method(columns)

    def replay(self, method: str, trial: int) -> "DataFrame":
        """Run one trial again, with a row for each pull.

        Each has the arm, the value seen, the arm's log e-value after it, and the number of
        discoveries so far.
        """
        if method not in self.methods:
            raise unknown("method", method, self.methods)
        outcome = self.outcomes[method]
        trial = check_whole("trial", trial, 0, outcome.trials.size - 1)
        history = np.zeros(outcome.trials["pulls"][trial], PULL)
        span = range(trial - trial % chunk_size(self.scenario), trial + 1)
        again = run_chunk(Chunk(self.scenario, self.methods[method], self.seed, span), history)
        if again.trials[-1] != outcome.trials[trial]:
            raise ValueError(f"{method} did not repeat itself: take randomness from reset's rng")
        pulls = np.arange(1, history.size + 1)
        found_at = outcome.rejections["pull"][outcome.rejections["trial"] == trial]
        columns = {name: history[name] for name in history.dtype.names or ()}
        discoveries = np.searchsorted(found_at, pulls, side="right")
        return frame({"pull": pulls, **columns, "discoveries": discoveries})

    def figure(self) -> "Figure":
        from ..plotting.curves import comparison_figure

        return comparison_figure(self)


def frame(content: Any) -> "DataFrame":
    import pandas as pd  # on demand, since it is slow to load

    return pd.DataFrame(content)
