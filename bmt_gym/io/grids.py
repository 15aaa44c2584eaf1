"""A table's columns as they were laid out, and how its header is found and its columns named."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..settings import unknown

MOST_TITLE_LINES = 1000
UNSAVED = "=?"  # stands for a formula with no saved result
NUMBER = re.compile(r"[-+<>]?[\d.,]*\d(e[-+]?\d+)?%?|true|false", re.IGNORECASE)


class Merged(str):
    """The text of a merged cell of a sheet, in each further cell that it covers."""


class Line(NamedTuple):
    number: int
    cells: list[str]
    separator: str = ","


class Grid(NamedTuple):
    """Columns, as Arrow text or pandas Series, and how they were laid out."""

    header: Line
    columns: list[Any]
    noun: str = "line"
    extra_lines: Sequence[int] = ()  # for each line that starts no row, the row that comes next
    encoding: str = "utf-8"

    def number_of(self, row: int) -> int:
        """The line on which a row of `columns` starts."""
        return self.header.number + 1 + row + sum(after <= row for after in self.extra_lines)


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


def places_of(names: Sequence[str], cells: Sequence[str]) -> list[int]:
    """The columns of a header that answer to these names. None do, unless every name has one."""
    places, keys = column_places(cells), set(map(column_key, names))
    return [place for key in keys for place in places[key]] if keys <= places.keys() else []


def find_header(lines: Iterable[Line], wanted: Sequence[str]) -> Line:
    """The first line that holds the wanted columns. What is above it must not look like data."""
    above: list[Line] = []
    keys = set(map(column_key, wanted))

    def held(line: Line) -> int:
        return len(keys.intersection(map(column_key, line.cells)))

    for line in lines:
        if not (places := places_of(wanted, line.cells)):
            above.append(line)
            continue
        above = [other for other in above if other.number < line.number]
        earlier_header = min((other.number for other in above if held(other)), default=line.number)
        for other in above:
            used = [other.cells[place].strip() for place in places if place < len(other.cells)]
            fits = len(used) == len(places) and all(used) and any(map(NUMBER.fullmatch, used))
            numeric = any(NUMBER.fullmatch(cell.strip()) for cell in other.cells[1:])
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
    missing = next(name for name in wanted if not places_of([name], closest.cells))
    raise unknown("column", missing, column_titles(closest.cells))
