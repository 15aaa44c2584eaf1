"""Runs the suite as a study."""

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...checks import check_whole
from ...simulate.compare import listed, plan_comparison
from ...simulate.problem import problem_of
from ...simulate.workers import count_workers
from ..pieces import simulated
from ..study_file import Cell
from .scores import SuiteResults, task_rows
from .selection import Entry, select, suite_method, yardsticks

_FILES = ("tasks.csv", "radar.png", "report.html")


def run_suite(
    methods: Any = "adaptive",
    *,
    quick: bool = False,
    tasks: str | Path | Sequence[str | Path] = (),
    skip: str | Sequence[str] = (),
    data: str | Path | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> SuiteResults:
    """Score methods on the benchmark suite. See docs/suite.md.

    Args:
        methods: As for `compare`. One that names no rule is scored by closed e-BH.
        quick: Whether to run an eighth of the trials.
        tasks: Tasks, tags, or scenario files of your own. By default, every task.
        skip: Tasks or tags to leave out.
        data: A folder with the real tables. Without it, their tasks are left out.
        out: A folder for the report, in which a run can be resumed.
        workers, scheduler, progress: As for `run_study`.
    """
    seed, workers = check_whole("seed", seed, 0, 2**128), count_workers(workers, scheduler)
    chosen = [suite_method(source) for source in listed(methods)]
    entries = select(listed(tasks), listed(skip), data)
    if not listed(tasks) and any(method.evidence != "auto" for method in chosen):
        entries = [entry for entry in entries if entry.scenario.control is None]  # they need auto
    cells = [_cell(entry, chosen, quick) for entry in entries]
    with contextlib.ExitStack() as stack:
        folder = Path(out or stack.enter_context(tempfile.TemporaryDirectory())).expanduser()
        run = simulated(cells, seed, folder, _FILES, workers, scheduler, progress)
        comparisons, versions = stack.enter_context(run)
        labels = [method.label for method in chosen]
        rows = [
            row
            for pair in zip(entries, comparisons, strict=True)
            for row in task_rows(*pair, labels)
        ]
        results = SuiteResults(rows, seed, quick)
        if out is not None:
            from .page import write_report  # on demand, since it loads Matplotlib

            write_report(results, [folder / name for name in _FILES], versions)
    return results


def _cell(entry: Entry, methods: list[Any], quick: bool) -> Cell:
    if entry.reference is None and methods:
        methods = [*methods, *yardsticks(entry.scenario)]
    try:
        methods, trials = plan_comparison(problem_of(entry.scenario), methods, entry.task.trials)
    except ValueError as error:
        raise ValueError(f"{entry.name}: {error}. To leave the task out, use --skip") from None
    return Cell(
        entry.name,
        {},
        entry.scenario,
        methods,
        max(trials // 8, min(trials, 2)) if quick else trials,
    )
