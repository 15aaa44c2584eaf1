"""Reads and writes xlsx workbooks."""

import itertools
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import openpyxl
import pandas as pd

from ..checks import check_memory
from ..settings import unknown
from .grids import MOST_TITLE_LINES, UNSAVED, Grid, Line, find_header

_MEMORY_PER_BYTE = 60  # workbooks are compressed


def read_sheet(file: Path, sheet: str | None, wanted: Sequence[str], skip_rows: int) -> Grid:
    """Formulas give their saved results."""
    check_memory("reading it", file.stat().st_size * _MEMORY_PER_BYTE)
    cells = _cells(file, sheet, results=False)
    rows = [[cell.value for cell in row] for row in cells]
    if any(cell.data_type == "f" for row in cells for cell in row):
        for values, row in zip(rows, _cells(file, sheet, results=True), strict=True):
            for place, cell in enumerate(row):
                lost = values[place] is not None and cell.value is None and cell.data_type == "n"
                values[place] = UNSAVED if lost else cell.value
    frame = pd.DataFrame(dict(enumerate(itertools.zip_longest(*rows))), dtype=object)
    top = frame[skip_rows : skip_rows + MOST_TITLE_LINES].fillna("").map(str)
    lines = (Line(row + 1, texts) for row, *texts in top.itertuples())
    header = find_header(lines, wanted)
    return Grid(header, [column for _, column in frame[header.number :].items()], "row")


def _cells(file: Path, name: str | None, results: bool) -> list[Any]:
    with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # about styles
        try:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=results)
        except (BadZipFile, KeyError, OSError) as error:
            raise ValueError(f"it is not an xlsx workbook; save it as one ({error})") from None
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if name is not None and name not in sheets:
            raise unknown("sheet", name, sheets)
        for sheet in sheets.values():
            sheet.reset_dimensions()  # some programs state them wrongly
        names = (
            [name] if name else [title for title in sheets if any(map(any, sheets[title].values))]
        )
        if len(names) > 1:
            raise ValueError(f"it has the sheets {str(names)[1:-1]}: choose one with --sheet")
        return list(sheets[names[0]].rows) if names else []


def write_sheet(rows: Iterable[Sequence[str]], file: Path) -> None:
    """Write cells that stay text: none becomes a number, a date or a formula."""
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    for row, texts in enumerate(rows, start=1):
        for column, text in enumerate(texts, start=1):
            if text:
                cell = sheet.cell(row, column, text)
                cell.data_type, cell.number_format = "s", "@"
    book.save(file)
