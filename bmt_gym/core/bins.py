"""A round as a choice of the same size for any K: how much to favour each bin of ranked arms."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..checks import check_whole
from ..jit import Floats, Ints, bind, struct
from ..jit.intrinsics import clamp
from ..jit.state import Stateful
from .inputs import PER_CONTEXT, PER_SLOT, GlobalInputs, inputs_size
from .ledger import Ledger
from .observation import Flat
from .shortlist import MAX_SLOTS

NATS_A_UNIT = 4.0  # of the action, so that one arm can get 3,000 times as much as another
_CLOSED = -1
_NARROWING = 3.0  # the first j of n bins hold (j/n)³ of the arms


class Bins(Stateful):
    """The open arms, ranked by their t statistic and cut into bins, narrowest at the top."""

    def __init__(self, ledger: Ledger, overall: GlobalInputs, count: int) -> None:
        """`ledger` is one trial's, with or without a trial axis."""
        self.ledger, self.overall = ledger, overall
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
        state = self.ranking, self.overall.row(0), ledger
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

    def survey(self, overall: GlobalInputs, ledger: Ledger, batch: int) -> int:
        """Set `keys`, and return the number of open arms. If none is, all count as open."""
        if ledger.tally[0].pulls == 0:
            overall.restart()
        overall.take(ledger, batch)
        n_open = ledger.arms.size - ledger.tally[0].n_rejected
        for arm in range(ledger.arms.size):
            is_closed = n_open > 0 and ledger.arms[arm].rejected
            self.keys[arm] = math.inf if is_closed else -overall.standing(ledger, arm)
            self.bins[arm] = _CLOSED
        return n_open or ledger.arms.size

    def describe(self, overall: GlobalInputs, ledger: Ledger, n_open: int, flat: Flat) -> None:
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
                overall.describe(ledger, arm, flat)  # into the first slot, for now
                for part in range(PER_SLOT - 1):
                    self.sums[self.bins[arm], part] += flat[part]
        for slot in range(min(count, n_open)):
            size = self.edges[slot + 1] - self.edges[slot]
            for part in range(PER_SLOT - 1):
                flat[PER_SLOT * slot + part] = self.sums[slot, part] / size
            flat[PER_SLOT * (slot + 1) - 1] = 1.0
        for part in range(PER_CONTEXT):
            flat[part - PER_CONTEXT] = overall.context[part]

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
