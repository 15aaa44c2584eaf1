"""Finds blocks, such as plates: sets of rows, of different arms, that may share an error.

The guarantee allows any dependence between arms, but a check that pools the arms mistakes it for a
fault. So before a file is refused, the checks ask whether its blocks explain what they saw.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...io.grouping import combined, count_distinct, distinct
from ...io.tables import Table, encode
from ...jit import Ints
from ..sample import Sample

_SMALLEST = 3  # arms in a block, on average


class Blocks(NamedTuple):
    column: int | None  # None if they are known only from the rows' order
    codes: Ints  # each entry's block, from 0
    size: int


def find_blocks(table: Table, sample: Sample, columns: Sequence[int]) -> Iterator[Blocks]:
    """Each way to divide the entries so that no arm has two units in a block."""
    named = ((at, encode(table.text(at, sample.rows))[1] + 1) for at in columns)
    unnamed = ((None, divide(sample.arms)) for divide in (_stretches, occurrences))
    for column, labels in itertools.chain(named, unnamed):
        keys, codes = distinct(combined(sample.columns, labels))  # a column may be a plate
        places = count_distinct(combined(codes, sample.arms))
        few_repeats = places >= 0.95 * count_distinct(combined(codes, sample.units))
        if few_repeats and 2 <= keys.size <= places / _SMALLEST:
            yield Blocks(column, codes, keys.size)


def _stretches(arms: Ints) -> Ints:
    """Plates as they were appended: a new one starts wherever an arm comes up again."""
    order = np.argsort(arms, kind="stable")
    again = np.full(arms.size, arms.size)
    again[order[:-1]] = np.where(np.diff(arms[order]) == 0, order[1:], arms.size)
    ends = np.minimum.accumulate(again[::-1])[::-1].tolist()
    starts, start = np.zeros(arms.size, np.int64), 0
    while start < arms.size:
        starts[start], start = 1, ends[start]
    return np.cumsum(starts)


def occurrences(arms: Ints) -> Ints:
    """Plates after a sort by arm: every arm's first row, every arm's second, and so on."""
    order, sizes = np.argsort(arms, kind="stable"), np.bincount(arms)
    places = np.empty(arms.size, np.int64)
    places[order] = np.arange(arms.size) - (np.cumsum(sizes) - sizes)[arms[order]]
    return places
