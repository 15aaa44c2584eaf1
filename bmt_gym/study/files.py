"""Writes results to disk."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame


def write_csv(table: "DataFrame", path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, and stays text."""
    texts = table.select_dtypes(exclude=["number", "bool"]).dropna(axis=1, how="all")
    safe = {name: texts[name].replace(r"^([=+\-@\t\r])", r"'\1", regex=True) for name in texts}
    table.assign(**safe).to_csv(path, index=False)
