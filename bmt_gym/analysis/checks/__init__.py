"""Stops a table that has two readings, or that plainly contradicts the assumptions.

Together the statistical checks refuse at most 0.5% of valid tables. None reads a column's name.
"""

import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from ...assumptions import ImplausibleAssumptionsError
from ..designs import Design
from ..designs.ranks import Ranks
from ..designs.threshold import Threshold
from ..designs.two_samples import TwoSamples
from ..options import Options, as_typed
from ..rows import Rows
from . import confounding, controls, copies, cumulative, scatter, shapes, shared_errors, units
from .audit import NAME_PERIODS, Audit, Column, Finding
from .layouts import Layout

Findings = dict[tuple[object, str], Finding]  # by check and column

_MOST_TRIED = 5  # findings whose choices are tried out
_OF_ROWS = (shapes.check_totals, shapes.check_trials, shapes.check_tallies, shapes.check_summaries)
_OF_MEANS = (scatter.check_scatter, units.check_sizes, units.check_columns)
_OF_RANKS = (
    controls.check_units,
    units.check_sharing,
    controls.check_pooling,
    controls.check_scatter,
)
# For each design: its own checks on the whole table, and on each undeclared column.
_CHECKS: dict[type, tuple[tuple[Any, ...], tuple[Any, ...]]] = {
    Threshold: (_OF_MEANS, ()),
    TwoSamples: ((*_OF_MEANS, confounding.check_order), (confounding.check_column,)),
    Ranks: (
        (*_OF_RANKS, confounding.check_order),
        (controls.check_column, confounding.check_column),
    ),
}


def check(rows: Rows, design: Design, prepare: Callable[[Rows, Options], Design]) -> Audit:
    """Raises one error for all the findings. `prepare` gives the design for other options."""
    audit = Audit(rows, design.options, design)
    if not (found := _findings(audit)):
        return audit

    def after(more: dict[str, Any]) -> Findings:
        if more.keys() & {"ignore", "exclude", "experiment", "well"}:  # these change how it is read
            return found
        options = design.options.adding(more)
        return _findings(Audit(rows, options, prepare(rows, options)))

    parts = ["this table could give false discoveries. Add the options that are true of it."]
    for number, finding in enumerate(found.values(), start=1):
        lines = _in_words(finding, found, after if number <= _MOST_TRIED else lambda _: found)
        parts.append(f"{number}. " * (len(found) > 1) + "\n".join(lines))
    if design.options.next and re.search("--(running|experiment) ", "".join(parts)):
        parts.append("With --running or --experiment, leave out --next: those tables take no plan.")
    raise ImplausibleAssumptionsError("\n\n".join([*parts, *audit.notes]))


def _findings(audit: Audit) -> Findings:
    def run(*checks: Callable[[Audit], Iterator[Finding]]) -> Findings:
        return {(each.__name__, f.column): f for each in checks for f in each(audit)}

    if not audit.sample.arms.size:
        return {}
    if found := run(
        *_OF_ROWS, shapes.check_blocks
    ):  # no statistic means anything until the rows do
        return run(shapes.check_names) | found
    (of_table, of_column), layout = _CHECKS[type(audit.design)], Layout.find(audit)
    found = run(shapes.check_names, layout.check, copies.check_copies, shared_errors.check_rows)
    found |= run(cumulative.check_cumulative, *of_table)
    for column in shared_errors.suspects(audit):
        checks = *of_column, shared_errors.check_column
        findings = _in_column(audit, column, checks)
        if not layout.covers(audit, column) and (first := next(findings, None)):
            found[None, column.title] = first
    return found


def _in_column(audit: Audit, column: Column, checks: tuple[Any, ...]) -> Iterator[Finding]:
    for each in shapes.check_nesting, *checks:
        yield from each(audit, column)
    for periods in confounding.as_periods(audit, column):
        for finding in (finding for each in checks for finding in each(audit, periods)):
            yield finding._replace(choices=[column.ignoring()], advice=NAME_PERIODS)


def _in_words(
    finding: Finding, found: Findings, after: Callable[[dict[str, Any]], Findings]
) -> list[str]:
    """Each choice is tried, so that what it leads to is in this error, and not in the next."""
    lines = [finding.problem]
    for options, condition in finding.choices:
        try:
            left = after(options)
        except ValueError as error:  # the table cannot be read that way
            if "running" not in options:
                continue
            # Its totals do grow, so to leave this out would steer its owner to a wrong reading.
            left = found | {(None, ""): Finding(str(error), [])}
        further = [left[key] for key in left if key not in found]
        if len(lines) > 1 and "running" not in options and not all(f.choices for f in further):
            continue  # a dead end, beside a likelier reading
        others = {n: found[key] for n, key in enumerate(found, start=1) if key not in left}
        others = {number: each for number, each in others.items() if each is not finding}
        # One option may mean something else to another finding, and both must then be true.
        also = [c.condition for each in others.values() for c in each.choices if c[0] == options]
        line = f"    {as_typed(options)}   {', and '.join(dict.fromkeys([condition, *also]))}"
        lines.append(line + f" (settles {', '.join(map(str, others))} too)" * bool(others))
        for each in further:
            text = "\n".join(_in_words(each, left, lambda _, left=left: left))  # type: ignore[misc]
            lines.append(textwrap.indent(f"Then also: {text}", " " * 8))
    return lines + [f"    {finding.advice}"] * bool(finding.advice)
