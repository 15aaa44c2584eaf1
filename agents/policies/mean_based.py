"""Algorithm 1 of Zhou and Liu (2026)."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.checks import check_memory
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.policy import PolicyKernel
from bmt_gym.jit import Ints, Records, records, struct
from bmt_gym.settings import unknown

from ..index import URGENT, IndexPolicy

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


class MeanBased(IndexPolicy):
    """The unrejected arm with the largest trimmed mean plus a bonus (Zhou and Liu, Algorithm 1).

    Args:
        trim: The share cut from each tail, up to the median. By default 2ε; "printed" is the
            paper's ε/2, which lets one-sided outliers through.
        schedule: "single" pulls one at a time, with a bonus of 2σ/√n. "printed" pulls an arm up to
            ⌈4s log(Kπ²s²/3δ) / ε²⌉ times in its stage s, with a bonus of σε / ((1 − ε)√(2s)).
        bonus: In place of the 2 in 2σ/√n.
    """

    def __init__(
        self,
        trim: float | Literal["printed"] | None = None,
        schedule: Literal["single", "printed"] = "single",
        bonus: float = 2.0,
    ) -> None:
        if not 0 <= bonus < math.inf:
            raise ValueError(f"bonus must be finite and at least 0, not {bonus!r}")
        if trim not in (None, "printed") and not (
            isinstance(trim, int | float) and 0 <= trim <= 0.5
        ):
            raise ValueError(f'trim must be from 0 to 0.5, or "printed", not {trim!r}')
        if schedule not in ("single", "printed"):
            raise unknown("schedule", schedule, ("single", "printed"))
        self.trim, self.schedule, self.bonus = trim, schedule, float(bonus)

    def index(self, view: View) -> "_TrimmedIndex":
        epsilon, staged = view.assumptions.epsilon, self.schedule == "printed"
        if staged and epsilon == 0:
            raise ValueError("the printed schedule is infinite when epsilon is 0")
        named: dict[Any, float] = {None: 2 * epsilon, "printed": epsilon / 2}
        means = TrimmedMeans.of(view.n_arms, float(named.get(self.trim, self.trim)))  # type: ignore[arg-type]
        stages = np.zeros(view.n_arms if staged else 0, np.int64)
        union = view.n_arms * math.pi**2 / (3 * view.fdr)
        return _TrimmedIndex(means, stages, epsilon, union, self.bonus)

    def reserve(self, kernel: Any, samples: int) -> PolicyKernel:
        means = TrimmedMeans.with_room(kernel.scorer.means, samples)
        if means is kernel.scorer.means:
            return kernel
        return kernel._replace(scorer=kernel.scorer._replace(means=means))


@struct
class TrimmedMeans(NamedTuple):
    """Running trimmed means for many arms, in amortised O(log n) a sample.

    It splits each arm's samples, at each end, into two skew heaps in one shared pool of nodes.
    """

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


@struct
class _TrimmedIndex(NamedTuple):
    means: TrimmedMeans
    stages: Ints  # empty unless the schedule is the printed one
    epsilon: float
    union: float
    bonus: float

    def clear(self, ledger: Ledger) -> None:
        self.means.clear()
        for arm in range(self.stages.size):
            self.stages[arm] = 1

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        pulls = ledger.arms[arm].pulls
        self.means.add(arm, ledger.standardise(value), pulls)
        if self.stages.size and pulls > self.stage_end(self.stages[arm]):
            self.stages[arm] += 1
        return False

    def score(self, ledger: Ledger, arm: int) -> float:
        entry = ledger.arms[arm]
        planned = entry.pulls + entry.pending
        if entry.pulls == 0 or (self.stages.size and planned < self.stage_end(self.stages[arm])):
            waiting = entry.pulls == 0 and entry.pending > 0 and not self.stages.size
            return self.bonus / math.sqrt(planned) if waiting else URGENT - planned
        if self.stages.size:
            bonus = self.epsilon / ((1 - self.epsilon) * math.sqrt(2 * self.stages[arm]))
        else:
            bonus = self.bonus / math.sqrt(planned)
        # Outstanding pulls count as if they read the threshold, which spreads a batch out.
        return self.means.mean(arm, entry.pulls) * entry.pulls / planned + bonus

    def stage_end(self, stage: int) -> float:
        pulls = 4 * stage * math.log(self.union * (stage * stage)) / self.epsilon**2
        return math.ceil(pulls) if pulls < 2**53 else pulls  # `np.ceil` is slow to compile
