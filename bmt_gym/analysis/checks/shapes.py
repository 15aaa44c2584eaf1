"""Tables whose shape has two readings. A shape is a fact, whatever a statistical test could see."""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ...io.grouping import by_group, count_distinct, crossed, dense, one_of_each
from ...io.measurements import TOTAL, adding_up, summary_arms
from ...io.sources import EMPTY
from ...jit import Floats
from ..rows import first_repeat
from ..running import increments
from ..wording import listed
from .audit import FALSE_ALARMS, Audit, Choice, Column, Finding

_SPACING = re.compile(r"(?<!\d)\s+|\s+(?!\d)|\.0*$|[\0\u200b-\u200f\u2060\ufeff]")
_DASH = re.compile("[\u2010-\u2015\u2212]")
_IF_RUNNING = "if each row includes the one before"
_ROW_UNITS = Choice({"row_units": True}, "if each row is one user, animal or well")


def check_names(audit: Audit) -> Iterator[Finding]:
    """Arms, units or blocks whose names differ only by case or spacing."""
    options, lists = audit.options, [audit.rows.listed, audit.sample.roster.titles]
    lists += [audit.rows.table.labels(column)[0] for column in options.unit + options.block]
    alike = []
    for names in () if options.distinct_names else lists:
        seen: dict[str, str] = {}
        for name in names:
            if (first := seen.setdefault(_spelling(name), name)) != name:
                alike.append(f"{first!r} and {name!r}")
    if alike:
        more = f"; and {len(alike) - 5:,} more" * (len(alike) > 5)
        yield Finding(
            f"Some names differ only by case, spacing or zeros: {'; '.join(alike[:5])}{more}.",
            [Choice({"distinct_names": True}, "if they are different things")],
            "If they are the same, spell them alike in every row.",
        )


def _spelling(name: str) -> str:
    key = unicodedata.normalize("NFKC", name).casefold()
    if " " in key or "." in key or not (key.isascii() and key.isprintable()):
        key = _SPACING.sub("", _DASH.sub("-", key))
    return key.lstrip("0") if key.isdigit() else key  # a spreadsheet turns 007 into 7


def check_totals(audit: Audit) -> Iterator[Finding]:
    """An arm's rows of counts may be running totals, periods, units or copies."""
    options, sample, place = audit.options, audit.sample, audit.rows.table.place
    is_declared = options.running or options.independent or sample.labels is not None
    if is_declared or not options.columns.has_counts:
        return
    sample = sample.select(one_of_each(dense(sample.rows)))
    keys = crossed(sample.arms, sample.blocks, dense(audit.rows.cells.low[0, sample.rows]))
    if not (repeat := first_repeat([keys])):
        yield from _check_periods(audit)
        return
    n_arms, shared, own = count_distinct(sample.arms), list[str](), list[str]()
    for column in sorted(audit.undeclared(), key=lambda each: -len(each.texts)):
        labels = column.labels[sample.rows]
        is_shared = count_distinct(crossed(sample.arms, labels)) >= min(
            1.5, n_arms
        ) * count_distinct(labels)
        if not is_shared:  # it may name users, or else be a measurement too
            own += [column.title] * (1 < len(column.texts) < 0.8 * keys.size)
        elif count_distinct(finer := crossed(keys, labels)) > count_distinct(keys):
            keys, shared = finer, [*shared, column.title]
    choices = []
    if are_named := count_distinct(keys) == keys.size:
        for title in shared:
            running = {"running": title, "block": tuple(each for each in shared if each != title)}
            choices += [Choice(running, _IF_RUNNING)] * (_increments(audit, running) is not None)
        periods = "if each has the new trials of one period or segment"
        choices.append(Choice({"block": tuple(shared)}, periods))
        if len(shared) == 1 and not options.experiment:
            choices.append(Choice({"experiment": shared[0]}, "if that column names separate tests"))
    choices += [
        Choice({"unit": (title,)}, "if that column names users or animals") for title in own[:1]
    ]
    choices.append(_ROW_UNITS)
    if not (are_named and options.control):
        steady = ", and the split of traffic never changed" * bool(options.control)
        choices.append(Choice({"independent": True}, f"if each has only new trials{steady}"))
    advice = "Remove any copies. If they are periods, name those in a new column, for --block."
    yield Finding(
        f"{sample.names[sample.arms[repeat[0]]]!r} has several rows of totals, such as "
        f"{' and '.join(place(sample.rows[at]) for at in repeat)}, and no test can tell how they "
        "are related.",
        choices,
        advice * (not are_named),
    )


def _increments(audit: Audit, running: dict[str, Any]) -> Floats | None:
    """None if the totals fall, and so are not running totals."""
    try:
        return increments(audit.rows, audit.options.adding(running))
    except ValueError:
        return None


def _check_periods(audit: Audit) -> Iterator[Finding]:
    """Totals that were declared to be periods, but that only ever grow, and by little each time."""
    for column in audit.options.block:
        added, counts = _increments(audit, {"running": column}), audit.rows.cells.counts
        if added is not None and 2 * added.sum(axis=0).max() < counts.sum(axis=0).max():
            choices = [Choice({"running": column}, _IF_RUNNING)]
            choices.append(Choice({"independent": True}, "if the traffic really grew so"))
            yield Finding(f"The totals grow from each {column!r} to the next.", choices)


def check_trials(audit: Audit) -> Iterator[Finding]:
    options = audit.options
    if options.ranks and options.successes and not options.independent:
        problem = "Each trial would be ranked alone, but those of one well may share an error."
        choices = [_ROW_UNITS, Choice({"independent": True}, "if every trial is independent")]
        yield from [Finding(problem, choices)] * (audit.sample.labels is None)


