"""Writes results to disk, and never over a file that someone else wrote."""

import contextlib
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

MANIFEST = "manifest.json"  # marks a folder as a study's
RECORD = ".bmt-gym-files.json"  # for each name, the digests of what we wrote under it


def own_files(folder: str | Path, names: Iterable[str]) -> list[Path]:
    """Make the folder and return the paths, unless writing to one would lose someone's file.

    Write to them `atomically`, which records a file before it appears, so a kill locks nobody out.
    """
    folder = Path(folder).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    paths, record = [folder / name for name in names], _read_record(folder)
    present = {path.name: file_digest(path) for path in paths if _is_plain(path)}
    for path in filter(os.path.lexists, paths):
        if present.get(path.name) not in record.get(path.name, ()):
            raise ValueError(
                f"saving would overwrite {path}, which bmt-gym has no record of writing or which "
                "has been changed since: move it, or choose another folder"
            )
    _remember(folder, {p.name: [present[p.name]] if p.name in present else [] for p in paths})
    return paths


@contextlib.contextmanager
def all_or_nothing(folder: Path) -> Iterator[Path]:
    """Wait for the folder's lock, and give a hidden folder whose files then all replace its own.

    One renaming commits them. If the program is killed after that, the next save finishes the move.
    """
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    staging, committed = folder / ".saving", folder / ".saved"
    with filelock.FileLock(folder / ".lock"):
        _move_in(committed, folder)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            staging.rename(committed)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            _move_in(committed, folder)


def _move_in(committed: Path, folder: Path) -> None:
    if committed.is_dir():
        files = sorted(committed.iterdir())
        own_files(folder, [file.name for file in files if not file.name.startswith(".")])
        record = _read_record(folder)
        _remember(folder, {f.name: [*record.get(f.name, [])[:1], file_digest(f)] for f in files})
        for file in files:
            file.replace(folder / file.name)
        committed.rmdir()


def partial_path(path: Path) -> Path:
    """A new, hidden name beside `path`, for something unfinished."""
    return path.with_name(f".{path.name}.{secrets.token_hex(8)}.partial")


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A path to write to, which replaces `path` once it is whole and on the disk."""
    partial = partial_path(path)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if (digests := _read_record(path.parent).get(path.name)) is not None:
            _remember(path.parent, {path.name: [*digests, file_digest(partial)]})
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
    write_file(folder / RECORD, json.dumps(_read_record(folder) | digests))


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def file_digest(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def spreadsheet_safe(table: "DataFrame") -> "DataFrame":
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, and stays text."""
    return _with_prefix(table, "", "'")


def without_apostrophes(table: "DataFrame") -> "DataFrame":
    """Undoes `spreadsheet_safe`."""
    return _with_prefix(table, "'", "")


def _with_prefix(table: "DataFrame", old: str, new: str) -> "DataFrame":
    """Changes what stands before the first character of a formula."""
    starts, changed = tuple(old + sign for sign in "=+-@\t\r"), {}
    for name, cells in table.select_dtypes(exclude=["number", "bool"]).items():
        texts = (text for text in cells.dropna().unique() if isinstance(text, str))
        if swaps := {text: new + text[len(old) :] for text in texts if text.startswith(starts)}:
            changed[name] = cells.replace(swaps)
    return table.assign(**changed)


def write_file(path: Path, content: str | bytes) -> None:
    with atomically(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def write_arrays(path: Path, /, **arrays: Any) -> None:
    with atomically(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def read_arrays(path: Path, names: Iterable[str], most_bytes: float = np.inf) -> list[Any]:
    """Some of what `write_arrays` wrote. Nothing is unpickled, and any damage is a `ValueError`."""
    with path.open("rb") as file:
        try:
            archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
            if sum(member.file_size for member in archive.zip.infolist()) > most_bytes:
                raise ValueError(f"it unpacks to more than {most_bytes:,} bytes")
            return [np.asarray(archive[name]) for name in names]
        except Exception as error:  # zipfile, zlib and NumPy each have several kinds
            raise ValueError(f"it is damaged, or not an .npz of our arrays ({error})") from error


def write_png(figure: "Figure", path: Path) -> None:
    with atomically(path) as partial:
        figure.savefig(partial, format="png", dpi=150)


def write_csv(table: "DataFrame", path: Path, **options: Any) -> None:
    with atomically(path) as partial:
        spreadsheet_safe(table).to_csv(partial, index=False, **options)
