"""Reads the columns of a user's table, exactly as typed or not at all."""

import glob
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from .checks import check_memory
from .jit import Floats, Ints
from .settings import Settings, unknown

_MEMORY_PER_BYTE = 12


class TableFile(Settings):
    """A CSV file with a header, separated by commas, semicolons, tabs or bars.

    Attributes:
        file: Its path.
        decimal: The decimal mark, "." or ",".
        skip_rows: The number of lines above the header, where that is not evident.
    """

    file: Path
    decimal: Literal[".", ","] = "."
    skip_rows: Annotated[int, Field(ge=0)] | None = None


class Table:
    """A file's cells as text, less blank rows. Columns are named regardless of case and padding.

    Rows are numbered from 1, at the first one under the header.
    """

    def __init__(self, source: TableFile) -> None:
        import duckdb

        self.source = source
        if not source.file.is_file():
            raise ValueError(f"there is no file {source.file}")
        check_memory(f"reading {source.file}", source.file.stat().st_size * _MEMORY_PER_BYTE)
        self._database = duckdb.connect(config={"temp_directory": ""})
        self._database.execute("set enable_progress_bar = false")
        try:
            self._load()
        except duckdb.Error as error:
            cause = " ".join(str(error).split("\n\n")[0].splitlines()[:3])
            raise ValueError(
                f"cannot read {source.file} as a table. It must be UTF-8 CSV with the same number "
                f"of cells in every row; use --skip-rows for lines above the header. {cause}"
            ) from None

    def _load(self) -> None:
        skip = {} if self.source.skip_rows is None else {"skiprows": self.source.skip_rows}
        raw = self._database.read_csv(
            glob.escape(str(self.source.file.resolve())),
            header=False,
            all_varchar=True,
            comment="",
            quotechar='"',
            hive_partitioning=False,
            **skip,
        )
        names = [f"c{position}" for position in range(len(raw.columns))]
        trimmed = (f"nullif(trim(\"{cell}\", ' \t\u00a0'), '')" for cell in raw.columns)
        cells = raw.select(", ".join(f"{t} as {n}" for t, n in zip(trimmed, names, strict=True)))
        cells.filter(f"coalesce({', '.join(names)}) is not null").create("cells")
        top = self._database.execute("from cells limit 2").fetchall()
        if len(top) < 2:
            raise ValueError(f"{self.source.file} has no rows under its header")
        self.header: list[str] = [name or "" for name in top[0]]

    def labels(self, column: str) -> tuple[list[str], Ints]:
        """A column's distinct texts in order of appearance, and each row's position among them."""
        cell = self._cell(column)
        self._refuse(column, f"{cell} is null", "is empty")
        self._database.execute(
            f"""create or replace table labels as
                select {cell} as label, row_number() over (order by min(rowid)) - 1 as code
                from cells where rowid > 0 group by {cell} order by code"""
        )
        codes = f"code from cells join labels on {cell} = label where cells.rowid > 0"
        labels = self._fetch("label from labels").tolist()
        return labels, self._fetch(f"{codes} order by cells.rowid")

    def numbers(self, column: str) -> Floats:
        """A column's numbers, with NaN for its empty cells."""
        cell, number = self._cell(column), self._number(column)
        other = "," if self.source.decimal == "." else "."
        self._refuse(
            column,
            f"regexp_full_match({cell}, '[-+]?\\d*[{other}]\\d+([eE][-+]?\\d+)?')",
            f"is not a number; if {other!r} is the decimal mark, use --decimal {other}",
        )
        unreadable = f"{cell} is not null and coalesce(isnan({number}), true)"
        self._refuse(
            column, f"{unreadable} or regexp_matches({cell}, '[_{other}]')", "is not a number"
        )
        return self._fetch(f"coalesce({number}, 'nan') from cells where rowid > 0")

    def counts(self, column: str) -> Floats:
        """A column's whole numbers, with NaN for its empty cells."""
        cell, number = self._cell(column), self._number(column)
        grouped = f"regexp_full_match({cell}, '[1-9]\\d{{0,2}}([.,]\\d{{3}})+')"
        self._refuse(column, grouped, "is ambiguous; write counts with no thousands separator")
        counts = self.numbers(column)
        whole = f"{number} between 0 and 1e15 and {number} = floor({number})"
        self._refuse(column, f"not ({whole})", "is not a count")
        return counts

    def _cell(self, column: str) -> str:
        wanted = column.strip().casefold()
        found = [i for i, name in enumerate(self.header) if name.casefold() == wanted]
        if len(found) > 1:
            raise ValueError(f"{self.source.file} has {len(found)} columns named {column!r}")
        if not found:
            problem = unknown("column", column, map(repr, self.header[:20]))
            raise ValueError(
                f"{self.source.file}: {problem} (if the header is further down, use --skip-rows; "
                "every row needs the same number of cells)"
            )
        return f"c{found[0]}"

    def _number(self, column: str) -> str:
        return f"try_cast(replace(replace({self._cell(column)}, ',', '.'), '−', '-') as double)"

    def _refuse(self, column: str, condition: str, problem: str) -> None:
        query = f"select rowid, {self._cell(column)} from cells where rowid > 0 and ({condition})"
        for row, text in self._database.execute(f"{query} limit 1").fetchall():
            cell = "the cell" if text is None else repr(text)
            raise ValueError(f"{self.source.file}, data row {row}, {column}: {cell} {problem}")

    def _fetch(self, query: str) -> Any:
        (array,) = self._database.execute(f"select {query}").fetchnumpy().values()
        return np.asarray(array)
