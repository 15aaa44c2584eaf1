"""A user's table, whose columns are converted when asked for, exactly or not at all."""

from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..jit import Bools, Floats, Ints
from ..settings import unknown
from .grids import (
    NUMBER,
    UNSAVED,
    Grid,
    Line,
    Merged,
    column_key,
    column_places,
    column_titles,
    plain_name,
)
from .readings import Notation, Readings, read_text
from .sources import EMPTY, TableFile
from .text_files import COMPRESSIONS, read_delimited, read_json_lines

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#SPILL!")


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
        except (ValueError, OSError, pa.ArrowException) as error:
            raise ValueError(f"cannot read {self.name}: {error}") from None
        self.header = [plain_name(cell) for cell in self.grid.header.cells]
        self._titles = column_titles(self.grid.header.cells)
        self._places = column_places(self.grid.header.cells)
        self._kept: Any = None
        first = self.text(self.position(wanted[0]))
        self._refuse_repeated_header(first, [*map(self.position, wanted)])
        blank = np.flatnonzero(first.is_null())
        for position in range(len(self.header) if blank.size else 0):
            blank = blank[np.asarray(self.text(position, blank).is_null())]
        self.n_rows = len(self.grid.columns[0]) - blank.size
        if blank.size:
            self._kept = np.delete(np.arange(self.n_rows + blank.size), blank)
        if not self.n_rows:
            raise ValueError(f"{self.name} has no rows under its header")
        self.require_results(wanted)

    def require_results(self, columns: Sequence[str]) -> None:
        """Refuse a workbook in which a formula in these columns was never calculated."""
        for column in columns if self.source and self.source.is_workbook else ():
            for row in np.flatnonzero(self._cells(self.position(column)) == UNSAVED)[:1]:
                raise self.error(
                    row,
                    f"the formula in column {column!r} has no saved result, or a 0 that may stand "
                    "in for one. Open the workbook in a spreadsheet program, recalculate it "
                    "(Ctrl+Shift+F9 in LibreOffice) and save it. If every result is truly 0, "
                    "replace the formulas with their values",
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
        cells = cells if isinstance(cells, pa.ChunkedArray) else _as_text(cells)
        trimmed = pc.utf8_trim_whitespace(cells)
        if pc.min(pc.binary_length(trimmed)).as_py() != 0:
            return trimmed
        return pc.if_else(pc.equal(trimmed, ""), None, trimmed)

    def is_empty(self, column: str) -> Bools:
        return np.asarray(self.text(self.position(column)).is_null())

    def labels(self, column: str, needed: Bools | bool = False) -> tuple[list[str], Ints]:
        """A column's distinct names in order of appearance, and each row's place among them.

        An empty cell has the place `EMPTY`, and is refused in the rows where it is `needed`.
        So is a spreadsheet's error, which would make one group of unrelated rows.
        """
        texts, codes = encode(self.text(self.position(column)))
        places: dict[str, int] = {}
        merged = [places.setdefault(plain_name(text), len(places)) for text in texts.to_pylist()]
        self.refuse(column, needed & (codes == EMPTY), "is empty, and the row needs it")
        codes = np.array([*merged, EMPTY])[codes]
        if errors := [places[name] for name in _SPREADSHEET_ERRORS if name in places]:
            problem = "is a formula's error, and the row needs a name"
            self.refuse(column, needed & np.isin(codes, errors), problem)
        return list(places), codes

    def readings(self, column: str, whole: bool = False) -> Readings:
        """A column's measurements. A cell that already holds a number is never read as text."""
        position, are_numbers = self.position(column), np.zeros(self.n_rows, np.bool_)
        cells = self._cells(position)
        if not isinstance(cells, pa.ChunkedArray):
            if cells.dtype.kind in "biuf":
                values = cells.to_numpy(np.float64, na_value=np.nan)
                return Readings(values, values, cells.dtype.kind == "b")
            are_numbers = _are(cells, (int, float, Decimal, np.integer, np.floating))
            problem = "is merged over several cells: unmerge them, and write each number once"
            self.refuse(column, _are(cells, Merged), problem)
        marks = (self.source.decimal, self.source.thousands) if self.source else (None, None)
        notation = Notation(*marks, self.grid.header.separator, whole)
        return read_text(self.text(position), are_numbers, notation, partial(self.refuse, column))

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
        row = row if self._kept is None else self._kept[row]
        return f"{self.grid.noun} {self.grid.number_of(int(row))}"

    def _refuse_repeated_header(self, first: Any, used: list[int]) -> None:
        """Under names that are numbers, such as doses, it would pass for a row of data."""
        rows = np.flatnonzero(pc.equal(first, self.header[used[0]]).fill_null(False))
        for at in used[1:] if rows.size else ():
            rows = rows[np.asarray(pc.equal(self.text(at, rows), self.header[at]).fill_null(False))]
        if rows.size and not all(NUMBER.fullmatch(self.header[at]) for at in used):
            problem = "it repeats the header: remove it, and see that the rows below it are new"
            raise self.error(rows[0], problem)

    def _cells(self, position: int, rows: Any = None) -> Any:
        if self._kept is not None:
            rows = self._kept if rows is None else self._kept[rows]
        column = self.grid.columns[position]
        if isinstance(rows, slice):  # which copies nothing
            return getattr(column, "iloc", column)[rows]
        return column if rows is None else column.take(rows)


def encode(text: Any) -> tuple[Any, Ints]:
    """Arrow text's distinct values in order of appearance, and each cell's place, or `EMPTY`."""
    coded = pc.dictionary_encode(text).combine_chunks()
    return coded.dictionary, np.asarray(coded.indices.fill_null(EMPTY), dtype=np.int64)


def _are(cells: "Series", kinds: Any) -> Bools:
    return np.array([isinstance(cell, kinds) for cell in cells.to_numpy(object)])


def _as_text(cells: "Series") -> Any:
    kind = getattr(cells.dtype, "pyarrow_dtype", None)
    if kind is not None and pa.types.is_integer(kind):  # pandas 2 would go by way of floats
        return pa.table([cells], ["cells"])[0].cast(pa.large_string())
    try:
        text = pa.array(cells.astype(str).where(cells.notna()), pa.large_string())
    except (ValueError, TypeError):  # bytes that are not UTF-8 or, in pandas 2, nested cells
        text = pa.array([*map(_escaped, cells)], pa.large_string(), np.asarray(cells.isna()))
    return text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])


