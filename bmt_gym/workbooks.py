"""Reads and writes xlsx workbooks as grids of text."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .checks import check_memory
from .settings import unknown

if TYPE_CHECKING:
    from pandas import DataFrame

_MEMORY_PER_BYTE = 60  # workbooks are compressed


def is_workbook(file: Path) -> bool:
    return file.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")


def read_sheet(file: Path, sheet: str | None, decimal: str, skip_rows: int) -> "DataFrame":
    """The cells below the skipped rows, as it would be typed. Formulas give their saved results."""
    import pandas as pd
    from python_calamine import CalamineError, CalamineWorkbook

    check_memory(f"reading {file}", file.stat().st_size * _MEMORY_PER_BYTE)
    try:
        with CalamineWorkbook.from_path(file) as book:
            cells = _choose_sheet(book, file, sheet)
            rows = cells.to_python(skip_empty_area=False, preserve_errors=True)[skip_rows:]
    except CalamineError as error:
        raise ValueError(f"cannot read {file} as a workbook: {error}") from None
    return pd.DataFrame([[_as_typed(cell, decimal) for cell in row] for row in rows] or [[""]])


def _choose_sheet(book: Any, file: Path, name: str | None) -> Any:
    if name is not None:
        if name not in book.sheet_names:
            raise unknown("sheet", name, book.sheet_names)
        return book.get_sheet_by_name(name, load_merged_cells=False)
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
    filled = [sheet for sheet in sheets if sheet.start is not None] or sheets[:1]
    if len(filled) > 1:
        names = ", ".join(repr(sheet.name) for sheet in filled)
        raise ValueError(f"{file} has the sheets {names}: choose one with --sheet")
    return filled[0]


def _as_typed(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has a `value`


def write_sheet(rows: Iterable[Sequence[str]], file: Path) -> None:
    """Write cells that stay text: none becomes a number, a date or a formula."""
    from openpyxl import Workbook

    book = Workbook()
    sheet = book.worksheets[0]
    for row, texts in enumerate(rows, start=1):
        for column, text in enumerate(texts, start=1):
            if text:
                cell = sheet.cell(row, column, text)
                cell.data_type, cell.number_format = "s", "@"
    book.save(file)
