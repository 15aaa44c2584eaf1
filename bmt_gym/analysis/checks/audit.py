"""What the checks look at, and what they have to say."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...io.tables import Table, encode
from ...jit import Bools, Ints
from ..designs.ranks import Ranks
from ..options import Options
from ..rows import Rows
from ..sample import Sample

FALSE_ALARMS = 1e-4  # of each statistical check, on each column
LEAST_INFLATION = 0.1  # of the variance of an arm's mean; less is not worth a refusal
_MOST_ENTRIES = 500_000  # a larger table is judged by a share of its arms
_MOST_HASHED = 100_000
NAME_PERIODS = "If that is time, name each row's period in a new column, and give it as --block."


class Choice(NamedTuple):
    """One reading of a table, and the options that declare it."""

    options: dict[str, Any]
    condition: str


class Finding(NamedTuple):
    """What stops an analysis. `advice` is for the readings that no option declares."""

    problem: str
    choices: list[Choice]
    advice: str = ""
    column: str = ""


class Column(NamedTuple):
    """`labels` has each row's place in `texts`, or `EMPTY`."""

    position: int
    title: str
    texts: Any
    labels: Ints

    @property
    def is_unique(self) -> bool:
        """Whether every row has a label of its own, so that it groups nothing."""
        return len(self.texts) == self.labels.size

    def choice(self, option: str, condition: str) -> Choice:
        return Choice({option: (self.title,)}, condition)

    def ignoring(self) -> Choice:
        return self.choice("ignore", "only if it was worked out from the values, or is an outcome")


@dataclass
class Audit:
    """One table under one set of options.

    Attributes:
        outcomes: For each fault that was looked for, and each reason why it could not be seen
            ("" if it could), the columns concerned.
        notes: What a reader should know, short of a finding.
        columns: Those that have been read, by position.
    """

    rows: Rows
    options: Options
    design: Any
    outcomes: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    columns: dict[int, Column] = field(default_factory=dict)

    @property
    def sample(self) -> Sample:
        return self.design.sample

    @cached_property
    def judged(self) -> tuple[Bools, Sample]:
        """The entries in which shared errors are looked for, and a sample of just those."""
        design, sample = self.design, self.design.by_cell
        step = max(min(sample.arms.size // _MOST_ENTRIES, len(sample.names) // 20), 1)
        is_judged = sample.arms % step == 0
        if isinstance(design, Ranks):
            is_judged &= design.is_compared[design.units] & ~np.isnan(design.shown)
        return is_judged, sample.select(is_judged)

    def column(self, position: int) -> Column:
        if position not in self.columns:
            table = self.rows.table
            self.columns[position] = Column(
                position, table.title(position), *_labels(table, position)
            )
        return self.columns[position]

    def undeclared(self) -> Iterator[Column]:
        return map(self.column, self.rows.undeclared(self.options))

    def looked_for(self, fault: str, *columns: str, blind: str = "") -> None:
        """`blind` says why the fault could not have been seen."""
        self.outcomes.setdefault((fault, blind), []).extend(columns)


def _labels(table: Table, position: int) -> tuple[Any, Ints]:
    """A large column counts as unique if a random sample of it is, which saves hashing it all.

    Were 1 label in 20 to be in two rows, 20·√n of n rows would hold about 20 such pairs.
    """
    text, size = table.text(position), table.n_rows
    if size > _MOST_HASHED and not text.null_count:
        rows = np.random.default_rng(0).choice(size, 20 * math.isqrt(size), replace=False)
        if len(text.take(np.sort(rows)).unique()) == rows.size:
            return text.combine_chunks(), np.arange(size)
    return encode(text)
