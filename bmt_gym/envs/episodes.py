"""The dynamics of a batch of episodes. The single environment is a batch of one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding

from ..checks import check_memory
from ..core.ledger import BYTES_PER_ARM, Ledger
from ..core.observation import (
    PER_ARM,
    PER_RUN,
    REMAINING,
    Flat,
    best_unrejected,
    observation_bounds,
    observation_size,
    side_entries,
    write_all,
    write_arm,
    write_standing,
)
from ..core.side import Side
from ..evidence import EvidenceKernel, make_evidence
from ..jit import Bools, Floats, Ints, Records, bind, struct
from ..jit.intrinsics import prefetch
from ..jit.state import Stateful
from ..scenarios import load_scenario
from ..scenarios.bandit import Bandit
from ..scenarios.instances import Instances, draw_instances
from ..scenarios.loading import Source
from .render import new_metadata
from .reward import Reward, Weights
from .seeded import Seeded

_ARMS_DRAWN_AHEAD = 16_384
_LOOK_AHEAD = 5


@struct
class Dynamics(NamedTuple):
    """Everything that a step reads or writes, with a row for each episode."""

    bandits: Any  # a `Bandit`
    ledgers: Ledger
    evidence: EvidenceKernel
    evidence_state: Floats
    weights: Weights
    observations: Flat
    rejected: Bools
    best: Floats  # the largest log e-value of an unrejected arm
    epsilon: float

    def restart(self, arms: Records, classes: Records, rows: Ints, first_spare: int) -> None:
        for place, row in enumerate(rows):
            ledger = self.ledgers.row(row)
            ledger.clear()
            for arm in range(ledger.arms.size):
                self.bandits.arms[row, arm] = arms[first_spare + place, arm]
                self.rejected[row, arm] = False
            for side in range(2):
                self.bandits.classes[row, side] = classes[first_spare + place, side]
            flat = self.observations[row]
            self.best[row] = write_all(ledger, flat, self.bandits.budget, self.epsilon)

    def step(self, row: int, arm: int) -> tuple[float, float, float, float, bool]:
        """Pull an arm. Returns the sample, the reward, the TPR, the FDP and whether it is over."""
        bandit, ledger, flat = self.bandits.row(row), self.ledgers.row(row), self.observations[row]
        entry, tally = ledger.arms[arm], ledger.tally[0]
        old_tpr, old_fdp, old_log_e = bandit.tpr(), bandit.fdp(), entry.log_e
        value = bandit.pull(arm)
        ledger.record(self.evidence, arm, value)
        found, _ = bandit.settle(ledger)
        write_arm(ledger, flat, arm)
        for new in found:
            write_arm(ledger, flat, new)
            self.rejected[row, new] = True
        if found.size or (not entry.rejected and max(old_log_e, entry.log_e) >= self.best[row]):
            leads = not found.size and entry.log_e >= old_log_e
            self.best[row] = entry.log_e if leads else best_unrejected(ledger)
            write_standing(ledger, flat, self.best[row])
        flat[REMAINING] = bandit.budget - tally.pulls
        tpr, fdp = bandit.tpr(), bandit.fdp()
        reward = self.weights.earned(tpr - old_tpr, fdp - old_fdp)
        if self.weights.guides:
            reward += self.weights.guidance(bandit, ledger, arm, old_log_e, found)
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


class Dealer(Stateful):
    """Restarts and steps episodes, with all their randomness from one generator."""

    def __init__(self, env: "Episodes", rng: np.random.Generator, step: Any, *state: Any) -> None:
        self.scenario, self.instances, self.rng = env._scenario, env._instances, rng
        bandits = Bandit.of(self.scenario, self.instances, rng, at_once=True)
        self.dynamics = env._dynamics._replace(bandits=bandits)
        self.step = bind(step, self.dynamics, *state)
        self._dealt = self._drawn = 0

    def restart(self, rows: Ints) -> None:
        if self._dealt + rows.size > self._drawn:
            # Few at first, since a user may seed every episode and so drop the rest.
            size = self.scenario.n_arms * (1 + sum(self.instances.side.widths) // 8)
            ahead = min(2 * self._drawn, _ARMS_DRAWN_AHEAD // size)
            drawn = rows.size if self.scenario.bandit else max(rows.size, ahead)
            spare = draw_instances(self.scenario, self.rng, drawn)
            for row, own in zip(rows, spare.own, strict=False):  # never drawn ahead
                self.instances.own[row] = own
            restart = bind(Dynamics.restart, self.dynamics, spare.arms, spare.classes)
            self._restart, self._dealt, self._drawn = restart, 0, drawn
            self._sides = None if spare.side.is_empty else spare.side
        if rows.size:
            for row in rows if self.instances.histories else ():
                self.instances.histories.pop(row, None)
            self._restart(rows, self._dealt)
            if self._sides:
                self._show(rows, self._sides.take(slice(self._dealt, self._dealt + rows.size)))
            self._dealt += rows.size

    def _show(self, rows: Ints, sides: Side) -> None:
        self.instances.side.put(rows, sides)
        start = PER_ARM * self.scenario.n_arms
        self.dynamics.observations[rows, start:-PER_RUN] = side_entries(sides)


class Episodes(Seeded):
    """The state of `rows` episodes, on which each environment is built."""

    metadata = new_metadata()
    _dealer: Dealer

    def __init__(
        self,
        rows: int,
        scenario: Source,
        evidence: Any,
        reward: Reward | Mapping[str, float] | None,
        render_mode: str | None,
        changes: Mapping[str, Any],
    ) -> None:
        super().__init__(render_mode)
        scenario = load_scenario(scenario, **changes).without_blocks("an environment")
        self.scenario = self._scenario = scenario.without_control("an environment")
        n_arms, assumptions = scenario.n_arms, scenario.assumptions
        check_memory(f"{rows:,} × {n_arms:,} arms", 2 * rows * n_arms * BYTES_PER_ARM)
        self.evidence, self._running = evidence, False
        self._instances, width = Instances.blank(scenario, rows), sum(scenario.side_widths)
        self._observations = np.zeros((rows, observation_size(n_arms, width)), np.float32)
        self._rejected = np.zeros((rows, n_arms), np.bool_)
        kernel = make_evidence(evidence).build(assumptions, scenario.fdr, rows * n_arms)
        reward = reward if isinstance(reward, Reward) else Reward(**reward or {})
        self._dynamics = Dynamics(
            None,  # each dealer has its own
            Ledger.allocate(rows, n_arms, assumptions, scenario.fdr),
            kernel,
            getattr(kernel, "state", np.zeros((rows * n_arms, 0))),
            reward.weights(scenario.budget),
            self._observations,
            self._rejected,
            np.zeros(rows),
            assumptions.epsilon,
        )

    @property
    def sides(self) -> Side:
        """The arms' features and groups, with a row for each episode. A reset rewrites it."""
        return self._instances.side

    def _masks(self) -> Bools:
        return ~self._rejected | self._rejected.all(axis=1, keepdims=True)

    def _spaces(self, n_arms: int) -> tuple[Any, Any]:
        bounds = observation_bounds(n_arms, self._scenario.budget, sum(self.sides.widths))
        return spaces.Box(*bounds, dtype=np.float32), spaces.Discrete(n_arms)

    def _seed(self, seed: int | None) -> None:
        if seed is not None:
            self._np_random, self._np_random_seed = seeding.np_random(seed)
        if not hasattr(self, "_dealer") or self._dealer.rng is not self.np_random:
            self._follow_generator()
