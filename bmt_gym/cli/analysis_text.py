"""What `bmt-gym analyze` prints, as text or as JSON."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ..analysis import Analysis
from ..analysis.ab.results import ABAnalysis
from ..analysis.screens.results import ScreenAnalysis
from .arm_rows import arm_rows


def document(analysis: Analysis) -> dict[str, Any]:
    """JSON has no infinity, so an end that is unbounded is null, as a missing number is."""
    table = analysis.table.replace([-math.inf, math.inf], math.nan).astype(object)
    blocks = [planned.block for planned in analysis.planned]
    extras: dict[str, Any] = {}
    if isinstance(analysis, ScreenAnalysis) or analysis.next_wells:
        extras = {"next_plates": blocks, "next_wells": analysis.next_wells}
    if not isinstance(analysis, ScreenAnalysis):
        extras |= {"next_pairs": blocks} if _has_pairs(analysis) else {}
    elif analysis.replay:
        extras["replay"] = [state._asdict() for state in analysis.replay]
    return {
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


def _has_pairs(analysis: Analysis) -> bool:
    return analysis.question.control is not None and not isinstance(analysis, ABAnalysis)


def report(analysis: Analysis) -> Iterator[str]:
    yield from _aligned(arm_rows(analysis))
    yield f"\n{analysis.headline}."
    promises = analysis.question.promises
    yield f"This rests on {promises}, and on the file holding every measurement made."
    yield analysis.interval_note
    if isinstance(analysis, ScreenAnalysis) and analysis.replay:
        yield from _replay(analysis)
    if analysis.planned:
        yield f"\nThe next {len(analysis.planned):,} measurements:"
        yield from _aligned(_plan(analysis))


def _plan(analysis: Analysis) -> list[tuple[str, ...]]:
    rows = [(arm, str(block)) for arm, block in analysis.planned]
    if wells := analysis.next_wells:
        placed = ((*row, well) for row, well in zip(rows, wells, strict=True))
        return [("arm", "plate", "well"), *placed]
    if _has_pairs(analysis):
        return [("arm", "pair"), *rows]
    return [("arm", "times"), *((arm, f"{n:,}") for arm, n in Counter(analysis.next).items())]


def _replay(analysis: ScreenAnalysis) -> Iterator[str]:
    rounds, last = enumerate(analysis.replay, start=1), analysis.replay[-1]
    yield "\nReplayed a block at a time, with found and unpromising arms left out:"
    header = "round", "arms", "measurements", "controls", "discoveries", "of those above"
    yield from _aligned([header, *([f"{n:,}" for n in (at, *state)] for at, state in rounds)])
    total = analysis.counts.sum()
    yield (
        f"That finds {last.shared:,} of the {analysis.rejected.sum():,} arms from "
        f"{last.measurements:,} of the {total:,} measurements ({last.measurements / total:.0%}), "
        "controls aside."
    )


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Plain columns: Rich would take seconds over 10,000 arms. Control characters are escaped."""
    names = [row[0] if row[0].isprintable() else repr(row[0]) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    name_width = min(max(map(len, names)), 60)
    for name, row in zip(names, rows, strict=True):
        yield "   ".join([name.ljust(name_width), *map(str.rjust, row[1:], widths[1:])])
