"""Observation encoders, which also say what an action means: every arm, or a shortlist.

An encoder has a row for each episode. Compiled code calls `start`, `learn`, `update`, `arm`
and `expect`.
"""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ..core.covariates import Covariates
from ..core.inputs import LIMIT, GlobalInputs, widths
from ..core.ledger import Ledger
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
from ..core.shortlist import Shortlist
from ..jit import Bools, Floats, Ints, struct
from ..jit.intrinsics import prefetch, scattered_zeros
from ..scenarios import Scenario


def inputs_space(size: int) -> Any:
    return spaces.Box(-LIMIT, LIMIT, (size,), np.float32)


def count_slots(observations: Any, actions: Any) -> int:
    """The number of candidates or bins that these spaces are for, or 0 if they are for neither."""
    slots = int(np.prod(actions.shape or getattr(actions, "n", 0)))
    sizes = (per_slot * slots + per_context for per_slot, per_context in map(widths, (False, True)))
    return slots if observations in map(inputs_space, sizes) else 0


@struct
class EveryArm(NamedTuple):
    observations: Flat
    rejected: Bools
    best: Floats  # the largest log e-value of an unrejected arm
    budget: int
    epsilon: float
    side_width: int

    @classmethod
    def of(cls, rows: int, scenario: Scenario) -> "EveryArm":
        width = scenario.shown_width
        return cls(
            scattered_zeros((rows, observation_size(scenario.n_arms, width)), np.float32),
            np.zeros((rows, scenario.n_arms), np.bool_),
            np.zeros(rows),
            scenario.budget,
            scenario.assumptions.epsilon,
            width,
        )

    def spaces(self, n_arms: int) -> tuple[Any, Any]:
        bounds = observation_bounds(n_arms, self.budget, self.side_width)
        return spaces.Box(*bounds, dtype=np.float32), spaces.Discrete(n_arms)

    def info(self) -> tuple[str, Any]:
        return "rejected", self.rejected

    def masks(self) -> Bools:
        return ~self.rejected | self.rejected.all(axis=1, keepdims=True)

    def show_side(self, rows: Ints, sides: Covariates) -> None:
        self.observations[rows, PER_ARM * self.rejected.shape[1] : -PER_RUN] = side_entries(sides)

    def start(self, row: int, ledger: Ledger) -> None:
        remaining = self.budget - ledger.tally[0].spent
        self.best[row] = write_all(ledger, self.observations[row], remaining, self.epsilon)
        for arm in range(ledger.arms.size):
            self.rejected[row, arm] = ledger.arms[arm].rejected

    def learn(self, row: int, ledger: Ledger, arm: int, value: float) -> None:
        pass

    def update(self, row: int, ledger: Ledger, arm: int, old_log_e: float, found: Any) -> None:
        entry, flat = ledger.arms[arm], self.observations[row]
        write_arm(ledger, flat, arm)
        for new in found:
            write_arm(ledger, flat, new)
            self.rejected[row, new] = True
        if found.size or (not entry.rejected and max(old_log_e, entry.log_e) >= self.best[row]):
            leads = not found.size and entry.log_e >= old_log_e
            self.best[row] = entry.log_e if leads else best_unrejected(ledger)
            write_standing(ledger, flat, self.best[row])
        flat[REMAINING] = max(self.budget - ledger.tally[0].spent, 0.0)

    def arm(self, row: int, action: int) -> int:
        return action

    def expect(self, row: int, arm: int, later_row: int) -> None:
        prefetch(self.observations, row * self.observations.shape[1] + PER_ARM * arm, 1)


@struct
class Candidates(NamedTuple):
    observations: Flat
    shortlists: Shortlist

    @classmethod
    def of(
        cls, ledgers: Ledger, sides: Covariates, scenario: Scenario, slots: int, histograms: bool
    ) -> "Candidates":
        terms = scenario.assumptions.epsilon, scenario.budget, histograms
        overall = GlobalInputs.allocate(ledgers, sides, *terms)
        shortlists = Shortlist.allocate(slots, scenario.n_arms, overall)
        return cls(
            scattered_zeros((len(ledgers.arms), overall.size(slots)), np.float32), shortlists
        )

    def spaces(self, n_arms: int) -> tuple[Any, Any]:
        slots = self.shortlists.candidates.shape[1]
        return inputs_space(self.observations.shape[1]), spaces.Discrete(slots)

    def info(self) -> tuple[str, Any]:
        return "candidates", self.shortlists.candidates

    def masks(self) -> Bools:
        return self.shortlists.masks()

    def show_side(self, rows: Ints, sides: Covariates) -> None:
        pass

    def start(self, row: int, ledger: Ledger) -> None:
        self.shortlists.overall.row(row).restart()
        self.shortlists.row(row).start(ledger, self.observations[row])

    def learn(self, row: int, ledger: Ledger, arm: int, value: float) -> None:
        self.shortlists.overall.row(row).learn(ledger, arm, value)

    def update(self, row: int, ledger: Ledger, arm: int, old_log_e: float, found: Any) -> None:
        self.shortlists.row(row).update(ledger, self.observations[row], arm)

    def arm(self, row: int, action: int) -> int:
        return self.shortlists.row(row).arm(action)

    def expect(self, row: int, arm: int, later_row: int) -> None:
        """The candidates of `later_row` are wanted first, to tell which arm to expect there."""
        candidates = self.shortlists.candidates
        prefetch(candidates, later_row * candidates.shape[1], 3)
        self.shortlists.leaders.expect(row, arm)
        self.shortlists.explorers.expect(row, arm)
