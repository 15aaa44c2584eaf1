"""Plays one method on some trials of a stream, with one compiled call for each experiment."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.method import Method
from ..fdr import online_rule
from ..jit import Records, bind, records
from ..scenarios.bandit import Bandit
from ..scenarios.custom_attack import CustomAttacks
from .driver import StreamDriver, begin, finished
from .experiment import CONTROL
from .instances import draw_streams
from .scenario import StreamScenario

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


def play_streams(
    scenario: StreamScenario,
    method: Method,
    seeds: list[np.random.SeedSequence],
    trials: range,
    drawn: int,
) -> tuple[Records, Records, float]:
    """Play the first of `drawn` trials. Returns the fields of an `Outcome`.

    Its second array has an `EXPERIMENT` record for every experiment, rejected or not.
    """
    truth_rng, noise_rng = map(np.random.default_rng, seeds[:2])
    started = time.perf_counter()
    instances, sizes = draw_streams(scenario, truth_rng, drawn)
    attacks = CustomAttacks(scenario, instances, side_by_side=False)
    bandits = Bandit.of(scenario, instances, noise_rng, attacks)
    experiments = np.zeros((len(trials), scenario.n_experiments), EXPERIMENT)
    experiments["trial"], experiments["experiment"] = np.indices(experiments.shape)
    experiments["trial"] += trials.start
    seconds = time.perf_counter() - started
    player = _Player(scenario, method, seeds[2], bandits, experiments.ravel())
    started = time.perf_counter()
    for row, n_arms in enumerate(sizes[: experiments.size].tolist()):
        if row % scenario.n_experiments == 0:
            rule = online_rule(method.rule, scenario.fdr)
        rule.record(player.play(row, n_arms, rule.level))
    return _totals(experiments), experiments.ravel(), seconds + time.perf_counter() - started


class _Player:
    """Calls `_play`, and makes room whenever it asks: a budget may be far too large to keep."""

    def __init__(
        self,
        scenario: StreamScenario,
        method: Method,
        seed: np.random.SeedSequence,
        bandits: Bandit,
        experiments: Records,
    ) -> None:
        self.driver = StreamDriver(
            method.make_policy(),
            scenario.assumptions,
            scenario.fdr,
            evidence=method.evidence,
            rule=method.rule,
            margin=scenario.margin,
            budget=scenario.budget,
            seed=seed,
            allow_invalid=True,
        )
        self.driver.allocate(scenario.n_arms)
        self.bandits, self.experiments = bandits, experiments
        self.kernel = self._bind(_FIRST_ROOM)

    def play(self, row: int, n_arms: int, level: float) -> bool:
        verdict = self.kernel(row, n_arms, level)
        while verdict == _OUT_OF_ROOM:
            self.kernel = self._bind(2 * self.driver.view.pulls)
            verdict = self.kernel(row, _RESUME, level)
        return bool(verdict)

    def _bind(self, room: int) -> Callable[..., int]:
        self.driver.reserve(room)
        return bind(_play, self.bandits, self.driver.loop, self.experiments, room)


def _play(
    bandits: Bandit,
    loop: Any,
    experiments: Records,
    room: int,
    row: int,
    n_arms: int,
    level: float,
) -> int:
    bandit, record, status = bandits.row(row), experiments[row], loop.ledger.status[0]
    if n_arms != _RESUME:
        begin(loop, n_arms, level)
    while not finished(loop, bandit.budget):
        if status.pulls == room:
            return _OUT_OF_ROOM
        arm = loop.ask()
        if arm >= status.n_arms:
            raise ValueError("the policy chose an arm that this experiment does not have")
        loop.tell(arm, bandit.pull(arm))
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
