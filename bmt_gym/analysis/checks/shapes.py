"""Tables whose shape has two readings. A shape is a fact, whatever a statistical test could see."""

import math
import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from ...io.sources import EMPTY
from ...jit import Floats, Ints
from ..grouping import by_group, count_distinct, crossed, dense, one_of_each
from ..rows import first_repeat
from ..wording import listed
from .audit import FALSE_ALARMS, Audit, Choice, Column, Finding

_SPACING = re.compile(r"(?<!\d)\s+|\s+(?!\d)|\.$")
_TOTAL = re.compile(r"(?i:(grand |sub-?)?totals?):?|.* Total")
_AVERAGE = re.compile(r"(?i:sum|mean|average|avg):?")


def check_names(audit: Audit) -> Iterator[Finding]:
    """Arms, or units, whose names differ only by case or spacing."""
    options, lists = audit.options, [audit.rows.listed, audit.sample.roster.titles]
    lists += [audit.rows.table.labels(column)[0] for column in options.unit]
    alike = []
    for names in () if options.distinct_names else lists:
        seen: dict[str, str] = {}
        for name in names:
            key = name if name.isascii() else unicodedata.normalize("NFKC", name)
            key = key.casefold() if key.isalnum() else _SPACING.sub("", key.casefold())
            key = key.lstrip("0") if key.isdigit() else key  # a spreadsheet turns 007 into 7
            if seen.setdefault(key, name) != name:
                alike.append(f"{seen[key]!r} and {name!r}")
    if alike:
        more = f"; and {len(alike) - 5:,} more" * (len(alike) > 5)
        yield Finding(
            f"Some names differ only by case, spacing or zeros: {'; '.join(alike[:5])}{more}.",
            [Choice({"distinct_names": True}, "if they are different things")],
            "If they are the same, spell them alike in every row.",
        )


def check_totals(audit: Audit) -> Iterator[Finding]:
    """An arm's rows of counts may be running totals, periods, units or copies."""
    options, sample, place = audit.options, audit.sample, audit.rows.table.place
    is_declared = options.running or options.independent or sample.labels is not None
    if is_declared or not options.columns.has_counts:
        return
    sample = sample.select(one_of_each(dense(sample.rows)))
    keys = crossed(sample.arms, sample.blocks, dense(audit.rows.cells.low[0, sample.rows]))
    if not (repeat := first_repeat([keys], np.ones(keys.size, np.bool_))):
        return
    apart: list[str] = []  # columns that between them tell such rows apart; a row's number last
    for column in sorted(
        audit.undeclared(), key=lambda each: -(len(each.texts) % audit.rows.arms.size)
    ):
        if count_distinct(finer := crossed(keys, column.labels[sample.rows])) > count_distinct(
            keys
        ):
            keys, apart = finer, [*apart, column.title]
    choices = []
    if are_named := count_distinct(keys) == keys.size:
        first, *rest = apart
        choices = [
            Choice({"running": first, "block": tuple(rest)}, "if each includes the one before"),
            Choice({"block": tuple(apart)}, "if each has the new trials of one period or segment"),
            Choice({"unit": (first,)}, "if that column names users, animals or the like"),
        ]
        if not (rest or options.experiment):
            choices.append(Choice({"experiment": first}, "if that column names separate tests"))
    choices.append(Choice({"row_units": True}, "if each row is one user, animal or well"))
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


def check_tallies(audit: Audit) -> Iterator[Finding]:
    """A mean beside its sample size looks like so many identical values."""
    options, sample, rows = audit.options, audit.sample, audit.rows
    if not options.count or sample.labels is not None or sample.counts.max() < 2:
        return
    listed_rows = np.flatnonzero((rows.arms != EMPTY) & ~np.isnan(rows.cells.low[0]))
    arms, levels = rows.arms[listed_rows], dense(rows.cells.low[0, listed_rows])
    counts = rows.cells.counts[0, listed_rows]
    is_own = np.bincount(by_group(crossed(levels, arms), levels))[levels] == 1
    is_lone = count_distinct(crossed(sample.arms, sample.blocks)) == count_distinct(sample.rows)
    are_means = count_distinct(arms) > 1 and counts[is_own & (counts > 1)].sum() > counts.sum() / 2
    if (is_lone or are_means) and counts.all():
        row = sample.counts.argmax()
        yield Finding(
            f"The rows look like means, but --count would read {sample.low[row]:g} for "
            f"{sample.names[sample.arms[row]]!r} as {sample.counts[row]:,.0f} identical values.",
            [Choice({"row_units": True}, "to count each mean as a single measurement")],
            "For rates, give --successes and --out-of. For other means, give the values. If these "
            "really are tallies, add a row with a count of 0 for a value that was not seen.",
        )


