"""`bmt-gym run`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ..plotting.fonts import font_notes
from .console import show

Workers = Annotated[int | None, typer.Option(help="Local processes; by default all cores.")]
Scheduler = Annotated[
    str | None, typer.Option(help="A Dask scheduler to use instead.", metavar="ADDRESS")
]


def run_command(
    study: Annotated[Path, typer.Argument(help="A study's TOML file.")],
    out: Annotated[Path, typer.Option(help="A new folder, or this study's own, to resume.")],
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a grid of scenarios and methods, and write its tables and report."""
    with resumable():
        from ..study import run_study

        results = run_study(study, out, workers=workers, scheduler=scheduler, progress=True)
    show(*font_notes(results.summary["method"]))
    show(f"Done. The tables are in {out}, and the report is {out / 'report.html'}")


@contextlib.contextmanager
def resumable(has_folder: bool = True) -> Iterator[None]:
    """Answers Ctrl-C by saying how to go on."""
    try:
        yield
    except KeyboardInterrupt:
        advice = " Finished pieces are kept: run the same command to resume."
        show(f"Stopped.{advice * has_folder}", stderr=True)
        raise typer.Exit(130) from None
