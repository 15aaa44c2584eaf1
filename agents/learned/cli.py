"""The `bmt-train` command."""

from pathlib import Path
from typing import Annotated

import typer

from bmt_gym.cli.console import App, Version, given, parse_changes, run, show, table
from bmt_gym.settings import read_toml

from .settings import Training

app = App()


def _setting(text: str, name: str, *flags: str) -> typer.models.OptionInfo:
    return typer.Option(*flags, help=f"{text}; by default {Training.model_fields[name].default}.")


@app.command()
def train_command(
    out: Annotated[Path, typer.Option(help="The run's folder.")] = Path("results/allocator"),
    seed: Annotated[int | None, _setting("Seeds the whole run", "seed")] = None,
    rounds: Annotated[
        int | None,
        _setting("Rounds of reinforcement", "rounds", "--rounds", "--evolution-rounds"),
    ] = None,
    imitation_rounds: Annotated[
        int | None, _setting("Rounds of imitating adaptive first", "imitation_rounds")
    ] = None,
    start: Annotated[
        str | None, typer.Option(help="Weights to begin from: a file, a checkpoint or 'shipped'.")
    ] = None,
    scenario: Annotated[
        list[str] | None,
        typer.Option(help="A preset or TOML file to train on, in place of random tasks."),
    ] = None,
    settings: Annotated[Path | None, typer.Option(help="A TOML file of settings.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="FIELD=VALUE", help=f"Any of: {', '.join(Training.model_fields)}."
        ),
    ] = None,
    device: Annotated[str, typer.Option(help="Where torch runs, such as cpu or cuda.")] = "cpu",
    threads: Annotated[int, typer.Option(help="How many threads torch may use.")] = 1,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Also log to OUT/tensorboard.")
    ] = False,
    version: Version = False,
) -> None:
    """Train an allocator. After an interruption, the same command resumes it."""
    chosen = (
        Training()
        .replace(**read_toml(settings.expanduser()) if settings else {})
        .replace(
            **parse_changes(changes or [])
            | given(seed=seed, rounds=rounds, scenarios=scenario)
            | given(imitation_rounds=imitation_rounds, start=start)
        )
    )
    from .training import train  # torch is slow to load, and may be missing
    from .training.evaluation import mean_wait

    try:
        trained = train(
            chosen, out, device=device, threads=threads, tensorboard=tensorboard, progress=True
        )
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
        f"On {chosen.evaluated_on}, in {summary.trials:,} fresh trials:",
        rows,
        f"The weights are in {trained.weights}, and the learning curve in curve.png beside them.",
    )


def main() -> None:
    run(app)
