"""The one pipeline: read, check, judge, bound and plan, whichever the design."""

import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ..core.method import name_of
from ..core.report import NONE_BY_RANKS, directions_of
from ..fdr.intervals import Claims, intervals, log_critical_values, thresholds_of
from ..fdr.rules import Judge, make_rule
from ..io.grouping import count_distinct
from ..io.measurements import check_shares
from ..io.tables import Table
from .checks import check
from .designs import Design
from .designs.ranks import Ranks
from .designs.replay import replay
from .designs.threshold import Threshold
from .designs.two_samples import TwoSamples
from .folder import History, Source, check_follows, final_round_in
from .in_order import judge_in_order, whole_units
from .last_round import RULE, Ending
from .options import Options, as_typed
from .plans import Allocation, NextRound
from .results import Analysis
from .rows import Rows
from .sample import Sample


def run(open_table: Callable[[list[str]], Table], options: Options) -> Analysis:
    """`open_table` is given the columns that mark the header."""
    kind = _design_of(options)
    question, rule = kind.ask(options), make_rule("e-bh" if options.is_online else options.rule)
    wanted = [*options.columns.used(), *options.declared(), *options.id]
    rows = Rows.read(open_table(wanted), options)
    if rows.cells.are_shares and not options.ranks:
        check_shares(rows.cells.low, question.threshold, question.bounds)
    every = Sample.of(rows, options)
    design = kind(question, options, _counted(every, options))
    audit, judge = check(rows, design, _prepare), Judge(rule, options.fdr, rows.weights)
    roster, levels = rows.roster, None
    owners, p_values = roster.experiments[: roster.n_tested], None
    ending = Ending.of(design, declared := final_round_in(options.folder))
    if ending.is_exact:
        verdict, p_values = ending.judge(design, rows.weights)
        log_critical = log_critical_values(verdict.rejected, options.fdr, rows.weights)
    elif options.is_online:
        verdict, levels = judge_in_order(design, options.rule, options.fdr)
        log_critical = np.log(np.bincount(owners)[owners] / levels)
    else:
        verdict = judge.verdict(design.log_e())
        log_critical = log_critical_values(verdict.rejected, options.fdr, rows.weights)
    _, signs, log_e, rejected, _ = verdict
    estimates, ends = design.estimates(signs), np.full((2, rejected.size), math.nan)
    if bounds := design.bounds(estimates):
        claims = None if ending.is_exact else Claims(question.margins, signs, log_e)
        ends = intervals(bounds, rejected, log_critical, claims)
        if design.bounds_every_arm:
            ends = np.fmax(
                ends, intervals(bounds, ~rejected & np.isfinite(estimates), log_critical)
            )
    allocation = (
        design.allocate(rows, verdict, ends)
        if options.next and not ending.is_over
        else Allocation([], None, [])
    )
    plan, unpaired = NextRound.of(allocation, rows, options), design.unpaired()
    ending = ending.declaring(design, [planned.arm for planned in plan.planned])
    notes = [*audit.notes, *ending.notes(options), *design.notes(verdict, ending.is_exact)]
    notes += _notes(rows, every, design, unpaired)
    # A block that failed may be excluded after it was saved, and so stays in the record.
    recorded = every.select(~every.in_blocks(options.exclude_block) | every.in_failed_blocks())
    unit_names = rows.table.labels(options.unit[0]) if options.unit else None
    analysis = Analysis(
        fdr=options.fdr,
        names=roster.tested,
        counts=design.counts(),
        estimates=estimates,
        log_e_values=log_e,
        rejected=rejected,
        directions=directions_of(signs, rejected),
        lower=ends[0],
        upper=ends[1],
        why_no_intervals="" if bounds else NONE_BY_RANKS,
        thresholds=thresholds_of(question.margins),
        question=question,
        p_values=p_values,
        ending=ending,
        rule=RULE if ending.is_exact else name_of(options.rule),
        signs=signs,
        skipped=rows.skipped,
        unpaired=unpaired,
        notes=[*notes, *plan.notes],
        experiments=[roster.titles[at] for at in owners] if options.experiment else None,
        levels=levels,
        weights=rows.weights,
        replay=replay(design, judge, rejected) if options.replay else [],
        options=options,
        wording=design.wording(),
        outcomes=audit.outcomes,
        has_units=design.sample.labels is not None,
        plan=plan,
        source=Source.of(rows.table),
        history=functools.partial(History.of, sample=recorded, unit_names=unit_names),
        **design.details(rows, verdict),
    )
    if options.folder and (declared or ending.record):  # a last look rests on what came before
        check_follows(analysis, Path(options.folder).expanduser())
    return analysis


def _design_of(options: Options) -> type[Design]:
    return Ranks if options.ranks else TwoSamples if options.is_ab_test else Threshold


def _prepare(rows: Rows, options: Options) -> Design:
    kind = _design_of(options)
    return kind(kind.ask(options), options, _counted(Sample.of(rows, options), options))


def _counted(sample: Sample, options: Options) -> Sample:
    sample = sample.select(~sample.in_blocks(options.exclude_block))
    return whole_units(sample, options) if options.is_online else sample


def _notes(rows: Rows, every: Sample, design: Design, unpaired: int) -> Iterator[str]:
    options, sample, tested = design.options, design.sample, design.tested
    if sample.labels is not None and not (options.unit or options.row_units):
        what = "values in a row" if len(options.value) > 1 else "readings of one well"
        yield (
            f"The {what} count as one unit, since they may share an error. If they are independent "
            "repeats, as from plates of their own, --independent gains power."
        )
    if rows.skipped:
        yield f"Rows skipped for an empty cell: {rows.skipped:,}."
    if unpaired:
        yield f"Measurements skipped for want of a control that is like them: {unpaired:,}."
    if censored := tested.counts[~tested.exact].sum():
        yield (
            f"Censored or failed readings: {censored:,.0f}. Each counts as the least favourable "
            "value that it could have. Write the limit, if you know it, to lose less."
        )
    if options.blocks and (failed := np.unique(sample.blocks[sample.in_failed_blocks()])).size:
        names = tuple(sample.block_names[block] for block in failed[:10])
        yield (
            "A block in which everything failed counts against its arms. If what it read had no "
            f"part in that, as when it was dropped, give {as_typed({'exclude_block': names})}."
        )
    if late := every.counts[~every.in_blocks(options.exclude_block)].sum() - sample.counts.sum():
        yield (
            "Measurements left out because their unit was counted before a later experiment "
            f"began: {late:,.0f}."
        )
    if sample.labels is not None and count_distinct(sample.units) == count_distinct(sample.arms):
        yield "No arm has more than one unit, and the evidence grows only with units."
