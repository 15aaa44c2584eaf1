"""Runs the checks on a table, which together refuse at most 0.5% of valid ones."""

from collections.abc import Sequence

import numpy as np

from ..assumptions import ImplausibleAssumptionsError
from ..io.sources import Columns
from ..io.tables import Table
from .plausibility import contradiction
from .provenance import Provenance
from .question import Question
from .records import Reading
from .rows import Roles, unused_columns
from .running_totals import check_running_totals
from .shared_errors import check_shared_errors

_LINGERING_DOUBT = 0.2  # plates explain nothing if what is left is merely too little to refuse


def check_table(
    table: Table,
    reading: Reading,
    columns: Columns,
    question: Question,
    roles: Roles,
    provenance: Provenance,
    harmless: Sequence[int] = (),
) -> list[str]:
    """Refuse a table that contradicts the promises. Returns what a reader should know of it."""
    if columns.successes and not roles.units:
        check_running_totals(reading.records)
        provenance.ran("running totals")
    others = unused_columns(table, columns)
    settled = {*harmless, *map(table.position, [*roles.units, *roles.ignored])}
    suspects = [column for column in others if column not in settled]
    check_shared_errors(table, reading, columns, others, suspects)
    notes = _check_scatter(table, reading, question, others)
    if suspects and reading.records.arms.size:
        provenance.ran("shared errors", map(table.title, suspects))
    if len(columns.value_columns) > 1 and not roles.units and reading.records.arms.size:
        provenance.ran("rows")
    if question.quantile is None and reading.records.exact.any():
        provenance.ran("scatter", finding="".join(notes))
    if reading.rows.skipped:
        notes.append(f"Rows skipped for an empty cell: {reading.rows.skipped:,}.")
    if reading.unpaired:
        notes.append(
            f"Rows skipped because their pair has no control measurement: {reading.unpaired:,}."
        )
    records = reading.records
    if censored := records.counts[~records.exact].sum():
        notes.append(
            f"Censored or failed readings: {censored:,.0f}. Each counts as the least favourable "
            "value that it could have."
        )
    if records.units is not None and not np.any(np.bincount(records.groups[0]) > 1):
        notes.append("No arm has more than one unit, and the evidence grows only with units.")
    return notes


def _check_scatter(
    table: Table, reading: Reading, question: Question, others: list[int]
) -> list[str]:
    records, assumptions = reading.records, question.assumptions()
    terms = assumptions, question.sign, question.control is not None
    if not (seen := contradiction(records, *terms)):
        return []
    from .failed_plates import without_plate_effects

    for adjusted in without_plate_effects(table, records, assumptions, others):
        if not contradiction(adjusted, *terms, level=_LINGERING_DOUBT):
            return [
                "Some plates, or other batches of rows, failed or shifted as a whole. That is "
                "within the assumptions, and their rows count."
            ]
    tails = "sub-Gaussian noise with " if question.sub_gaussian else ""
    stated = f"{tails}sigma = {question.sigma:g} and " if question.sigma else ""
    raise ImplausibleAssumptionsError(
        f"the data contradict the assumptions: {seen}. That is too much for {stated}epsilon = "
        f"{question.epsilon:g}. Keep every row. Check the units and the columns, and take the "
        "assumptions from a pilot study or from what is known of the assay. If a whole plate "
        "failed, name the plates' column with --unit, and let epsilon allow for such failures"
    )
