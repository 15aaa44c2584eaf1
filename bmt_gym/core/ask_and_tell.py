"""Ask and tell: checks what goes into a compiled loop, and keeps it whole through errors."""

import math
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn, overload

import numpy as np
from numpy.typing import ArrayLike

from ..checks import (
    MISSING_ADVICE,
    check_aligned,
    check_arms,
    check_memory,
    check_number,
    check_values,
    check_whole,
)
from ..jit import Floats, Ints, bind
from ..jit.state import Exclusive, exclusive
from .directions import ledgers_of
from .kept import Kept, keep_and_tell
from .loop import Loop
from .policy import CompiledPolicy
from .strays import BoundsCheck

MAX_BATCH = 100_000_000


_UNFINISHED = (
    "an error interrupted the last tell, and only part of it may be counted: tell the same "
    "results again, or call finish(). Either way each counts once. If the error cannot be "
    "avoided, make a new agent and tell it every result"
)


def _is_array(value: Any) -> bool:
    """`np.ndim` alone would take as long as a pull."""
    return bool(value.ndim if hasattr(value, "ndim") else np.ndim(value))


class _Batch(NamedTuple):
    """Results in the order in which they are counted, and the number of pulls before them."""

    arms: Ints
    values: Floats
    unit: bool
    start: int

    def repeats(self, other: "_Batch") -> bool:
        mine, others = (np.lexsort((batch.values, batch.arms)) for batch in (self, other))
        return (
            self.unit == other.unit
            and np.array_equal(self.arms[mine], other.arms[others])
            and np.array_equal(self.values[mine], other.values[others])
        )


