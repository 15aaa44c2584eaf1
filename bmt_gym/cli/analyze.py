"""`bmt-gym analyze`."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from . import options
from .console import given, safe_text


def analyze_command(
    file: Annotated[
        Path,
        typer.Argument(
            help="A table of every measurement so far, such as CSV or xlsx; - for standard input."
        ),
    ],
    direction: Annotated[
        str, typer.Option(help="Look 'above', 'below' or on 'both' sides.")
    ] = "above",
    control: Annotated[
        list[str] | None,
        typer.Option(
            help="The arm to compare the others with; by ranks, repeatable.", metavar="ARM"
        ),
    ] = None,
    ranks: options.Ranks = False,
    block: options.Block = None,
    control_wells: options.ControlWells = None,
    replay: options.Replay = False,
    fdr: options.Fdr = None,
    rule: Annotated[
        str | None,
        typer.Option(
            help="closed-e-bh (the default), e-bh, e-holm, or package.module:Name. "
            "With --experiment, also bonferroni, or lond, which is the default for A/B/n tests."
        ),
    ] = None,
    final: Annotated[
        bool,
        typer.Option(
            "--final",
            help="The experiment is finished, and its sizes were fixed before any value was seen: "
            "use an exact test. With --next and --out, declare that plan to be the last round.",
        ),
    ] = False,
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
    layout: Annotated[
        int | None, typer.Option(help="Shuffle the plan over plates of 96 or 384 wells.")
    ] = None,
    policy: Annotated[str, typer.Option(help="The policy that plans them.")] = "adaptive",
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for the report, the table, the pictures and the plan."),
    ] = None,
    as_json: options.Json = False,
    arm: options.Arm = None,
    value: options.Value = None,
    count: options.Count = None,
    successes: options.Successes = None,
    trials: options.OutOf = None,
    pair: options.Pair = None,
    experiment: options.Experiment = None,
    running: options.Running = None,
    well: options.Well = None,
    id: options.Ids = None,
    unit: options.Unit = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    exclude_block: options.ExcludeBlock = None,
    weights: options.Weights = None,
    feature: options.Feature = None,
    group: options.Group = None,
    decimal: options.Decimal = None,
    thousands: options.Thousands = None,
    skip_rows: options.SkipRows = None,
    sheet: options.Sheet = None,
    threshold: options.Threshold = None,
    margin: options.Margin = None,
    epsilon: options.Epsilon = None,
    sigma: options.Sigma = None,
    moment: options.Moment = None,
    bounds: options.Bounds = None,
    quantile: options.Quantile = None,
    sub_gaussian: options.SubGaussian = False,
    peeking: options.Peeking = True,
    independent: options.Independent = False,
    row_units: options.RowUnits = False,
    nested_units: options.NestedUnits = False,
    fixed_layout: options.FixedLayout = False,
    distinct_names: options.DistinctNames = False,
    allow_ties: options.AllowTies = False,
) -> None:
    """Find the discoveries in your own measurements, and plan the next ones.

    With controls beside the arms: --control ARM --ranks [--block COLUMN]
    For an A/B/n test: --control ARM --successes COLUMN --out-of COLUMN --epsilon X
    With a threshold, for medians: --threshold X --quantile 0.5 --epsilon X
    With a threshold and a bound on the noise, for means: --threshold X --sigma X --epsilon X
    """
    settings = given(**locals())  # named as `analyze` names them, but for the three below
    from ..analysis import analyze
    from ..plotting import font_notes
    from .analysis_text import document, report

    for name in ("file", "out", "as_json"):
        settings.pop(name, None)
    options.require_columns(settings)
    if final and next and out is None:
        raise ValueError("a final plan must be recorded before it is measured: give --out FOLDER")
    with contextlib.redirect_stdout(sys.stderr):  # a user's policy may print
        analysis = analyze(file, folder=out, **settings)
    notes = list(analysis.notes)
    if out is not None:
        notes.append(f"Saved in {out}: {', '.join(path.name for path in analysis.save(out))}")
        notes += font_notes([analysis.headline, *analysis.names])
    if as_json:
        print(json.dumps(document(analysis), indent=2))
    else:
        print(safe_text("\n".join(report(analysis))))
    for note in notes:
        print(safe_text(note), file=sys.stderr if as_json else sys.stdout)
