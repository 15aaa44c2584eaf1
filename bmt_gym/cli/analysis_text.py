"""What `bmt-gym analyze` prints, as text or as JSON."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ..analysis import Analysis
from ..analysis.page.methods import last_look
from ..analysis.wording import arm_rows, plan_rows, replay_rows, replay_summary


def document(analysis: Analysis) -> dict[str, Any]:
    """JSON has no infinity, so an end that is unbounded is null, as a missing number is."""
    table = analysis.table.replace([-math.inf, math.inf], math.nan).astype(object)
    blocks = [planned.block for planned in analysis.planned]
    extras: dict[str, Any] = {}
    if analysis.options.ranks or analysis.next_wells:
        extras = {"next_plates": blocks, "next_wells": analysis.next_wells}
    if analysis.options.pair:
        extras["next_pairs"] = blocks
    if analysis.replay:
        extras["replay"] = [state._asdict() for state in analysis.replay]
    return {
        "headline": analysis.headline,
        "discoveries": analysis.discoveries,
        "next": analysis.next,
        **extras,
        "fdr": analysis.fdr,
        "rule": analysis.rule,
        "assumptions": analysis.question.model_dump(),
        "skipped": analysis.skipped,
        "unpaired": analysis.unpaired,
        "notes": analysis.notes,
        "interval_note": analysis.interval_note,
        "arms": table.where(table.notna(), None).to_dict("records"),
    }


def report(analysis: Analysis) -> Iterator[str]:
    yield from _aligned(arm_rows(analysis))
    yield f"\n{analysis.headline}."
    summary = analysis.wording.summary
    yield f"This rests on {summary}, and on the file holding every measurement made."
    if analysis.p_values is not None:
        yield f"A last look also assumes that {', and that '.join(last_look(analysis))}."
    if analysis.options.fixed_layout:
        yield "The layout was fixed, so a hit may be its well's. Confirm it on shuffled plates."
    yield analysis.interval_note
    if analysis.replay:
        yield "\nReplayed a block at a time, with found and unpromising arms left out:"
        yield from _aligned(replay_rows(analysis))
        yield replay_summary(analysis)
    if analysis.planned:
        yield f"\nThe next {len(analysis.planned):,} measurements:"
        yield from _aligned(plan_rows(analysis))


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Plain columns: Rich would take seconds over 10,000 arms. Control characters are escaped."""
    names = [row[0] if row[0].isprintable() else repr(row[0]) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    name_width = min(max(map(len, names)), 60)
    for name, row in zip(names, rows, strict=True):
        yield "   ".join([name.ljust(name_width), *map(str.rjust, row[1:], widths[1:])])
