"""A study's folder: the manifest of all that its results depend on, its pieces, and its tables."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..assumptions import Assumptions
from ..core.method import Method, installed_policies, name_of
from ..fingerprint import users_sources
from ..io.files import MANIFEST, file_digest, read_arrays
from ..io.folder import OBJECT, read_manifest, versions
from ..pages import view
from ..scenarios.loading import kind_of
from ..scenarios.own_bandit import names_a_class
from ..settings import name_and_options
from ..simulate.outcome import Outcome
from .study_file import Cell

if TYPE_CHECKING:
    from pandas import DataFrame

TABLES = ("trials", "rejections", "curves", "summary")
_FIGURES = ("pulls_to_target", "pulls", "tpr", "bdr", "fdr", "fdr_exceeded")
_HAVE_OPTIONS = ("bandit", "policy", "evidence", "rule", "file")
FORMAT_VERSION = 1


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


def make_manifest(seed: int, cells: list[Cell]) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "settings": {
            "seed": seed,
            "scenarios": {cell.name: _describe_cell(cell) for cell in cells},
        },
        "seeding": "each chunk of trials uses SeedSequence(seed, spawn_key=(first trial,))",
        "versions": versions(),
    }


def describe_method(method: Method) -> dict[str, Any]:
    """A method's settings, with a digest of each file and each user's module that it rests on."""
    described = describe_setting(dict(method))
    name, _ = name_and_options(method.policy)
    point = isinstance(name, str) and installed_policies(method.entry_points).get(name)
    sources = users_sources([point.module]) if point else None
    return described | {"modules": sources} if sources else described


def _describe_cell(cell: Cell) -> dict[str, Any]:
    return {
        "trials": cell.trials,
        "chunk_size": cell.problem.chunk_size,
        "scenario": describe_setting(cell.scenario.model_dump()),
        "methods": {method.label: describe_method(method) for method in cell.methods},
    }


def describe_setting(setting: Any, key: str = "") -> Any:
    """Settings as strict JSON, with a digest of each file and module that they name."""
    if isinstance(setting, dict):
        # Any option of a user's class may name a file.
        named = {str(name): value for name, value in setting.items()}
        keys = {k: "file" if key in _HAVE_OPTIONS and k != "name" else k for k in sorted(named)}
        return {name: describe_setting(named[name], keys[name]) for name in keys}
    if isinstance(setting, list | tuple):
        return [describe_setting(value, key) for value in setting]
    if key in ("file", "start") and isinstance(setting, str | Path) and os.path.isfile(setting):
        return {"name": Path(setting).name, "sha256": file_digest(setting)}
    if isinstance(setting, str) and names_a_class(setting):
        return _describe_reference(setting)
    if isinstance(setting, Path) or (isinstance(setting, float) and not math.isfinite(setting)):
        return str(setting)
    return setting if isinstance(setting, str | float | int | None) else {OBJECT: name_of(setting)}


def _describe_reference(reference: str) -> Any:
    module = reference.partition(":")[0]
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None:  # a notebook has none
        is_users = module in sys.modules and module not in sys.builtin_module_names
        return {OBJECT: reference} if is_users else reference
    imports = {name: source for name, source in users_sources([module]).items() if name != module}
    described = {"name": reference, "sha256": file_digest(file)}
    return described | {"imports": imports} if imports else described
