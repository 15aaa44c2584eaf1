"""Choices of the same size for any K: a pull from a few candidates, or a round by bins of arms."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..checks import check_whole
from ..jit import Bools, Floats, Ints, bind, struct
from ..jit.intrinsics import clamp, move
from ..jit.state import Stateful
from ..jit.top import EMPTY, Top
from .inputs import PER_CONTEXT, PER_SLOT, GlobalInputs, inputs_size
from .ledger import Ledger
from .observation import Flat

MAX_SLOTS = 1024


@struct
class Shortlist(NamedTuple):
    """Three quarters of the slots hold the open arms with most evidence, most first. The others
    hold the least measured of the rest. No arm is listed twice, and spare slots are empty. Any
    prior log odds from side information are added to the evidence.

    A pull costs O(slots + log K), and the snapshot adds O(1) on average.

    `allocate` gives the arrays a leading trial axis; the other methods act on one `row`.
    """

    candidates: Ints  # the arm that each slot of the observation shows, or `EMPTY`
    leaders: Top
    explorers: Top
    snapshot: GlobalInputs
    dropped: Ints  # how many of the rejected arms have left the lists

    @classmethod
    def allocate(cls, slots: int, n_arms: int, snapshot: GlobalInputs) -> "Shortlist":
        rows = len(snapshot.state)
        slots = check_whole("shortlist", slots, 2, MAX_SLOTS)
        explorers = max(slots // 4, 1)
        return cls(
            np.zeros((rows, slots), np.int64),
            Top.allocate(rows, slots - explorers, n_arms),
            Top.allocate(rows, explorers, n_arms),
            snapshot,
            np.zeros((rows, 1), np.int64),
        )

    def row(self, row: int) -> "Shortlist":
        lists = self.leaders.row(row), self.explorers.row(row)
        return Shortlist(self.candidates[row], *lists, self.snapshot.row(row), self.dropped[row])

    def masks(self) -> Bools:
        """For every row, the slots that are filled, or all if none is."""
        filled = self.candidates != EMPTY
        return filled | ~filled[:, :1]

    def arm(self, slot: int) -> int:
        """An empty slot stands for the first, and that for arm 0 once every arm is rejected."""
        arm = self.candidates[slot]
        return int(arm if arm != EMPTY else max(self.candidates[0], 0))

    def start(self, ledger: Ledger, flat: Any) -> None:
        self.snapshot.restart()
        self.snapshot.take(ledger, 1)
        self.fill(ledger)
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
        while True:
            self.file(ledger, flat, arm)
            if self.dropped[0] == ledger.tally[0].n_rejected:
                break
            arm = np.int64(ledger.order[self.dropped[0]])
            self.dropped[0] += 1
        if self.snapshot.is_stale(ledger):
            self.snapshot.take(ledger, 1)
            if self.snapshot.priors.size:
                self.fill(ledger)
            self.write_all(ledger, flat)

    def merit(self, ledger: Ledger, arm: int) -> float:
        entry = ledger.arms[arm]
        return -math.inf if entry.rejected else max(entry.log_e, -1e300) + self.snapshot.prior(arm)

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
        move(flat, PER_SLOT * to, flat, PER_SLOT * start, PER_SLOT * count)
        self.write(ledger, flat, first + filled)

    def listed(self, slot: int) -> int:
        leaders = self.leaders.arms
        return leaders[slot] if slot < leaders.size else self.explorers.arms[slot - leaders.size]

    def write_all(self, ledger: Ledger, flat: Any) -> None:
        for slot in range(self.candidates.size):
            self.write(ledger, flat, slot)
        for place in range(PER_CONTEXT):
            flat[place - PER_CONTEXT] = self.snapshot.context[place]

    def write(self, ledger: Ledger, flat: Any, slot: int) -> None:
        self.candidates[slot] = arm = self.listed(slot)
        inputs = flat[PER_SLOT * slot :]
        if arm == EMPTY:
            for place in range(PER_SLOT):
                inputs[place] = 0.0
        else:
            self.snapshot.describe(ledger, arm, inputs)
            inputs[PER_SLOT - 1] = 1.0


NATS_A_UNIT = 4.0  # of the action, so that one arm can get 3,000 times as much as another
_CLOSED = -1
_NARROWING = 3.0  # the first j of n bins hold (j/n)³ of the arms


class Bins(Stateful):
    """The open arms, ranked by their t statistic and cut into bins, narrowest at the top."""

    def __init__(self, ledger: Ledger, snapshots: GlobalInputs, count: int) -> None:
        """`ledger` is one trial's, with or without a trial axis."""
        self.ledger, self.snapshots = ledger, snapshots
        self.count = count = check_whole("bins", count, 2, MAX_SLOTS)
        n_arms = ledger.arms.size
        self.ranking = _Ranking(
            np.zeros(n_arms),
            np.zeros(n_arms, np.int64),
            np.zeros(n_arms, np.int16),
            np.zeros(count + 1, np.int64),
            np.zeros((count, PER_SLOT - 1)),
        )

    def observe(self, batch: int) -> Flat:
        """Rank the arms for a round of `batch` pulls. A bin shows the mean of its arms' inputs."""
        survey, describe, _ = self._kernels
        n_open = survey(batch)
        self.ranking.ranked[:] = self.ranking.keys.argsort(kind="stable")
        flat = np.zeros(inputs_size(self.count), np.float32)
        describe(n_open, flat)
        return flat

    def share(self, action: Any, batch: int) -> Ints:
        """The round's pulls. Each arm's number is in proportion to exp(4 × its bin's action)."""
        favour = np.asarray(action)
        if (
            favour.shape != (self.count,)
            or favour.dtype.kind not in "fiu"
            or np.isnan(favour).any()
        ):
            raise ValueError(f"the action must be {self.count} numbers, not {action!r:.200}")
        arms = np.zeros(batch, np.int64)
        self._kernels[2](favour.astype(np.float64), arms)
        return arms

    @cached_property
    def _kernels(self) -> tuple[Any, Any, Any]:
        ledger = self.ledger.row(0) if self.ledger.arms.ndim > 1 else self.ledger
        state = self.ranking, self.snapshots.row(0), ledger
        return (
            bind(_Ranking.survey, *state),
            bind(_Ranking.describe, *state),
            bind(_Ranking.share, self.ranking),
        )

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_kernels", None)  # they hold views, which would come back as copies
        return state


