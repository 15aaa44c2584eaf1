"""What a folder remembers of the last run, to notice a file that did anything but grow."""

import json
import math
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ..io.files import read_arrays, write_arrays
from ..io.measurements import Measurements
from ..io.sources import Columns
from ..jit import Floats
from .rows import Rows

LAST_RUN = ".last-analysis.npz"
_ROUNDING = 1e-6  # a spreadsheet may save fewer digits than it read
_FALSE_ALARMS = 1e-4
_NEW_STUDY = "If the last run was on a faulty file, or on another study, use a new --out folder"


class Repeats(NamedTuple):
    """How often rows of one arm read exactly alike, and how often chance would have them do so."""

    seen: int
    pairs: float
    chance: float  # for one pair, as judged from the grain of the numbers alone


class History(NamedTuple):
    """The arms and the measurements of one run, before any sign or control is applied."""

    columns: list[str]
    table: Measurements
    repeats: Repeats
    blocks: dict[str, int]  # by ranks: the number of rows in each block that has been read

    @classmethod
    def of(cls, read: Rows, columns: Columns, scale: float, blocks: dict[str, int]) -> Self:
        names, arms, cells = read.names, read.arms, read.cells
        values = np.clip(np.where(np.isinf(cells.low), cells.high, cells.low), -1e30, 1e30)
        table = Measurements.of(
            names, np.tile(arms, len(values)), values.ravel(), cells.counts.ravel()
        )
        if not columns.has_counts:
            scale = scale or _spacing(table)
            grain = np.diff(np.unique(table.values)).min(initial=scale)
            return cls(columns.used(), table, _repeats(table, 2 * grain / scale), blocks)
        measured = cells.counts.any(axis=0)
        counts = cells.counts[:, measured]
        marks = np.pi ** np.arange(len(counts)) @ (counts + np.e * values[:, measured])
        rows = Measurements.of(names, arms[measured], marks, np.ones(marks.size))
        chance = (1 / np.sqrt(1 + counts.min(axis=0))).sum() / max(marks.size, 1)
        return cls(columns.used(), table, _repeats(rows, chance), blocks)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            about, *cells = read_arrays(path, ("about", "arms", "values", "counts"))
            columns, names, repeats, blocks = json.loads(about.tobytes())
        except ValueError:
            raise ValueError(f"{path} is damaged: delete it, or use a new --out folder") from None
        return cls(columns, Measurements(names, *cells), Repeats(*repeats), blocks)

    def save(self, path: Path) -> None:
        table = self.table
        about = json.dumps([self.columns, table.names, self.repeats, self.blocks])
        write_arrays(
            path,
            about=np.frombuffer(about.encode(), np.uint8),
            arms=table.arms.astype(np.int32),
            values=table.values.astype(np.float32),
            counts=table.counts.astype(np.min_scalar_type(int(table.counts.max(initial=0)))),
        )

    def check_follows(self, last: Self) -> bool:
        """Whether `last` is of this study. If so, any change but added rows is an error."""
        old, new = last.table, self.table
        lost, added = (_not_in(*pair) for pair in ((old.names, new.names), (new.names, old.names)))
        other_study = len(lost) == len(old.names) or _not_in(last.columns[1:], self.columns)
        if other_study or not old.arms.size:
            return False
        if lost:
            problem = (
                f"{len(lost):,} of its {len(old.names):,} arms are gone, such as {lost[0]!r}. "
                "Dropping arms for their results forges discoveries, so put them back"
            )
        elif added:
            problem = (
                f"{len(added):,} arm(s) are new, such as {added[0]!r}. Adding arms in the light of "
                "the results voids the guarantee, so give them a file and a folder of their own"
            )
        elif (missing := _missing(old, new)).any():
            first = missing.argmax()
            problem = (
                f"{missing.sum():,.0f} measurement(s) are gone or changed, such as "
                f"{old.values[first]:g} for {old.names[old.arms[first]]!r}. Every measurement must "
                "stay, outliers and failures too, so put them back"
            )
        elif copies := _copies(last.repeats, self.repeats):
            problem = (
                f"about {copies:,} new rows repeat others of their arm exactly, as when a plate is "
                "appended twice. Counting them again would forge evidence, so remove the copy"
            )
        elif grown := [name for name, n in last.blocks.items() if self.blocks.get(name, 0) > n]:
            problem = (
                f"{f'the block {grown[0]!r}' if grown[0] else 'its only block'} has grown. A block "
                "is counted whole, so rows that were added after it was read need a new block with "
                "controls of its own, named in the --block column"
            )
        else:
            return True
        raise ValueError(
            f"the table is not the last run's with rows added: {problem}. {_NEW_STUDY}"
        )


def _spacing(table: Measurements) -> float:
    """Stands in for a scale that was not promised: the usual gap between one arm's values."""
    gaps = np.diff(table.values)[np.diff(table.arms) == 0]
    return float(np.median(gaps) if gaps.size else np.ptp(np.append(table.values, 0)) or 1.0)


def _not_in(names: list[str], others: list[str]) -> list[str]:
    known = set(others)
    return [name for name in names if name not in known]


def _missing(old: Measurements, new: Measurements) -> Floats:
    """How many of each old entry's measurements have no match, up to rounding, in the new table."""
    places = {name: place for place, name in enumerate(new.names)}
    arms = np.array([places[name] for name in old.names])[old.arms]
    values, keys = old.values.astype(np.float64), new.arms + 1j * new.values  # by arm, then value
    slack, running = _ROUNDING * np.abs(values) + 1e-37, np.append(0, np.cumsum(new.counts))
    low, high = (np.searchsorted(keys, arms + 1j * (values + side * slack)) for side in (-1, 1))
    return np.maximum(old.counts - (running[high] - running[low]), 0)


def _repeats(rows: Measurements, chance: float) -> Repeats:
    """The two commonest repeated values are passed over: they may be a zero, or a saturation."""
    sizes = np.sort(np.unique(rows.values[rows.counts > 1], return_counts=True)[1])
    totals = rows.totals()
    return Repeats(int(sizes[:-2].sum()), float(totals @ (totals - 1) / 2), float(chance))


def _copies(old: Repeats, new: Repeats) -> int:
    """The number of new repeats, if that is far more than the earlier rows lead one to expect."""
    seen = new.seen - old.seen
    expected = (new.pairs - old.pairs) * (old.seen + 50 * new.chance) / (old.pairs + 50)
    if expected <= 0 or seen < 3 * expected:
        return 0
    surprise = seen * math.log(seen / expected) - seen + expected  # Chernoff's bound for a Poisson
    return seen if surprise > -math.log(_FALSE_ALARMS) else 0
