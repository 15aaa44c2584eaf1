"""A round as a choice of the same size for any K: how much to favour each bin of ranked arms."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..checks import check_whole
from ..jit import Floats, Ints, struct
from ..jit.intrinsics import clamp
from .inputs import GlobalInputs
from .ledger import Ledger
from .observation import Flat
from .shortlist import MAX_SLOTS

NATS_A_UNIT = 4.0  # of the action, so that one arm can get 3,000 times as much as another
_CLOSED = -1
_NARROWING = 3.0  # the first j of n bins hold (j/n)³ of the arms


@struct
class Bins(NamedTuple):
    """The open arms, ranked by their t statistic and cut into bins, narrowest at the top."""

    keys: Floats  # by arm; the best sorts first, and the closed last
    ranked: Ints  # Python sorts them, between `survey` and `describe`
    bins: Any  # by arm; `_CLOSED` if it is in none
    edges: Ints  # of the bins, in `ranked`
    sums: Floats  # of each bin's inputs

    @classmethod
    def of(cls, count: int, ranked: Ints, overall: GlobalInputs) -> "Bins":
        count = check_whole("bins", count, 2, MAX_SLOTS)
        by_arm = np.zeros(ranked.size), ranked, np.zeros(ranked.size, np.int16)
        return cls(*by_arm, np.zeros(count + 1, np.int64), np.zeros((count, overall.per_slot - 1)))

    def survey(self, overall: GlobalInputs, ledger: Ledger, batch: int) -> int:
        """Set `keys`, and return the number of open arms. If none is, all count as open."""
        overall.row(0).take(ledger, batch)
        n_open = 0
        for entry in ledger.arms:
            n_open += not entry.rejected
        for arm in range(ledger.arms.size):
            is_closed = n_open > 0 and ledger.arms[arm].rejected
            self.keys[arm] = math.inf if is_closed else -overall.row(0).standing(ledger, arm)
            self.bins[arm] = _CLOSED
        return n_open or ledger.arms.size

    def describe(self, overall: GlobalInputs, ledger: Ledger, n_open: int, flat: Flat) -> None:
        """A bin shows the mean of its arms' inputs."""
        (count, n_inputs), width = self.sums.shape, overall.per_slot
        for slot in range(count):
            spare = max(n_open - count, 0) * ((slot + 1) / count) ** _NARROWING
            self.edges[slot + 1] = min(slot + 1 + round(spare), n_open)
            for place in range(self.edges[slot], self.edges[slot + 1]):
                self.bins[self.ranked[place]] = slot
            for part in range(n_inputs):
                self.sums[slot, part] = 0.0
        for arm in range(ledger.arms.size):
            if self.bins[arm] != _CLOSED:
                overall.row(0).describe(ledger, arm, flat)  # into the first slot, for now
                for part in range(n_inputs):
                    self.sums[self.bins[arm], part] += flat[part]
        for slot in range(min(count, n_open)):
            size = self.edges[slot + 1] - self.edges[slot]
            for part in range(n_inputs):
                flat[width * slot + part] = self.sums[slot, part] / size
            flat[width * (slot + 1) - 1] = 1.0
        overall.row(0).write_context(flat)

    def share(self, ends: Ints, favour: Floats, batch: int) -> None:
        """Each ranked arm's pulls end where its part of the running weight does.

        Its weight is exp(4 × its bin's `favour`), which is used up.
        """
        total = running = 0.0
        for slot in range(favour.size):
            favour[slot] = math.exp(NATS_A_UNIT * clamp(favour[slot], -1.0, 1.0))
            for _ in range(self.edges[slot], self.edges[slot + 1]):
                total += favour[slot]
        for slot in range(favour.size):
            for place in range(self.edges[slot], self.edges[slot + 1]):
                running += favour[slot]
                ends[place] = round(batch * running / total)
