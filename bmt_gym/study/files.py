"""Writes results to disk."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

PARTIAL = ".partial"
MANIFEST = "manifest.json"  # marks a folder as a study's


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A path to write to, which replaces `path` once it is whole and on the disk."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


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


def write_csv(table: "DataFrame", path: Path, **options: Any) -> None:
    with atomically(path) as partial:
        spreadsheet_safe(table).to_csv(partial, index=False, **options)
