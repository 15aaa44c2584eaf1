"""Running trimmed means for many arms, in amortised O(log n) a sample."""

from typing import NamedTuple

import numpy as np

from bmt_gym.checks import check_memory
from bmt_gym.jit import Ints, Records, records, struct

_EMPTY = -1
_NODE = records(key=np.float64, left=np.int64, right=np.int64)
# One end of an arm's samples. The low end holds them negated, so that both ends work alike.
_END = records(
    trimmed=np.int64,  # a heap of the most extreme samples, least extreme on top
    rest=np.int64,  # a heap of the others, negated, so most extreme on top
    n_trimmed=np.int64,
    trimmed_sum=np.float64,
    total=np.float64,
)


@struct
class TrimmedMeans(NamedTuple):
    """Splits each arm's samples, at each end, into two skew heaps in one shared pool of nodes."""

    ends: Records
    nodes: Records
    used: Ints
    share: float

    @classmethod
    def of(cls, n_arms: int, share: float) -> "TrimmedMeans":
        return cls(np.zeros((n_arms, 2), _END), np.zeros(0, _NODE), np.zeros(1, np.int64), share)

    @classmethod
    def with_room(cls, means: "TrimmedMeans", samples: int) -> "TrimmedMeans":
        if 2 * samples <= means.nodes.size:
            return means
        check_memory(f"keeping {samples:,} samples for trimmed means", 2 * samples * _NODE.itemsize)
        nodes = np.zeros(2 * samples, _NODE)
        nodes[: means.nodes.size] = means.nodes
        return means._replace(nodes=nodes)

    def clear(self) -> None:
        self.used[0] = 0
        for arm in range(len(self.ends)):
            for end in self.ends[arm]:
                end.trimmed = end.rest = _EMPTY
                end.n_trimmed = 0
                end.trimmed_sum = end.total = 0.0

    def mean(self, arm: int, count: int) -> float:
        high, low = self.ends[arm, 0], self.ends[arm, 1]
        return (high.total - high.trimmed_sum + low.trimmed_sum) / (count - 2 * high.n_trimmed)

    def add(self, arm: int, value: float, count: int) -> None:
        """Take in an arm's sample number `count`. At most, the median is all that is left."""
        if self.used[0] == self.nodes.size:
            raise MemoryError("no room was reserved for this sample")
        wanted = min(int(self.share * count), (count - 1) // 2)
        for side in range(2):
            end, key, node = self.ends[arm, side], -value if side else value, self.used[0]
            self.used[0] += 1
            end.total += key
            if end.trimmed != _EMPTY and key > self.nodes[end.trimmed].key:
                displaced = end.trimmed
                end.trimmed = self.push(self.pop(displaced), node, key)
                end.trimmed_sum += key - self.nodes[displaced].key
                node, key = displaced, self.nodes[displaced].key
            end.rest = self.push(end.rest, node, -key)
            if end.n_trimmed < wanted:
                node, key = end.rest, -self.nodes[end.rest].key
                end.rest = self.pop(node)
                end.trimmed = self.push(end.trimmed, node, key)
                end.trimmed_sum += key
                end.n_trimmed += 1

    def push(self, heap: int, node: int, key: float) -> int:
        self.nodes[node].key = key
        self.nodes[node].left = self.nodes[node].right = _EMPTY
        return self.merge(heap, node)

    def pop(self, heap: int) -> int:
        """The heap without its top node."""
        return self.merge(self.nodes[heap].left, self.nodes[heap].right)

    def merge(self, one: int, other: int) -> int:
        top = parent = _EMPTY
        while one != _EMPTY or other != _EMPTY:
            if one == _EMPTY or (other != _EMPTY and self.nodes[other].key < self.nodes[one].key):
                one, other = other, one
            if parent == _EMPTY:
                top = one
            else:
                self.nodes[parent].left = one
            if other == _EMPTY:
                break
            parent, node = one, self.nodes[one]
            one, node.right = node.right, node.left
        return top
