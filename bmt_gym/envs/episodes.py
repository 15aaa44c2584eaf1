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
from .reward import Reward, Weights, shortlist_reward
from .seeded import Seeded, warn_of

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

    def step(self, row: int, action: int) -> tuple[float, float, float, float, bool]:
        """Pull an arm. Returns the sample, the reward, the TPR, the FDP and whether it is over."""
        bandit, ledger = self.bandits.row(row), self.ledgers.row(row)
        arm = max(self.encoder.arm(row, action), 0)  # spares each index its test for a negative
        old_tpr, old_fdp, old_log_e = bandit.tpr(), bandit.fdp(), ledger.arms[arm].log_e
        value = bandit.pull(arm)
        self.encoder.learn(row, ledger, arm, ledger.record(self.evidence, arm, value))
        found = bandit.settle(ledger)[0]
        tpr, fdp = bandit.tpr(), bandit.fdp()
        reward = self.weights.earned(tpr - old_tpr, fdp - old_fdp, ledger.cost(arm))
        if self.weights.guides:
            reward += self.weights.guidance(bandit, ledger, arm, old_log_e, found)
        self.encoder.update(row, ledger, arm, old_log_e, found)
        return value, reward, tpr, fdp, bandit.finished(ledger.tally[0].spent)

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


def drawn_ahead(scenario: Scenario, last: int) -> int:
    """How many episodes to draw: few at first, since a user may seed each and drop the rest."""
    size = scenario.n_arms * (1 + sum(scenario.side_widths) // 8)
    return 1 if scenario.bandit else max(min(2 * last, _ARMS_DRAWN_AHEAD // size), 1)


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
            drawn = max(rows.size, drawn_ahead(self.scenario, self._drawn))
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


class Simulated(Seeded):
    """What every environment of a multiple test shows of its episodes."""

    metadata = new_metadata()
    _ledgers: Ledger  # with a trial axis, unless there is only one episode
    _rng: np.random.Generator | None = None  # from which they are drawn
    actions_are_arms = False  # and not the slots of a shortlist, or whole rounds

    @property
    def sides(self) -> Covariates:
        """The arms' features, groups and costs, a row for each episode. A reset rewrites it."""
        return self._sides

    @property
    def below(self) -> Bools:
        """By episode and arm, whether the evidence, and so any discovery, is for "below"."""
        return np.atleast_2d(self._ledgers.arms["below"]).copy()

    def render(self) -> Any:
        """The e-values against the e-BH line, in the `render_mode`; None if there is none."""
        return self._render(0)

    def _hold(self, rows: int, scenario: Scenario, evidence: Any) -> None:
        n_arms = scenario.n_arms
        check_memory(f"{rows:,} × {n_arms:,} arms", 2 * rows * n_arms * BYTES_PER_ARM)
        warn_of(make_evidence(evidence).objection(scenario.assumptions))
        self.scenario = self._scenario = scenario
        self.evidence, self._running = evidence, False
        self._instances = Instances.blank(scenario, rows)
        self._sides = self._instances.side

    def _render(self, row: int) -> Any:
        task, ledgers = self._scenario, self._ledgers
        ledger = ledgers.row(row) if ledgers.arms.ndim > 1 else ledgers
        mode, view = self.render_mode, View(ledger, task.assumptions, task.fdr, task.usable_budget)
        return mode and render(mode, observe(view), ledger.step_up.log_critical)

    def _seed(self, seed: int | None) -> None:
        if seed is not None:
            self._np_random, self._np_random_seed = seeding.np_random(seed)
        if self._rng is not self.np_random:
            self._follow_generator()
            self._rng = self.np_random


class Episodes(Simulated):
    """The state of `rows` episodes, in which every pull is seen at once."""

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
        histograms: bool = False,
    ) -> None:
        super().__init__(render_mode, Scenario, changes)
        self._hold(rows, scenario := load_scenario(scenario, **changes), evidence)
        if scenario.blocks or scenario.n_items or scenario.control is not None:
            raise ValueError(
                "this environment cannot measure in blocks, draw items or pull a shared control: "
                "use bmt_gym/Shortlist-v0 or bmt_gym/Rounds-v0"
            )
        if histograms and shortlist is None:
            raise ValueError("only a shortlist shows histograms: give shortlist=16 too")
        n_arms, assumptions, kind = scenario.n_arms, scenario.assumptions, make_evidence(evidence)
        self._ledgers = ledgers = Ledger.allocate(
            rows, n_arms, assumptions, scenario.fdr, is_shared=kind.sees_all_arms()
        )._replace(costs=self.sides.costs)
        self._encoder: Any = (
            EveryArm.of(rows, scenario)
            if shortlist is None
            else Candidates.of(ledgers, self.sides, scenario, shortlist, histograms)
        )
        self._observations = self._encoder.observations
        self._listing, self._listed = self._encoder.info()
        kernel = build_directed(kind, assumptions, scenario.fdr, BySide.of(ledgers))
        self._dynamics = Dynamics(
            None,  # each dealer has its own
            ledgers,
            kernel,
            getattr(kernel, "state", np.zeros((rows * n_arms, 0))),
            Reward.of(reward, shortlist and shortlist_reward(histograms)).weights(scenario.budget),
            self._encoder,
        )

    def _warn_of_batches(self) -> None:
        if self._scenario.batch_size > 1 or self._scenario.delay:
            warnings.warn(
                "the scenario has a batch_size or a delay, but a step here is one pull, seen at "
                "once. Use bmt_gym/Rounds-v0 or bmt_gym/Shortlist-v0, or give batch_size=1 and "
                "delay=0",
                stacklevel=3,
            )

    def _begin(self, seed: int | None) -> None:
        """Start a new episode, in an environment that has only one."""
        self._seed(seed)
        self._running = False  # and it stays so, if drawing the arms raises an error
        self._dealer.restart(_ONLY_ROW)
        self._running = True
