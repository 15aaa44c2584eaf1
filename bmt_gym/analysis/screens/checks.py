"""Runs the checks on a screen, which together refuse at most 0.5% of valid ones."""

import dataclasses
import re
from collections.abc import Iterator, Sequence

import numpy as np

from ...assumptions import ImplausibleAssumptionsError
from ...io.sources import EMPTY
from ...io.tables import Table, encode
from ...jit import Floats, Ints
from ..grouping import combined, dense, means, mid_ranks
from ..plates import Wells
from ..provenance import Provenance
from ..records import Records
from ..rows import Roles
from ..shared_errors import Pull, is_derived, pull_of, sample_of, shared_error
from .controls import Controls, check_names, position_columns, position_note
from .derived import follows_values
from .question import RankQuestion
from .screen import AS_SHARES, Screen

Groups = dict[str, Ints]  # labels for the entries, under what to say if they share an error

_BLOCK_COLUMN = re.compile(r"(?i)plate|batch|barcode|(?<![a-z])(day|date|run)(?![a-z])")


def check_screen(
    table: Table,
    screen: Screen,
    question: RankQuestion,
    roles: Roles,
    unused: Sequence[int],
    wells: Wells | None,
    provenance: Provenance,
) -> Iterator[str]:
    """Refuse a screen that is plainly not exchangeable. Yields what a reader should know of it."""
    if not screen.is_compared.any():
        return
    ignored = set(map(table.position, [*question.block, *roles.ignored]))
    places = [at for at in position_columns(table, unused, wells) if at not in ignored]
    settled = {*ignored, *places, *map(table.position, roles.units)}
    suspects = [at for at in unused if at not in settled]
    wells = wells if wells and wells.position in places else None
    controls, groups = Controls(screen), {}
    if question.independent:
        groups["the values in one row move together. Leave out --independent"] = screen.rows
    if wells and (repeats := _repeats_in_wells(screen, wells)).max() != EMPTY:
        advice = f"Remove any copies, or give --unit {table.title(wells.position)}"
        advice = AS_SHARES if screen.has_trials else advice
        groups[problem := f"the readings of one well move together. {advice}"] = repeats
        provenance.ran("wells")
        if _are_copies(repeats, screen.shown):
            raise _forgery(problem)
    check_names(screen, controls, question.control)
    _check_controls(table, screen, controls, suspects, groups)
    if screen.has_trials and controls.difference(controls.rows):
        raise _forgery(f"the trials of one row move together, as its controls show. {AS_SHARES}")
    if wells and len(question.block) > 1:
        _check_rereading(table, screen, controls, question.block, wells)
        provenance.ran("wells")
    _check_arms(table, screen, suspects, groups)
    if note := position_note(table, screen, controls, places, wells):
        yield note
    if places:
        provenance.ran("position", map(table.title, places), note or "")
    for check in ("controls", "shared errors") if suspects else ():
        provenance.ran(check, map(table.title, suspects))
    if len(question.control) > 1:
        provenance.ran("pooled controls")
    if question.independent or screen.has_trials:
        provenance.ran("rows")
    for at in suspects if not question.block else ():
        if _BLOCK_COLUMN.search(table.header[at]) and len(table.labels(table.header[at])[0]) > 1:
            yield (
                f"Every arm is ranked among all the controls, whatever its {table.header[at]}. If "
                f"that can matter, give --block {table.header[at]}."
            )


def _repeats_in_wells(screen: Screen, wells: Wells) -> Ints:
    """Each entry's well and block, in the blocks where most arms' wells were read repeatedly."""
    named = wells.codes[screen.rows]
    places = dense(combined(dense(combined(screen.cells, named + 1)), screen.arms))
    units = screen.by_unit(places)
    is_repeat = (np.bincount(units, minlength=places.max() + 1)[places] > 1) & (named != EMPTY)
    votes = np.bincount(screen.cells, (2 * is_repeat - 1) * (screen.arms < len(screen.names)))
    return np.where(is_repeat & (votes[screen.cells] > 0), places, EMPTY)


