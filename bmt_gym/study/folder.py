"""A study's output folder: the pieces finished so far, and its final tables."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..io.files import MANIFEST, read_arrays
from ..io.folder import read_manifest
from ..pages.notebook import view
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
    """A finished study's tables, read when asked for. Each has `scenario` and `method` columns.

    Attributes:
        summary: One row for each scenario and method, with a column for each swept field.
        curves: TPR and FDR against pulls; for a stream, against experiments.
        trials, rejections: The two tables of `compare`.
        folder: Where they are, with `report.html` and the figures.
        manifest: The resolved settings, the seed and the packages' versions.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, read_manifest(folder / MANIFEST)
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
        from ..io.large_tables import read_table

        for path in (self.folder / f"{name}.parquet", self.folder / f"{name}.csv"):
            if path.exists():
                return read_table(path)
        raise ValueError(f"the study in {self.folder} is unfinished; run it again to resume")


def open_study(folder: str | Path) -> StudyResults:
    """The results of a study that was run into `folder`."""
    return StudyResults(Path(folder).expanduser())
