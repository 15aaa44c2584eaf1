"""`bmt-gym analyze`."""

import contextlib
import json
import math
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from ..analysis import Analysis, analyze
from ..core.report import LARGEST_E_VALUE
from . import options
from .console import given


def analyze_command(
    file: Annotated[
        Path,
        typer.Argument(
            help="A CSV, xlsx or Parquet file of every measurement so far; - for standard input."
        ),
    ],
    direction: Annotated[
        str, typer.Option(help="Look for means 'above' or 'below' the threshold.")
    ] = "above",
    control: Annotated[
        str | None, typer.Option(help="An arm to subtract, pair by pair.", metavar="ARM")
    ] = None,
    fdr: options.Fdr = None,
    rule: Annotated[
        str, typer.Option(help="closed-e-bh, e-bh, e-holm, or package.module:Name.")
    ] = "closed-e-bh",
    next: Annotated[int, typer.Option(help="Plan so many more measurements.", metavar="N")] = 0,
    repeats: Annotated[
        int | None,
        typer.Option(
            help="The most rows a plan gives an arm; by default 1, unless they are counts."
        ),
    ] = None,
    remaining: Annotated[
        int | None, typer.Option(help="How many more you can afford in all, these included.")
    ] = None,
    policy: Annotated[str, typer.Option(help="The policy that plans them.")] = "adaptive",
    out: Annotated[
        Path | None, typer.Option(help="A folder for the table, the figure and the plan.")
    ] = None,
    as_json: options.Json = False,
    arm: options.Arm = None,
    value: options.Value = None,
    count: options.Count = None,
    successes: options.Successes = None,
    trials: options.OutOf = None,
    pair: options.Pair = None,
    id: options.Ids = None,
    unit: options.Unit = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    weights: options.Weights = None,
    decimal: options.Decimal = None,
    thousands: options.Thousands = None,
    skip_rows: options.SkipRows = None,
    sheet: options.Sheet = None,
    threshold: options.Threshold = None,
    epsilon: options.Epsilon = None,
    sigma: options.Sigma = None,
    moment: options.Moment = None,
    bounds: options.Bounds = None,
    sub_gaussian: options.SubGaussian = False,
    peeking: options.Peeking = True,
    independent: options.Independent = False,
) -> None:
    """Find the discoveries in your own measurements, and plan the next ones."""
    settings = given(**locals())  # named as `analyze` names them, but for the three below
    for name in ("file", "out", "as_json"):
        settings.pop(name, None)
    options.require_columns(settings)
    with contextlib.redirect_stdout(sys.stderr):  # a user's policy may print
        analysis = analyze(file, **settings)
    notes = list(analysis.notes)
    if out is not None:
        notes.append(f"Saved in {out}: {', '.join(path.name for path in analysis.save(out))}")
    if as_json:
        print(json.dumps(_document(analysis), indent=2))
    else:
        print(*_report(analysis), sep="\n")
    for note in notes:
        print(note, file=sys.stderr if as_json else sys.stdout)


def _document(analysis: Analysis) -> dict[str, Any]:
    table = analysis.table.astype(object)
    pairs = [planned.pair for planned in analysis.planned]
    return {
        "discoveries": analysis.discoveries,
        "next": analysis.next,
        **({} if analysis.question.control is None else {"next_pairs": pairs}),
        "fdr": analysis.fdr,
        "rule": analysis.rule,
        "assumptions": analysis.question.model_dump(),
        "skipped": analysis.skipped,
        "unpaired": analysis.unpaired,
        "notes": analysis.notes,
        "arms": table.where(table.notna(), None).to_dict("records"),
    }


def _report(analysis: Analysis) -> Iterator[str]:
    arms = [
        (
            name,
            f"{count:,}",
            "" if math.isnan(estimate) else f"{estimate:.4g}",
            f"{e_value:.3g}" if e_value < LARGEST_E_VALUE / 2 else f">{LARGEST_E_VALUE:g}",
            "discovery" if found else "not found" if count else "no data",
        )
        for name, count, estimate, e_value, _, found in analysis.table.to_numpy()
    ]
    yield from _aligned([("arm", "count", "estimate", "e-value", "decision"), *arms])
    yield f"\n{analysis.headline}."
    question = analysis.question
    stated = question.model_dump(
        exclude={"threshold", "direction", "control"}, exclude_defaults=True
    )
    promises = ", ".join(f"{name} = {value}" for name, value in given(**stated).items())
    yield f"This rests on {promises}, and on the file holding every measurement made."
    if analysis.planned:
        yield f"\nThe next {len(analysis.planned):,} measurements:"
        if question.control is None:
            repeats = [(name, f"{times:,}") for name, times in Counter(analysis.next).items()]
            yield from _aligned([("arm", "times"), *repeats])
        else:
            yield from _aligned([("arm", "pair"), *((arm, str(p)) for arm, p in analysis.planned)])


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Plain columns: Rich would take seconds over 10,000 arms. Control characters are escaped."""
    names = [row[0] if row[0].isprintable() else repr(row[0]) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    name_width = min(max(map(len, names)), 60)
    for name, row in zip(names, rows, strict=True):
        yield "   ".join([name.ljust(name_width), *map(str.rjust, row[1:], widths[1:])])
