"""A user's table, whose columns are converted when asked for, exactly or not at all."""

import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..jit import Bools, Floats, Ints
from ..settings import unknown
from .grids import (
    UNSAVED,
    Grid,
    Line,
    column_key,
    column_places,
    column_titles,
    plain_name,
    read_delimited,
)
from .readings import Notation, Readings, read_text
from .sources import EMPTY, TableFile

if TYPE_CHECKING:
    from pandas import DataFrame


class Table:
    """The rows under the header, less blank ones. Columns are named regardless of case and padding.

    Args:
        source: A file, or a DataFrame, whose cells are taken as they are.
        wanted: The columns that mark the header, starting with one that few rows leave empty.
    """

    def __init__(self, source: "TableFile | DataFrame", wanted: Sequence[str]) -> None:
        self.source = source if isinstance(source, TableFile) else None
        self.name = str(self.source.file) if self.source else "the DataFrame"
        try:
            self.grid = _file_grid(self.source, wanted) if self.source else _frame_grid(source)
        except (ValueError, OSError) as error:
            raise ValueError(f"cannot read {self.name}: {error}") from None
        self.header = [plain_name(cell) for cell in self.grid.header.cells]
        self._titles = column_titles(self.grid.header.cells)
        self._places = column_places(self.grid.header.cells)
        self._kept: Any = None
        blank = np.flatnonzero(self.is_empty(wanted[0]))
        for position in range(len(self.header)):
            blank = blank[np.asarray(self.text(position, blank).is_null())]
        self.n_rows = len(self.grid.columns[0]) - blank.size
        if blank.size:
            self._kept = np.delete(np.arange(self.n_rows + blank.size), blank)
        if not self.n_rows:
            raise ValueError(f"{self.name} has no rows under its header")
        for column in wanted if self.source and self.source.is_workbook else ():
            for row in np.flatnonzero(self._cells(self.position(column)) == UNSAVED)[:1]:
                raise self.error(
                    row,
                    f"the formula in column {column!r} has no saved result: open the workbook in "
                    "a spreadsheet program, and save it",
                )

    def position(self, column: str) -> int:
        found = self._places.get(column_key(column), [])
        if len(found) > 1:
            raise ValueError(
                f"{self.name} has {len(found)} columns named {column!r}: rename them, or call "
                f"them {', '.join(repr(self.title(position)) for position in found)}"
            )
        if not found:
            raise ValueError(f"{self.name}: {unknown('column', column, self._titles)}")
        return found[0]

    def title(self, position: int) -> str:
        """What to call a column in a message or an option: `position` takes it back."""
        return self._titles[position]

    def text(self, position: int, rows: Any = None) -> Any:
        """A column's cells as Arrow text, trimmed, and null where empty."""
        cells = self._cells(position, rows)
        if not isinstance(cells, pa.ChunkedArray):
            text = pa.array(cells.astype(str).where(cells.notna()), pa.large_string())
            cells = text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])
        trimmed = pc.utf8_trim_whitespace(cells)
        empty = pc.equal(trimmed, "")
        return pc.if_else(empty, None, trimmed) if pc.any(empty).as_py() else trimmed

    def is_empty(self, column: str) -> Bools:
        return np.asarray(self.text(self.position(column)).is_null())

    def labels(self, column: str, needed: Bools | bool = False) -> tuple[list[str], Ints]:
        """A column's distinct names in order of appearance, and each row's place among them.

        An empty cell has the place `EMPTY`, and is refused in the rows where it is `needed`.
        """
        texts, codes = encode(self.text(self.position(column)))
        places: dict[str, int] = {}
        merged = [places.setdefault(plain_name(text), len(places)) for text in texts.to_pylist()]
        self.refuse(column, needed & (codes == EMPTY), "is empty, and the row needs it")
        return list(places), np.array([*merged, EMPTY])[codes]

    def readings(self, column: str, whole: bool = False) -> Readings:
        """A column's measurements. A cell that already holds a number is never read as text."""
        position, given = self.position(column), None
        cells = self._cells(position)
        if not isinstance(cells, pa.ChunkedArray):
            if cells.dtype.kind in "biuf":
                values = cells.to_numpy(np.float64, na_value=np.nan)
                return Readings(values, values, cells.dtype.kind == "b")
            given = np.array([float(cell) if _is_number(cell) else np.nan for cell in cells])
        text = self.text(position)
        text = text if given is None else pc.if_else(np.isnan(given), text, None)
        self.refuse(
            column,
            np.asarray(pc.equal(text, self.header[position]).fill_null(False)) & ~column.isdigit(),
            "repeats the header: remove that row, and see that the rows below it are new",
        )
        marks = (self.source.decimal, self.source.thousands) if self.source else (None, None)
        notation = Notation(*marks, self.grid.header.separator, whole)
        low, high, shares = read_text(text, notation, lambda *why: self.refuse(column, *why))
        if given is not None:
            low, high = (np.where(np.isnan(given), end, given) for end in (low, high))
        return Readings(low, high, shares)

    def counts(self, column: str) -> Floats:
        """A column's whole numbers, with NaN where nothing was measured."""
        low, high, _ = self.readings(column, whole=True)
        is_count = (low == high) & (low >= 0) & (low <= 1e15) & (low == np.floor(low))
        self.refuse(column, ~is_count & ~np.isnan(low), "is not a count")
        return low

    def forget(self, columns: Sequence[str]) -> None:
        """Free the text of columns that have been read, which is the largest thing in memory."""
        for column in columns:
            self.grid.columns[self.position(column)] = None
        pa.default_memory_pool().release_unused()

    def refuse(self, column: str, rows: Bools, problem: str) -> None:
        """Raise an error about this column's cell in the first of these rows, if there is one."""
        for row in np.flatnonzero(rows)[:1]:
            text = self.text(self.position(column), np.array([row]))[0].as_py()
            cell = "the cell" if text is None else repr(text[:60])
            raise self.error(row, f"{cell} in column {column!r} {problem}")

    def error(self, row: int, problem: str) -> ValueError:
        return ValueError(f"{self.name}, {self.place(row)}: {problem}")

    def place(self, row: int) -> str:
        """Where the user will find the row at this index of the arrays that the methods return."""
        number = self.grid.header.number + 1 + (row if self._kept is None else self._kept[row])
        for blank in self.grid.left_out:
            number += blank <= number
        return f"{self.grid.noun} {number}"

    def _cells(self, position: int, rows: Any = None) -> Any:
        if self._kept is not None:
            rows = self._kept if rows is None else self._kept[rows]
        column = self.grid.columns[position]
        return column if rows is None else column.take(rows)


