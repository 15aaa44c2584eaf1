"""`bmt-gym run` and `bmt-gym suite`."""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..plotting import font_notes
from . import options
from .console import show, table

if TYPE_CHECKING:
    from ..study.suite import SuiteResults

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


def suite_command(
    method: options.Methods = None,
    quick: Annotated[bool, typer.Option("--quick", help="Run an eighth of the trials.")] = False,
    task: Annotated[
        list[str] | None,
        typer.Option(help="Only this task, tag:NAME or scenario file of your own. Repeatable."),
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(help="Not this task or tag:NAME. Repeatable.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="A folder with the real tables.")] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same results.")] = 0,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the report, and to resume.")
    ] = None,
    as_json: options.Json = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Score methods, by default adaptive, on the benchmark suite."""
    with resumable(out is not None), contextlib.redirect_stdout(sys.stderr):  # a policy may print
        from ..study.suite import run_suite

        results = run_suite(
            method or "adaptive",
            quick=quick,
            tasks=task or (),
            skip=skip or (),
            data=data,
            seed=seed,
            out=out,
            workers=workers,
            scheduler=scheduler,
            progress=True,
        )
    if as_json:
        print(json.dumps(results.to_records(), indent=2))
    else:
        _show_tables(results)
    where = f"The report is {out / 'report.html'}" if out else "--out FOLDER saves a report."
    drawn = results.scores["method"] if out else ()
    show(*results.notes, *font_notes(drawn), where, stderr=as_json)


def _show_tables(results: "SuiteResults") -> None:
    order = results.scores["method"]
    by_task = table("final TPR", "reference", *order)
    for name, rows in results.tasks.groupby("task", sort=False):
        cells = dict.fromkeys(order, "left out")
        for row in rows.itertuples():
            cells[row.method] = f"{row.tpr:.2f}{f' (FDR {row.fdr:.2f})' * row.fdr_exceeded}"
        by_task.add_row(name, f"{rows['reference'].iloc[0]:.2f}", *cells.values())
    scores = table("method", "score", "tasks", "worst task", "its score")
    for row in results.scores.itertuples():
        worst = row.worst_task, f"{row.worst_score:.2f}"
        scores.add_row(
            row.method, f"{row.score:.3f} ± {row.score_error:.3f}", str(row.tasks_scored), *worst
        )
    leads = table("method", "less", "paired difference")
    for row in results.differences.itertuples():
        leads.add_row(row.method, row.other, f"{row.difference:+.3f} ± {row.error:.3f}")
    show(by_task, scores, *[leads] * (len(order) > 1))