@struct
class _Ranking(NamedTuple):
    keys: Floats  # by arm; the best sorts first, and the closed last
    ranked: Ints
    bins: Any  # by arm; `_CLOSED` if it is in none
    edges: Ints  # of the bins, in `ranked`
    sums: Floats  # of each bin's inputs

    def survey(self, snapshot: GlobalInputs, ledger: Ledger, batch: int) -> int:
        """Set `keys`, and return the number of open arms. If none is, all count as open."""
        if ledger.tally[0].pulls == 0:
            snapshot.restart()
        snapshot.take(ledger, batch)
        n_open = ledger.arms.size - ledger.tally[0].n_rejected
        for arm in range(ledger.arms.size):
            is_closed = n_open > 0 and ledger.arms[arm].rejected
            self.keys[arm] = math.inf if is_closed else -snapshot.standing(ledger, arm)
            self.bins[arm] = _CLOSED
        return n_open or ledger.arms.size

    def describe(self, snapshot: GlobalInputs, ledger: Ledger, n_open: int, flat: Flat) -> None:
        count = len(self.sums)
        for slot in range(count):
            spare = max(n_open - count, 0) * ((slot + 1) / count) ** _NARROWING
            self.edges[slot + 1] = min(slot + 1 + round(spare), n_open)
            for place in range(self.edges[slot], self.edges[slot + 1]):
                self.bins[self.ranked[place]] = slot
            for part in range(PER_SLOT - 1):
                self.sums[slot, part] = 0.0
        for arm in range(ledger.arms.size):
            if self.bins[arm] != _CLOSED:
                snapshot.describe(ledger, arm, flat)  # into the first slot, for now
                for part in range(PER_SLOT - 1):
                    self.sums[self.bins[arm], part] += flat[part]
        for slot in range(min(count, n_open)):
            size = self.edges[slot + 1] - self.edges[slot]
            for part in range(PER_SLOT - 1):
                flat[PER_SLOT * slot + part] = self.sums[slot, part] / size
            flat[PER_SLOT * (slot + 1) - 1] = 1.0
        for part in range(PER_CONTEXT):
            flat[part - PER_CONTEXT] = snapshot.context[part]

    def share(self, favour: Floats, arms: Ints) -> None:
        """Each arm's pulls end where its part of the running weight does. `favour` is used up."""
        total = running = 0.0
        for slot in range(favour.size):
            favour[slot] = math.exp(NATS_A_UNIT * clamp(favour[slot], -1.0, 1.0))
            for _ in range(self.edges[slot], self.edges[slot + 1]):
                total += favour[slot]
        given = 0
        for slot in range(favour.size):
            for place in range(self.edges[slot], self.edges[slot + 1]):
                running += favour[slot]
                end = round(arms.size * running / total)
                while given < end:
                    arms[given] = self.ranked[place]
                    given += 1