def _check_rereading(
    table: Table, screen: Screen, controls: Controls, block: Sequence[str], wells: Wells
) -> None:
    """A plate that was read at several times makes several blocks, which share its wells' luck."""
    codes = {column: table.labels(column)[1][screen.rows] for column in block}
    named = wells.codes[screen.rows]
    for varied in block:
        places = named + 1
        for column in set(block) - {varied}:
            places = dense(combined(places, codes[column]))
        keeps_arms = np.unique(combined(places, screen.arms)).size < 1.1 * np.unique(places).size
        if keeps_arms and controls.difference(
            np.where(named == EMPTY, EMPTY, places)[controls.entries]
        ):
            raise ImplausibleAssumptionsError(
                f"the readings of one well move together from one {varied} to the next, and "
                "counting them as independent would forge evidence. Name each well in a new "
                "column, such as its plate and position joined, and give that as --unit. (Only if "
                f"each {varied} had fresh plates, name those in one column, for --block, instead.)"
            )


def _are_copies(labels: Ints, values: Floats) -> bool:
    """Whether varied values are each the same wherever their label comes up again."""
    kept = (labels != EMPTY) & ~np.isnan(values)
    labels, levels = labels[kept], dense(values[kept])
    n_labels = np.unique(labels).size
    return bool(levels.max(initial=0) >= 8 and np.unique(combined(labels, levels)).size == n_labels)


def _forgery(problem: str) -> ImplausibleAssumptionsError:
    return ImplausibleAssumptionsError(
        f"{problem}: counting them as independent would forge evidence"
    )


def _records(screen: Screen, entries: Ints, values: Floats, units: Ints | None = None) -> Records:
    arms, ones = screen.unit_arms[screen.units[entries]], np.ones(entries.size)
    rows = screen.rows[entries].astype(np.uint32)
    return Records([*screen.names, ""], arms, values, ones, ones > 0, rows, units)


def _check_controls(
    table: Table, screen: Screen, controls: Controls, suspects: Sequence[int], groups: Groups
) -> None:
    for problem, labels in groups.items():
        if controls.difference(labels[controls.entries]):
            raise _forgery(problem)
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
                f"add --block {name}. If it names replicates of one reagent or animal, give "
                f"--unit {name}. (Only if it was worked out from the values, or is another "
                f"measurement, give --ignore {name} instead.)"
            )


def _check_arms(table: Table, screen: Screen, suspects: Sequence[int], groups: Groups) -> None:
    """As for means, but on what is left of the ranks once the blocks have been allowed for."""
    if not (suspects or groups):
        return
    entries = np.flatnonzero(screen.is_compared[screen.units] & ~np.isnan(screen.shown))
    entries = entries[sample_of(screen.arms[entries], len(screen.names))]
    if not entries.size:
        return
    arms, blocks, values = screen.arms[entries], screen.blocks[entries], screen.shown[entries]
    residuals = _residuals(arms, dense(screen.cells[entries]), values)
    by_unit = _records(screen, entries, residuals, screen.units[entries])
    by_block = by_unit if screen.spans_blocks else dataclasses.replace(by_unit, units=blocks)
    found = {}
    for column in suspects:
        texts, labels = encode(table.text(column, by_unit.rows))
        # What an arm's repeats share because they are in one block is already allowed for.
        names_blocks = np.unique(combined(blocks, labels + 1)).size == np.unique(blocks).size
        pull = pull_of(by_block if names_blocks else by_unit, residuals, labels)
        if pull.is_plain and not (
            is_derived(texts, labels, [values], by_unit, residuals, pull)
            or follows_values(texts, labels, screen.cells[entries], values)
        ):
            found[table.title(column)] = pull.correlation
    if found:
        raise shared_error(found)
    for problem, labels in groups.items():
        if pull_of(by_unit, residuals, labels[entries]).is_plain:
            raise _forgery(problem)


def _residuals(arms: Ints, cells: Ints, values: Floats) -> Floats:
    """Ranks within blocks, less the shift of a block whose arms are unusually strong or weak.

    They must not be ranked again: the least shift would then sort tied values by their blocks.
    """
    residuals = mid_ranks(cells, values, np.ones(values.size))
    for groups in (dense(arms), cells) * 10:
        residuals -= means(groups, residuals)[groups]
    return np.round(residuals, 9)  # so that rounding errors are not taken for scatter