def check_tallies(audit: Audit) -> Iterator[Finding]:
    """A mean beside its sample size looks like so many identical values."""
    options, sample, rows = audit.options, audit.sample, audit.rows
    if not options.count or sample.labels is not None or sample.counts.max() < 2:
        return
    listed_rows = np.flatnonzero((rows.arms != EMPTY) & ~np.isnan(rows.cells.low[0]))
    arms, levels = rows.arms[listed_rows], dense(rows.cells.low[0, listed_rows])
    counts = rows.cells.counts[0, listed_rows]
    n_arms = count_distinct(arms)
    is_rare = 2 * np.bincount(by_group(crossed(levels, arms), levels))[levels] <= n_arms
    is_lone = count_distinct(crossed(sample.arms, sample.blocks)) == count_distinct(sample.rows)
    are_means = is_lone or counts[is_rare & (counts > 1)].sum() > counts.sum() / 2
    if are_means and not np.isin(arms[counts == 0], sample.arms).any():
        row = sample.counts.argmax()
        yield Finding(
            f"The rows look like means, but --count would read that of "
            f"{sample.names[sample.arms[row]]!r} as {sample.counts[row]:,.0f} identical values.",
            [Choice({"row_units": True}, "to count each mean as a single measurement")],
            "For rates, give --successes and --out-of. For other means, give the values. If these "
            "really are tallies, add a row with a count of 0 for a value that was not seen.",
        )


def check_summaries(audit: Audit) -> Iterator[Finding]:
    """Rows that add up or average other rows, under the name of an arm or of a segment."""
    rows, options, sample = audit.rows, audit.options, audit.sample
    by_sums = options.columns.has_counts and not (options.experiment or options.allow_ties)
    found = summary_arms(rows.listed, rows.codes, rows.cells, by_sums)
    if totals := [name for name in found if name not in options.control + options.exclude]:
        problem = f"The rows of {listed(list(map(repr, totals)))} look like totals of the others."
        choice = Choice({"exclude": tuple(totals)}, "if they are")
        yield Finding(problem, [choice], "If not, name that arm otherwise, and give --allow-ties.")
    if not options.columns.has_counts:
        return
    sums = sample.counts * np.clip(sample.low, -1e99, 1e99) * sample.exact, sample.counts
    for column in map(audit.column, rows.unused):
        labels, is_total = column.labels[sample.rows], np.zeros(len(column.texts) + 1, np.bool_)
        if column.position not in map(rows.table.position, options.ignore) and is_total.size > 2:
            is_total[:-1] = pc.match_substring_regex(column.texts, f"^({TOTAL.pattern})$")
        if not options.allow_ties:
            is_total[adding_up(sample.arms, labels - EMPTY, sums) + EMPTY] = True
        for row in sample.rows[is_total[labels]][:1]:
            label = repr(str(column.texts[column.labels[row]])) * int(column.labels[row] != EMPTY)
            problem = (
                f"The rows with {label or 'nothing'} in {column.title!r}, such as "
                f"{rows.table.place(row)}, add up other rows, which would then count twice."
            )
            yield Finding(problem, [], "Remove those rows.", column.title)


def check_blocks(audit: Audit) -> Iterator[Finding]:
    """Arms need a control in their block; in a pair, one that serves each of them once."""
    options, sample, table = audit.options, audit.sample, audit.rows.table
    beside = sample.has_control[~sample.is_control]
    if options.counts_whole_blocks and not options.pair and beside.size and not beside.any():
        where = f" in the same {listed(list(options.blocks))} as an arm" * bool(options.blocks)
        raise ValueError(f"{' and '.join(options.control)} has no measurement{where}")
    keys = [sample.arms, sample.blocks, sample.columns]
    if options.pair and (repeat := first_repeat(keys)):
        first, again = repeat
        raise table.error(
            sample.rows[again],
            f"pair {sample.block_names[sample.blocks[first]]!r} already has "
            f"{sample.names[sample.arms[first]]!r}, in {table.place(sample.rows[first])}. A pair "
            "has one control measurement, which serves each arm at most once: each replicate "
            "needs a pair with a control measurement of its own, not a copy of another's",
        )
    yield from ()


def check_nesting(audit: Audit, column: Column) -> Iterator[Finding]:
    """Labels that each belong to one arm, and split it into groups of several rows.

    Were they unrelated to the arms, a label's n rows would all be of one arm with a probability of
    about Qⁿ⁻¹, where Q is the sum of the arms' squared shares.
    """
    if column.is_unique:
        return
    sample = audit.sample
    labels, own = column.labels[sample.rows], sample.units_or_rows
    once = one_of_each(own if sample.labels is None else crossed(own, labels))
    shares = np.bincount(sample.arms[once]) / once.size
    arms, labels = (part[once][labels[once] != EMPTY] for part in (sample.arms, labels))
    cells, repeats = crossed(labels, arms), np.maximum(np.bincount(labels) - 1, 0)
    is_mixed = np.bincount(by_group(cells, labels)) > 1
    splits = (np.bincount(by_group(cells, arms)) > 1)[by_group(labels, arms)]
    nats = -math.log(shares @ shares) * repeats[~is_mixed & splits].sum()
    is_nested = repeats[is_mixed].sum() <= 0.1 * repeats @ (1 - (shares @ shares) ** repeats)
    if is_nested and nats > -math.log(FALSE_ALARMS):
        yield Finding(
            f"The labels in {column.title!r} each belong to one arm, and split it into groups of "
            "several rows. If such rows share even a small error, they forge evidence.",
            [
                column.choice("unit", "if it names guides, animals, users or the like"),
                *[column.choice("well", "if it names wells")] * bool(audit.options.blocks),
                column.choice("ignore", "only if rows with the same label share no error"),
            ],
        )
