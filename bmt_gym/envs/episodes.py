"""The dynamics of a batch of episodes. The single environment is a batch of one."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium.utils import seeding

from ..checks import check_memory
from ..core.covariates import Covariates
from ..core.ledger import BYTES_PER_ARM, Ledger
from ..core.observation import Flat, observe
from ..core.policy import View
from ..evidence import EvidenceKernel, make_evidence
from ..evidence.directions import BySide, build_directed
from ..jit import Bools, Floats, Ints, Records, bind, struct
from ..jit.intrinsics import move, prefetch
from ..jit.state import Stateful
from ..scenarios import Scenario, load_scenario
from ..scenarios.bandit import Bandit
from ..scenarios.instances import Instances, draw_instances
from ..scenarios.loading import Source
from .encoders import Candidates, EveryArm
from .render import new_metadata, render
from .reward import DENSE, Reward, Weights
from .seeded import Seeded

_ARMS_DRAWN_AHEAD = 16_384
_LOOK_AHEAD = 5
_ONLY_ROW = np.zeros(1, np.int64)


@struct
class Dynamics(NamedTuple):
    """Everything that a step reads or writes, with a row for each episode."""

    bandits: Any  # a `Bandit`
    ledgers: Ledger
    evidence: EvidenceKernel
    evidence_state: Floats
    weights: Weights
    encoder: Any  # `EveryArm` or `Candidates`

    def restart(self, arms: Records, classes: Records, rows: Ints, first_spare: int) -> None:
        for place, row in enumerate(rows):
            ledger = self.ledgers.row(row)
            ledger.restart(self.evidence)
            for arm in range(ledger.arms.size):
                self.bandits.arms[row, arm] = arms[first_spare + place, arm]
            for side in range(2):
                self.bandits.classes[row, side] = classes[first_spare + place, side]
            self.encoder.start(row, ledger)

    def pull(
        self, bandit: Bandit, ledger: Ledger, arm: int, looks: bool
    ) -> tuple[float, float, Any]:
        """Returns the sample, the reward, and the arms newly rejected: none unless it `looks`."""
        old_tpr, old_fdp, old_log_e = bandit.tpr(), bandit.fdp(), ledger.arms[arm].log_e
        value = bandit.pull(arm)
        ledger.record(self.evidence, arm, value)
        found = bandit.settle(ledger)[0] if looks else ledger.order[:0]
        reward = self.weights.earned(
            bandit.tpr() - old_tpr, bandit.fdp() - old_fdp, ledger.cost(arm)
        )
        if self.weights.guides:
            reward += self.weights.guidance(bandit, ledger, arm, old_log_e, found)
        return value, reward, found

    def step(self, row: int, action: int) -> tuple[float, float, float, float, bool]:
        """Pull an arm. Returns the sample, the reward, the TPR, the FDP and whether it is over."""
        bandit, ledger = self.bandits.row(row), self.ledgers.row(row)
        arm = max(self.encoder.arm(row, action), 0)  # spares each index its test for a negative
        old_log_e = ledger.arms[arm].log_e
        value, reward, found = self.pull(bandit, ledger, arm, True)
        self.encoder.update(row, ledger, arm, old_log_e, found)
        return value, reward, bandit.tpr(), bandit.fdp(), bandit.finished(ledger.tally[0].spent)

    def expect(self, row: int, action: int) -> None:
        """Fetch what a step will touch: many episodes do not fit in the processor's cache."""
        arm = self.encoder.arm(row, action)
        slot = row * self.ledgers.arms.shape[1] + arm
        prefetch(self.bandits.arms, slot, 2)
        prefetch(self.ledgers.arms, slot, 2)
        prefetch(self.evidence_state, slot * self.evidence_state.shape[1], 3)
        self.encoder.expect(row, arm, row + _LOOK_AHEAD)

    def step_all(
        self,
        actions: Ints,
        skip: Bools,
        values: Floats,
        rewards: Floats,
        tprs: Floats,
        fdps: Floats,
        over: Bools,
        seen: Flat,
    ) -> int:
        """Step every row that is not skipped. Returns the number of episodes that ended.

        Unless `seen` is empty, each observation is copied to it while still in the cache.
        """
        ended, width = 0, seen.size // actions.size
        for row in range(actions.size):
            if row + _LOOK_AHEAD < actions.size:
                self.expect(row + _LOOK_AHEAD, actions[row + _LOOK_AHEAD])
            if not skip[row]:
                values[row], rewards[row], tprs[row], fdps[row], over[row] = self.step(
                    row, actions[row]
                )
                ended += over[row]
            move(seen, row * width, self.encoder.observations, row * width, width)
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
            self._sides = spare.side if spare.side.width else None
        if rows.size:
            for row in rows if self.instances.histories else ():
                self.instances.histories.pop(row, None)
            if self._sides:
                sides = self._sides.take(slice(self._dealt, self._dealt + rows.size))
                self.instances.side.put(rows, sides)
                self.dynamics.encoder.show_side(rows, sides)
            if self.dynamics.ledgers.is_shared:
                self.dynamics.ledgers.seed(self.rng, rows)
            self._restart(rows, self._dealt)
            self._dealt += rows.size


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
        shortlist: int | None = None,
    ) -> None:
        super().__init__(render_mode, Scenario, changes)
        scenario = load_scenario(scenario, **changes).without_blocks("an environment")
        self.scenario = self._scenario = scenario.without_control("an environment")
        n_arms, assumptions = scenario.n_arms, scenario.assumptions
        check_memory(f"{rows:,} × {n_arms:,} arms", 2 * rows * n_arms * BYTES_PER_ARM)
        self.evidence, self._running = evidence, False
        self._instances = Instances.blank(scenario, rows)
        kind = make_evidence(evidence)
        ledgers = Ledger.allocate(
            rows, n_arms, assumptions, scenario.fdr, is_shared=kind.sees_all_arms()
        )._replace(costs=self.sides.costs)
        self._encoder: Any = (
            EveryArm.of(rows, scenario)
            if shortlist is None
            else Candidates.of(ledgers, self.sides, scenario, shortlist)
        )
        self._observations = self._encoder.observations
        self._listing, self._listed = self._encoder.info()
        kernel = build_directed(kind, assumptions, scenario.fdr, BySide.of(ledgers))
        if reward is None and shortlist is not None:
            reward = DENSE
        reward = reward if isinstance(reward, Reward) else Reward(**reward or {})
        self._dynamics = Dynamics(
            None,  # each dealer has its own
            ledgers,
            kernel,
            getattr(kernel, "state", np.zeros((rows * n_arms, 0))),
            reward.weights(scenario.budget),
            self._encoder,
        )

    @property
    def sides(self) -> Covariates:
        """The arms' features, groups and costs, a row for each episode. A reset rewrites it."""
        return self._instances.side

    @property
    def below(self) -> Bools:
        """By episode and arm, whether the evidence, and so any discovery, is for "below"."""
        return self._dynamics.ledgers.arms["below"].copy()

    def render(self) -> Any:
        """The e-values against the e-BH line, in the `render_mode`; None if there is none."""
        return self._render(0)

    def _render(self, row: int) -> Any:
        task, ledger = self._scenario, self._dynamics.ledgers.row(row)
        mode, view = self.render_mode, View(ledger, task.assumptions, task.fdr, task.budget)
        return mode and render(mode, observe(view), ledger.step_up.log_critical)

    def _warn_of_batches(self) -> None:
        if self._scenario.batch_size > 1 or self._scenario.delay:
            warnings.warn(
                "the scenario has a batch_size or a delay, but a step here is one pull, seen at "
                "once. Use bmt_gym/Rounds-v0 for whole batches, or give batch_size=1 and delay=0",
                stacklevel=3,
            )

    def _begin(self, seed: int | None) -> None:
        """Start a new episode, in an environment that has only one."""
        self._seed(seed)
        self._running = False  # and it stays so, if drawing the arms raises an error
        self._dealer.restart(_ONLY_ROW)
        self._running = True

    def _seed(self, seed: int | None) -> None:
        if seed is not None:
            self._np_random, self._np_random_seed = seeding.np_random(seed)
        if not hasattr(self, "_dealer") or self._dealer.rng is not self.np_random:
            self._follow_generator()
