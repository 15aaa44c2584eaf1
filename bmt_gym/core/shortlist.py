"""A few candidate arms and a summary of the run: an observation of the same size for any K."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..checks import check_whole
from ..jit import Bools, Ints, struct
from ..jit.intrinsics import move
from ..jit.tournament import EMPTY, Top
from .inputs import GlobalInputs
from .ledger import Ledger

MAX_SLOTS = 1024


@struct
class Shortlist(NamedTuple):
    """Three quarters of the slots hold the open arms with most evidence, most first. The others
    hold the least measured of the rest. No arm is listed twice, and spare slots are empty. Any
    prior log odds from side information are added to the evidence.

    A histogram can favour an arm that neither list would show. So with histograms, half of the
    leaders' slots go to the latest arm to be pulled, and to a rota that moves on through all the
    arms at every pull. These come last, and may repeat an arm.

    A pull costs O(slots + log K), and the global inputs add O(1) on average.

    `allocate` gives the arrays a leading trial axis; the other methods act on one `row`.
    """

    candidates: Ints  # the arm that each slot of the observation shows, or `EMPTY`
    leaders: Top
    explorers: Top
    overall: GlobalInputs
    dropped: Ints  # how many of the rejected arms have left the lists

    @classmethod
    def allocate(cls, slots: int, n_arms: int, overall: GlobalInputs) -> "Shortlist":
        rows = len(overall.state)
        slots = check_whole("shortlist", slots, 2, MAX_SLOTS)
        explorers = max(slots // 4, 1)
        leaders = math.ceil((slots - explorers) / (2 if overall.histograms.counts.size else 1))
        return cls(
            np.zeros((rows, slots), np.int64),
            Top.allocate(rows, leaders, n_arms),
            Top.allocate(rows, explorers, n_arms),
            overall,
            np.zeros((rows, 1), np.int64),
        )

    def row(self, row: int) -> "Shortlist":
        lists = self.leaders.row(row), self.explorers.row(row)
        return Shortlist(self.candidates[row], *lists, self.overall.row(row), self.dropped[row])

    def masks(self) -> Bools:
        """For every row, the slots that are filled, or all if none is."""
        filled = self.candidates != EMPTY
        return filled | ~filled[:, :1]

    def arm(self, slot: int) -> int:
        """An empty slot stands for the first, and that for arm 0 once every arm is rejected."""
        arm = self.candidates[slot]
        return int(arm if arm != EMPTY else max(self.candidates[0], 0))

    def start(self, ledger: Ledger, flat: Any) -> None:
        self.overall.take(ledger, 1)
        self.fill(ledger)
        for slot in range(self.candidates.size):
            self.candidates[slot] = EMPTY
        self.write_all(ledger, flat)

    def fill(self, ledger: Ledger) -> None:
        for arm in range(ledger.arms.size):
            self.leaders.rest.enter(arm, self.merit(ledger, arm))
            self.explorers.rest.enter(arm, self.neglect(ledger, arm))
        self.leaders.fill()
        for arm in self.leaders.arms:
            if arm != EMPTY:
                self.explorers.rest.enter(arm, -math.inf)
        self.explorers.fill()
        self.dropped[0] = ledger.tally[0].n_rejected

    def update(self, ledger: Ledger, flat: Any, arm: Any) -> None:
        """Bring `flat` up to date, after `arm` was asked for or told."""
        latest = arm
        while True:
            self.file(ledger, flat, arm)
            if self.dropped[0] == ledger.tally[0].n_rejected:
                break
            arm = np.int64(ledger.order[self.dropped[0]])
            self.dropped[0] += 1
        if self.overall.is_stale(ledger):
            self.overall.take(ledger, 1)
            if self.overall.priors.size or ledger.is_shared:  # any arm's merit may have changed
                self.fill(ledger)
            self.write_all(ledger, flat)
        for slot in range(self.leaders.arms.size + self.explorers.arms.size, self.candidates.size):
            self.candidates[slot] = latest
            self.write(ledger, flat, slot)

    def merit(self, ledger: Ledger, arm: int) -> float:
        entry = ledger.arms[arm]
        return -math.inf if entry.rejected else max(entry.log_e, -1e300) + self.overall.prior(arm)

    def neglect(self, ledger: Ledger, arm: int) -> float:
        entry = ledger.arms[arm]
        return -math.inf if entry.rejected else -float(entry.pulls + entry.pending)

    def file(self, ledger: Ledger, flat: Any, arm: Any) -> None:
        other, vacated, filled = self.leaders.rescore(arm, self.merit(ledger, arm))
        self.shift(ledger, flat, 0, vacated, filled)
        leader = EMPTY if filled == EMPTY else self.leaders.arms[filled]
        for turn in range(1 + (other != EMPTY)):
            moved = other if turn else arm
            score = -math.inf if moved == leader else self.neglect(ledger, moved)
            _, vacated, filled = self.explorers.rescore(moved, score)
            self.shift(ledger, flat, self.leaders.arms.size, vacated, filled)

    def shift(self, ledger: Ledger, flat: Any, first: int, vacated: int, filled: int) -> None:
        """Follow a change in the list that begins at slot `first`. One arm is described anew."""
        if filled == EMPTY:
            return
        low, rises, count = first + min(vacated, filled), filled < vacated, abs(filled - vacated)
        to, start = low + rises, low + 1 - rises
        move(self.candidates, to, self.candidates, start, count)
        width = self.overall.per_slot
        move(flat, width * to, flat, width * start, width * count)
        self.write(ledger, flat, first + filled)

    def listed(self, ledger: Ledger, slot: int) -> int:
        leaders, explorers = self.leaders.arms, self.explorers.arms
        ranked = leaders.size + explorers.size
        if slot < ranked:
            return leaders[slot] if slot < leaders.size else explorers[slot - leaders.size]
        turn = ledger.tally[0].pulls * (self.candidates.size - ranked - 1) + slot - ranked
        arm = self.candidates[slot] if slot == ranked else turn % ledger.arms.size
        return EMPTY if arm == EMPTY or ledger.arms[arm].rejected else arm

    def write_all(self, ledger: Ledger, flat: Any) -> None:
        for slot in range(self.candidates.size):
            self.write(ledger, flat, slot)
        self.overall.write_context(flat)

    def write(self, ledger: Ledger, flat: Any, slot: int) -> None:
        self.candidates[slot] = arm = self.listed(ledger, slot)
        width = self.overall.per_slot
        inputs = flat[width * slot :]
        if arm == EMPTY:
            for place in range(width):
                inputs[place] = 0.0
        else:
            self.overall.describe(ledger, arm, inputs)
            inputs[width - 1] = 1.0
