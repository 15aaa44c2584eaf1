"""Runs several methods on the same trials."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checks import check_memory, check_whole
from ..core.method import Method, load_method
from ..scenarios import load_any
from ..scenarios.world import World
from .audit import audit_own_bandit
from .outcome import Outcome
from .problem import Chunk, Problem, problem_of, run_chunk
from .workers import run_all

MAX_TRIALS = 100_000_000
_USUAL_TRIALS, _USUAL_PULLS = 500, 10**7


def compare(
    scenario: str | Path | type | World = "paper",
    methods: Any = None,
    *,
    trials: int | None = None,
    seed: int = 0,
    workers: int = 1,
    progress: bool = False,
    **changes: Any,
) -> Any:
    """Simulate each method on the same instances of a scenario.

    Returns a `Comparison`, or for a stream of experiments, a `StreamComparison`.

    Args:
        scenario: A preset's name, a TOML file, a bandit's class, a `Scenario` or a stream.
        methods: `POLICY[/EVIDENCE][/RULE]` strings, TOML files, `Method`s or policies.
            By default, the paper's and ours.
        trials: How many instances. By default 500, or fewer for large budgets.
        seed: The same seed gives the same results, whatever the workers or the other methods.
        workers: The number of processes.
        progress: Whether to show a progress bar on standard error.
        **changes: Fields of the scenario to change.
    """
    problem = problem_of(load_any(scenario, **changes))
    seed, workers = check_whole("seed", seed, 0, 2**128), check_whole("workers", workers, 1, 1024)
    chosen, trials = plan_comparison(problem, methods, trials)
    spans, own_audit = problem.split(trials), audit_own_bandit(problem.scenario)
    chunks = [Chunk(problem.scenario, method, seed, span) for method in chosen for span in spans]
    finished = dict(run_all(run_chunk, chunks, workers, progress=progress))
    parts = (finished.pop(position) for position in range(len(chunks)))
    runs = [(method, Outcome.join(itertools.islice(parts, len(spans)))) for method in chosen]
    return problem.results(problem.scenario, seed, runs, own_audit)


def listed(given: Any) -> Sequence[Any]:
    """Several things, or one as a list of one."""
    return given if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def plan_comparison(problem: Problem, sources: Any, trials: int | None) -> tuple[list[Method], int]:
    """The methods and the number of trials, with defaults filled in, checked before any runs."""
    if trials is None:
        trials = min(max(_USUAL_PULLS // problem.most_pulls, problem.fewest_trials), _USUAL_TRIALS)
    trials = check_whole("trials", trials, 1, MAX_TRIALS)
    if sources is None:
        sources = problem.default_methods()
    methods = [problem.complete(load_method(source, problem.method)) for source in listed(sources)]
    labels = [method.label for method in methods]
    if not methods:
        raise ValueError("give at least one method")
    for method in methods:
        if labels.count(method.label) > 1:
            raise ValueError(f"two methods are called {method.label!r}; give each its own label")
        problem.check(method)
    check_memory(f"the results of {trials:,} trials", len(methods) * trials * problem.trial_bytes())
    return methods, trials
