"""Runs the checks on a screen, which together refuse at most 0.5% of valid ones."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from ...io.tables import Table, encode
from ...jit import Floats, Ints
from ..plates import Wells
from ..plausibility import ImplausibleAssumptionsError
from ..records import Records
from ..rows import Roles, combined
from ..shared_errors import Pull, is_derived, mid_ranks, pull_of, sample_of, shared_error
from .controls import Controls, check_names, position_columns, position_note
from .derived import follows_values
from .question import RankQuestion
from .screen import Screen, dense


def check_screen(
    table: Table,
    screen: Screen,
    question: RankQuestion,
    roles: Roles,
    unused: Sequence[int],
    wells: Wells | None,
) -> Iterator[str]:
    """Refuse a screen that is plainly not exchangeable. Yields what a reader should know of it."""
    if not screen.is_compared.any():
        return
    settled = set(map(table.position, [*question.block, *roles.units, *roles.ignored]))
    places = [at for at in position_columns(table, unused, wells) if at not in settled]
    suspects = [at for at in unused if at not in settled and at not in places]
    controls = Controls(screen)
    check_names(screen, controls, question.control)
    if question.independent and controls.difference(controls.rows):
        raise ImplausibleAssumptionsError(
            "the controls' values in one row move together, and counting them as independent would "
            "forge evidence. Leave out --independent"
        )
    _check_controls(table, screen, controls, suspects)
    _check_arms(table, screen, suspects, by_row=question.independent)
    wells = wells if wells and wells.position in places else None
    if note := position_note(table, screen, controls, places, wells):
        yield note
    for at in suspects if not question.block else ():
        if "plate" in table.header[at].lower() and len(table.labels(table.header[at])[0]) > 1:
            yield (
                f"Every arm is ranked among all the controls, whatever its {table.header[at]}. If "
                f"plates can differ, give --block {table.header[at]}."
            )


def _records(screen: Screen, entries: Ints, values: Floats, units: Ints | None = None) -> Records:
    arms, ones = screen.unit_arms[screen.units[entries]], np.ones(entries.size)
    rows = screen.rows[entries].astype(np.uint32)
    return Records([*screen.names, ""], arms, values, ones, ones > 0, rows, units)


def _check_controls(
    table: Table, screen: Screen, controls: Controls, suspects: Sequence[int]
) -> None:
    for column in suspects:
        texts, labels = encode(table.text(column, controls.rows))
        if not (seen := controls.difference(labels)):
            continue
        values, ranks = screen.shown[controls.entries], controls.ranks[controls.units]
        records = dataclasses.replace(_records(screen, controls.entries, values), names=[""])
        if not (
            is_derived(texts, labels, [values], records, ranks, Pull(True, 0.2))
            or follows_values(texts, labels, screen.cells[controls.entries], values)
        ):
            name = table.title(column)
            raise ImplausibleAssumptionsError(
                f"the controls differ by {name!r}: {seen.between(texts.to_pylist())}. An arm could "
                f"be found for its {name} alone. If that column names plates, days or the like, "
                f"give --block {name}. If it names replicates of one reagent or animal, give "
                f"--unit {name}. (Only if it was worked out from the values, or is another "
                f"measurement, give --ignore {name} instead.)"
            )


def _check_arms(table: Table, screen: Screen, suspects: Sequence[int], by_row: bool) -> None:
    """As for means, but on what is left of the ranks once the blocks have been allowed for."""
    if not (suspects or by_row):
        return
    entries = np.flatnonzero(screen.is_compared[screen.units] & ~np.isnan(screen.shown))
    entries = entries[sample_of(screen.arms[entries], len(screen.names))]
    if not entries.size:
        return
    arms, blocks, values = screen.arms[entries], screen.blocks[entries], screen.shown[entries]
    residuals = _residuals(arms, dense(screen.cells[entries]), values)
    by_unit = _records(screen, entries, residuals, screen.units[entries])
    by_block = by_unit if screen.spans_blocks else dataclasses.replace(by_unit, units=blocks)
    ranks, found = mid_ranks(arms, residuals, by_unit.weights()), {}
    for column in suspects:
        texts, labels = encode(table.text(column, by_unit.rows))
        # What an arm's repeats share because they are in one block is already allowed for.
        names_blocks = np.unique(combined(blocks, labels + 1)).size == np.unique(blocks).size
        pull = pull_of(by_block if names_blocks else by_unit, ranks, labels)
        if pull.is_plain and not (
            is_derived(texts, labels, [values], by_unit, ranks, pull)
            or follows_values(texts, labels, screen.cells[entries], values)
        ):
            found[table.title(column)] = pull.correlation
    if found:
        raise shared_error(found)
    if by_row and (pull := pull_of(by_unit, ranks, screen.rows[entries])).is_plain:
        raise ImplausibleAssumptionsError(
            f"the values in one row move together, with a correlation near {pull.correlation:.2f}, "
            "and counting them as independent would forge evidence. Leave out --independent"
        )


def _residuals(arms: Ints, cells: Ints, values: Floats) -> Floats:
    """Ranks within blocks, less the shift of a block whose arms are unusually strong or weak."""
    residuals = mid_ranks(cells, values, np.ones(values.size))
    for groups in (dense(arms), cells) * 10:
        residuals -= (np.bincount(groups, residuals) / np.bincount(groups))[groups]
    return np.round(residuals, 9)  # so that rounding errors are not ranked
