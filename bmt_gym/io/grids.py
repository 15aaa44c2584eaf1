"""Finds a table's header, and cuts delimited text into columns. No cell is interpreted."""

import csv
import io
import itertools
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..checks import check_memory
from ..settings import unknown

MOST_TITLE_LINES = 1000
UNSAVED = "=?"  # stands for a formula with no saved result
_SEPARATORS = ",;\t|"
_TALLEST_HEADER = 30  # in lines, since a quoted name may hold line breaks
_MEMORY_PER_BYTE = 12
_MARK = "\ufeff".encode()
_NUMBER = re.compile(r"[-+<>]?[\d.,]*\d(e[-+]?\d+)?%?|true|false", re.IGNORECASE)


class Line(NamedTuple):
    number: int
    cells: list[str]
    separator: str = ","


class Grid(NamedTuple):
    """Columns, as Arrow text or pandas Series, and how they were laid out."""

    header: Line
    columns: list[Any]
    noun: str = "line"
    left_out: Sequence[int] = ()  # the blank lines that have no row in `columns`
    encoding: str = "utf-8"


def plain_name(text: str) -> str:
    """A name less its padding, and less the apostrophe that keeps it from running as a formula."""
    text = text.strip()
    text = text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text
    return text if text.isascii() else unicodedata.normalize("NFC", " ".join(text.split("\xa0")))


def column_key(name: str) -> str:
    return " ".join(plain_name(name).casefold().split())


def column_titles(cells: Sequence[str]) -> list[str]:
    """A title that singles out each column: its name, or its number if the name does not."""
    titles = [" ".join(plain_name(cell).split()) for cell in cells]
    times = Counter(map(column_key, titles))
    for place, name in enumerate(titles):
        stem = name if name.isprintable() else ""
        if not stem or times[column_key(name)] > 1:
            titles[place] = f"{stem}{'-' * bool(stem)}column-{place + 1}"
            while column_key(titles[place]) in times:
                titles[place] += "_"
    return titles


def column_places(cells: Sequence[str]) -> dict[str, list[int]]:
    """For the key of each name and title in a header, the columns that answer to it."""
    places: dict[str, list[int]] = {}
    for place, names in enumerate(zip(cells, column_titles(cells), strict=True)):
        for key in set(map(column_key, names)):
            places.setdefault(key, []).append(place)
    return places


def find_header(lines: Iterable[Line], wanted: Sequence[str]) -> Line:
    """The first line that holds the wanted columns. What is above it must not look like data."""
    above: list[Line] = []
    keys = set(map(column_key, wanted))

    def held(line: Line) -> int:
        return len(keys.intersection(map(column_key, line.cells)))

    for line in lines:
        if keys - set(known := column_places(line.cells)):
            above.append(line)
            continue
        places = [place for key in keys for place in known[key]]
        above = [other for other in above if other.number < line.number]
        earlier_header = min((other.number for other in above if held(other)), default=line.number)
        for other in above:
            used = [other.cells[place].strip() for place in places if place < len(other.cells)]
            fits = len(used) == len(places) and all(used) and any(map(_NUMBER.fullmatch, used))
            numeric = any(_NUMBER.fullmatch(cell.strip()) for cell in other.cells[1:])
            if (fits and len(other.cells) == len(line.cells)) or (
                numeric and other.number > earlier_header
            ):
                raise ValueError(
                    f"the header is line {line.number}, but line {other.number} looks like data. "
                    "Put one header at the top; or, if no measurement is above it, give "
                    f"--skip-rows {line.number - 1}"
                )
        return line
    if not any(map(any, (line.cells for line in above))):
        raise ValueError("it has no rows")
    closest = max(above[:200], key=lambda line: (held(line), sum(map(bool, line.cells))))
    missing = next(name for name in wanted if column_key(name) not in column_places(closest.cells))
    raise unknown("column", missing, column_titles(closest.cells))


def read_delimited(file: Path, wanted: Sequence[str], skip_rows: int) -> Grid:
    """UTF-8 text, perhaps compressed; "-" is standard input. The header decides the separator."""
    data = bytearray()
    with pa.input_stream(sys.stdin.buffer if str(file) == "-" else file) as stream:
        while block := stream.read(2**24):
            data += block
            check_memory("reading it", len(data) * _MEMORY_PER_BYTE)
    encoding = "utf-8-sig" if data.startswith(_MARK) else "utf-8"
    data = data.replace(_MARK, b"") if _MARK in data else data  # appending leaves marks inside
    try:
        text = io.TextIOWrapper(pa.BufferReader(data), "utf-8", newline="")
        top = list(itertools.islice(text, skip_rows + MOST_TITLE_LINES))
        marks = sorted(_SEPARATORS, key=lambda mark: sum(mark not in line for line in top))
        lines = (
            Line(start + 1, next(csv.reader(top[start:][:_TALLEST_HEADER], delimiter=mark)), mark)
            for start in range(skip_rows, len(top))
            for mark in marks
        )
        header = find_header(lines, wanted)
        start = len("".join(top[: header.number - 1]).encode())
        columns, blank = _split(pa.py_buffer(data).slice(start), header)
    except (UnicodeDecodeError, pa.ArrowInvalid, csv.Error) as error:
        if "utf8" in str(error).lower().replace("-", ""):
            raise ValueError('it is not UTF-8 text: save it as "CSV UTF-8" or as xlsx') from None
        raise ValueError(f"it is not a table, or a quote is never closed: {error}") from None
    if b'"' in data:
        _refuse_swallowed_rows(columns, header)
    return Grid(header, columns, "line", blank, encoding)


def _split(body: Any, header: Line) -> tuple[list[Any], list[int]]:
    names, blank, uneven = [str(place) for place in range(len(header.cells))], [], []

    def on_uneven(row: Any) -> str:
        if row.text.replace(header.separator, "").strip():
            uneven.append(row)
            return "error"
        blank.append(header.number - 1 + row.number)
        return "skip"

    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**22),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_uneven,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        if not uneven:
            raise
        row = uneven[0]
        causes = "a cell or its separator is missing"
        if row.actual_columns > len(names):
            causes = (
                f"a stray or unquoted {header.separator!r}, rows appended with no line break "
                "before them, or a column that the header lacks"
            )
        raise ValueError(
            f"line {header.number - 1 + row.number}, {row.text[:60]!r}, has {row.actual_columns} "
            f"cell(s) and the header has {len(names)}: {causes}"
        ) from None
    return cells.slice(1).columns, blank


def _refuse_swallowed_rows(columns: list[Any], header: Line) -> None:
    """A quote that opens a note and is never closed would take the rows below it for its text."""
    for column in columns:
        for row in pc.indices_nonzero(pc.match_substring_regex(column, "[\r\n]")).to_pylist():
            for line in column[row].as_py().splitlines()[1:]:
                cells = line.split(header.separator)
                if len(cells) == len(columns) and any(map(_NUMBER.fullmatch, cells)):
                    raise ValueError(
                        f"a quote on line {header.number + row + 1} is not closed, so that its "
                        f"cell takes in the row {line[:60]!r}: close or remove the quote"
                    )
