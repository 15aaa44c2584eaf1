"""The `bmt-train` command."""

from pathlib import Path
from typing import Annotated

import typer

from bmt_gym.cli import options
from bmt_gym.cli.compare import scenario_of
from bmt_gym.cli.console import App, Version, given, parse_changes, run, show, table
from bmt_gym.settings import read_toml

from .settings import Training

app = App()


@app.command()
def train_command(
    scenario: Annotated[
        list[str] | None,
        typer.Option(
            help="A preset, a TOML file, a table to replay, or your bandit's package.module:Class. "
            "Repeatable. By default, random tasks."
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="The run's folder.")] = Path("results/allocator"),
    seed: Annotated[int | None, typer.Option(help="Seeds the whole run; by default 0.")] = None,
    rounds: Annotated[
        int | None,
        typer.Option(
            "--rounds", "--evolution-rounds", help="Rounds of training; by default up to 100."
        ),
    ] = None,
    start: Annotated[
        str | None, typer.Option(help="Weights to begin from: a file, a checkpoint or 'shipped'.")
    ] = None,
    settings: Annotated[Path | None, typer.Option(help="A TOML file of settings.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="FIELD=VALUE", help=f"Any of: {', '.join(Training.model_fields)}."
        ),
    ] = None,
    budget: options.Budget = None,
    batch_size: options.BatchSize = None,
    arm: options.Arm = None,
    value: options.Value = None,
    count: options.Count = None,
    successes: options.Successes = None,
    out_of: options.OutOf = None,
    item: options.Item = None,
    threshold: options.Threshold = None,
    epsilon: options.Epsilon = None,
    sigma: options.Sigma = None,
    bounds: options.Bounds = None,
    version: Version = False,
) -> None:
    """Train an allocator. After an interruption, the same command resumes it."""
    from .training import train
    from .training.evaluation import mean_wait

    columns = given(
        arm=arm, value=value, count=count, successes=successes, trials=out_of, item=item
    )
    assumed = given(threshold=threshold, epsilon=epsilon, sigma=sigma, bounds=bounds)
    terms = columns, assumed, given(budget=budget, batch_size=batch_size)
    if any(terms) and not scenario:
        raise ValueError("those options describe a scenario: name it, or a table, with --scenario")
    tasks = [scenario_of(each, bool(columns), *terms) for each in scenario or ()]
    chosen = Training().replace(**read_toml(settings.expanduser()) if settings else {})
    named = given(seed=seed, rounds=rounds, scenarios=tasks or None, start=start)
    chosen = chosen.replace(**parse_changes(changes or []) | named)
    is_one_of_several = len(chosen.scenarios) > 1 and not chosen.evaluate_on
    try:
        trained = train(chosen, out, progress=True)
    except KeyboardInterrupt:
        show("Interrupted. The same command resumes from the last checkpoint.", stderr=True)
        raise typer.Exit(130) from None
    rows = table("method", "mean wait", "pulls to target", "TPR", "FDR")
    for summary in trained.comparison.summaries:
        pulls = f"{summary.pulls_to_target:,}" if summary.pulls_to_target else "never"
        tpr = "-" if summary.tpr is None else f"{summary.tpr:.3f}"
        wait = mean_wait(trained.comparison, summary.method)
        rows.add_row(summary.method, f"{wait:,.0f}", pulls, tpr, f"{summary.fdr:.4f}")
    show(
        f"In {summary.trials:,} fresh trials{' of the first scenario' * is_one_of_several}:",
        rows,
        *trained.comparison.cautions,
        str(trained.gain),
        f"The weights are in {trained.weights}, and the learning curve in curve.png beside them.",
    )


def main() -> None:
    run(app)
