"""`bmt-gym run`."""

from pathlib import Path
from typing import Annotated

import typer

from ..study import run_study
from .console import show


def run_command(
    study: Annotated[Path, typer.Argument(help="A study's TOML file.")],
    out: Annotated[Path, typer.Option(help="A new folder, or this study's own, to resume.")],
    workers: Annotated[
        int | None, typer.Option(help="Local processes; by default all cores.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler to use instead.", metavar="ADDRESS")
    ] = None,
) -> None:
    """Run a grid of scenarios and methods, and write its tables and report."""
    try:
        run_study(study, out, workers=workers, scheduler=scheduler, progress=True)
    except KeyboardInterrupt:
        show("Stopped. Finished pieces are kept: run the same command to resume.", stderr=True)
        raise typer.Exit(130) from None
    show(f"Done. The tables are in {out}, and the report is {out / 'report.html'}")
