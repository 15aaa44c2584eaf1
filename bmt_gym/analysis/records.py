"""From a table's rows to the values that are tested, with no trace left of the rows' order."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..jit import Bools, Floats, Ints
from ..measurements import Columns, Measurements
from ..settings import unknown
from ..tables import EMPTY, Table
from .question import Question


class Records(NamedTuple):
    tested: Measurements  # multiplied by the question's sign, and less their controls
    pair_names: list[str]
    unpaired: int  # measurements left out because their pair has no control measurement


def read_records(
    table: Table, columns: Columns, question: Question, pair: str | None, ids: Sequence[str]
) -> Records:
    if (pair is None) != (question.control is None):
        raise ValueError(
            "--control and --pair go together: the first names the control arm, and the second "
            "the column that says which control measurement each row belongs with"
        )
    if pair is not None and (columns.count or columns.successes):
        raise ValueError("pairing with a control needs one measurement a row, not counts")
    names, arms, values, counts, skipped = columns.entries(table)
    if ids:
        _refuse_repeated_records(table, ids, counts)
    pair_names: list[str] = []
    unpaired = 0
    if pair is not None and question.control is not None:
        if question.control not in names:
            raise unknown("control arm", question.control, names if len(names) < 30 else names[:30])
        if len(names) == 1:
            raise ValueError(f"{table.name} has no arm besides the control")
        measured = counts > 0
        pair_names, pairs = _labels(table, pair, measured)
        _refuse_reused_controls(table, names, arms, pair_names, pairs, measured)
        is_control = measured & (arms == names.index(question.control))
        values = _less_controls(values, pairs, is_control, len(pair_names))
        unpaired = int((measured & np.isnan(values)).sum())
        counts = counts * (~is_control & ~np.isnan(values))
    tested = sorted(set(names) - {question.control}, key=_natural_order)
    places = {name: place for place, name in enumerate(tested)}
    arms = np.array([places.get(name, EMPTY) for name in names])[arms]
    signed = question.sign * values
    return Records(Measurements.of(tested, arms, signed, counts, skipped), pair_names, unpaired)


def _natural_order(name: str) -> tuple[Any, ...]:
    """Puts A2 before A10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def _labels(table: Table, column: str, measured: Bools) -> tuple[list[str], Ints]:
    """A column that may be empty only in rows that have no measurement."""
    names, codes = table.labels(column, allow_empty=True)
    for row in np.flatnonzero(measured & (codes == EMPTY))[:1]:
        raise table.error(row, f"the measurement has nothing in column {column!r}")
    return names, codes


def _first_repeat(keys: list[Ints], measured: Bools) -> tuple[int, int] | None:
    """Two measured rows that agree in every key."""
    rows = np.flatnonzero(measured)
    rows = rows[np.lexsort([key[rows] for key in keys])]
    same = np.flatnonzero(np.all([np.diff(key[rows]) == 0 for key in keys], axis=0))
    return (rows[same[0]], rows[same[0] + 1]) if same.size else None


def _refuse_repeated_records(table: Table, ids: Sequence[str], counts: Floats) -> None:
    measured = counts.reshape(-1, table.n_rows).sum(axis=0) > 0  # successes make two entries a row
    labelled = [_labels(table, column, measured) for column in ids]
    if repeat := _first_repeat([codes for _, codes in labelled], measured):
        first, again = repeat
        record = ", ".join(repr(names[codes[first]]) for names, codes in labelled)
        raise table.error(
            again,
            f"the record {record} is also in data row {first + 1}. Counting it twice would forge "
            "evidence: remove the repeat, or give --id once for each column that tells them apart",
        )


def _refuse_reused_controls(
    table: Table, names: list[str], arms: Ints, pair_names: list[str], pairs: Ints, measured: Bools
) -> None:
    if repeat := _first_repeat([arms, pairs], measured):
        first, again = repeat
        raise table.error(
            again,
            f"pair {pair_names[pairs[first]]!r} already has {names[arms[first]]!r}, in data row "
            f"{first + 1}. A pair has one control measurement, which serves each arm at most once: "
            "give each replicate a pair and a control measurement of its own",
        )


def _less_controls(values: Floats, pairs: Ints, is_control: Bools, n_pairs: int) -> Floats:
    """Each value less its pair's control, or NaN if there is none."""
    finite = np.clip(values, -1e300, 1e300)  # so that two infinite readings have a difference
    controls = np.full(n_pairs + 1, np.nan)  # the last is for `EMPTY`
    controls[pairs[is_control]] = finite[is_control]
    return finite - controls[pairs]
