"""`analyze` against a control with no pairs, by the joint test."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from ...core.method import name_of
from ...core.report import directions_of
from ...fdr.intervals import Claims, intervals, selection_bars, thresholds_of
from ...fdr.verdict import Judge
from ...io.measurements import check_shares
from ...jit import Bools, Floats, Ints
from ..history import History
from ..job import Job
from ..layout import Layout
from ..plates import Plan, Planned
from ..rows import read_rows
from ..statistics import estimates
from .checks import check_groups
from .groups import Groups
from .in_order import judge_in_order, whole_units
from .question import ABQuestion
from .results import ABAnalysis


def analyze_groups(job: Job, question: ABQuestion, online: str | None) -> ABAnalysis:
    """`online` names the online rule, if there is one in place of the job's rule.

    The variants share their control, so their e-values depend on each other. Every rule here
    allows that.
    """
    _, columns, roles, fdr, rule, request, provenance = job
    table, alone = job.open_table(), question.of_one_arm.assumptions()
    rows = read_rows(table, columns, (question.control,), roles)
    if rows.cells.are_shares:
        check_shares(rows.cells.low, question.threshold, question.bounds)
    every = Groups.read(table, rows, roles, alone)
    groups = whole_units(every) if online else every
    means = estimates(groups.records.with_units_as_one(), alone)
    notes = check_groups(table, rows, groups, means, job, question)
    trials = table.position(columns.trials) if columns.trials else None
    layout = Layout.of(table, columns.arm, None, None)._replace(trials=trials)
    del table  # its text is the largest thing in memory
    variants, levels = groups.variants, None
    controls, owners = groups.controls[variants], groups.experiments[variants]
    if online:
        log_e, signs, rejected, levels = judge_in_order(groups, question.margins, online, fdr)
    else:
        judge = Judge(rule, fdr, rows.weights)
        _, signs, log_e, rejected, settled = judge.verdict(groups.log_e(variants, question.margins))
    differences, bars = (
        means[variants] - means[controls],
        selection_bars(rejected, fdr, rows.weights),
    )
    if levels is not None:
        bars = np.log(np.bincount(owners)[owners] / levels)
    bounds = groups.bounds(differences)
    lower, upper = np.fmax(
        intervals(bounds, rejected, bars, Claims(question.margins, signs, log_e)),
        intervals(bounds, ~rejected & np.isfinite(differences), bars),
    )
    counts, planned = groups.records.by_arm.totals().astype(int), []
    if request.size:
        is_open = ~settled & ~_hopeless(lower, upper, question)
        planned = _next_traffic(rows.names, is_open, request.size)
        notes += ["Every variant is found or ruled out, so nothing is planned."] * (not planned)
    if roles.experiment is not None:  # new experiments bring new arms, so only values are followed
        rows = rows._replace(names=[question.control], arms=np.minimum(rows.arms, 0))
    return ABAnalysis(
        question=question,
        fdr=fdr,
        rule=online or name_of(request.rule),
        names=[groups.records.names[variant] for variant in variants],
        counts=counts[variants],
        estimates=differences,
        log_e_values=log_e,
        rejected=rejected,
        planned=planned,
        next_wells=[],
        skipped=rows.skipped,
        unpaired=int(counts[variants][counts[controls] == 0].sum()),
        notes=[*notes, *_notes(every, groups, counts), *layout.notes(Plan(planned, []))],
        layout=layout,
        provenance=provenance,
        history=functools.partial(History.of, rows, columns, question.scale, {}),
        lower=lower,
        upper=upper,
        why_no_intervals="",
        thresholds=thresholds_of(question.margins),
        control_counts=counts[controls],
        control_estimates=means[controls],
        directions=directions_of(signs, rejected),
        experiments=[groups.experiment_names[at] for at in owners] if roles.experiment else None,
        levels=levels,
    )


def _hopeless(lower: Floats, upper: Floats, question: ABQuestion) -> Bools:
    """The variants whose bounds leave no room for a discovery."""
    best = {1: upper, -1: -lower}
    return np.all([best[sign] < margin for sign, margin in question.margins.items()], axis=0)


def _next_traffic(names: list[str], is_open: Bools, size: int) -> list[Planned]:
    """Equal shares for the k open variants, and √k of them for the control, which serves all."""
    if not is_open.any():
        return []
    ends = np.cumsum([math.sqrt(is_open.sum()), *is_open])
    sizes = np.diff(np.round(size * ends / ends[-1]).astype(int), prepend=0)
    arms = map(Planned, [names[-1], *names[:-1]])
    return [row for arm, times in zip(arms, sizes, strict=True) for row in [arm] * times]


def _notes(every: Groups, groups: Groups, counts: Ints) -> Iterator[str]:
    controls = np.unique(groups.controls)
    if (empty := controls[counts[controls] == 0]).size:
        yield (
            f"Controls with no measurement: {empty.size:,}, such as "
            f"{groups.records.names[empty[0]]!r}. Nothing can be found against them."
        )
    if late := every.records.counts.sum() - groups.records.counts.sum():
        yield (
            "Measurements left out because their unit was counted before a later experiment "
            f"began: {late:,.0f}."
        )
