"""Reads the columns of a user's table, exactly as typed or not at all."""

import itertools
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from .checks import check_memory
from .jit import Floats, Ints
from .settings import Settings, unknown
from .workbooks import is_workbook, read_sheet

if TYPE_CHECKING:
    from pandas import DataFrame

EMPTY = -1
_MEMORY_PER_BYTE = 12
_COPY = "bmt-gym-table.csv"
# DuckDB finds the separator and any title lines. It is left nothing else to guess.
_CSV_OPTIONS = """header = false, all_varchar = true, comment = '', quote = '"', escape = '"',
    hive_partitioning = false"""
_TITLE = "if there are lines above the header, give their number with --skip-rows"
_UNEVEN = f"every row needs as many cells as the header, even if they are empty; {_TITLE}"
_OTHER_MARK = {".": ",", ",": "."}
_PADDING = " \t\u00a0"


class TableFile(Settings):
    """An xlsx workbook, or UTF-8 text separated by commas, semicolons, tabs or bars.

    Attributes:
        file: Its path.
        decimal: The decimal mark, "." or ",".
        skip_rows: The number of lines above the header, where that is not evident.
        sheet: The sheet to read, if a workbook has several.
    """

    file: Path
    decimal: Literal[".", ","] = "."
    skip_rows: Annotated[int, Field(ge=0)] | None = None
    sheet: str | None = None


