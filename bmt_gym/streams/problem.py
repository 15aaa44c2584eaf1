"""The second kind of problem: a stream, played with one compiled call for each experiment."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..assumptions import as_noise_assumptions, require_assumptions
from ..core.method import Method
from ..evidence.sequences import check_sequence, make_sequence
from ..fdr import online_rule
from ..jit import Records, bind, records
from ..jit.intrinsics import check_signals
from ..scenarios.bandit import Bandit
from ..scenarios.instances import Instances
from ..scenarios.loading import presets_beside
from ..simulate.problem import Play, Problem
from .driver import StreamAgent, StreamLoop, check_stream_policy
from .experiment import CONTROL
from .results import StreamComparison
from .scenario import StreamReplay, StreamScenario, arm_counts, draw_streams

STREAM_TRIAL = records(
    pulls=np.int64, non_nulls=np.int64, true=np.int64, false=np.int64, best=np.int64
)
EXPERIMENT = records(
    trial=np.int64,
    experiment=np.int64,
    pulls=np.int64,
    level=np.float64,
    p_value=np.float64,
    arm=np.int32,
    origin=np.int32,
    rejected=np.bool_,
    truth=np.bool_,  # whether the experiment is non-null
    best=np.bool_,  # whether it was rejected, with a right answer
)

_FIRST_ROOM = 2**14
_RESUME, _OUT_OF_ROOM = 0, -1


class StreamMethod(Method):
    """One contender in a comparison on a stream.

    Attributes:
        policy: "lucb", "uniform", or anything else that `Method` takes.
        evidence: "auto" for the joint test; or "lil", "bounded" or "robust" for separate bounds.
        rule: The online rule's name, or `{"name": ..., **options}`.
        label: Its name in results; by default `policy/evidence`, and the rule unless it is LOND.
    """

    entry_points: ClassVar[str] = "bmt_gym.stream_policies"

    rule: Any = "lond"

    def _check_parts(self) -> None:
        check_stream_policy(self.make_policy())
        check_sequence(self.evidence)
        online_rule(self.rule, fdr=1 - 1e-9)  # the scenario's level is not known yet


class Player(StreamAgent):
    """Calls `_play`, and makes room whenever it asks: a budget may be far too large to keep."""

    def __init__(
        self,
        scenario: StreamScenario,
        method: Method,
        seed: np.random.SeedSequence,
        bandits: Bandit,
        trials: range,
    ) -> None:
        policy = method.make_policy()
        if hasattr(policy, "told"):
            policy.told(scenario)
        super().__init__(
            policy,
            scenario.assumptions,
            scenario.fdr,
            evidence=method.evidence,
            rule=method.rule,
            margin=scenario.margin,
            budget=scenario.budget,
            seed=seed,
            allow_invalid=True,
        )
        self._allocate(scenario.n_arms)
        self.bandits, self.method = bandits, method
        self.experiments = table = np.zeros((len(trials), scenario.n_experiments), EXPERIMENT)
        table["trial"], table["experiment"] = np.indices(table.shape)
        table["trial"] += trials.start
        self.kernel = self._bind(_FIRST_ROOM)

    def play(self) -> tuple[Records, Records]:
        """A `STREAM_TRIAL` for each trial, and an `EXPERIMENT` for each, rejected or not."""
        sizes = arm_counts(self.bandits.arms[: self.experiments.size])
        for row, n_arms in enumerate(sizes.tolist()):
            if row % self.experiments.shape[1] == 0:
                rule = online_rule(self.method.rule, self._rule.fdr)
            verdict = self.kernel(row, n_arms, rule.level)
            while verdict == _OUT_OF_ROOM:
                self.kernel = self._bind(2 * self.view.pulls)
                verdict = self.kernel(row, _RESUME, rule.level)
            rule.record(bool(verdict))
        return _totals(self.experiments), self.experiments.ravel()

    def _bind(self, room: int) -> Callable[..., int]:
        self.reserve(room)
        return bind(_play, self.bandits, self.loop, self.experiments.ravel(), room)


def _play(
    bandits: Bandit,
    loop: StreamLoop,
    experiments: Records,
    room: int,
    row: int,
    n_arms: int,
    level: float,
) -> int:
    bandit, record, status = bandits.row(row), experiments[row], loop.ledger.status[0]
    if n_arms != _RESUME:
        loop.begin(n_arms, level)
    while not loop.ledger.finished(bandit.budget):
        if status.pulls == room:
            return _OUT_OF_ROOM
        arm = loop.ask()
        loop.receive(arm, bandit.pull(arm))
        if status.pulls % 256 == 0:  # or Ctrl-C would wait for thousands of pulls
            check_signals()
        loop.ledger.settle()
    arm, record.p_value, rejected, record.pulls = loop.ledger.decide()
    record.level, record.rejected, record.truth = level, rejected, not bandit.arms[CONTROL].non_null
    record.arm, record.origin = arm, bandit.arms[arm].origin
    record.best = rejected and bandit.arms[arm].non_null
    return int(rejected)


def _totals(experiments: Records) -> Records:
    trials = np.zeros(len(experiments), STREAM_TRIAL)
    rejected, truth = experiments["rejected"], experiments["truth"]
    for name, counted in (
        ("pulls", experiments["pulls"]),
        ("non_nulls", truth),
        ("true", rejected & truth),
        ("false", rejected & ~truth),
        ("best", experiments["best"]),
    ):
        trials[name] = counted.sum(axis=1)
    return trials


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
        require_assumptions(assumed, threshold=False)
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