def check_summaries(audit: Audit) -> Iterator[Finding]:
    """Rows that add up or average other rows, under the name of an arm or of a segment."""
    rows, options, sample = audit.rows, audit.options, audit.sample
    names = [name for name in rows.listed if name not in options.control + options.exclude]
    totals, averages = (list(filter(each.fullmatch, names)) for each in (_TOTAL, _AVERAGE))
    if averages or options.columns.has_counts:
        sums = [sample.counts * np.clip(sample.low, -1e99, 1e99) * sample.exact, sample.counts]
    for name in averages:
        is_own = np.array([f" {each}".endswith(f" {name}") for each in sample.names])[sample.arms]
        own, rest = sums[0][is_own], sums[0][~is_own]
        ways = (np.sum, np.mean) if own.size and rest.size else ()
        totals += [name] * any(math.isclose(way(own), way(rest), rel_tol=2e-3) for way in ways)
    if options.columns.has_counts and not (options.experiment or options.allow_ties):
        totals += [sample.names[arm] for arm in _adding_up(0 * sample.arms, sample.arms, sums)]
    if totals := [name for name in dict.fromkeys(totals) if name in names]:
        problem = f"The rows of {listed(list(map(repr, totals)))} look like totals of the others."
        choice = Choice({"exclude": tuple(totals)}, "if they are")
        yield Finding(problem, [choice], "If not, name that arm otherwise, and give --allow-ties.")
    for column in map(audit.column, rows.unused if options.columns.has_counts else ()):
        labels, found = column.labels[sample.rows], np.zeros(len(column.texts) + 1, np.bool_)
        if column.position not in map(rows.table.position, options.ignore) and found.size > 2:
            found[:-1] = pc.match_substring_regex(column.texts, f"^({_TOTAL.pattern})$")
        if not options.allow_ties:
            found[_adding_up(sample.arms, labels - EMPTY, sums) + EMPTY] = True
        for row in sample.rows[found[labels]][:1]:
            label = repr(str(column.texts[column.labels[row]])) * int(column.labels[row] != EMPTY)
            problem = (
                f"The rows with {label or 'nothing'} in {column.title!r}, such as "
                f"{rows.table.place(row)}, add up other rows, which would then count twice."
            )
            yield Finding(problem, [], "Remove those rows.", column.title)


def _adding_up(owners: Ints, labels: Ints, sums: list[Floats]) -> Ints:
    """The labels that hold just half of every sum of each of their owners, beside two others."""
    cells = crossed(owners, labels)
    owner, label = by_group(cells, owners), by_group(cells, labels)
    halves = [2 * np.bincount(cells, x) == np.bincount(owners, x)[owner] for x in sums]
    is_half = np.all([*halves, np.bincount(owner)[owner] > 2], axis=0)
    are_many = np.bincount(labels, sums[0]) >= 20  # a few successes may match by chance
    return np.flatnonzero(are_many & (np.bincount(label, ~is_half) == 0))


def check_blocks(audit: Audit) -> Iterator[Finding]:
    """Arms need a control in their block; in a pair, one that serves each of them once."""
    options, sample, table = audit.options, audit.sample, audit.rows.table
    beside = sample.has_control[~sample.is_control]
    if options.counts_whole_blocks and not options.pair and beside.size and not beside.any():
        where = f" in the same {listed(list(options.blocks))} as an arm" * bool(options.blocks)
        raise ValueError(f"{' and '.join(options.control)} has no measurement{where}")
    keys = [sample.arms, sample.blocks, sample.columns]
    if options.pair and (repeat := first_repeat(keys, np.ones(sample.arms.size, np.bool_))):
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
    sample = audit.sample
    labels, own = column.labels[sample.rows], sample.units_or_rows
    if len(column.texts) == audit.rows.arms.size:
        return
    once = one_of_each(crossed(own, labels))
    shares = np.bincount(sample.arms[once]) / once.size
    arms, labels = (part[once][labels[once] != EMPTY] for part in (sample.arms, labels))
    cells, repeats = crossed(labels, arms), np.maximum(np.bincount(labels) - 1, 0)
    is_mixed = np.bincount(by_group(cells, labels)) > 1
    splits = (np.bincount(by_group(cells, arms)) > 1)[by_group(labels, arms)]
    surprise = -math.log(shares @ shares) * repeats[~is_mixed & splits].sum()
    is_nested = repeats[is_mixed].sum() <= 0.1 * repeats @ (1 - (shares @ shares) ** repeats)
    if is_nested and surprise > -math.log(FALSE_ALARMS):
        yield Finding(
            f"The labels in {column.title!r} each belong to one arm, and split it into groups of "
            "several rows. If such rows share even a small error, they forge evidence.",
            [
                column.choice("unit", "if it names guides, animals, users or the like"),
                column.choice("ignore", "only if rows with the same label share no error"),
            ],
        )
