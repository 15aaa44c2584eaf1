"""e-BH kept up to date as one e-value changes at a time, in O(log K) a change."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..jit import Records, records, struct
from ..jit.intrinsics import scattered_zeros
from .ebh import log_critical_value, smallest_set_size

NOBODY = -1
_ENTRY = records(rank=np.int32, before=np.int32, after=np.int32)
_NODE = records(total=np.int32, surplus=np.int32)


@struct
class StepUp(NamedTuple):
    """Files each arm under its rank: the size of the smallest rejection set it may belong to.

    e-BH rejects the arms of rank at most k, for the largest k that has k such arms. A binary tree
    over the ranks finds that k. Each node holds the number of arms in its span, and its `surplus`:
    the most by which the arms in a prefix of the span outnumber the prefix's ranks, plus one.
    Arms of equal rank form a linked list. Rank 0 means too little evidence to be filed at all.
    """

    entries: Records
    heads: NDArray[np.int32]
    tree: Records
    log_critical: float

    @classmethod
    def allocate(cls, rows: int, n_arms: int, fdr: float) -> "StepUp":
        leaves = 1 << (n_arms - 1).bit_length()
        return cls(
            scattered_zeros((rows, n_arms), _ENTRY),
            np.zeros((rows, n_arms + 1), np.int32),
            scattered_zeros((rows, 2 * leaves), _NODE),
            log_critical_value(n_arms, fdr),
        )

    def row(self, row: int) -> "StepUp":
        return StepUp(self.entries[row], self.heads[row], self.tree[row], self.log_critical)

    def clear(self) -> None:
        for entry in self.entries:
            entry.rank = 0
        for rank in range(self.heads.size):
            self.heads[rank] = NOBODY
        for node in self.tree:
            node.total = node.surplus = 0

    def file(self, arm: int, log_e: float, n_rejected: int, keep_best: bool) -> bool:
        """Refile an unrejected arm, and say if it moved up. `keep_best` forbids moving down."""
        needed = smallest_set_size(log_e, self.log_critical)
        rank = max(int(needed), n_rejected + 1) if needed <= self.entries.size else 0
        old = self.entries[arm].rank
        promoted = rank > 0 and (old == 0 or rank < old)
        if promoted or (rank != old and not keep_best):
            if old > 0:
                self.unlink(arm)
            self.entries[arm].rank = rank
            if rank > 0:
                self.link(arm)
        return promoted

    def largest_set(self) -> int:
        """The number of arms that e-BH rejects."""
        if self.tree[1].surplus <= 0:
            return 0
        leaves = self.tree.size // 2
        node, width, carried = 1, leaves, 0
        while node < leaves:
            node, width = 2 * node, width // 2
            past_left = carried + self.tree[node].total - width
            if past_left + self.tree[node + 1].surplus > 0:
                node, carried = node + 1, past_left
        return node - leaves + 1

    def link(self, arm: int) -> None:
        entry = self.entries[arm]
        entry.before, entry.after = NOBODY, self.heads[entry.rank]
        if entry.after != NOBODY:
            self.entries[entry.after].before = arm
        self.heads[entry.rank] = arm
        self.recount(entry.rank, 1)

    def unlink(self, arm: int) -> None:
        entry = self.entries[arm]
        if entry.before == NOBODY:
            self.heads[entry.rank] = entry.after
        else:
            self.entries[entry.before].after = entry.after
        if entry.after != NOBODY:
            self.entries[entry.after].before = entry.before
        self.recount(entry.rank, -1)

    def recount(self, rank: int, change: int) -> None:
        node, width = self.tree.size // 2 + rank - 1, 1
        self.tree[node].total += change
        self.tree[node].surplus += change
        while node > 1:
            node //= 2
            left, right = self.tree[2 * node], self.tree[2 * node + 1]
            self.tree[node].total += change
            self.tree[node].surplus = max(left.surplus, left.total - width + right.surplus)
            width *= 2
