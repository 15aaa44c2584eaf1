"""A study's output folder: the pieces finished so far, and its final tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..assumptions import Assumptions
from ..core.method import Method
from ..io.files import MANIFEST, read_arrays
from ..io.folder import read_manifest
from ..pages.notebook import view
from ..scenarios.loading import kind_of
from ..simulate.outcome import Outcome
from .manifest import FORMAT_VERSION

if TYPE_CHECKING:
    from pandas import DataFrame

TABLES = ("trials", "rejections", "curves", "summary")
_FIGURES = ("pulls_to_target", "pulls", "tpr", "bdr", "fdr", "fdr_exceeded")


def read_piece(path: Path) -> Outcome:
    try:
        trials, rejections, seconds = read_arrays(path, Outcome._fields)
    except ValueError:
        raise ValueError(f"{path} is damaged; delete it and run again") from None
    return Outcome(trials, rejections, float(seconds))


class StudyResults:
    """A study's tables, read when asked for. Each has `scenario` and `method` columns.

    Attributes:
        summary: One row for each scenario and method, with a column for each swept field.
        curves: TPR and FDR against pulls; for a stream, against experiments.
        trials, rejections: The two tables of `compare`.
        folder: Where they are, with `report.html` and the figures.
        manifest: The resolved settings, the seed and the packages' versions.
    """

    def __init__(self, folder: Path, partial: bool = False) -> None:
        self.folder, self.manifest = folder, read_manifest(folder / MANIFEST)
        self._reads_pieces = partial
        if (version := self.manifest.get("format_version")) != FORMAT_VERSION:
            raise ValueError(f"{folder} has format {version}; this version reads {FORMAT_VERSION}")

    summary = property(lambda self: self._read("summary"))
    curves = property(lambda self: self._read("curves"))
    trials = property(lambda self: self._read("trials"))
    rejections = property(lambda self: self._read("rejections"))

    def _repr_html_(self) -> str:
        title, more = f"The study in {self.folder}", "summary curves trials rejections"
        try:
            summary = self.summary
        except ValueError as error:
            return view(title, [], [str(error)])
        return view(title, summary.filter(["scenario", "method", "rank", *_FIGURES]), more=more)

    def _read(self, name: str) -> "DataFrame":
        import pandas as pd

        from ..io.large_tables import read_table

        for path in (self.folder / f"{name}.parquet", self.folder / f"{name}.csv"):
            if path.exists():
                return read_table(path)
        if not self._reads_pieces:
            raise ValueError(
                f"the study in {self.folder} is unfinished: run it again to resume, or open it "
                "with partial=True for the trials that are done"
            )
        if not (parts := list(self._from_pieces(name))):
            raise ValueError(f"{self.folder} holds no finished trials")
        return pd.concat(parts, ignore_index=True)

    def _from_pieces(self, name: str) -> Iterator["DataFrame"]:
        """`compare`'s table of that name for each scenario and method, from the folder alone."""
        settings = self.manifest["settings"]
        for number, (title, cell) in enumerate(settings["scenarios"].items()):
            kind, fields = kind_of(cell["scenario"]), cell["scenario"]
            # Not validated, since the tables and modules that it names may be gone.
            assumptions = Assumptions.model_construct(**fields["assumptions"])
            fields = fields | {"assumptions": assumptions, "replay": None}
            scenario = kind.model.model_construct(**fields)
            for place, label in enumerate(cell["methods"]):
                if paths := list(self.folder.glob(f"pieces/{number}-{place}-*.npz")):
                    trials, outcome = _join_pieces(paths)
                    runs = [(Method.model_construct(label=label), outcome)]
                    table = getattr(kind.results(scenario, settings["seed"], runs), name)
                    table.insert(0, "scenario", title)
                    if "trial" in table:
                        table["trial"] = trials[table["trial"]].astype(table["trial"].dtype)
                    yield table


def _join_pieces(paths: list[Path]) -> tuple[Any, Outcome]:
    """The numbers of their trials, which may have gaps, and one outcome that is numbered from 0."""
    spans: list[Any] = sorted((*map(int, path.stem.split("-")[2:]), path) for path in paths)
    trials = np.concatenate([np.arange(first, end) for first, end, _ in spans])
    outcome = Outcome.join(read_piece(path) for *_, path in spans)
    outcome.rejections["trial"] = trials.searchsorted(outcome.rejections["trial"])
    return trials, outcome
