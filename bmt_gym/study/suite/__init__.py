"""The benchmark suite: one command, one score, and a picture of where a method is weak."""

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
from .scores import FILES, SuiteResults, deviations, standard_errors, task_rows, write_report
from .tasks import Entry, baselines, select, sort_out, suite_method

__all__ = ["SuiteResults", "run_suite"]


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
        tasks: Tasks, tags, or scenario files of your own. By default, every task. A name that is
            both means the task, and `tag:NAME` the tag.
        skip: Tasks or tags to leave out.
        data: A folder with the real tables. Without it, their tasks are left out.
        out: A folder for the report, in which a run can be resumed.
        workers, scheduler, progress: As for `run_study`.
    """
    seed, workers = check_whole("seed", seed, 0, 2**128), count_workers(workers, scheduler)
    chosen = [suite_method(source) for source in listed(methods)]
    if not chosen:
        raise ValueError("give at least one method")
    taken, left_out = sort_out(select(listed(tasks), listed(skip), data), chosen)
    cells = [_cell(entry, takers, quick) for entry, takers in taken]
    with contextlib.ExitStack() as stack:
        folder = Path(out or stack.enter_context(tempfile.TemporaryDirectory())).expanduser()
        run = simulated(cells, seed, folder, FILES, workers, scheduler, progress)
        comparisons, versions = stack.enter_context(run)
        rows, parts = [], {method.label: dict[str, Any]() for method in chosen}
        for (entry, takers), comparison in zip(taken, comparisons, strict=True):
            for row in task_rows(entry, comparison, [method.label for method in takers]):
                trials = comparison.outcomes[row["method"]].trials
                parts[row["method"]][entry.name] = deviations(row, trials)
                rows.append(row)
        errors = standard_errors({label: own for label, own in parts.items() if own})
        results = SuiteResults(rows, seed, quick, left_out, errors)
        if out is not None:
            write_report(results, folder, versions)
    return results


def _cell(entry: Entry, methods: list[Any], quick: bool) -> Cell:
    if entry.reference is None:
        methods = [*methods, *baselines(entry.scenario)]
    methods, trials = plan_comparison(problem_of(entry.scenario), methods, entry.task.trials)
    trials = max(trials // 8, min(trials, 2)) if quick else trials
    return Cell(entry.name, {}, entry.scenario, methods, trials)
