"""Runs the checks on an A/B/n table."""

import numpy as np

from ...assumptions import ImplausibleAssumptionsError
from ...io.sources import EMPTY
from ...io.tables import Table, encode
from ...jit import Floats, Ints
from ..checks import check_table
from ..grouping import combined
from ..job import Job
from ..records import Reading
from ..rows import Rows, misspelt_controls, unused_columns
from .drift import check_drift, periods_of, stages_of
from .groups import Groups
from .pairs import check_pairs
from .question import ABQuestion

_MOST = 0.8
_CROWD = 50  # a label with so many measurements in each arm is a kind of user, not a user


def check_groups(
    table: Table, rows: Rows, groups: Groups, estimates: Floats, job: Job, question: ABQuestion
) -> list[str]:
    """Refuse a table that contradicts the promises. Returns what a reader should know of it.

    Days, countries and the like move the values of all the arms alike, so they are no shared error.
    """
    roles, harmless, pairs = job.roles, [], []
    ignored, signs = set(map(table.position, roles.ignored)), [*question.margins]
    named = set(
        map(table.position, [*roles.ignored, *roles.units, *filter(None, [roles.experiment])])
    )
    for position in unused_columns(table, job.columns):
        if not (position in ignored or job.columns.has_counts or roles.experiment):
            pairs += [*check_pairs(table, position, groups)]
            job.provenance.ran("pairs", [table.title(position)], "".join(pairs[:1]))
        if position in named:
            harmless.append(position)
        elif (periods := periods_of(table, position)) is not None:
            check_drift(groups, estimates, periods, signs, table.title(position))
            job.provenance.ran("drift", [table.title(position)])
            harmless += [position] * _run_side_by_side(groups, periods)
        else:
            harmless += [position] * _ties_nothing(table, position, groups)
            if (stages := stages_of(table, position, bool(job.columns.successes))) is not None:
                check_drift(groups, estimates, stages, signs, table.title(position))
                job.provenance.ran("drift", [table.title(position)])
    reading = Reading(groups.records, rows, [], 0)
    try:
        notes = check_table(
            table, reading, job.columns, question.of_one_arm, roles, job.provenance, harmless
        )
    except ImplausibleAssumptionsError as error:
        raise ImplausibleAssumptionsError(". ".join([str(error), *pairs[:1]])) from None
    return [*misspelt_controls(rows.tested, [question.control]), *pairs[:1], *notes]


def _run_side_by_side(groups: Groups, periods: Ints) -> bool:
    """Whether the variants had their control beside them. If they took turns, a day is a unit."""
    records = groups.records
    keys = combined(groups.experiments[records.arms], periods[records.rows] - EMPTY)
    is_control = groups.controls[records.arms] == records.arms
    counts = records.counts[~is_control]
    return bool(counts @ np.isin(keys[~is_control], keys[is_control]) >= _MOST * counts.sum())


def _ties_nothing(table: Table, position: int, groups: Groups) -> bool:
    """Whether each label is one measurement's, or is a crowd that controls and variants share."""
    records = groups.records
    texts, labels = encode(table.text(position))
    labels = labels[records.rows]
    if len(texts) == records.counts.sum() == table.n_rows:
        return True
    is_control, places = groups.controls[records.arms] == records.arms, labels - EMPTY
    sides = [
        np.bincount(places, records.counts * side, len(texts) + 1)
        for side in (is_control, ~is_control)
    ]
    is_crowd = np.minimum(*sides) >= _CROWD
    return bool(np.add(*sides)[is_crowd].sum() >= _MOST * records.counts.sum())
