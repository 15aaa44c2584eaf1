"""Studies: a grid of scenarios and methods in one file, run into a folder that survives crashes."""

import itertools
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..simulate.results import Results
from ..simulate.workers import count_workers
from .folder import TABLES, StudyResults
from .pieces import simulated
from .study_file import Cell, Study, load_study, value_text
from .suite.scores import FILES, SavedSuite

if TYPE_CHECKING:
    from .report import Report

__all__ = ["StudyResults", "open_study", "run_study"]


def run_study(
    study: str | Path,
    out: str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> StudyResults:
    """Run a study file into the folder `out`, or resume it there. See docs/suite.md.

    Args:
        workers: The number of local processes; by default, one for each core.
        scheduler: The address of a Dask scheduler, to use in their place.
        progress: Whether to show a progress bar on standard error.
    """
    workers = count_workers(workers, scheduler)
    path, folder = Path(study).expanduser(), Path(out).expanduser()
    settings, cells = load_study(path)
    source = path.read_text(encoding="utf-8-sig")
    outputs = ["report.html", *(f"{name}.{settings.format}" for name in TABLES)]
    run = simulated(cells, settings.seed, folder, outputs, workers, scheduler, progress)
    with run as (comparisons, versions):
        report = _write_tables(folder, settings, cells, comparisons)
        command = shlex.join(["bmt-gym", "run", str(study), "--out", str(out)])
        report.write(settings.title, command, source, versions, workers)
    return StudyResults(folder)


def _write_tables(
    folder: Path, study: Study, cells: list[Cell], comparisons: Iterator[Results]
) -> "Report":
    """Write the tables and gather the report, holding one scenario's results at a time."""
    import pandas as pd

    from ..io.large_tables import TableWriter
    from .report import Report

    tables = {name: TableWriter(folder / f"{name}.{study.format}") for name in TABLES}
    report, summaries = Report(folder), []
    for cell in cells:
        results = next(comparisons)
        for name, block in itertools.chain(_blocks(results), [("curves", results.curves.copy())]):
            block.insert(0, "scenario", cell.name)
            tables[name].add(block)
        standings = report.add(cell, results)
        swept = {
            k: v if isinstance(v, int | float) else value_text(v) for k, v in cell.swept.items()
        }
        swept = {f"swept_{k}" if k in standings else k: v for k, v in swept.items()}
        labels = pd.DataFrame(
            {"scenario": cell.name, "family": cell.family, **swept}, standings.index
        )
        summaries.append(labels.join(standings))
        del results
    tables["summary"].add(pd.concat(summaries, ignore_index=True).infer_objects())
    for table in tables.values():
        table.finish()
    return report


def _blocks(results: Results) -> Iterator[tuple[str, Any]]:
    for label, outcome in results.outcomes.items():
        for first, block in outcome.blocks():
            part = type(results)(results.scenario, results.seed, [(results.methods[label], block)])
            for name, table in zip(("trials", "rejections"), part, strict=True):
                yield name, table.assign(trial=table["trial"] + first)


def open_study(folder: str | Path, *, partial: bool = False) -> StudyResults:
    """The results of a study that was run into `folder`. A suite's are also a `SuiteResults`.

    Args:
        partial: If the study is unfinished, give `compare`'s tables for the trials that are done.
    """
    folder = Path(folder).expanduser()
    is_suite = (folder / FILES[0]).exists() and not any(folder.glob("curves.*"))
    return SavedSuite(folder) if is_suite else StudyResults(folder, partial)