def encode(text: Any) -> tuple[Any, Ints]:
    """Arrow text's distinct values in order of appearance, and each cell's place, or `EMPTY`."""
    coded = pc.dictionary_encode(text).combine_chunks()
    return coded.dictionary, np.asarray(coded.indices.fill_null(EMPTY), dtype=np.int64)


def _is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Number | np.bool_) and not isinstance(cell, complex)


def _file_grid(source: TableFile, wanted: Sequence[str]) -> Grid:
    file = source.file.expanduser()
    if file != Path("-") and not file.exists():
        raise ValueError("there is no file of that name")
    if source.is_workbook:
        from .workbooks import read_sheet

        return read_sheet(file, source.sheet, wanted, source.skip_rows or 0)
    if source.sheet is not None:
        raise ValueError("it is not a workbook, so it has no sheets")
    if file.suffix.lower() == ".parquet":
        import pandas as pd

        return _frame_grid(pd.read_parquet(file, dtype_backend="numpy_nullable"))
    return read_delimited(file, wanted, source.skip_rows or 0)


def _frame_grid(frame: "DataFrame") -> Grid:
    frame = frame.reset_index([n for n in frame.index.names if n not in (None, *frame.columns)])
    header = Line(0, [str(name) for name in frame.columns])
    return Grid(header, [column for _, column in frame.items()], "data row")