class Table:
    """A table's cells as text, less blank rows. Columns are named regardless of case and padding.

    Rows are numbered from 1, at the first one under the header.
    """

    def __init__(self, source: "TableFile | DataFrame") -> None:
        import duckdb

        self.source = source if isinstance(source, TableFile) else None
        self.name = str(self.source.file) if self.source else "the DataFrame"
        self._decimal = self.source.decimal if self.source else "."
        self.separator = ","
        self._database = duckdb.connect(config={"temp_directory": ""})
        self._database.execute("set enable_progress_bar = false")
        try:
            if self.source:
                self._load_file(self.source)
            else:
                self._keep(self._from_frame(source))
        except duckdb.Error as error:
            lines = str(error).split("\n\n")[0].splitlines()[:3]
            cause = " ".join(line for line in lines if _COPY not in line)
            raise ValueError(f"cannot read {self.name}: {_UNEVEN}. {cause}") from None

    def _load_file(self, source: TableFile) -> None:
        if not source.file.is_file():
            raise ValueError(f"there is no file {source.file}")
        check_memory(f"reading {source.file}", source.file.stat().st_size * _MEMORY_PER_BYTE)
        if is_workbook(source.file):
            cells = read_sheet(source.file, source.sheet, source.decimal, source.skip_rows or 0)
            return self._keep(self._database.from_df(cells))
        if source.sheet is not None:
            raise ValueError(f"{source.file} is not a workbook, so it has no sheets")
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, _COPY)
            _copy_lines(source.file, copy, source.skip_rows or 0)
            path = str(copy).replace("'", "''")
            arguments = f"'{path}', {_CSV_OPTIONS}" + ", skip = 0" * (source.skip_rows is not None)
            self._keep(self._database.sql(f"from read_csv({arguments})"))
            self.separator = self._fetch(f"Delimiter from sniff_csv({arguments})")[0]

    def _from_frame(self, frame: "DataFrame") -> Any:
        in_index = [name for name in frame.index.names if name not in (None, *frame.columns)]
        frame = frame.reset_index(in_index)
        header = self._database.values([str(name) for name in frame.columns])
        frame = frame.set_axis([f"c{position}" for position in range(frame.shape[1])], axis=1)
        frame = frame.astype(dict.fromkeys(frame.select_dtypes("bool"), "Int8"))
        return header.union(self._database.from_df(frame).select("columns(*)::varchar"))

    def _keep(self, raw: Any) -> None:
        names = [f"c{position}" for position in range(len(raw.columns))]
        trimmed = map(_trimmed, raw.columns)
        cells = raw.select(", ".join(f"{t} as {n}" for t, n in zip(trimmed, names, strict=True)))
        cells.filter(f"coalesce({', '.join(names)}) is not null").create("cells")
        top = self._database.execute("from cells limit 2").fetchall()
        if len(top) < 2:
            advice = f" ({_UNEVEN})" if self.source and top else ""
            raise ValueError(f"{self.name} has no rows under its header{advice}")
        self.header: list[str] = [name or "" for name in top[0]]
        self.n_rows = int(self._fetch("count(*) - 1 from cells")[0])

    def labels(self, column: str, allow_empty: bool = False) -> tuple[list[str], Ints]:
        """A column's distinct texts in order of appearance, and each row's position among them.

        An empty cell, if allowed, has the position `EMPTY`. The apostrophe with which `write_csv`
        keeps a name from being run as a formula is not part of the name.
        """
        cell = self._cell(column)
        if not allow_empty:
            self._refuse(column, f"{cell} is null", "is empty")
        guarded = f"{cell} ^@ '''' and {cell}[2] in ('=', '+', '-', '@')"
        text = f"nfc_normalize(replace(if({guarded}, {cell}[2:], {cell}), '\u00a0', ' '))"
        self._database.execute(
            f"""create or replace table labels as
                select {text} as label, row_number() over (order by min(rowid)) - 1 as code
                from cells where rowid > 0 and {cell} is not null group by label order by code"""
        )
        joined = f"cells left join labels on {text} = label where cells.rowid > 0"
        codes = self._fetch(f"coalesce(code, {EMPTY}) from {joined} order by cells.rowid")
        return self._fetch("label from labels").tolist(), codes

    def numbers(self, column: str) -> Floats:
        """A column's numbers, with NaN for its empty cells."""
        cell, number = self._cell(column), self._number(column)
        numbers = self._fetch(f"coalesce({number}, 'nan') from cells where rowid > 0")
        if np.isnan(numbers).any():
            header = f"(select {cell} from cells where rowid = 0)"
            self._refuse(column, f"{cell} = {header}", "repeats the header; remove that row")
            other = _OTHER_MARK[self._decimal]
            self._refuse(
                column,
                f"regexp_full_match({cell}, '[-+]?\\d*[{other}]\\d+([eE][-+]?\\d+)?')",
                f"is not a number; if {other!r} is the decimal mark, use --decimal {other}",
            )
            unreadable = f"{cell} is not null and coalesce(isnan({number}), true)"
            self._refuse(column, unreadable, "is not a number; leave a missing value's cell empty")
        return numbers

    def counts(self, column: str) -> Floats:
        """A column's whole numbers, with NaN for its empty cells."""
        cell, number = self._cell(column), self._number(column)
        grouped = f"regexp_full_match({cell}, '[1-9]\\d{{0,2}}([.,]\\d{{3}})+')"
        self._refuse(column, grouped, "is ambiguous; write counts with no thousands separator")
        counts = self.numbers(column)
        whole = f"{number} between 0 and 1e15 and {number} = floor({number})"
        self._refuse(column, f"not ({whole})", "is not a count")
        return counts

    def position(self, column: str) -> int:
        wanted = column.strip().casefold()
        found = [i for i, name in enumerate(self.header) if name.casefold() == wanted]
        if len(found) > 1:
            raise ValueError(f"{self.name} has {len(found)} columns named {column!r}")
        if not found:
            problem = unknown("column", column, map(repr, self.header[:20]))
            advice = _UNEVEN if len(self.header) == 1 else _TITLE
            raise ValueError(f"{self.name}: {problem}" + (f" ({advice})" if self.source else ""))
        return found[0]

    def error(self, row: int, problem: str) -> ValueError:
        """The error for the row at this index of the arrays that the other methods return."""
        return ValueError(f"{self.name}, data row {row + 1}: {problem}")

    def _cell(self, column: str) -> str:
        return f"c{self.position(column)}"

    def _number(self, column: str) -> str:
        cell = self._cell(column)
        grouped = f"contains({cell}, '_') or contains({cell}, '{_OTHER_MARK[self._decimal]}')"
        cast = f"try_cast(replace(replace({cell}, ',', '.'), '−', '-') as double)"
        return f"if({grouped}, null, {cast})"

    def _refuse(self, column: str, condition: str, problem: str) -> None:
        query = f"select rowid, {self._cell(column)} from cells where rowid > 0 and ({condition})"
        for row, text in self._database.execute(f"{query} limit 1").fetchall():
            cell = "the cell" if text is None else repr(text)
            raise self.error(row - 1, f"{cell} in column {column!r} {problem}")

    def _fetch(self, query: str) -> Any:
        (array,) = self._database.execute(f"select {query}").fetchnumpy().values()
        return np.asarray(array)


def _trimmed(column: str) -> str:
    """A cell without its padding, or null. Trimming is slow, so the usual cell is spared it."""
    cell = f'"{column}"::varchar'
    ends = (f"{end}({cell}, '{pad}')" for end in ("prefix", "suffix") for pad in _PADDING)
    return f"nullif(if({' or '.join(ends)}, trim({cell}, '{_PADDING}'), {cell}), '')"


def _copy_lines(file: Path, copy: Path, skipped: int) -> None:
    """Appending leaves mixed line ends, which Python reads alike and DuckDB refuses."""
    try:
        with file.open(encoding="utf-8-sig") as lines, copy.open("w", encoding="utf-8") as out:
            out.writelines(
                itertools.filterfalse(str.isspace, itertools.islice(lines, skipped, None))
            )
    except UnicodeDecodeError:
        raise ValueError(f'{file} is not UTF-8 text: save it as "CSV UTF-8" or as xlsx') from None
