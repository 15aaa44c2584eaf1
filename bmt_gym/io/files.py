"""Writes results to disk, and never over a file that someone else wrote."""

import contextlib
import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

PARTIAL = ".partial"
MANIFEST = "manifest.json"  # marks a folder as a study's
RECORD = ".bmt-gym-files.json"  # for each name, the digests of what we wrote under it

# A folder with no record is known by its tables: all are there, with exactly our columns.
_HEADERS = {
    "arm,count,estimate,e_value,log_e_value,discovery",
    "method,pulls_to_target,pulls_to_target_low,pulls_to_target_high,tpr,tpr_error,fdr,fdr_error,"
    "trials,total_pulls,seconds",
    "method,trial,pulls,non_nulls,true_discoveries,false_discoveries,tpr,fdp",
    "method,trial,pull,arm,truth",
    "method,trial,pull,arm,truth,name",
    "method,pull,tpr,tpr_error,fdr,fdr_error",
    "method,pull,tpr,tpr_error,fdr,fdr_error,tpr_low,tpr_high,fdr_low,fdr_high",
    "method,pulls,pulls_error,bdr,bdr_error,fdr,fdr_error,mfdr,trials,total_pulls,seconds",
    "method,trial,pulls,non_nulls,true_discoveries,false_discoveries,best_discoveries,bdr,fdp",
    "method,experiments,pulls,best_discoveries,fdr",
    *(
        f"method,trial,experiment,pulls,level,p_value,arm,{rejected}truth,best{names}"
        for rejected in ("", "rejected,")
        for names in ("", ",experiment_name,name")
    ),
}


def check_own_files(folder: str | Path, names: Iterable[str]) -> list[Path]:
    """Make the folder and return the paths, unless writing to one would lose someone's file."""
    folder = Path(folder).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    paths, record = [folder / name for name in names], _read_record(folder)
    tables = [path for path in paths if path.suffix == ".csv"]
    unrecorded = tables and not record.keys() & {path.name for path in paths}
    known = unrecorded and all(_header(path) in _HEADERS for path in tables)
    for path in filter(os.path.lexists, paths):
        if not (_is_plain(path) and (known or _digest(path) in record.get(path.name, ()))):
            raise ValueError(
                f"saving would overwrite {path}, which bmt-gym did not write or which has been "
                "changed since: move it, or choose another folder"
            )
    return paths


@contextlib.contextmanager
def own_files(folder: str | Path, names: Iterable[str]) -> Iterator[list[Path]]:
    """`check_own_files`, and remember what is then written to the paths.

    What goes through `atomically` is remembered before it appears, so a kill locks nobody out.
    """
    folder = Path(folder).expanduser()
    paths = check_own_files(folder, names)

    def remember() -> None:
        _remember(folder, {p.name: [_digest(p)] if _is_plain(p) else [] for p in paths})

    remember()
    try:
        yield paths
    finally:
        remember()


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A path to write to, which replaces `path` once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(8)}{PARTIAL}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if (digests := _read_record(path.parent).get(path.name)) is not None:
            _remember(path.parent, {path.name: [*digests, _digest(partial)]})
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _read_record(folder: Path) -> dict[str, list[str]]:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        return {name: list(digests) for name, digests in record.items()}
    except (FileNotFoundError, ValueError, AttributeError, TypeError):
        return {}


def _remember(folder: Path, digests: dict[str, list[str]]) -> None:
    with atomically(folder / RECORD) as partial:
        partial.write_text(json.dumps(_read_record(folder) | digests), encoding="utf-8")


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _header(path: Path) -> str | None:
    if not _is_plain(path):
        return None
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.readline(1000).rstrip("\n")


def spreadsheet_safe(table: "DataFrame") -> "DataFrame":
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, and stays text."""
    texts = table.select_dtypes(exclude=["number", "bool"]).dropna(axis=1, how="all")
    risky = {
        name: {text: f"'{text}" for text in texts[name].unique() if _is_formula(text)}
        for name in texts
    }
    return table.assign(**{name: table[name].replace(safe) for name, safe in risky.items() if safe})


def _is_formula(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))


def write_png(figure: "Figure", path: Path) -> None:
    with atomically(path) as partial:
        figure.savefig(partial, format="png", dpi=150)


def write_csv(table: "DataFrame", path: Path, **options: Any) -> None:
    with atomically(path) as partial:
        spreadsheet_safe(table).to_csv(partial, index=False, **options)
