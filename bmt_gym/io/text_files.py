"""Cuts delimited text, or JSON Lines, into columns. No cell is interpreted."""

import csv
import io
import itertools
import json
import re
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..checks import check_memory
from .grids import MOST_TITLE_LINES, NUMBER, Grid, Line, find_header, places_of

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".lz4": "lz4", ".zst": "zstd"}
_SEPARATORS = ",;\t|"
_TALLEST_HEADER = 30  # in lines, since a quoted name may hold line breaks
_MEMORY_PER_BYTE = 12
_MARK = "\ufeff".encode()
_OPEN_QUOTE = "a quote on line {} is not closed, so its cell takes in the rows below: close it"


def read_delimited(file: Path, wanted: Sequence[str], skip_rows: int) -> Grid:
    """The header decides the separator."""
    data, encoding = _read_utf8(file)
    top = list(itertools.islice(_lines(data), skip_rows + MOST_TITLE_LINES))
    marks = sorted(_SEPARATORS, key=lambda mark: sum(mark not in line for line in top))
    lines = (
        Line(start + 1, next(csv.reader(top[start:][:_TALLEST_HEADER], delimiter=mark)), mark)
        for start in range(skip_rows, len(top))
        for mark in marks
    )
    try:
        header = find_header(lines, wanted)
    except csv.Error as error:
        raise ValueError(f"it is not a table, or a quote is never closed: {error}") from None
    start = len("".join(top[: header.number - 1]).encode())
    cells, extra_lines = _split(pa.py_buffer(data).slice(start), header)
    grid = Grid(header, cells.slice(1).columns, "line", extra_lines, encoding)
    used, width = places_of(wanted, header.cells), len(header.cells)
    for row, place, cell in _cells_with_line_breaks(cells) if b'"' in data else ():
        start = data.find(b'"%s"' % cell.replace('"', '""').encode(), start)
        below = re.split("\r\n?|\n", cell + header.separator * (width - 1 - place))[1:]
        # A later quote, such as an inch mark, may happen to close it. Then the cell holds rows.
        rows = [line.split(header.separator) for line in below if line.strip()]
        are_rows = all(len(parts) == width for parts in rows)
        if start < 0 or (
            are_rows and any(NUMBER.fullmatch(r[at].strip()) for r in rows for at in used)
        ):
            raise ValueError(_OPEN_QUOTE.format(grid.number_of(row - 1)))
        extra_lines += [row] * len(below)
    return grid


def read_json_lines(file: Path) -> Grid:
    """An object on each line. Its keys name the columns."""
    import pandas as pd

    records: list[dict[str, Any]] = []
    blank = []
    decode = json.JSONDecoder(parse_float=Decimal).decode
    for number, line in enumerate(_lines(_read_utf8(file)[0]), start=1):
        if not line.strip():
            blank.append(len(records))
            continue
        try:
            records.append({**decode(line)})
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            raise ValueError(
                f"line {number}, {line.strip()[:60]!r}, is not a whole JSON object: write one on "
                "each line, as JSON Lines does"
            ) from None
    if not any(records):
        raise ValueError("it has no rows")
    frame = pd.DataFrame(records, dtype=object)
    return Grid(Line(0, list(frame)), [column for _, column in frame.items()], "line", blank)


def _read_utf8(file: Path) -> tuple[bytearray, str]:
    """The text's bytes, and the encoding that would write them again. "-" is standard input."""
    data, source = bytearray(), sys.stdin.buffer if str(file) == "-" else file
    with pa.input_stream(source, COMPRESSIONS.get(file.suffix.lower())) as stream:
        while block := stream.read(2**24):
            data += block
            check_memory("reading it", len(data) * _MEMORY_PER_BYTE)
    if data.isascii():
        return data, "utf-8"
    try:
        data.decode()
    except UnicodeDecodeError as error:
        raise ValueError(
            f"line {len(data[: error.start + 1].splitlines())} is not UTF-8 text: unpack the file "
            'if it is an archive, or save it as "CSV UTF-8" or as xlsx'
        ) from None
    encoding = "utf-8-sig" if data.startswith(_MARK) else "utf-8"
    return data.replace(_MARK, b"") if _MARK in data else data, encoding  # appending leaves marks


def _lines(data: Any) -> Iterator[str]:
    return io.TextIOWrapper(pa.BufferReader(data), "utf-8", newline="")


def _split(body: Any, header: Line) -> tuple[Any, list[int]]:
    """The cells from the header down, and the row that follows each blank line left out."""
    names = [str(place) for place in range(len(header.cells))]
    blank: list[int] = []

    def on_uneven(row: Any) -> str:
        blank.append(row.number - 2 - len(blank))
        return "error" if row.text.replace(header.separator, "").strip() else "skip"

    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**22),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_uneven,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        ), blank
    except pa.ArrowInvalid as error:
        raise ValueError(_first_bad_line(body, header) or f"it is not a table: {error}") from None


def _first_bad_line(body: Any, header: Line) -> str | None:
    """Arrow counts rows and not lines, and does not say where a quote opened."""
    reader, number = csv.reader(_lines(body), delimiter=header.separator), header.number
    try:
        for cells in reader:
            if len(cells) != len(header.cells) and "".join(cells).strip():
                break
            number = header.number + reader.line_num
        else:
            return None
    except csv.Error:  # a cell of great length
        return _OPEN_QUOTE.format(number)
    if header.number + reader.line_num > number + 1:
        return _OPEN_QUOTE.format(number)
    causes = "a cell or its separator is missing"
    if len(cells) > len(header.cells):
        causes = (
            f"a stray or unquoted {header.separator!r}, rows appended with no line break "
            "before them, or a column that the header lacks"
        )
    return (
        f"line {number}, {header.separator.join(cells)[:60]!r}, has {len(cells)} cell(s) and the "
        f"header has {len(header.cells)}: {causes}"
    )


def _cells_with_line_breaks(cells: Any) -> list[tuple[int, int, str]]:
    """Each after its row and column, in the order of the file."""
    found: list[tuple[int, int, str]] = []
    for place, column in enumerate(cells.columns):
        rows = pc.indices_nonzero(pc.match_substring_regex(column, "[\r\n]"))
        found += zip(rows.to_pylist(), itertools.repeat(place), column.take(rows).to_pylist())
    return sorted(found)
