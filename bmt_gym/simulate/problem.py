"""The interface behind which each kind of problem stands: one multiple test, or a stream."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..checks import check_memory
from ..core.ledger import BYTES_PER_ARM
from ..core.method import Method
from ..jit import Records
from ..scenarios.bandit import Bandit
from ..scenarios.instances import Instances
from ..scenarios.loading import kind_of
from ..scenarios.world import World
from .outcome import Outcome
from .results import Results

Play = Callable[[], tuple[Records, Records]]


class Problem:
    """A scenario, and all that `compare`, studies and the command line need to run it.

    What happened is then told by its `Results`. A new kind subclasses the two, and joins `KINDS`.
    """

    model: ClassVar[type[World]]
    presets: ClassVar[dict[str, Path]]
    misplaced: ClassVar[str]  # the error, if one is given where another kind is needed
    method: ClassVar[type[Method]]
    results: ClassVar[type[Results]]
    fewest_trials: ClassVar[int]  # by default, however large the budget

    def __init__(self, scenario: Any, runs: int = 1) -> None:
        """A trial has `runs` bandits, each with the scenario's budget."""
        self.scenario, self.most_pulls = scenario, runs * scenario.budget
        # Enough trials to hide the set-up, and few enough to share out. It is part of the seeding.
        sizes = 250, 2**18 // (runs * scenario.n_arms), 2**24 // self.most_pulls
        self.chunk_size: int = max(1, min(sizes))

    def split(self, trials: int) -> list[range]:
        size = self.chunk_size
        return [range(first, min(first + size, trials)) for first in range(0, trials, size)]

    @staticmethod
    def claims(fields: Mapping[str, Any]) -> bool:
        """Whether a scenario with these fields is of this kind."""
        return True

    @staticmethod
    def from_table(file: Path, reading: dict[str, Any], assumed: dict[str, Any]) -> World:
        """The scenario that replays a table, with as many pulls as it holds."""
        raise NotImplementedError

    def default_methods(self) -> list[str]:
        """The paper's methods, and ours."""
        raise NotImplementedError

    def complete(self, method: Method) -> Method:
        """The method, with this scenario's defaults for the parts that it does not name."""
        return method

    def check(self, method: Method) -> None:
        """Evidence that does not suit the assumptions should fail now, not after the others ran."""
        raise NotImplementedError

    def trial_bytes(self) -> float:
        """The most memory that one trial's results take."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator) -> Instances:
        """The truth of a whole chunk of trials."""
        raise NotImplementedError

    def prepare(
        self, method: Method, seed: np.random.SeedSequence, bandits: Bandit, trials: range
    ) -> Play:
        """Compile what plays these trials, and returns the two arrays of their `Outcome`."""
        raise NotImplementedError


def problem_of(scenario: World) -> Problem:
    return kind_of(scenario)(scenario)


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
