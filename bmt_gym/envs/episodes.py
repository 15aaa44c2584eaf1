"""The dynamics of a batch of episodes. The single environment is a batch of one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ..checks import check_memory
from ..core.ledger import BYTES_PER_ARM, Ledger
from ..core.observation import (
    PER_ARM,
    Flat,
    best_unrejected,
    observation_bounds,
    write_all,
    write_arm,
    write_remaining,
    write_standing,
)
from ..evidence import EvidenceKernel, make_evidence
from ..jit import Bools, Floats, Ints, bind, struct
from ..jit.intrinsics import prefetch
from ..jit.state import Stateful
from ..scenarios import Scenario, load_scenario
from ..scenarios.bandit import Bandit
from ..scenarios.custom_attack import CustomAttacks
from ..scenarios.instances import Instances, draw_instances
from .reward import Reward, Weights

_ARMS_DRAWN_AHEAD = 16_384
_LOOK_AHEAD = 5


@struct
class Dynamics(NamedTuple):
    """Everything that a step reads or writes, with a row for each episode."""

    bandits: Bandit
    ledgers: Ledger
    evidence: EvidenceKernel
    evidence_state: Floats
    weights: Weights
    observations: Flat
    rejected: Bools
    best: Floats  # the largest log e-value of an unrejected arm
    epsilon: float

    def restart(self, spare: Instances, rows: Ints, first_spare: int) -> None:
        for place, row in enumerate(rows):
            ledger = self.ledgers.row(row)
            ledger.clear()
            for arm in range(ledger.arms.size):
                self.bandits.arms[row, arm] = spare.arms[first_spare + place, arm]
                self.rejected[row, arm] = False
            for side in range(2):
                self.bandits.classes[row, side] = spare.classes[first_spare + place, side]
            flat = self.observations[row]
            self.best[row] = write_all(ledger, flat, self.bandits.budget, self.epsilon)

    def step(self, row: int, arm: int) -> tuple[float, float, float, float, bool]:
        """Pull an arm. Returns the sample, the reward, the TPR, the FDP and whether it is over."""
        bandit, ledger, flat = self.bandits.row(row), self.ledgers.row(row), self.observations[row]
        entry, tally = ledger.arms[arm], ledger.tally[0]
        old_tpr, old_fdp, old_log_e = bandit.tpr(), bandit.fdp(), entry.log_e
        value = bandit.pull(arm)
        ledger.record(self.evidence, arm, value)
        new = ledger.settle()
        write_arm(ledger, flat, arm)
        for found in ledger.order[tally.n_rejected - new : tally.n_rejected]:
            bandit.mark(found)
            write_arm(ledger, flat, found)
            self.rejected[row, found] = True
        if new or (not entry.rejected and max(old_log_e, entry.log_e) >= self.best[row]):
            leads = not new and entry.log_e >= old_log_e
            self.best[row] = entry.log_e if leads else best_unrejected(ledger)
            write_standing(ledger, flat, self.best[row])
        write_remaining(flat, bandit.budget - tally.pulls)
        tpr, fdp = bandit.tpr(), bandit.fdp()
        reward = self.weights.earned(tpr - old_tpr, fdp - old_fdp)
        if self.weights.guides:
            reward += self.weights.guidance(bandit, ledger, arm, old_log_e, new)
        return value, reward, tpr, fdp, bandit.finished(tally.pulls)

    def expect(self, row: int, arm: int) -> None:
        """Fetch what a step will touch: many episodes do not fit in the processor's cache."""
        prefetch(self.bandits.arms[row, arm:], 2)
        prefetch(self.ledgers.arms[row, arm:], 2)
        prefetch(self.observations[row, PER_ARM * arm :], 1)
        prefetch(self.observations[row, -2:], 1)
        prefetch(self.evidence_state[row * self.rejected.shape[1] + arm], 3)

    def step_all(
        self,
        arms: Ints,
        skip: Bools,
        values: Floats,
        rewards: Floats,
        tprs: Floats,
        fdps: Floats,
        over: Bools,
    ) -> int:
        """Step every row that is not skipped. Returns the number of episodes that ended."""
        ended = 0
        for row in range(arms.size):
            if row + _LOOK_AHEAD < arms.size:
                self.expect(row + _LOOK_AHEAD, arms[row + _LOOK_AHEAD])
            if not skip[row]:
                values[row], rewards[row], tprs[row], fdps[row], over[row] = self.step(
                    row, arms[row]
                )
                ended += over[row]
        return ended


class Episodes(Stateful):
    """Sets up `Dynamics`, and deals it a new instance whenever an episode restarts."""

    def __init__(
        self,
        rows: int,
        scenario: str | Path | Scenario,
        evidence: Any,
        reward: Reward | Mapping[str, float] | None,
        changes: Mapping[str, Any],
    ) -> None:
        self.scenario = scenario = load_scenario(scenario, **changes)
        n_arms, assumptions = scenario.n_arms, scenario.assumptions
        check_memory(f"{rows:,} × {n_arms:,} arms", 2 * rows * n_arms * BYTES_PER_ARM)
        low, high = observation_bounds(n_arms, scenario.budget)
        self.observation_space = spaces.Box(low, high, dtype=np.float32)
        self.action_space: spaces.Discrete = spaces.Discrete(n_arms)
        self.observations = np.zeros((rows, low.size), np.float32)
        self.rejected = np.zeros((rows, n_arms), np.bool_)
        self.ledgers = Ledger.allocate(rows, n_arms, assumptions, scenario.fdr)
        self.evidence = make_evidence(evidence).build(assumptions, scenario.fdr, rows * n_arms)
        reward = reward if isinstance(reward, Reward) else Reward(**reward or {})
        self.weights = reward.weights(scenario.budget)
        self.rng: np.random.Generator | None = None
        self._instances = Instances.blank(rows, n_arms)
        self._attacks = CustomAttacks(scenario, self._instances, side_by_side=True)
        self._best = np.zeros(rows)

    def use_generator(self, rng: np.random.Generator) -> None:
        """Take all randomness from `rng`, dropping whatever was drawn ahead from another."""
        self.rng = rng
        self._dealt = self._drawn = 0
        self.dynamics = Dynamics(
            Bandit.of(self.scenario, self._instances, rng, self._attacks),
            self.ledgers,
            self.evidence,
            getattr(self.evidence, "state", np.zeros((self.rejected.size, 0))),
            self.weights,
            self.observations,
            self.rejected,
            self._best,
            self.scenario.assumptions.epsilon,
        )

    def fork(self, rng: np.random.Generator) -> "Episodes":
        """The same episodes, for restarting and stepping some of them with another generator."""
        fork = object.__new__(Episodes)
        vars(fork).update(vars(self))
        fork.use_generator(rng)
        return fork

    def restart(self, rows: Ints) -> None:
        assert self.rng is not None
        if self._dealt + rows.size > self._drawn:
            # Few at first, since a user may seed every episode and so drop the rest.
            ahead = min(2 * self._drawn, _ARMS_DRAWN_AHEAD // self.scenario.n_arms)
            drawn = max(rows.size, ahead)
            spare = draw_instances(self.scenario, self.rng, drawn)
            restart = bind(Dynamics.restart, self.dynamics, spare)
            self._restart, self._dealt, self._drawn = restart, 0, drawn
        if rows.size:
            self._attacks.forget(rows)
            self._restart(rows, self._dealt)
            self._dealt += rows.size

    def action_masks(self) -> Bools:
        """The arms worth pulling: those not rejected, or all of them if none is left."""
        return ~self.rejected | self.rejected.all(axis=1, keepdims=True)
