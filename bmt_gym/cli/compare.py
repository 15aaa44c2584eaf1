"""`bmt-gym compare`."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ..assumptions import Assumptions
from ..bandits import Replay, Scenario, load_scenario
from ..study import compare
from . import options
from .console import given, parse_changes, parse_value, show
from .summary import show_comparison

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def _option(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, **settings)


def compare_command(
    scenario: Annotated[str, typer.Argument(help="A preset, a TOML file, or a CSV to resample.")],
    method: Annotated[
        list[str] | None,
        _option("POLICY/EVIDENCE, POLICY, package.module:Class or a TOML file. Repeatable."),
    ] = None,
    trials: Annotated[int | None, _option("By default 500, or fewer for large budgets.")] = None,
    seed: int = 0,
    workers: Annotated[int, _option("The number of processes.")] = 1,
    out: Annotated[Path | None, _option("A folder for the figure and the CSV files.")] = None,
    as_json: options.Json = False,
    budget: Annotated[int | None, _option("Pulls a trial; for a table, its own total.")] = None,
    batch_size: Annotated[int | None, _option("Pulls planned before any result is seen.")] = None,
    fdr: options.Fdr = None,
    contamination: Annotated[float | None, _option("The share of samples to corrupt.")] = None,
    outliers: Annotated[str | None, _option("Their value, or their distribution.")] = None,
    attack: Annotated[str | None, _option("An attack to corrupt them with.")] = None,
    assignments: Annotated[
        list[str] | None,
        _option("Change any scenario field. Repeatable.", "--set", metavar="FIELD=VALUE"),
    ] = None,
    arm: options.Arm = None,
    value: options.Value = None,
    count: options.Count = None,
    successes: options.Successes = None,
    out_of: options.OutOf = None,
    decimal: options.Decimal = None,
    skip_rows: options.SkipRows = None,
    threshold: options.Threshold = None,
    epsilon: options.Epsilon = None,
    sigma: options.Sigma = None,
    moment: options.Moment = None,
    bounds: options.Bounds = None,
) -> None:
    """Compare how many pulls each method needs to find the true effects."""
    columns = given(arm=arm, value=value, count=count, successes=successes, trials=out_of)
    reading = columns | given(decimal=decimal, skip_rows=skip_rows)
    promises = given(
        threshold=threshold, epsilon=epsilon, sigma=sigma, moment=moment, bounds=bounds
    )
    corruption = given(
        rate=contamination, outliers=outliers and parse_value(outliers), attack=attack
    )
    changes = given(budget=budget, batch_size=batch_size, fdr=fdr, contamination=corruption or None)
    changes |= parse_changes(assignments or [])
    if columns or scenario.lower().endswith(_TABLE_SUFFIXES):
        loaded = _table_scenario(Path(scenario), reading, promises).replace(**changes)
    else:
        nested = given(assumptions=promises or None, replay=reading or None)
        loaded = load_scenario(scenario, **nested | changes)
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)  # so that a bad path fails before the work
    # A user's policy may print, which must not spoil the JSON.
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        result = compare(loaded, method, trials=trials, seed=seed, workers=workers, progress=True)
    if as_json:
        print(json.dumps([summary._asdict() for summary in result.summaries], indent=2))
    show_comparison(scenario, result, notes_only=as_json)
    if out is not None:
        names = ", ".join(path.name for path in result.save(out))
        show(f"Saved in {out}: {names}", stderr=as_json)


def _table_scenario(file: Path, reading: dict[str, Any], promises: dict[str, Any]) -> Scenario:
    if not (reading.keys() >= {"successes", "trials"} or "value" in reading):
        raise ValueError("name the table's columns: --value, or --successes and --out-of")
    if "successes" in reading:
        promises = {"bounds": (0, 1)} | promises
    for needed in (["threshold"], ["epsilon"], ["sigma", "bounds"]):
        if not promises.keys() & needed:
            raise ValueError(f"state the assumptions: give --{' or --'.join(needed)}")
    replay = Replay(file=file, **reading)
    budget = int(replay.measurements.counts.sum())
    return Scenario(replay=replay, assumptions=Assumptions(**promises), budget=budget)
