"""`analyze` against a threshold."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ..assumptions import Assumptions
from ..core.method import name_of
from ..core.report import directions_of
from ..fdr.intervals import Claims, intervals, selection_bars, thresholds_of
from ..fdr.verdict import Judge
from ..io.sources import Columns
from ..jit import Floats
from .checks import check_table
from .described import side_of
from .history import History
from .job import Job
from .layout import Layout
from .next_batch import Request, plan
from .plates import Plan, Planned, Wells, deal, lay_out, new_names, pair_up
from .question import Question
from .records import Records, read_records
from .results import Analysis
from .rows import Roles, unused_columns
from .statistics import bounds_from, estimates, log_e_values


def analyze_means(job: Job, question: Question) -> Analysis:
    _, columns, roles, fdr, rule, request, provenance = job
    table = job.open_table()
    read = read_records(table, columns, question, roles)
    notes = check_table(table, read, columns, question, roles, provenance)
    block, used, wells = roles.pair, read.pair_names, None
    if request.layout:
        unused = unused_columns(table, columns)
        wells = Wells.find(table, roles.well, unused)
        if not block and (
            plate := [table.header[at] for at in unused if table.header[at].lower() == "plate"]
        ):
            block, used = plate[0], table.labels(plate[0])[0]
    layout, records = Layout.of(table, columns.arm, block, wells), read.records
    side = side_of(table, read.rows, request.features, request.groups, columns.used())
    del table  # its text is the largest thing in memory
    weights, counts = read.rows.weights, records.by_arm.totals().astype(int)
    verdict = Judge(rule, fdr, weights).verdict(log_e_values(records, question))
    _, signs, log_e, rejected, settled = verdict
    facing = records.facing(signs * question.sign)
    centres = question.sign * estimates(facing, question.assumptions())
    bounds, bars = bounds_from(records, question, centres), selection_bars(rejected, fdr, weights)
    lower, upper = intervals(bounds, rejected, bars, Claims(question.margins, signs, log_e))
    urgent = []
    if request.size:
        shown, assumptions = _for_the_policy(facing, question, centres)
        weighted = verdict.stronger + (0.0 if weights is None else np.log(weights))
        chosen = plan(shown, weighted, settled, assumptions, fdr, request, side)
        urgent = [records.names[place] for place in chosen]
    planned = _arranged(urgent, question.control, request, used, wells, int(counts.sum()))
    return Analysis(
        question=question,
        fdr=fdr,
        rule=name_of(request.rule),
        names=records.names,
        counts=counts,
        estimates=centres,
        log_e_values=log_e,
        rejected=rejected,
        directions=directions_of(signs, rejected),
        lower=lower,
        upper=upper,
        why_no_intervals="",
        thresholds=thresholds_of(question.margins),
        planned=planned.rows,
        next_wells=planned.wells,
        skipped=read.rows.skipped,
        unpaired=read.unpaired,
        notes=[
            *notes,
            *_plan_notes(planned.rows, bool(settled.all()), request, columns, roles),
            *layout.notes(planned),
        ],
        layout=layout,
        provenance=provenance,
        history=functools.partial(History.of, read.rows, columns, question.promised_scale, {}),
    )


def _for_the_policy(
    records: Records, question: Question, estimates: Floats
) -> tuple[Records, Assumptions]:
    """A policy knows one threshold. If there are two, it sees each arm less the nearest null."""
    if question.direction != "both":
        return records, question.assumptions()
    both, ends = question.assumptions().replace(direction="both"), thresholds_of(question.margins)
    if len(ends) == 1:
        return records, both
    nearest = np.clip(np.nan_to_num(estimates), ends[0], ends[1])[records.arms]
    return dataclasses.replace(records, values=records.values - nearest), both.replace(threshold=0)


def _arranged(
    arms: list[str],
    control: str | None,
    request: Request,
    used: list[str],
    wells: Wells | None,
    measured: int,
) -> Plan:
    """In new pairs if there is a control, and on plates if a layout is asked for."""
    size = request.layout
    if control is not None:
        groups = pair_up(arms, control, request.size, size or request.size)
    elif size:
        groups = deal(arms, math.ceil(len(arms) / size))
    else:
        return Plan([Planned(name) for name in Counter(arms).elements()], [])
    named = dict(zip(new_names(used, "plate-" if size else ""), groups, strict=False))
    if size:
        return lay_out(named, size, wells, measured)
    return Plan([Planned(arm, name) for name, pair in named.items() for arm in pair], [])


def _plan_notes(
    planned: list[Planned], all_found: bool, request: Request, columns: Columns, roles: Roles
) -> Iterator[str]:
    if request.size and all_found:
        yield "Every arm is a discovery, so there is nothing left to measure."
    elif len(planned) < request.size - (roles.pair is not None):
        yield (
            f"The plan has {len(planned):,} of the {request.size:,} rows asked for, since an arm "
            f"gets at most {request.repeats:,}. --repeats N allows more. If rows measured together "
            "can share an error, as on a plate, record the plate and name its column with --unit."
        )
    elif len(set(planned)) < len(planned) and not (columns.has_counts or roles.units):
        yield (
            "The plan repeats arms. If rows measured together can share an error, as on a plate, "
            "record the plate and name its column with --unit."
        )
