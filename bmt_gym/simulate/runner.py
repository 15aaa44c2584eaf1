"""Plays one method on one chunk of trials, in a single compiled call."""

import bisect
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..checks import check_memory
from ..core.ledger import BYTES_PER_ARM
from ..core.method import Method
from ..jit import Records
from ..scenarios import Scenario
from ..scenarios.bandit import Bandit
from ..scenarios.custom_attack import CustomAttacks
from ..scenarios.instances import draw_instances
from ..streams.runner import play_streams
from ..streams.scenario import StreamScenario
from .play import REJECTION, TRIAL, prepare

_BLOCK_ROWS = 500_000


class Outcome(NamedTuple):
    """A `TRIAL` record for each trial, and a `REJECTION` record for each rejection, in order.

    A stream has `STREAM_TRIAL` records, and an `EXPERIMENT` record for each experiment.
    """

    trials: Records
    rejections: Records
    seconds: float

    @classmethod
    def join(cls, parts: Iterable["Outcome"]) -> "Outcome":
        """Consecutive outcomes as one, never holding more than one of them beside the result."""
        trials, rejections, seconds = bytearray(), bytearray(), 0.0
        for part in parts:
            trials += part.trials.tobytes()
            rejections += part.rejections.tobytes()
            seconds += part.seconds
        return cls(
            np.frombuffer(trials, part.trials.dtype),
            np.frombuffer(rejections, part.rejections.dtype),
            seconds,
        )

    def blocks(self) -> Iterator[tuple[int, "Outcome"]]:
        """Parts of modest size, each with its first trial and with its trials numbered from 0."""
        size = max(_BLOCK_ROWS * self.trials.size // (self.trials.size + self.rejections.size), 1)
        firsts = range(0, self.trials.size, size)
        cuts = [bisect.bisect_left(self.rejections["trial"], first) for first in firsts]
        for first, start, stop in zip(firsts, cuts, [*cuts[1:], None], strict=True):
            rejections = self.rejections[start:stop].copy()
            rejections["trial"] -= first
            yield first, Outcome(self.trials[first : first + size], rejections, 0.0)


class Chunk(NamedTuple):
    """Some consecutive trials. What happens in them depends on nothing but these fields."""

    scenario: Scenario | StreamScenario
    method: Method
    seed: int
    trials: range


def chunk_size(scenario: Scenario | StreamScenario) -> int:
    """Enough trials to hide the set-up, and few enough to share out. It is part of the seeding."""
    runs = scenario.n_experiments if isinstance(scenario, StreamScenario) else 1
    return max(1, min(250, 2**18 // (runs * scenario.n_arms), 2**24 // most_pulls(scenario)))


def most_pulls(scenario: Scenario | StreamScenario) -> int:
    """The most pulls in one trial."""
    return scenario.budget * (scenario.n_experiments if isinstance(scenario, StreamScenario) else 1)


def split_trials(scenario: Scenario | StreamScenario, trials: int) -> list[range]:
    size = chunk_size(scenario)
    return [range(first, min(first + size, trials)) for first in range(0, trials, size)]


def run_chunk(chunk: Chunk, history: Records = None) -> Outcome:
    """Play the trials. `history`, an array of `PULL` records, receives the last one's pulls."""
    scenario, method = chunk.scenario, chunk.method
    check_memory(f"{scenario.n_arms:,} arms", scenario.n_arms * BYTES_PER_ARM)
    seeds = np.random.SeedSequence(chunk.seed, spawn_key=(chunk.trials.start,)).spawn(3)
    if isinstance(scenario, StreamScenario):
        return Outcome(*play_streams(scenario, method, seeds, chunk.trials, chunk_size(scenario)))
    truth_rng, noise_rng = map(np.random.default_rng, seeds[:2])
    started = time.perf_counter()
    instances = draw_instances(scenario, truth_rng, chunk_size(scenario))
    attacks = CustomAttacks(scenario, instances, side_by_side=False)
    bandits = Bandit.of(scenario, instances, noise_rng, attacks)
    seconds = time.perf_counter() - started
    trials = np.zeros(len(chunk.trials), TRIAL)
    rejections = np.zeros(trials.size * scenario.n_arms, REJECTION)
    play = prepare(scenario, method, seeds[2], bandits, trials, rejections, history)
    started = time.perf_counter()
    found = play(np.zeros(scenario.batch_size, np.int64), chunk.trials.start)
    return Outcome(trials, rejections[:found].copy(), seconds + time.perf_counter() - started)
