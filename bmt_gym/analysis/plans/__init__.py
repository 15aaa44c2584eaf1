"""What to measure next, in the form of the user's table, so that it can be appended."""

import itertools
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ...io.files import write_csv
from ..options import Options, as_typed
from ..rows import Rows
from ..wells import SHAPES

_OUR_NAMES = re.compile(r"(?i)p(late)?\W?\d+")


class Allocation(NamedTuple):
    """The arms to measure in each new block, the size of any plates for them, and notes."""

    blocks: list[list[str]]
    plate_size: int | None
    notes: list[str]


class Planned(NamedTuple):
    """One measurement to make: its arm, and its new pair, plate or period if it has one."""

    arm: str
    block: str | None = None


class NextRound(NamedTuple):
    """The measurements to make, and how to write them down.

    Attributes:
        wells: Each one's well, if they are laid out on plates.
        places: The positions in `header` of the arm, and of any block, well and number of trials.
            With that last, the file has a row for each arm.
        adds_periods: Whether the header ends in a column of periods that the table lacks.
    """

    planned: list[Planned]
    wells: list[str]
    notes: list[str]
    header: list[str]
    places: dict[str, int | None]
    adds_periods: bool = False

    @classmethod
    def of(cls, allocation: Allocation, rows: Rows, options: Options) -> Self:
        table, (blocks, size, notes) = rows.table, allocation
        header, totals = list(table.header), not options.ranks and (options.trials or options.count)
        adds_periods = bool(options.control and blocks and not options.blocks)
        block, names = _new_blocks(rows, options, size)
        if adds_periods:
            header.append("period" + "_" * sum(h.lower().startswith("period") for h in header))
            block, names = len(header) - 1, iter(["2"])
        elif not (size or options.blocks):
            names = iter([None])
        planned, wells = [], []
        for members, name in zip(blocks, names, strict=False):
            if size:
                members = _shuffled(members, str(name), int(rows.cells.counts.sum()))
                wells += _well_names(len(members), size, rows.wells.names if rows.wells else [])
            planned += [Planned(arm, name) for arm in members]
        places = {
            "arm": table.position(options.arm),
            "block": block,
            "well": rows.wells.positions[0]
            if rows.wells and not rows.wells.positions[1:]
            else None,
            "trials": table.position(totals) if totals and not size else None,
        }
        plan = cls(planned, wells, notes, header, places, adds_periods)
        return plan._replace(notes=[*notes, *plan._advice(options)] if planned else notes)

    def _advice(self, options: Options) -> Iterator[str]:
        if self.adds_periods:
            yield (
                "A plan changes the split of traffic, so it is a new period, and a saved one has a "
                f"further column, {self.header[-1]!r}. Add that column to your table, with 1 in "
                f"every row so far, and from then on give {as_typed({'block': self.header[-1]})}."
            )
        elif self.places["block"] is None and options.blocks:
            yield f"A saved plan leaves {' and '.join(map(repr, options.blocks))} blank."
        elif self.places["trials"] is not None and not (options.blocks or options.independent):
            yield "Add its results to each arm's totals, or append its rows and give --independent."
        if self.wells and None in (self.places["block"], self.places["well"]):
            yield (
                "A saved plan's rows go plate by plate, in the order A1, A2 and so on. To have it "
                "fill in your columns of plates and of wells, name them with --block and --well."
            )
        if self.places["trials"] is not None:
            advice = "Split it into a row for each value seen" if options.count else "Correct that"
            yield (
                "A saved plan has a row for each arm, with its number in the column "
                f"{self.header[self.places['trials']]!r}. {advice}, to what it really gets."
            )

    def write(self, path: Path, separator: str, encoding: str) -> None:
        entries: Iterator[tuple[Any, ...]] = itertools.zip_longest(self.planned, self.wells, ())
        if self.places["trials"] is not None:
            entries = ((row, None, str(size)) for row, size in Counter(self.planned).items())
        rows = [self.header]
        for planned, *more in entries:
            cells = dict(zip(self.places.values(), [*planned, *more], strict=True))
            rows.append([cells.get(position) or "" for position in range(len(self.header))])
        if path.suffix == ".xlsx":
            from ...io.workbooks import write_sheet

            write_sheet(rows, path)
        else:
            import pandas as pd

            table = pd.DataFrame(rows).rename(columns=str)
            write_csv(table, path, header=False, sep=separator, encoding=encoding)


def _new_blocks(rows: Rows, options: Options, size: int | None) -> tuple[int | None, Iterator]:
    """The column that gets the new blocks' names, and those names.

    Dates, items and the like are not ours to invent, so only a count or plates are continued.
    """
    table = rows.table
    column = table.position(options.blocks[0]) if options.blocks else None
    used = set() if column is None else set(table.labels(table.title(column))[0])
    is_count = used <= set(map(str, range(len(used) + 1)))
    are_plates = size and (options.layout or rows.wells or all(map(_OUR_NAMES.fullmatch, used)))
    prefix = "" if is_count and (used or not size) else "plate-" if are_plates else "new-"
    names = (f"{prefix}{number}" for number in itertools.count(len(used) + 1))
    is_written = prefix != "new-" and len(options.blocks) < 2
    return column if is_written else None, (name for name in names if name not in used)


def _shuffled(members: list[str], plate: str, measured: int) -> list[str]:
    """Whatever a position does to a reading then strikes arms and controls alike.

    The same table gives the same order, and one with another number of measurements another.
    """
    rng = np.random.default_rng([measured, zlib.crc32("\n".join([plate, *members]).encode())])
    return [members[place] for place in rng.permutation(len(members))]


def _well_names(count: int, size: int, known: list[str]) -> list[str]:
    width, digits = SHAPES[size][1], 1 if any(len(name) == 2 for name in known) else 2  # A1, or A01
    return [f"{chr(65 + well // width)}{well % width + 1:0{digits}}" for well in range(count)]
