"""The results of a comparison, as tables and files."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.method import Method
from ..io.files import MANIFEST, own_files, write_csv, write_png
from ..jit import Floats, Ints
from ..pages import view
from .audit import OwnAudit
from .intervals import exceeds
from .metrics import Gap, final_fdp
from .outcome import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

CURVE_POINTS = 500
_FDR_LOOKS = 50


class Results:
    """What every kind of comparison has. It unpacks into two tables: `trials, rejections = ...`.

    Attributes:
        scenario, seed: What was simulated, with any changes made, and from which seed.
        methods: Each `Method`, by its label.
    """

    saved: tuple[str, ...]  # the tables that `save` writes
    cost: str  # the summary's count of pulls
    power: str  # and its rate of success,
    hits: str  # which is this field of a trial as a share of the non-nulls

    def __init__(
        self,
        scenario: Any,
        seed: int,
        runs: list[tuple[Method, Outcome]],
        own_audit: OwnAudit | None = None,
    ) -> None:
        self.scenario, self.seed, self._own_audit = scenario, seed, own_audit
        self.methods = {method.label: method for method, _ in runs}
        self.outcomes = {method.label: outcome for method, outcome in runs}

    def __iter__(self) -> Iterator["DataFrame"]:
        return iter((self.trials, self.rejections))

    def __repr__(self) -> str:
        return "\n".join([self.summary.to_string(index=False), *self.cautions])

    def _repr_html_(self) -> str:
        rows = [{"method": summary.method, **self.cells(summary)} for summary in self.summaries]
        notes, more = [*self.cautions, *self.shortfalls()], "summary trials figure() save(folder)"
        return view(f"{self.terms}. {self.legend()[0]}.", rows, notes, more=more)

    @cached_property
    def trials(self) -> "DataFrame":
        """One row for each trial of each method. `tpr` or `bdr` is NaN with no non-nulls."""

        def columns(outcome: Outcome) -> dict[str, Any]:
            trials, non_nulls = outcome.trials, outcome.trials["non_nulls"]
            counts = [name for name in trials.dtype.names if name in ("true", "false", self.hits)]
            return {
                "trial": np.arange(trials.size),
                "pulls": trials["pulls"],
                "non_nulls": non_nulls,
                **{f"{name}_discoveries": trials[name] for name in counts},
                self.power: trials[self.hits] / np.where(non_nulls, non_nulls, np.nan),
                "fdp": final_fdp(trials),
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
        notes = self._scenario_cautions()
        for label, method in self.methods.items():
            if objection := self.objection(method):
                notes.append(f"{label} has no FDR guarantee here: {objection}.")
            if self.fdr_exceeded[label]:
                notes.append(f"{label} did not keep the FDR under {self.scenario.fdr:g}.")
        return notes

    @cached_property
    def summaries(self) -> list[Any]:
        """The rows of `summary`, as named tuples."""
        return [self._summarise(label, outcome) for label, outcome in self.outcomes.items()]

    @property
    def summary(self) -> "DataFrame":
        """One row a method, with the fields of its entry in `summaries`."""
        return frame(self.summaries)

    @property
    def terms(self) -> str:
        """The size of the problem and of the simulation, in a line."""
        trials = next(iter(self.outcomes.values())).trials.size
        return (
            f"{self._size()}, ε = {self.scenario.assumptions.epsilon:g}, "
            f"FDR level {self.scenario.fdr:g}, {trials:,} trials, seed {self.seed}"
        )

    def figure(self) -> "Figure":
        """A Matplotlib figure of `curves`."""
        return self.figure_later()()

    # What each kind supplies, beside the tables that `saved` names.

    rejections: "DataFrame"
    curves: "DataFrame"

    def figure_later(self) -> Callable[[], "Figure"]:
        """`figure` as a function that holds only the curves, and so is cheap to keep or send."""
        raise NotImplementedError

    def cells(self, summary: Any) -> dict[str, str]:
        """A method's row in the terminal, by heading."""
        raise NotImplementedError

    def legend(self) -> tuple[str, str]:
        """What is measured, and when a trial stops."""
        raise NotImplementedError

    def shortfalls(self) -> Iterator[str]:
        """A sentence for each method that the budget cut short."""
        raise NotImplementedError

    def ranking_keys(self, table: "DataFrame") -> list[Any]:
        """Columns made from the summary, the weightiest last. Lower is better."""
        raise NotImplementedError

    def pull_gaps(self, table: "DataFrame", best: int) -> list[Gap]:
        """Each method's `cost` less the `best` one's. It gives `table` any limits that it lacks."""
        raise NotImplementedError

    def _summarise(self, label: str, outcome: Outcome) -> Any:
        raise NotImplementedError

    def _size(self) -> str:
        raise NotImplementedError

    def _scenario_cautions(self) -> list[str]:
        """The cautions that follow from the scenario alone."""
        raise NotImplementedError

    def objection(self, method: Method) -> str | None:
        """Why a method has no guarantee here, if so."""
        raise NotImplementedError

    def _fdr_series(self, outcome: Outcome) -> tuple[Floats, Floats]:
        """The FDR and its standard error as the trials go on, ending with the final ones."""
        raise NotImplementedError

    def _by_method(self, columns: Any) -> "DataFrame":
        import pandas as pd

        parts = [frame({"method": name, **columns(run)}) for name, run in self.outcomes.items()]
        return pd.concat(parts, ignore_index=True)


def log_spaced(last: int, points: int = _FDR_LOOKS) -> Ints:
    return np.unique(np.geomspace(1, last, points).round().astype(np.int64))


def format_rate(mean: float | None, error: float | None) -> str:
    if mean is None:
        return "no effects"
    return f"{mean:.3f}" if error is None else f"{mean:.3f} ± {error:.3f}"


def frame(content: Any) -> "DataFrame":
    import pandas as pd  # on demand, since it is slow to load

    return pd.DataFrame(content)
