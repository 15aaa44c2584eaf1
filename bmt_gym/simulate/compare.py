"""Runs several methods on the same trials."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checks import check_memory, check_whole
from ..core.method import Method, load_method
from ..evidence import make_evidence
from ..evidence.sequences import choose_sequence
from ..scenarios import Scenario, load_any
from ..streams.method import StreamMethod
from ..streams.results import StreamComparison
from ..streams.runner import EXPERIMENT, STREAM_TRIAL
from ..streams.scenario import StreamScenario
from ..streams.terms import Terms
from .play import REJECTION, TRIAL
from .results import Comparison
from .runner import Chunk, Outcome, most_pulls, run_chunk, split_trials
from .workers import run_all

AnyScenario = Scenario | StreamScenario

MAX_TRIALS = 100_000_000
_USUAL_TRIALS, _FEWEST_TRIALS, _USUAL_PULLS = 500, 10, 10**7
_FEWEST_STREAMS = 3


def compare(
    scenario: str | Path | AnyScenario = "paper",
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
        scenario: A preset's name, a TOML file, a `Scenario` or a `StreamScenario`.
        methods: `POLICY[/EVIDENCE[/RULE]]` strings, TOML files, `Method`s or policies.
            By default, the paper's and ours.
        trials: How many instances. By default 500, or fewer for large budgets.
        seed: The same seed gives the same results, whatever the workers or the other methods.
        workers: The number of processes.
        progress: Whether to show a progress bar on standard error.
        **changes: Fields of the scenario to change.
    """
    scenario = load_any(scenario, **changes)
    trials = default_trials(scenario) if trials is None else trials
    trials = check_whole("trials", trials, 1, MAX_TRIALS)
    seed, workers = check_whole("seed", seed, 0, 2**128), check_whole("workers", workers, 1, 1024)
    chosen = load_methods(methods, scenario)
    check_results_fit(scenario, len(chosen), trials)
    spans = split_trials(scenario, trials)
    chunks = [Chunk(scenario, method, seed, span) for method in chosen for span in spans]
    finished = dict(run_all(run_chunk, chunks, workers, progress=progress))
    parts = (finished.pop(position) for position in range(len(chunks)))
    joined = [Outcome.join(itertools.islice(parts, len(spans))) for _ in chosen]
    return collect(scenario, seed, list(zip(chosen, joined, strict=True)))


def collect(
    scenario: AnyScenario, seed: int, runs: list[tuple[Method, Outcome]]
) -> Comparison | StreamComparison:
    """The results of the kind that `scenario` has."""
    kind = StreamComparison if isinstance(scenario, StreamScenario) else Comparison
    return kind(scenario, seed, runs)


def default_trials(scenario: AnyScenario) -> int:
    fewest = _FEWEST_STREAMS if isinstance(scenario, StreamScenario) else _FEWEST_TRIALS
    return min(max(_USUAL_PULLS // most_pulls(scenario), fewest), _USUAL_TRIALS)


def default_methods(scenario: AnyScenario) -> list[str]:
    """The papers' methods and ours. `catoni` is undefined at ε = 0, so our evidence stands in."""
    if isinstance(scenario, StreamScenario):
        same = choose_sequence(scenario.assumptions) == "lil"
        return ["uniform", "lucb"] if same else ["uniform", "lucb/lil", "lucb"]
    evidence = "catoni" if scenario.assumptions.epsilon > 0 else "auto"
    return [*(f"{name}/{evidence}" for name in ("uniform", "mean-based", "e-process")), "adaptive"]


def load_methods(sources: Any, scenario: AnyScenario) -> list[Method]:
    """The methods, of the kind that `scenario` takes, checked against its assumptions."""
    if sources is None:
        sources = default_methods(scenario)
    if isinstance(sources, str) or not isinstance(sources, Sequence):
        sources = [sources]
    kind = StreamMethod if isinstance(scenario, StreamScenario) else Method
    methods = [load_method(source, kind) for source in sources]
    labels = [method.label for method in methods]
    if not methods:
        raise ValueError("give at least one method")
    for method in methods:
        if labels.count(method.label) > 1:
            raise ValueError(f"two methods are called {method.label!r}; give each its own label")
        _try_evidence(method, scenario)
    return methods


def _try_evidence(method: Method, scenario: AnyScenario) -> None:
    """Evidence that does not suit the assumptions should fail now, not after the others ran."""
    evidence, rule = method.evidence, method.rule
    if isinstance(scenario, StreamScenario):
        Terms(scenario.assumptions, scenario.fdr, evidence, rule, scenario.margin).allocate(2)
    else:
        make_evidence(evidence, rule).build(scenario.assumptions, scenario.fdr, 1)


def check_results_fit(scenario: AnyScenario, n_methods: int, trials: int) -> None:
    check_memory(f"the results of {trials:,} trials", n_methods * trials * _trial_bytes(scenario))


def _trial_bytes(scenario: AnyScenario) -> float:
    if isinstance(scenario, StreamScenario):
        return STREAM_TRIAL.itemsize + 4 * EXPERIMENT.itemsize * scenario.n_experiments
    return TRIAL.itemsize + 4 * REJECTION.itemsize * _most_non_nulls(scenario)


def _most_non_nulls(scenario: Scenario) -> float:
    if scenario.replay is not None:
        return int(scenario.replay.non_null(scenario.assumptions.threshold).sum())
    return min(scenario.non_null_count.support()[1], scenario.n_arms, scenario.budget)
