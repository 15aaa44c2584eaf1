"""`analyze` by ranks against controls."""

import functools
from collections.abc import Iterator

import numpy as np

from ...core.method import name_of
from ...core.report import NONE_BY_RANKS, directions_of, without_intervals
from ...evidence.ranks import RankEvidence
from ...fdr.verdict import Judge
from ..history import History
from ..job import Job
from ..layout import Layout
from ..plates import Plan, Wells, lay_out, new_names
from ..rows import Rows, misspelt_controls, read_rows, unused_columns
from .checks import check_screen
from .next_plates import next_plates, usual_plate
from .question import RankQuestion
from .replay import replay
from .results import ScreenAnalysis
from .screen import Screen
from .tally import Tally


def analyze_screen(job: Job, question: RankQuestion, replays: bool) -> ScreenAnalysis:
    _, columns, roles, fdr, rule, request, provenance = job
    _check_options(job, question, replays)
    table = job.open_table()
    read = read_rows(table, columns, question.control, roles)
    unused = unused_columns(table, columns)
    roleless = [at for at in unused if at not in map(table.position, question.block)]
    wells = Wells.find(table, roles.well, roleless)
    screen = Screen.of(table, read, columns, question, roles, wells)
    cautions = list(check_screen(table, screen, question, roles, unused, wells, provenance))
    tally, judge = Tally(screen, question.signs), Judge(rule, fdr, read.weights)
    if replays and screen.spans_blocks:
        raise ValueError("a replay reads a block at a time, which units that span blocks rule out")
    tally.add()
    verdict, plan = tally.verdict(judge), Plan([], [])
    planning: list[str] = []
    block = question.block[0] if question.block else None
    layout = Layout.of(table, columns.arm, block, wells)
    if request.size and block:
        size = request.layout or usual_plate(screen, wells, request.size)
        plates, planning = next_plates(screen.names, question.control, verdict, request, size)
        named = zip(new_names(table.labels(block)[0], "plate-"), plates, strict=False)
        plan = lay_out(dict(named), size, wells, screen.arms.size)
        planning += [*layout.notes(plan), *[_NEW_UNITS] * bool(plates and roles.units)]
    if screen.is_compared.any() and not verdict.rejected.any():
        cautions += _ceiling_note(screen, len(question.signs) * len(screen.names) / fdr)
    compared = screen.is_compared[screen.units]
    unpaired = int((~compared & ~screen.is_control[screen.units]).sum())
    return ScreenAnalysis(
        question=question,
        fdr=fdr,
        rule=name_of(request.rule),
        names=screen.names,
        counts=np.bincount(screen.arms[compared], minlength=len(screen.names)),
        estimates=screen.estimates(),
        log_e_values=verdict.log_e,
        rejected=verdict.rejected,
        directions=directions_of(verdict.signs, verdict.rejected),
        **without_intervals(len(screen.names), NONE_BY_RANKS),
        thresholds=(0.0,),
        planned=plan.rows,
        next_wells=plan.wells,
        skipped=read.skipped,
        unpaired=unpaired,
        notes=[*cautions, *_notes(job, question, screen, read, unpaired), *planning],
        layout=layout,
        provenance=provenance,
        history=functools.partial(_history, job, read, screen),
        signs=verdict.signs,
        replay=replay(screen, question.signs, judge, verdict.rejected) if replays else [],
        screen=screen,
        wells=wells,
    )


_NEW_UNITS = "Each planned row is a new unit, such as a new guide or animal: give it a new name."


def _check_options(job: Job, question: RankQuestion, replays: bool) -> None:
    if job.request.size and not question.block:
        raise ValueError(
            "a plan by ranks needs --block, since new rows are ranked only against new controls. "
            "Add a column such as plate, with one name for all the rows measured together so far"
        )
    if replays and not question.block:
        raise ValueError("a replay reads a block at a time, so it needs --block")
    if question.independent and (job.roles.units or len(job.columns.value_columns) < 2):
        raise ValueError("by ranks, --independent is for several --value columns with no --unit")
    for name in set(question.control) & set(job.roles.excluded):
        raise ValueError(f"{name!r} cannot be both a control and excluded")


def _history(job: Job, read: Rows, screen: Screen) -> History:
    return History.of(read, job.columns, screen.spread or 1.0, screen.listed)


def _ceiling_note(screen: Screen, lone_bar: float) -> Iterator[str]:
    best = RankEvidence(len(screen.names))
    best.add(screen.strata, screen.unit_arms, np.where(screen.is_control, 0.0, 1.0))
    if best.log_e.max() < np.log(lone_bar):
        yield (
            f"With these controls and repeats no e-value can pass {np.exp(best.log_e.max()):,.0f}, "
            f"and a lone discovery needs {lone_bar:,.0f}. More of either would raise that ceiling."
        )


def _notes(
    job: Job, question: RankQuestion, screen: Screen, read: Rows, unpaired: int
) -> Iterator[str]:
    yield from misspelt_controls(screen.names, question.control)
    if read.skipped:
        yield f"Rows skipped for an empty cell: {read.skipped:,}."
    if failed := int(read.cells.counts.sum()) - screen.arms.size:
        yield f"Readings skipped because their whole block failed: {failed:,}."
    if unpaired:
        alike = " unit with as many readings" * bool(screen.sizes.max() > 1)
        yield f"Readings skipped because their block has no control{alike}: {unpaired:,}."
    if censored := int((screen.low < screen.high).sum()):
        yield (
            f"Censored or failed readings: {censored:,}. Each counts as the worst that it could be "
            "for an arm, and the best for a control. Write the limit, if you know it, to lose less."
        )
    is_wide = len(job.columns.value_columns) > 1
    if is_wide and not (job.roles.units or question.independent):
        yield (
            "The values in a row count as one unit, since they may share an error. If each column "
            "is an independent repeat, as from a plate of its own, --independent gains power."
        )
