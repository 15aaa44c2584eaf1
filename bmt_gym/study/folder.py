"""A study's output folder: whose it is, the pieces finished so far, and its final tables."""

import contextlib
import json
import re
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..io.files import MANIFEST, PARTIAL, RECORD, atomically
from ..simulate.runner import Outcome
from .manifest import FORMAT_VERSION, file_digest, first_difference

if TYPE_CHECKING:
    from pandas import DataFrame

TABLES = ("trials", "rejections", "curves", "summary")
REPORT = "report.html"
_LOCK = ".lock"
_LEFTOVER = re.compile(rf"\..+\.[0-9a-f]{{16}}{re.escape(PARTIAL)}")  # as `atomically` names them


class StudyFolder:
    """A file here is whole or absent, so a run can be killed at any moment and started again."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()
        self.scratch = self.path / f".tables.{secrets.token_hex(8)}{PARTIAL}"

    @contextlib.contextmanager
    def claimed(self, manifest: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Hold the folder for one run, and give the manifest that it was started with."""
        import filelock

        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"cannot make the folder {self.path}: {error.strerror}") from None
        if self._check(manifest) is None and not all(map(_is_leftover, self.path.iterdir())):
            raise ValueError(f"{self.path} holds other files; choose an empty or new folder")
        try:
            lock = filelock.FileLock(self.path / _LOCK).acquire(timeout=0)
        except filelock.Timeout:
            raise ValueError(f"another run is using {self.path}") from None
        with lock:
            stored = self._check(manifest)
            if stored is None:
                with atomically(self.path / MANIFEST) as file:
                    file.write_text(json.dumps(manifest, indent=2), encoding="utf-8")
            self._sweep()
            self._adopt_results()
            (self.path / "pieces").mkdir(exist_ok=True)
            try:
                yield stored or manifest
            finally:
                self._sweep()

    def has(self, piece: str) -> bool:
        return self._file(piece).exists()

    def write(self, piece: str, outcome: Outcome) -> None:
        with atomically(self._file(piece)) as path, path.open("wb") as file:
            np.savez(file, **outcome._asdict())

    def read(self, piece: str) -> Outcome:
        try:
            with self._file(piece).open("rb") as file, np.load(file, allow_pickle=False) as stored:
                return Outcome(stored["trials"], stored["rejections"], float(stored["seconds"]))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise ValueError(f"{self._file(piece)} is damaged; delete it and run again") from None

    def _file(self, piece: str) -> Path:
        return self.path / "pieces" / f"{piece}.npz"

    def _check(self, manifest: dict[str, Any]) -> dict[str, Any] | None:
        if not (self.path / MANIFEST).exists():
            return None
        stored = read_manifest(self.path)
        if difference := first_difference(stored["settings"], manifest["settings"]):
            raise ValueError(
                f"{self.path} was made with other settings ({difference}); choose another folder"
            )
        return stored

    def _sweep(self) -> None:
        for folder in (self.path, self.path / "pieces", self.path / "figures"):
            for leftover in filter(_is_leftover, folder.glob(f".*{PARTIAL}")):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()

    def _adopt_results(self) -> None:
        """A finished folder of version 0.1.0 has no record of which files are ours."""
        if (self.path / RECORD).exists() or not (self.path / REPORT).exists():
            return
        kind = "parquet" if (self.path / "trials.parquet").exists() else "csv"
        results = [self.path / REPORT, *(self.path / f"{name}.{kind}" for name in TABLES)]
        if all(path.is_file() for path in results):
            for paths in filter(None, (list(self.path.glob("figures/[0-9]*-*.*")), results)):
                with atomically(paths[0].with_name(RECORD)) as record:
                    record.write_text(json.dumps({p.name: [file_digest(p)] for p in paths}))


def _is_leftover(path: Path) -> bool:
    return path.stat().st_size == 0 if path.name == _LOCK else bool(_LEFTOVER.fullmatch(path.name))


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        version, _ = manifest["format_version"], manifest["settings"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise ValueError(f"{folder} has no study's {MANIFEST}") from None
    if version != FORMAT_VERSION:
        raise ValueError(f"{folder} has format {version}; this version reads {FORMAT_VERSION}")
    return manifest


class StudyResults:
    """A finished study's tables, read when asked for. Each has `scenario` and `method` columns.

    Attributes:
        summary: One row for each scenario and method, with a column for each swept field.
        curves: TPR and FDR against pulls; for a stream, against experiments.
        trials, rejections: The two tables of `compare`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, read_manifest(folder)

    summary = property(lambda self: self._read("summary"))
    curves = property(lambda self: self._read("curves"))
    trials = property(lambda self: self._read("trials"))
    rejections = property(lambda self: self._read("rejections"))

    def _read(self, name: str) -> "DataFrame":
        from ..io.large_tables import read_table

        for path in (self.folder / f"{name}.parquet", self.folder / f"{name}.csv"):
            if path.exists():
                return read_table(path)
        raise ValueError(f"the study in {self.folder} is unfinished; run it again to resume")


def open_study(folder: str | Path) -> StudyResults:
    return StudyResults(Path(folder).expanduser())
