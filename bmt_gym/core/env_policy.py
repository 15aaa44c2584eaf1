"""Turns a run into observations, and actions into pulls: for environments, and for any network."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from ..checks import check_whole
from ..jit import Bools, Callback, Floats, Ints, Records, bind, records, struct
from ..jit.state import Stateful
from .bins import NATS_A_UNIT, Bins
from .inputs import GlobalInputs
from .ledger import Ledger
from .observation import Flat, observe
from .policy import CompiledPolicy, PolicyKernel, View
from .shortlist import Shortlist

_STATUS = records(
    batch=np.int64,  # the size of the one that the next action is for
    given=np.int64,  # the last action's pulls: those made so far,
    total=np.int64,  # and all of them
    place=np.int64,
    n_changed=np.int64,
    is_new=np.bool_,  # until the trial's first observation
)


@struct
class Queue(NamedTuple):
    """A `PolicyKernel` that makes the pulls of the last action, and calls `refill` for more."""

    arms: Ints
    ends: Ints  # the number of the action's pulls that go to each arm, and to those before it
    changed: Ints  # the arms that were asked for or told since the last observation
    has_changed: Bools
    overall: GlobalInputs
    status: Records
    refill: Callback

    def start(self, ledger: Ledger) -> None:
        self.overall.row(0).restart()
        status = self.status[0]
        status.batch, status.given, status.total, status.is_new = 1, 0, 0, True

    def expect(self, ledger: Ledger, size: int, cap: int) -> None:
        self.status[0].batch, self.status[0].total = size, 0

    def is_empty(self) -> bool:
        return self.status[0].given >= self.status[0].total

    def fill(self, total: int) -> None:
        status = self.status[0]
        status.batch, status.given, status.total, status.place = 1, 0, total, 0

    def put(self, arm: int) -> None:
        self.arms[0], self.ends[0] = arm, 1
        self.fill(1)

    def choose(self, ledger: Ledger) -> int:
        if self.is_empty():
            self.refill.call(())
        status = self.status[0]
        while self.ends[status.place] <= status.given:
            status.place += 1
        status.given += 1
        self.rescore(ledger, self.arms[status.place])
        return self.arms[status.place]

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        self.overall.row(0).learn(ledger, arm, value)
        self.rescore(ledger, arm)

    def rescore(self, ledger: Ledger, arm: int) -> None:
        if not self.has_changed[arm]:
            self.has_changed[arm], self.changed[self.status[0].n_changed] = True, arm
            self.status[0].n_changed += 1


class Reader(Stateful):
    """Shows every arm, and an action is an arm. Subclasses show a shortlist, or bins."""

    def __init__(self, view: View, histograms: bool, refill: Callable[[], None]) -> None:
        self.view, by_arm = view, [np.zeros(view.n_arms, np.int64) for _ in range(3)]
        overall, flags = GlobalInputs.of(view, histograms), np.zeros(view.n_arms, np.bool_)
        terms = flags, overall, np.zeros(1, _STATUS), Callback.to(refill)
        self.queue = Queue(by_arm[0], by_arm[1], by_arm[2], *terms)

    def observe(self) -> Flat:
        self.queue.status["is_new"] = False
        return observe(self.view)

    def masks(self) -> Bools | None:
        return ~self.view.rejected | self.view.rejected.all()

    def take(self, action: Any) -> None:
        self._put(check_whole("the action", action, 0, self.view.n_arms - 1))

    _put = functools.cached_property(lambda self: bind(Queue.put, self.queue))


class Shortlisted(Reader):
    def __init__(self, slots: int, view: View, *terms: Any) -> None:
        super().__init__(view, *terms)
        self.shortlists = Shortlist.allocate(slots, view.n_arms, self.queue.overall)
        self.size = self.queue.overall.size(slots)
        self.flat = np.zeros(self.size, np.float32)
        self._show = bind(_show, (self.queue, self.shortlists, view.ledger, self.flat))
        self._take, self._last = bind(_take, (self.queue, self.shortlists)), slots - 1

    def observe(self) -> Flat:
        self._show()
        return self.flat.copy()

    def masks(self) -> Bools:
        return self.shortlists.masks()[0]

    def take(self, action: Any) -> None:
        if type(action) is not int or not 0 <= action <= self._last:
            action = check_whole("the action", action, 0, self._last)
        self._take(action)


def _show(state: tuple[Queue, Shortlist, Ledger, Flat]) -> None:
    queue, shortlists, ledger, flat = state
    shortlist, status = shortlists.row(0), queue.status[0]
    if status.is_new:
        shortlist.start(ledger, flat)
    for arm in queue.changed[: status.n_changed]:
        queue.has_changed[arm] = False
        if not status.is_new:
            shortlist.update(ledger, flat, arm)
    status.n_changed, status.is_new = 0, False


def _take(state: tuple[Queue, Shortlist], slot: int) -> None:
    state[0].put(state[1].row(0).arm(slot))


class Binned(Reader):
    def __init__(self, count: int, view: View, *terms: Any) -> None:
        super().__init__(view, *terms)
        self.bins = bins = Bins.of(count, self.queue.arms, self.queue.overall)
        self.size = self.queue.overall.size(count)
        self._survey = bind(_survey, (self.queue, bins, view.ledger))
        self._describe = bind(Bins.describe, bins, self.queue.overall, view.ledger)
        self._share = bind(_share, (self.queue, bins))

    def observe(self) -> Flat:
        n_open = self._survey()
        self.bins.ranked[:] = self.bins.keys.argsort(kind="stable")
        flat = np.zeros(self.size, np.float32)
        self._describe(n_open, flat)
        return flat

    def masks(self) -> None:
        return None

    def take(self, action: Any) -> None:
        favour, count = np.asarray(action), len(self.bins.sums)
        if (
            favour.shape != (count,)
            or favour.dtype.kind not in "fiu"
            or not self._share(favour.astype(np.float64))
        ):
            raise ValueError(f"the action must be {count} numbers, not {action!r:.200}")

    def nearest_action(self, pulls: Ints) -> Flat:
        """The one that gives each bin about as many of these pulls as its arms have."""
        edges = self.bins.edges
        totals = np.bincount(self.bins.bins[pulls].clip(0), minlength=edges.size - 1)
        means = totals / np.diff(edges).clip(1)
        least = math.exp(-2 * NATS_A_UNIT)
        return (1 + np.log((means / means.max()).clip(least)) / NATS_A_UNIT).astype(np.float32)


def _survey(state: tuple[Queue, Bins, Ledger]) -> int:
    queue, bins, ledger = state
    queue.status[0].is_new = False
    return bins.survey(queue.overall, ledger, queue.status[0].batch)


def _share(state: tuple[Queue, Bins], favour: Floats) -> bool:
    """Returns False, and does nothing, if any is NaN."""
    queue, bins = state
    for each in favour:
        if math.isnan(each):
            return False
    bins.share(queue.ends, favour, queue.status[0].batch)
    queue.fill(queue.status[0].batch)
    return True


class EnvPolicy(CompiledPolicy):
    """Any function from an observation to an action, as a policy.

    It is shown what an environment would show, so it gets the same results in `compare`, the suite,
    an agent and `discover`. Give `shortlist` or `bins` as the environment has them. With neither it
    sees every arm, as in `MultipleTesting-v0`, and then needs a budget.

    Args:
        act: Takes one observation, a NumPy array. Every copy of the policy shares it.
        shortlist: The number of slots, which is 16 in the tasks of single pulls.
        bins: The number of bins, which is 16 in the tasks of rounds.
        histograms: Whether those show histograms, as every task's environment does.
    """

    def __init__(
        self,
        act: Callable[[Flat], Any],
        shortlist: int | None = None,
        bins: int | None = None,
        histograms: bool = True,
    ) -> None:
        if not callable(act):
            raise ValueError(f"act must be a function of an observation, not {act!r}")
        if shortlist is not None and bins is not None:
            raise ValueError("give a shortlist or bins, not both")
        self._shared, self.shortlist, self.bins = _Shared(act), shortlist, bins
        self.histograms = histograms

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        kind: Any = Reader
        if self.shortlist is not None:
            kind = functools.partial(Shortlisted, self.shortlist)
        elif self.bins is not None:
            kind = functools.partial(Binned, self.bins)
        self.reader: Reader = kind(view, self.histograms and kind is not Reader, self._refill)
        self.rng = rng
        return self.reader.queue

    def _refill(self) -> None:
        is_first = bool(self.reader.queue.status["is_new"][0])
        self.reader.take(self._act(self.reader.observe(), is_first))

    def _act(self, observation: Flat, is_first: bool) -> Any:
        """A subclass may also use the `rng`, and the `reader`'s masks."""
        return self._shared.act(observation)


class _Shared:
    """A network is only read, and torch refuses to copy one that has just been trained."""

    def __init__(self, act: Any) -> None:
        self.act = act

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