class AskAndTell(Exclusive):
    """Checks what goes into a `Loop`, and calls it. A subclass supplies the first attributes."""

    loop: Any
    view: Any
    _n_arms: int
    _policy: CompiledPolicy

    def __init__(self) -> None:
        self._halt = ""  # why it cannot ask or tell just now
        self._unfinished: _Batch | None = None
        self._room = self._capacity = 0  # the pulls that there is room for: still, and in all
        self._shuffler: np.random.Generator | None = None
        self._no_units = ""  # why it cannot take a unit
        self._kept: Kept | None = None
        self._ask: Any = None  # these two are not cached properties, which are slower to read
        self._tell: Any = None
        self._check_bounds(None)

    @property
    def n_arms(self) -> int:
        """The number of arms, with any control."""
        return self._n_arms

    @overload
    def ask(self) -> int: ...
    @overload
    def ask(self, n: int) -> Ints: ...
    def ask(self, n: int | None = None) -> int | Ints:
        """The next arm to measure, or an array of the next `n`, in which arms may repeat.

        Each stays outstanding until it is told, and later plans allow for it.
        """
        if self._busy or self._halt:
            self._refuse()
        self._busy = True
        try:
            if n is not None:
                return self._ask_array(n)
            if self._ask is None:
                self._ask = self._entry(type(self.loop).ask)
            return self._ask()
        finally:
            self._busy = False

    def tell(self, arm: int | ArrayLike, value: float | ArrayLike, unit: bool = False) -> None:
        """Report a result, or arrays of results, for any arms, asked for or not.

        A batch is counted whole before anything is decided, so its order cannot forge a
        discovery. Separate calls must come in an order that does not depend on the values.

        `unit=True` declares that the rows may share an error, as the wells of one plate do. Each of
        an arm's bets is then multiplied once, by the mean of its factors. Each factor has mean at
        most 1 given the earlier calls, so their mean has too, however they depend on each other;
        and e-BH allows any dependence between arms. Tell a unit whole, in one call.

        If a policy or evidence raises an error part of the way through, tell the same results
        again or call `finish`: none is counted twice.
        """
        if type(arm) is not int or not isinstance(value, float) or unit or self._halt:
            if unit or self._halt or _is_array(arm) or _is_array(value):
                return self._tell_arrays(arm, value, bool(unit))
            arm, value = check_whole("an arm", arm, 0, self._n_arms - 1), check_number(value)
        if self._busy or self._halt:
            self._refuse()
        self._busy = True
        try:
            if not 0 <= arm < self._n_arms:
                check_whole("an arm", arm, 0, self._n_arms - 1)
            if self._room < 1:
                self._reserve(1)
            if not self._low <= value <= self._high:
                if self._bounds is None or value != value:
                    raise ValueError(f"the value for arm {arm} is NaN. {MISSING_ADVICE}")
                self._bounds.admit_stray(arm, value)
            if self._tell is None:
                kept = self._kept
                self._tell = self._entry(keep_and_tell, kept) if kept else self._entry(Loop.tell)
            self._tell(arm, value)
            self._room -= 1
        except BaseException:
            if self.view.pulls > (start := self._capacity - self._room):
                self._hold(_Batch(np.array([arm]), np.array([float(value)]), False, start))
            raise
        finally:
            self._busy = False

    @exclusive
    def finish(self) -> None:
        """Count the rest of a `tell` that an error interrupted, if there is one."""
        if self._unfinished is not None:
            self._count(self._unfinished)

    @exclusive
    def reserve(self, samples: int) -> None:
        """Make room for so many more samples, in case the policy keeps them."""
        if self._unfinished is not None:
            raise ValueError(self._halt)
        self._reserve(check_whole("samples", samples, 0))

    def _ask_array(self, n: int) -> Ints:
        n = check_whole("the batch size", n, 0, MAX_BATCH)
        check_memory(f"a batch of {n:,}", 8 * n)
        arms = np.full(n, -1, np.int64)
        try:
            self._ask_batch(arms)
        except BaseException:  # the caller never gets these, so they are not outstanding
            for ledger in ledgers_of(self.loop):
                np.subtract.at(ledger.arms["pending"], arms[arms >= 0], 1)
            raise
        return arms

    @exclusive
    def _tell_arrays(self, arm: Any, value: Any, unit: bool) -> None:
        if self._halt and self._unfinished is None:
            raise ValueError(self._halt)
        if unit and self._no_units:
            raise ValueError(self._no_units)
        check_aligned(arm, value)
        if not _is_array(arm):
            value = value if _is_array(value) else [check_number(value)]
            arm = np.full(len(value), check_whole("an arm", arm, 0, self._n_arms - 1))
        values = check_values("values", value)
        arms = check_arms(arm, self._n_arms)
        if arms.size != values.size:
            raise ValueError(f"{arms.size} arms came with {values.size} values")
        if self._unfinished is not None:
            if not self._unfinished.repeats(_Batch(arms, values, unit, 0)):
                raise ValueError(self._halt)
            return self._count(self._unfinished)
        if self._room < arms.size:
            self._reserve(arms.size)
        if self._bounds is not None:
            self._bounds.admit(arms, values, unit)
        if self._shuffler is not None:
            order = self._shuffler.permutation(arms.size)
            arms, values = arms[order], values[order]
        if unit:
            order = arms.argsort(kind="stable")
            arms, values = arms[order], values[order]
        # Copies, since the caller's arrays may change under a kernel or before `finish`.
        self._count(_Batch(arms.copy(), values.copy(), unit, self._capacity - self._room), 0)

    def _count(self, batch: _Batch, done: int | None = None) -> None:
        """The ledger's own count of pulls says how far an interrupted batch got."""
        tell = self._tell_unit if batch.unit else self._tell_batch
        try:
            if self._kept:
                self._kept.put(batch.start, batch.arms, batch.values, batch.unit)
            tell(batch.arms, batch.values, self.view.pulls - batch.start if done is None else done)
            self._room = self._capacity - batch.start - batch.arms.size
            self._unfinished, self._halt = None, ""
        except BaseException:
            if self.view.pulls > batch.start:
                self._hold(batch)
            raise

    def _hold(self, batch: _Batch) -> None:
        """Nothing else may happen until `batch` is whole: part of it could forge a discovery."""
        self._unfinished, self._halt = batch, _UNFINISHED

    def _refuse(self) -> NoReturn:
        halt = self._halt
        if self._busy or not halt:  # the other call may have ended since it was noticed
            self._refuse_overlap()
        raise ValueError(halt)

    def _check_bounds(self, bounds: BoundsCheck | None) -> None:
        self._bounds = bounds
        self._low, self._high = (bounds.low, bounds.high) if bounds else (-math.inf, math.inf)

    def _reserve(self, samples: int) -> None:
        room = samples + self.view.pulls + 1024
        policy = self._policy.reserve(self.loop.policy, self.view.pulls + room)
        if policy is not self.loop.policy:
            self._use(self.loop._replace(policy=policy))
        if self._kept:
            self._kept, self._tell = self._kept.with_room(self.view.pulls + room), None
        self._room, self._capacity = room, self.view.pulls + room

    def _use(self, loop: Any) -> None:
        """Switch to `loop`, forgetting the kernels that were bound to the last one."""
        self._ask = self._tell = None
        for name, value in vars(self).copy().items():
            if isinstance(value, partial):
                delattr(self, name)
        self.loop = loop

    def _entry(self, method: Any, *more: Any) -> Any:
        return bind(method, self.loop, *more)

    _ask_batch = cached_property(lambda self: self._entry(Loop.ask_batch))
    _tell_batch = cached_property(lambda self: self._entry(Loop.tell_batch))
    _tell_unit = cached_property(lambda self: self._entry(Loop.tell_unit))
