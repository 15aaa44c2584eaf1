"""Runs several methods on the same trials."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..bandits import Scenario, load_scenario
from ..checks import check_memory, check_whole
from ..evidence import make_evidence
from ..method import Method, load_method
from .results import Comparison
from .runner import REJECTION, TRIAL, Chunk, Outcome, run_chunk, split_trials

MAX_TRIALS = 100_000_000
_USUAL_TRIALS, _FEWEST_TRIALS, _USUAL_PULLS = 500, 10, 10**7


def compare(
    scenario: str | Path | Scenario = "paper",
    methods: Any = None,
    *,
    trials: int | None = None,
    seed: int = 0,
    workers: int = 1,
    progress: bool = False,
    **changes: Any,
) -> Comparison:
    """Simulate each method on the same instances of a scenario.

    Args:
        scenario: A preset's name, a TOML file or a `Scenario`.
        methods: `POLICY[/EVIDENCE]` strings, TOML files, `Method`s or policies. By default, the
            paper's three and ours.
        trials: How many instances. By default 500, or as few as 10 for large budgets.
        seed: The same seed gives the same results, whatever the workers or the other methods.
        workers: The number of processes.
        progress: Whether to show a progress bar on standard error.
        **changes: Fields of the scenario to change.
    """
    scenario = load_scenario(scenario, **changes)
    if trials is None:
        trials = min(max(_USUAL_PULLS // scenario.budget, _FEWEST_TRIALS), _USUAL_TRIALS)
    trials = check_whole("trials", trials, 1, MAX_TRIALS)
    seed, workers = check_whole("seed", seed, 0, 2**128), check_whole("workers", workers, 1, 1024)
    chosen = _load_methods(methods, scenario)
    per_trial = TRIAL.itemsize + 4 * REJECTION.itemsize * _most_non_nulls(scenario)
    check_memory(f"the results of {trials:,} trials", len(chosen) * trials * per_trial)
    spans = split_trials(scenario, trials)
    chunks = [Chunk(scenario, method, seed, span) for method in chosen for span in spans]
    outcomes = _run(chunks, workers)
    if progress:
        outcomes = _with_progress(outcomes, len(chunks))
    parts = list(outcomes)
    joined = [Outcome.join(parts[i : i + len(spans)]) for i in range(0, len(parts), len(spans))]
    return Comparison(scenario, seed, list(zip(chosen, joined, strict=True)))


def default_methods(scenario: Scenario) -> list[str]:
    """The paper's three methods and ours. Its evidence is undefined at ε = 0, so ours stands in."""
    evidence = "catoni" if scenario.assumptions.epsilon > 0 else "auto"
    return [*(f"{name}/{evidence}" for name in ("uniform", "mean-based", "e-process")), "adaptive"]


def _load_methods(sources: Any, scenario: Scenario) -> list[Method]:
    if sources is None:
        sources = default_methods(scenario)
    if isinstance(sources, str) or not isinstance(sources, Sequence):
        sources = [sources]
    methods = [load_method(source) for source in sources]
    labels = [method.label for method in methods]
    if not methods:
        raise ValueError("give at least one method")
    for method in methods:
        if labels.count(method.label) > 1:
            raise ValueError(f"two methods are called {method.label!r}; give each its own label")
        # Evidence that does not suit the assumptions should fail now, not after the others ran.
        make_evidence(method.evidence, method.rule).build(scenario.assumptions, scenario.fdr, 1)
    return methods


def _most_non_nulls(scenario: Scenario) -> float:
    if scenario.replay is not None:
        return int(scenario.replay.non_null(scenario.assumptions.threshold).sum())
    return min(scenario.non_null_count.support()[1], scenario.n_arms, scenario.budget)


def _run(chunks: list[Chunk], workers: int) -> Iterable[Outcome]:
    if workers == 1:
        return map(run_chunk, chunks)
    import joblib

    parallel = joblib.Parallel(workers, return_as="generator", max_nbytes=None)
    return parallel(joblib.delayed(run_chunk)(chunk) for chunk in chunks)


def _with_progress(outcomes: Iterable[Outcome], total: int) -> Iterator[Outcome]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    hidden = not console.is_terminal
    yield from track(outcomes, "Simulating", total, console=console, transient=True, disable=hidden)
