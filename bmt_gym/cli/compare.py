"""`bmt-gym compare`."""

import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..plotting import font_notes
from . import options
from .console import combine, given, parse_changes, parse_value, safe_text, show, table

if TYPE_CHECKING:
    from ..scenarios.world import World
    from ..simulate.results import Results

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".jsonl", ".gz")


def _option(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, **settings)


def _stream(text: str, metavar: str) -> Any:
    return _option(text, metavar=metavar, rich_help_panel="Streams of experiments")


def compare_command(
    scenario: Annotated[str, typer.Argument(help="A preset, a TOML file, or a CSV to resample.")],
    method: options.Methods = None,
    trials: Annotated[int | None, _option("By default 500, or fewer for large budgets.")] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same results.")] = 0,
    workers: Annotated[int, _option("The number of processes.")] = 1,
    out: Annotated[Path | None, _option("A folder for the figure and the CSV files.")] = None,
    as_json: options.Json = False,
    budget: options.Budget = None,
    batch_size: options.BatchSize = None,
    fdr: options.Fdr = None,
    contamination: Annotated[float | None, _option("The share of samples to corrupt.")] = None,
    outliers: Annotated[str | None, _option("Their value, or their distribution.")] = None,
    attack: Annotated[str | None, _option("An attack to corrupt them with.")] = None,
    assignments: Annotated[
        list[str] | None,
        _option("Change any scenario field. Repeatable.", "--set", metavar="FIELD=VALUE"),
    ] = None,
    experiment: Annotated[
        str | None, _stream("Makes a table a stream: its experiments.", "COLUMN")
    ] = None,
    control: Annotated[
        str | None,
        _stream("The control's name in that table; by default any arm, at random.", "NAME"),
    ] = None,
    margin: Annotated[
        float | None, _stream("The smallest improvement that matters.", "FLOAT")
    ] = None,
    arm: options.Arm = None,
    value: options.Value = None,
    count: options.Count = None,
    successes: options.Successes = None,
    out_of: options.OutOf = None,
    item: options.Item = None,
    feature: options.Feature = None,
    group: options.Group = None,
    decimal: options.Decimal = None,
    thousands: options.Thousands = None,
    skip_rows: options.SkipRows = None,
    sheet: options.Sheet = None,
    threshold: options.Threshold = None,
    direction: options.Direction = None,
    epsilon: options.Epsilon = None,
    sigma: options.Sigma = None,
    moment: options.Moment = None,
    bounds: options.Bounds = None,
    quantile: options.Quantile = None,
) -> None:
    """Compare how many pulls each method needs to find the true effects."""
    from ..scenarios.loading import kind_of
    from ..simulate.compare import compare

    columns = given(arm=arm, value=value, count=count, successes=successes, trials=out_of)
    reading = given(**columns, decimal=decimal, thousands=thousands, skip_rows=skip_rows)
    reading |= given(sheet=sheet, experiment=experiment, control=control)
    reading |= given(features=feature, groups=group, item=item)
    assumed = given(threshold=threshold, epsilon=epsilon, sigma=sigma, moment=moment, bounds=bounds)
    assumed |= given(quantile=quantile, direction=direction)
    corruption = given(
        rate=contamination, outliers=outliers and parse_value(outliers), attack=attack
    )
    changes = given(budget=budget, batch_size=batch_size, fdr=fdr, contamination=corruption or None)
    changes = combine(changes, given(margin=margin), parse_changes(assignments or []))
    loaded = scenario_of(scenario, bool(columns), reading, assumed, changes)
    if out is not None:
        kind_of(loaded).results.check_folder(out, loaded)  # fail before the work
    # A user's policy may print, which must not spoil the JSON.
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        result = compare(loaded, method, trials=trials, seed=seed, workers=workers, progress=True)
    if as_json:
        print(json.dumps([summary._asdict() for summary in result.summaries], indent=2))
    else:
        _show_table(scenario, result)
    show(*result.shortfalls(), *result.cautions, stderr=as_json)
    if loaded.replay is not None and (skipped := loaded.replay.measurements.skipped):
        show(f"Rows skipped for an empty cell: {skipped:,}.", stderr=as_json)
    if out is not None:
        names = ", ".join(path.name for path in result.save(out))
        notes = font_notes(summary.method for summary in result.summaries)
        show(f"Saved in {out}: {names}", *notes, stderr=as_json)


def scenario_of(
    source: str, has_columns: bool, reading: Any, assumed: Any, changes: Any
) -> "World":
    """From a command's options: a preset, a TOML file, a bandit's class, or a table to replay."""
    from ..scenarios.loading import kind_of, load_any

    if not (has_columns or source.lower().endswith(_TABLE_SUFFIXES)):
        nested = given(assumptions=assumed or None, replay=reading or None)
        return load_any(source, **combine(nested, changes))
    options.require_columns(reading)
    if "successes" in reading:
        assumed = {"bounds": (0, 1)} | assumed
    if "control" in reading and "experiment" not in reading:
        raise ValueError("--control is for a stream: name its column with --experiment")
    return (
        kind_of({"replay": reading}).from_table(Path(source), reading, assumed).replace(**changes)
    )


def _show_table(name: str, results: "Results") -> None:
    rows = [{"method": summary.method} | results.cells(summary) for summary in results.summaries]
    listing, (measure, stopping) = table(*rows[0]), results.legend()
    for row in rows:
        listing.add_row(*map(safe_text, row.values()))
    show(f"{name}: {results.terms}", listing, f"{measure}; ± is one standard error.", stopping)