def _escaped(cell: Any) -> str:
    """A cell's text, with whatever is not UTF-8 written out."""
    data = cell if isinstance(cell, bytes) else str(cell).encode(errors="backslashreplace")
    return data.decode(errors="backslashreplace")


def _file_grid(source: TableFile, wanted: Sequence[str]) -> Grid:
    file = source.file.expanduser()
    if file != Path("-") and not file.exists():
        raise ValueError("there is no file of that name")
    if source.is_workbook:
        from .workbooks import read_sheet

        return read_sheet(file, source.sheet, wanted, source.skip_rows or 0)
    if source.sheet is not None:
        raise ValueError("it is not a workbook, so it has no sheets")
    suffix = (file.with_suffix("") if file.suffix.lower() in COMPRESSIONS else file).suffix.lower()
    if suffix == ".parquet":
        return _frame_grid(_read_parquet(file))
    if suffix in (".jsonl", ".ndjson", ".json"):
        return read_json_lines(file)
    return read_delimited(file, wanted, source.skip_rows or 0)


def _read_parquet(file: Path) -> "DataFrame":
    """pandas' own reader fails on the lists and decimals that it wrote from Arrow columns."""
    import pandas as pd
    import pyarrow.parquet as pq

    def dtype(kind: Any) -> Any:
        is_native = pa.types.is_temporal(kind) or pa.types.is_floating(kind)
        return None if is_native or isinstance(kind, pa.ExtensionType) else pd.ArrowDtype(kind)

    return pq.read_table(file).to_pandas(types_mapper=dtype)


def _frame_grid(frame: "DataFrame") -> Grid:
    frame = frame.reset_index([n for n in frame.index.names if n not in (None, *frame.columns)])
    header = Line(0, [str(name) for name in frame.columns])
    return Grid(header, [column for _, column in frame.items()], "data row")
