"""Reads and writes xlsx workbooks."""

import contextlib
import functools
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import openpyxl
import pandas as pd
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries

from ..checks import check_memory
from ..jit import Bools
from ..settings import unknown
from .grids import MOST_TITLE_LINES, UNSAVED, Grid, Line, Merged, find_header

_MEMORY_PER_BYTE = 60  # workbooks are compressed
# openpyxl gives no merged cells when it streams a sheet, and takes a missing flag for a true one.
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
_UNCALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


class _Percentage(float):
    """A number whose text is a percentage, as in a CSV file of the sheet."""

    def __str__(self) -> str:
        return f"{100 * self:.15g}%"


def read_sheet(file: Path, sheet: str | None, wanted: Sequence[str], skip_rows: int) -> Grid:
    """Formulas give their saved results, and a merged cell fills the cells that it covers."""
    check_memory("reading it", file.stat().st_size * _MEMORY_PER_BYTE)
    with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # about styles
        with _explaining_damage():
            reader = _open(stream, results=False)
            parts = {entry.name: link.target for entry, link in reader.parser.find_sheets()}
            charts = [chart.title for chart in reader.wb.chartsheets]
            sheets = [reader.wb[name] for name in parts if name not in charts]
            sheets = sheets if sheet else [s for s in sheets if any(map(any, s.values))]
        name = _chosen(sheets, sheet)
        with _explaining_damage():
            cells = _values(reader.wb[name])
            if (are_formulas := cells == UNSAVED).any():
                cells = _values(_open(stream, results=True).wb[name])
                settings = reader.archive.read(reader.parser.workbook_part_name)
                _mark_unsaved(cells, are_formulas, bool(_UNCALCULATED.search(settings)))
            _fill_merged(cells, _MERGED.findall(reader.archive.read(parts[name])))
    frame = pd.DataFrame(cells, dtype=object)
    top = frame[skip_rows : skip_rows + MOST_TITLE_LINES].fillna("").map(str)
    lines = (Line(row + 1, texts) for row, *texts in top.itertuples())
    header = find_header(lines, wanted)
    return Grid(header, [column for _, column in frame[header.number :].items()], "row")


@contextlib.contextmanager
def _explaining_damage() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile, zlib, XML and openpyxl each have several kinds
        raise ValueError(
            "it is damaged, has a password, or is not an xlsx workbook: open it in a spreadsheet "
            f"program, and save it as one ({error.__cause__ or error})"
        ) from None


def _open(stream: IO[bytes], results: bool) -> Any:
    reader = ExcelReader(stream, read_only=True, data_only=results)
    reader.read()
    for sheet in reader.wb.worksheets:
        sheet.reset_dimensions()  # some programs state them wrongly
    return reader


def _chosen(sheets: list[Any], name: str | None) -> str:
    """The sheet that was named, or else the only one. Hidden ones count if none is visible."""
    names = [sheet.title for sheet in sheets]
    if name and name not in names:
        raise unknown("sheet", name, names)
    names = [name] if name else [s.title for s in sheets if s.sheet_state == "visible"] or names
    if len(names) > 1:
        raise ValueError(f"it has the sheets {str(names)[1:-1]}: choose one with --sheet")
    if not names:
        raise ValueError("it has no rows")
    return names[0]


def _values(sheet: Any) -> Any:
    rows = [[*map(_value, row)] for row in sheet.rows]
    return np.array([*itertools.zip_longest(*rows)], dtype=object, ndmin=2).T


def _value(cell: Any) -> Any:
    if type(cell.value) in (int, float) and _shows_percent(cell.number_format):
        return _Percentage(cell.value)
    # The type "str" is left only on a formula whose saved result is empty text.
    return UNSAVED if cell.data_type == "f" else "" if cell.data_type == "str" else cell.value


@functools.lru_cache
def _shows_percent(number_format: str) -> bool:
    """A % that is quoted or escaped is mere text, and does not scale the number."""
    return "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)


def _mark_unsaved(results: Any, are_formulas: Bools, is_uncalculated: bool) -> None:
    """openpyxl saves no results. XlsxWriter saves zeros, and flags the workbook as uncalculated.

    LibreOffice saves those zeros again without the flag, so a whole column of them is refused too.
    """
    zeros = are_formulas & (results == 0)
    only_zeros = (zeros == are_formulas).all(axis=0) & (zeros.sum(axis=0) > 1)
    results[(zeros & (only_zeros | is_uncalculated)) | (are_formulas & pd.isna(results))] = UNSAVED


def _fill_merged(cells: Any, ranges: list[bytes]) -> None:
    """A row or a column with no cell of its own stays blank: merging only made others larger."""
    are_own = pd.notna(cells)
    for corners in ranges:
        left, top, right, bottom = range_boundaries(corners.decode())
        covered = np.s_[top - 1 : bottom, left - 1 : right]
        for first in cells[covered][:1, :1].ravel().tolist():
            cells[covered] = np.array([None if first is None else Merged(first)], dtype=object)
            are_own[covered] = False
            cells[top - 1, left - 1], are_own[top - 1, left - 1] = first, first is not None
    cells[~are_own.any(axis=1)] = cells[:, ~are_own.any(axis=0)] = None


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
