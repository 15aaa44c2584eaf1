"""Plays one method on one chunk of trials."""

import time
from typing import Any, NamedTuple

import numpy as np

from ..checks import check_memory
from ..core.ledger import BYTES_PER_ARM
from ..core.method import Method
from ..scenarios.bandit import Bandit
from .outcome import Outcome
from .problem import problem_of


class Chunk(NamedTuple):
    """Some consecutive trials. What happens in them depends on nothing but these fields."""

    scenario: Any
    method: Method
    seed: int
    trials: range


def run_chunk(chunk: Chunk, **options: Any) -> Outcome:
    """Play the trials, timing all but the compiler. Options go to the problem's `prepare`."""
    scenario, problem = chunk.scenario, problem_of(chunk.scenario)
    check_memory(f"{scenario.n_arms:,} arms", scenario.n_arms * BYTES_PER_ARM)
    seeds = np.random.SeedSequence(chunk.seed, spawn_key=(chunk.trials.start,)).spawn(3)
    truth_rng, noise_rng = map(np.random.default_rng, seeds[:2])
    started = time.perf_counter()
    instances = problem.draw(truth_rng)
    bandits = Bandit.of(scenario, instances, noise_rng)
    seconds = time.perf_counter() - started
    play = problem.prepare(chunk.method, seeds[2], bandits, chunk.trials, **options)
    started = time.perf_counter()
    return Outcome(*play(), seconds + time.perf_counter() - started)
