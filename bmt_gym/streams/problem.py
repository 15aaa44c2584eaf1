"""The second kind of problem: a stream of experiments."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..assumptions import as_noise_assumptions, require_promises
from ..core.method import Method
from ..evidence.sequences import make_sequence
from ..fdr import online_rule
from ..scenarios.bandit import Bandit
from ..scenarios.instances import Instances
from ..scenarios.loading import presets_beside
from ..simulate.problem import Play, Problem
from .instances import draw_streams
from .method import StreamMethod
from .replay import StreamReplay
from .results import StreamComparison
from .runner import EXPERIMENT, STREAM_TRIAL, Player
from .scenario import StreamScenario


class Stream(Problem):
    scenario: StreamScenario
    model, method, results = StreamScenario, StreamMethod, StreamComparison
    presets = presets_beside(__file__)
    misplaced = "that is a stream: use load_stream, or bmt_gym/ExperimentStream-v0"
    fewest_trials = 3

    def __init__(self, scenario: StreamScenario) -> None:
        super().__init__(scenario, runs=scenario.n_experiments)

    @staticmethod
    def claims(fields: Mapping[str, Any]) -> bool:
        replay = fields.get("replay")
        return "n_experiments" in fields or (isinstance(replay, dict) and "experiment" in replay)

    @staticmethod
    def from_table(file: Path, reading: dict[str, Any], assumed: dict[str, Any]) -> StreamScenario:
        require_promises(assumed, threshold=False)
        assumptions, table = as_noise_assumptions(assumed), StreamReplay(file=file, **reading)
        budget = math.ceil(table.measurements.counts.sum() / table.sizes.size)
        return StreamScenario(replay=table, assumptions=assumptions, budget=budget)

    def default_methods(self) -> list[str]:
        return ["uniform", "lucb/lil", "lucb"]

    def check(self, method: Method) -> None:
        online_rule(method.rule, self.scenario.fdr)
        make_sequence(method.evidence, self.scenario.assumptions).build(2)

    def trial_bytes(self) -> float:
        return STREAM_TRIAL.itemsize + 4 * EXPERIMENT.itemsize * self.scenario.n_experiments

    def draw(self, rng: np.random.Generator) -> Instances:
        return draw_streams(self.scenario, rng, self.chunk_size)

    def prepare(
        self, method: Method, seed: np.random.SeedSequence, bandits: Bandit, trials: range
    ) -> Play:
        return Player(self.scenario, method, seed, bandits, trials).play
