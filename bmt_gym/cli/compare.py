"""`bmt-gym compare`."""

import contextlib
import json
import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ..assumptions import Assumptions, as_noise_assumptions, require_promises
from ..io.measurements import check_shares
from ..scenarios import Replay, Scenario, load_any
from ..simulate.compare import collect, compare
from ..streams.replay import StreamReplay
from ..streams.results import StreamComparison
from ..streams.scenario import StreamScenario
from . import options
from .console import given, parse_changes, parse_value, show
from .stream_summary import show_stream
from .summary import show_comparison

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".gz")


def _option(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, **settings)


def _stream(text: str, metavar: str) -> Any:
    return _option(text, metavar=metavar, rich_help_panel="Streams of experiments")


def compare_command(
    scenario: Annotated[str, typer.Argument(help="A preset, a TOML file, or a CSV to resample.")],
    method: Annotated[
        list[str] | None,
        _option("POLICY[/EVIDENCE[/RULE]], package.module:Class or a TOML file. Repeatable."),
    ] = None,
    trials: Annotated[int | None, _option("By default 500, or fewer for large budgets.")] = None,
    seed: int = 0,
    workers: Annotated[int, _option("The number of processes.")] = 1,
    out: Annotated[Path | None, _option("A folder for the figure and the CSV files.")] = None,
    as_json: options.Json = False,
    budget: Annotated[
        int | None,
        _option("Pulls a trial, or an experiment of a stream; for a table, as many as it holds."),
    ] = None,
    batch_size: Annotated[int | None, _option("Pulls planned before any result is seen.")] = None,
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
    decimal: options.Decimal = None,
    thousands: options.Thousands = None,
    skip_rows: options.SkipRows = None,
    sheet: options.Sheet = None,
    threshold: options.Threshold = None,
    epsilon: options.Epsilon = None,
    sigma: options.Sigma = None,
    moment: options.Moment = None,
    bounds: options.Bounds = None,
) -> None:
    """Compare how many pulls each method needs to find the true effects."""
    columns = given(arm=arm, value=value, count=count, successes=successes, trials=out_of)
    reading = columns | given(
        decimal=decimal, thousands=thousands, skip_rows=skip_rows, sheet=sheet
    )
    reading |= given(experiment=experiment, control=control)
    promises = given(
        threshold=threshold, epsilon=epsilon, sigma=sigma, moment=moment, bounds=bounds
    )
    corruption = given(
        rate=contamination, outliers=outliers and parse_value(outliers), attack=attack
    )
    changes = given(budget=budget, batch_size=batch_size, fdr=fdr, contamination=corruption or None)
    changes |= given(margin=margin) | parse_changes(assignments or [])
    if columns or scenario.lower().endswith(_TABLE_SUFFIXES):
        loaded = _table_scenario(Path(scenario), reading, promises).replace(**changes)
    else:
        nested = given(assumptions=promises or None, replay=reading or None)
        loaded = load_any(scenario, **nested | changes)
    if out is not None:
        type(collect(loaded, seed, [])).check_folder(out, loaded)  # fail before the work
    # A user's policy may print, which must not spoil the JSON.
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        result = compare(loaded, method, trials=trials, seed=seed, workers=workers, progress=True)
    if as_json:
        print(json.dumps([summary._asdict() for summary in result.summaries], indent=2))
    report = show_stream if isinstance(result, StreamComparison) else show_comparison
    report(scenario, result, notes_only=as_json)
    if out is not None:
        names = ", ".join(path.name for path in result.save(out))
        show(f"Saved in {out}: {names}", stderr=as_json)


def _table_scenario(
    file: Path, reading: dict[str, Any], promises: dict[str, Any]
) -> Scenario | StreamScenario:
    options.require_columns(reading)
    if "successes" in reading:
        promises = {"bounds": (0, 1)} | promises
    stream = "experiment" in reading
    if "control" in reading and not stream:
        raise ValueError("--control is for a stream: name its column with --experiment")
    require_promises(promises, threshold=not stream)
    if stream:
        assumptions, table = as_noise_assumptions(promises), StreamReplay(file=file, **reading)
        budget = math.ceil(table.measurements.counts.sum() / table.sizes.size)
        return StreamScenario(replay=table, assumptions=assumptions, budget=budget)
    replay = Replay(file=file, **reading)
    if replay.measurements.are_shares:
        check_shares(replay.measurements.values, promises["threshold"], promises.get("bounds"))
    budget = int(replay.measurements.counts.sum())
    return Scenario(replay=replay, assumptions=Assumptions(**promises), budget=budget)
