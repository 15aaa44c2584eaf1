"""A round as a choice of the same size for any K: how much to favour each bin of ranked arms."""

from typing import Any

import numpy as np

from ..checks import check_whole
from ..jit import Ints, bind
from ..jit.state import Stateful
from .inputs import ARM_INPUTS, PER_SLOT, Snapshot
from .ledger import Ledger
from .observation import Flat
from .shortlist import MAX_SLOTS

NATS_A_UNIT = 4.0  # of the action, so that one arm can get 3,000 times as much as another
_NARROWING = 3  # the first j of n bins hold (j/n)³ of the arms


class Bins(Stateful):
    """The open arms, ranked by their t statistic and cut into bins, narrowest at the top."""

    def __init__(self, ledger: Ledger, snapshots: Snapshot, count: int) -> None:
        """`ledger` is one trial's, with or without a trial axis."""
        self.ledger, self.snapshots = ledger, snapshots
        self.count = check_whole("bins", count, 2, MAX_SLOTS)

    def observe(self, batch: int) -> Flat:
        """Rank the arms for a round of `batch` pulls. A bin shows the mean of its arms' inputs."""
        ledger = self.ledger.row(0) if self.ledger.arms.ndim > 1 else self.ledger
        rejected = ledger.arms["rejected"]
        table, standings = (
            np.zeros((rejected.size, len(ARM_INPUTS)), np.float32),
            np.zeros(rejected.size),
        )
        bind(_survey, self.snapshots, ledger, table, standings)(batch)
        arms = np.flatnonzero(~rejected | rejected.all())
        self.ranked = arms[np.argsort(-standings[arms], kind="stable")]
        steps = np.arange(self.count + 1)
        spare = max(arms.size - self.count, 0) * (steps / self.count) ** _NARROWING
        edges = np.minimum(steps + spare.round().astype(np.int64), arms.size)
        self.sizes = np.diff(edges)
        filled = np.flatnonzero(self.sizes)
        sums = np.add.reduceat(table[self.ranked], edges[filled], dtype=np.float64)
        slots = np.zeros((self.count, PER_SLOT), np.float32)
        slots[filled, :-1], slots[filled, -1] = sums / self.sizes[filled, None], 1.0
        return np.append(slots, self.snapshots.context)

    def share(self, action: Any, batch: int) -> Ints:
        """The round's pulls. Each arm's number is in proportion to exp(4 × its bin's action)."""
        favour = np.asarray(action)
        if (
            favour.shape != (self.count,)
            or favour.dtype.kind not in "fiu"
            or np.isnan(favour).any()
        ):
            raise ValueError(f"the action must be {self.count} numbers, not {action!r:.200}")
        weights = np.exp(NATS_A_UNIT * favour.astype(np.float64).clip(-1, 1))
        running = np.repeat(weights, self.sizes).cumsum()
        ends = (batch * running / running[-1]).round().astype(np.int64)
        return np.repeat(self.ranked, np.diff(ends, prepend=0))


def _survey(snapshots: Snapshot, ledger: Ledger, table: Any, standings: Any, batch: int) -> None:
    snapshot = snapshots.row(0)
    if ledger.tally[0].pulls == 0:
        snapshot.restart()
    snapshot.take(ledger, batch)
    snapshot.describe_all(ledger, table)
    for arm in range(standings.size):
        standings[arm] = snapshot.standing(ledger, arm)
