"""Refuses a table in which an arm's rows that share a label plainly move together.

Let x be a value's rank within its arm. Over the pairs of an arm's rows that share a label, sum
(x − μ)(x′ − μ). If the rows are independent and μ is the arm's true centre, each term has mean 0
given all earlier rows, however adaptively the rows were collected. The centre is unknown, so each
arm's sum is taken at the μ that makes it least. Comparing labels with the arm's own mean instead
would refuse valid files, since an arm is measured again when its first rows were lucky.

A label with n rows adds about (n − 1)σ²(χ²₁ − 1), so the total is held against the bound of
Laurent and Massart (2000) for sums of χ². That is approximate; the tests measure its false alarms.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from ...io.grouping import (
    by_group,
    combined,
    count_distinct,
    crossed,
    dense,
    determines,
    distinct,
    means,
    mid_ranks,
)
from ...io.sources import EMPTY
from ...jit import Floats, Ints
from ..designs.ranks import Ranks
from ..designs.two_samples import TwoSamples
from ..sample import Sample
from ..wording import quoted
from .audit import FALSE_ALARMS, LEAST_INFLATION, Audit, Choice, Column, Finding
from .confounding import unevenness
from .controls import AS_SHARES, Controls
from .plates import Blocks, find_blocks

FAULT = "An arm's rows that agree in a column move together"


def suspects(audit: Audit) -> Iterator[Column]:
    """The undeclared columns that differ within some arm. The others cannot be checked.

    Naming a block does not make an arm's rows in it count once, so it is a suspect too, but for an
    A/B/n test's periods. So are wells whose readings were declared independent.
    """
    options, rows, sample, constant = audit.options, audit.rows, audit.sample, []
    named = {*map(rows.table.position, () if options.is_ab_test else options.block)}
    if rows.wells and rows.wells.names and options.independent:
        named.add(rows.wells.positions[0])
    named -= {*map(rows.table.position, options.unit + options.ignore)}
    for column in map(audit.column, [*rows.undeclared(options), *named]):
        labels = column.labels[sample.rows]
        if not determines(sample.arms[labels != EMPTY], labels[labels != EMPTY]):
            yield column
        elif not determines(sample.blocks, labels):
            constant.append(column.title)
    if constant and count_distinct(sample.units_or_rows) > count_distinct(sample.arms):
        audit.looked_for(FAULT, *constant, blind="it is the same in all an arm's rows")
        audit.notes.append(
            f"{quoted(constant)} could not be checked, since an arm's rows never differ there. A "
            "property of the arm does no harm, but an animal or a batch would pass for it."
        )


def check_column(audit: Audit, column: Column) -> Iterator[Finding]:
    audit.looked_for(FAULT, column.title)
    options, sample, is_balanced = audit.options, audit.sample, False
    if column.is_unique:
        return
    choices = [column.choice("unit", "so that they count once"), column.ignoring()]
    if isinstance(audit.design, TwoSamples):
        p_value = unevenness(sample, column.labels[sample.rows])
        if FALSE_ALARMS <= p_value <= 1 - FALSE_ALARMS:
            return  # users were assigned at random, so whatever it moves, it moves all arms alike
        if is_balanced := p_value > 0.5:  # by design, so it may number each arm's own animals
            choices[1] = column.choice("ignore", "only if the effect really differs by it")
        else:
            choices.insert(0, column.choice("block", "if it names periods that the arms share"))
    elif options.count:
        cells = crossed(sample.arms, column.labels[sample.rows])
        if np.mean(np.bincount(cells) == 1) > 0.1:
            return  # a tally's row has one value by construction, whatever labels it
    if correlation := _correlation(audit, column.labels, column.position, is_balanced):
        yield Finding(
            f"Rows of one arm that have the same {column.title!r} move together, with a "
            f"correlation near {correlation:.2f}. Counting them apart would forge evidence.",
            choices,
        )


def check_rows(audit: Audit) -> Iterator[Finding]:
    """The values or the trials of one row, where nothing makes them count once."""
    options, rows = audit.options, np.arange(audit.rows.arms.size)
    has_several = len(options.value) > 1 or (options.successes and options.independent)
    if not has_several or audit.sample.labels is not None:
        return
    audit.looked_for("The values, or the trials, of one row move together")
    if _correlation(audit, rows, None) or (
        options.ranks and Controls(audit.design).difference(rows)
    ):
        problem = "The measurements of one row move together, so they are not independent."
        if options.ranks and options.successes:
            yield Finding(problem, [], AS_SHARES)
        else:
            advice = "If the rows are periods, name those in a column, and give it as --block."
            choice = Choice({"row_units": True}, "so that each row counts once")
            yield Finding(problem, [choice], advice * bool(options.successes and options.control))


def _correlation(audit: Audit, labels: Ints, position: int | None, centred: bool = False) -> float:
    """That of an arm's rows with the same label, or 0 unless it is plain.

    `labels` are by row. If `centred`, what a label does to all the arms alike does not count.
    """
    design = audit.design
    is_judged, sample = audit.judged
    if not is_judged.any():
        return 0.0
    labels = labels[sample.rows]
    if not isinstance(design, Ranks):
        ranks = sample.ranks
        if centred:
            ranks = ranks - means(labels - EMPTY, ranks)[labels - EMPTY]
        correlation = _intraclass(sample, ranks, labels)
        others = [other for other in audit.rows.unused if other != position]
        blockings = find_blocks(audit.rows.table, sample, others) if correlation else ()
        return correlation * (not any(_explains(b, sample, ranks, labels) for b in blockings))
    # Ranks within blocks, less the shift of a block whose arms are unusually strong or weak. They
    # must not be ranked again: the least shift would then sort tied values by their blocks.
    cells = dense(design.cells[is_judged])
    ranks = mid_ranks(cells, design.shown[is_judged])
    for groups in (dense(sample.arms), cells) * 10:
        ranks -= means(groups, ranks)[groups]
    is_coarser = determines(sample.blocks, labels) and count_distinct(labels) < count_distinct(
        sample.blocks
    )
    if is_coarser and not design.spans_blocks:
        sample = replace(sample, labels=sample.blocks)  # the blocks themselves are a suspect
    return _intraclass(sample, np.round(ranks, 9), labels)


def _intraclass(sample: Sample, x: Floats, labels: Ints) -> float:
    """The intraclass correlation of x, or 0 unless it is plain."""
    named = labels != EMPTY
    arms, x, counts, labels = (part[named] for part in (sample.arms, x, sample.counts, labels))
    spread = 1.0
    if sample.labels is not None and x.size:  # within a label, each unit is one observation
        parts = crossed(sample.units[named], labels)
        x = np.bincount(parts, counts * x) / np.bincount(parts, counts)
        arms, labels, counts = by_group(parts, arms), by_group(parts, labels), np.ones(x.size)
        spread = x.size / count_distinct(sample.units[named])  # a unit ties its labels together
    keys, groups = distinct(combined(arms, labels))
    n, total, squares = (np.bincount(groups, counts * x**power) for power in range(3))
    if not (n > 1).any():
        return 0.0
    owners = keys // (labels.max() + 1)
    products, sums, pairs, sizes, scatter = (
        np.bincount(owners, part)
        for part in (total**2 - squares, (n - 1) * total, n * (n - 1), n, squares)
    )
    least = (products - sums**2 / np.maximum(pairs, 1)).sum()
    variances = scatter / np.maximum(sizes - 1, 1)
    scales, nats = np.sqrt(n * (n - 1)) * variances[owners], -math.log(FALSE_ALARMS)
    largest = max(scales.max(), (x**2).max())  # rare successes have long tails
    critical = 2 * spread * (math.sqrt(nats * (scales @ scales)) + nats * largest)
    if least <= max(critical, LEAST_INFLATION * scatter[pairs > 0].sum()):
        return 0.0
    return min((least + scales.sum() / 2) / max(pairs @ variances, 1e-300), 1.0)


def _explains(blocks: Blocks, sample: Sample, ranks: Floats, labels: Ints) -> bool:
    """Whether it is only that some blocks, which all arms share, happen to resemble each other."""
    residuals, shifts = ranks, np.zeros(blocks.size)
    for _ in range(10):
        step = means(blocks.codes, residuals)
        residuals, shifts = residuals - step[blocks.codes], shifts + step
        residuals = residuals - means(sample.arms, residuals)[sample.arms]
    remains = _intraclass(sample, residuals, labels)
    return not (remains or _blocks_agree(blocks, shifts, labels, residuals.var()))


def _blocks_agree(blocks: Blocks, shifts: Floats, labels: Ints, noise: float) -> bool:
    """Whether the blocks that fall under one label have the same shift, or too nearly so."""
    label_of = by_group(blocks.codes, labels)
    if (label_of[blocks.codes] == labels).mean() < 0.6:
        return False
    groups = dense(label_of)
    between, within = groups.max(), blocks.size - groups.max() - 1
    if not (between and within):
        return not within
    sizes = np.bincount(blocks.codes)
    centres = np.bincount(groups, sizes * shifts) / np.bincount(groups, sizes)
    misfit = sizes @ (shifts - centres[groups]) ** 2 / max(noise, 1e-12)
    if blocks.column is None and scipy.special.chdtrc(within, misfit / 1.5) > 1e-3:
        return True  # nothing shows them to be separate plates, rather than repeats on one
    places = np.argsort(np.argsort(shifts)).astype(np.float64)  # so a failed plate cannot decide
    fitted = means(groups, places)[groups]
    ratio = fitted.var() / between / max((places - fitted).var() / within, 1e-12)
    return bool(blocks.size >= 12 and scipy.special.fdtrc(between, within, ratio) < FALSE_ALARMS)
