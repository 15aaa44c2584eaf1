"""Ask and tell: checks what goes into a compiled loop, and keeps it whole through errors."""

from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn, overload

import numpy as np
from numpy.typing import ArrayLike

from ..assumptions import ImplausibleAssumptionsError, NoiseAssumptions
from ..checks import (
    MISSING_ADVICE,
    check_aligned,
    check_arms,
    check_memory,
    check_number,
    check_values,
    check_whole,
)
from ..jit import Binder, Floats, Ints, bind
from ..jit.state import Exclusive, exclusive
from .directions import withdraw
from .intervals import Kept, keep_and_tell
from .loop import Loop
from .plausibility import Copies, Plausibility, check_and_tell
from .policy import CompiledPolicy
from .stale import StaleAsks, review_and_ask

MAX_BATCH = 100_000_000

_UNCHECKED = Plausibility(NoiseAssumptions(epsilon=0, quantile=0.5), 0)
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
    _stale: StaleAsks

    def __init__(self) -> None:
        self._halt = ""  # why it cannot ask or tell just now
        self._ending = ""  # the same from a final round on, when only its results can be told
        self._unfinished: _Batch | None = None
        self._implausible: Ints | None = None  # the arms of a call that contradicted sigma
        self._room = self._capacity = 0  # the pulls that there is room for: still, and in all
        self._shuffler: np.random.Generator | None = None
        self._no_units = ""  # why it cannot take a unit, if it never can
        self._kept: Kept | None = None
        self._ask: Any = None  # these two are not cached properties, which are slower to read
        self._tell: Any = None
        self._take_any_values()

    @property
    def n_arms(self) -> int:
        """The number of arms, with any control."""
        return self._n_arms

    @overload
    def ask(self, *, among: ArrayLike | None = None) -> int: ...
    @overload
    def ask(self, n: int, *, among: ArrayLike | None = None, final: bool = False) -> Ints: ...
    def ask(  # CPython would take a tenth of a pull to fill in keyword-only arguments
        self, n: int | None = None, among: ArrayLike | None = None, final: bool = False
    ) -> int | Ints:
        """The next arm to measure, or an array of the next `n`, in which arms may repeat.

        Later plans allow for each, until it is told, cancelled, or overtaken by later results.
        `among` lists the arms that are available for this ask, if only some are.

        `final` declares these to be the last measurements, which gains the power of an exact test.
        It is for quantiles, and for values that are always at one of the bounds. Tell them all,
        and then read the report. One that is cancelled counts as the least favourable value. The
        arms must be independent in that round.
        """
        if self._busy or self._halt:
            self._refuse()
        self._busy = True
        try:
            if final:
                return self._ask_final(check_whole("a final round's size", n, 1), among)
            if among is not None:
                arms = self._ask_among(1 if n is None else n, among)
                return int(arms[0]) if n is None else arms
            if n is not None:
                return self._ask_array(n)
            if self._ask is None:
                self._ask = self._entry(review_and_ask, self._stale)
            if (arm := self._ask()) >= 0:
                return arm
            self._drop_stale()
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
        and e-BH allows any dependence between arms. Tell a unit whole, in one call. With a shared
        control, a unit's rows count equally, and once in all.

        If a policy or evidence raises an error part of the way through, tell the same results
        again or call `finish`: none is counted twice.

        Raises:
            ImplausibleAssumptionsError: If the results plainly contradict the assumptions, or are
                copies of an earlier batch. None of them is counted.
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
            if self._tell is None:
                kept = [self._kept] if self._kept else []
                tell = keep_and_tell if kept else check_and_tell
                self._tell = self._entry(tell, self._plausibility.test, *kept)
            if not self._tell(arm, value):
                if value != value:
                    raise ValueError(f"the value for arm {arm} is NaN. {MISSING_ADVICE}")
                self._object(np.array([arm]), np.array([value]))
            self._room -= 1
        except BaseException:
            if self.view.pulls > (start := self._capacity - self._room):
                self._hold(_Batch(np.array([arm]), np.array([float(value)]), False, start))
            raise
        finally:
            self._busy = False

    @exclusive
    def cancel(self, arms: int | ArrayLike) -> None:
        """Say that these asks will never be told, with an entry for each.

        The reason must not depend on what the value would have been. If it might, as when bad
        runs are the ones that time out, `tell` the least favourable value instead. A policy counts
        them as spent, but a stream's budget counts only results.
        """
        if self._halt != self._ending:
            raise self._halted()
        arms = check_arms(arms if _is_array(arms) else [arms], self._n_arms)
        self._withdraw(*np.unique(arms, return_counts=True))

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
        check_memory("a batch of that size", 8 * n)
        (arms := np.empty(n, np.int64)).fill(-1)  # `np.full` takes as long as ten asks
        if self._review(n):
            self._drop_stale()
        try:
            self._ask_batch(arms)
        except BaseException:  # the caller never gets these, so they are not outstanding
            asked = np.unique(arms[arms >= 0], return_counts=True)
            withdraw(self.loop.policy, self.view.ledger, *asked)
            raise
        return arms

    def _ask_among(self, n: int, among: ArrayLike) -> Ints:
        raise ValueError(f"a {type(self).__name__} needs all its arms, so it takes no among=")

    def _ask_final(self, n: int, among: ArrayLike | None) -> Ints:
        raise ValueError(f"a {type(self).__name__} takes no final round")

    def _check_final(self, arms: Ints, values: Floats, unit: bool) -> None:
        """Refuse results that a final round does not expect."""

    def _drop_stale(self) -> None:
        arms = np.flatnonzero(stale := self._stale.arms["stale"])
        self._withdraw(arms, stale[arms])
        stale[arms] = 0

    def _withdraw(self, arms: Ints, counts: Ints) -> None:
        self._stale.arms["asked"][arms] -= counts  # so that later asks do not lapse in their place
        withdraw(self.loop.policy, self.view.ledger, arms, counts)

    @exclusive
    def _tell_arrays(self, arm: Any, value: Any, unit: bool) -> None:
        if self._halt != self._ending and self._unfinished is None and self._implausible is None:
            raise self._halted()
        check_aligned(arm, value)
        if not _is_array(arm):
            value = value if _is_array(value) else [check_number(value)]
            arm = np.full(len(value), check_whole("an arm", arm, 0, self._n_arms - 1))
        values = check_values("values", value)
        arms = check_arms(arm, self._n_arms)
        if arms.size != values.size:
            raise ValueError(f"{arms.size} arms came with {values.size} values")
        if unit:
            self._check_unit(arms)
        if self._unfinished is not None:
            if not self._unfinished.repeats(_Batch(arms, values, unit, 0)):
                raise ValueError(self._halt)
            return self._count(self._unfinished)
        if self._ending:
            self._check_final(arms, values, unit)
        if self._implausible is not None and not np.isin(self._implausible, arms).all():
            raise self._halted()
        if self._room < arms.size:
            self._reserve(arms.size)
        digests = self._copies and self._copies.check(arms, values)
        if not self._plausibility.admit(arms, values, unit):
            self._object(arms, values)
        self._implausible, self._halt = None, self._ending
        if self._shuffler is not None:
            order = self._shuffler.permutation(arms.size)
            arms, values = arms[order], values[order]
        if unit:
            order = arms.argsort(kind="stable")
            arms, values = arms[order], values[order]
        # Copies, since the caller's arrays may change under a kernel or before `finish`.
        self._count(_Batch(arms.copy(), values.copy(), unit, self._capacity - self._room), 0)
        if self._copies and digests:
            self._copies.note(digests, values)

    def _check_unit(self, arms: Ints) -> None:
        """Refuse a unit of these arms, unless the evidence can take it."""
        raise ValueError(self._no_units)

    def _object(self, arms: Ints, values: Floats) -> NoReturn:
        """Too much scatter may have made discoveries already, so all waits for these arms again."""
        objection, is_scatter = self._plausibility.objection(arms, values)
        if is_scatter:
            self._implausible, self._halt = arms.copy(), objection
        raise ImplausibleAssumptionsError(objection)

    def _count(self, batch: _Batch, done: int | None = None) -> None:
        """The ledger's own count of pulls says how far an interrupted batch got."""
        tell = self._tell_unit if batch.unit else self._tell_batch
        try:
            if self._kept:
                self._kept.put(batch.start, batch.arms, batch.values, batch.unit)
            tell(batch.arms, batch.values, self.view.pulls - batch.start if done is None else done)
            self._room = self._capacity - batch.start - batch.arms.size
            self._unfinished, self._halt = None, self._ending
        except BaseException:
            if self.view.pulls > batch.start:
                self._hold(batch)
            raise

    def _hold(self, batch: _Batch) -> None:
        """Nothing else may happen until `batch` is whole: part of it could forge a discovery."""
        self._unfinished, self._halt = batch, _UNFINISHED

    def _refuse(self) -> NoReturn:
        error = self._halted()
        if self._busy or not str(error):  # the other call may have ended since it was noticed
            self._refuse_overlap()
        raise error

    def _halted(self) -> ValueError:
        return (ValueError if self._implausible is None else ImplausibleAssumptionsError)(
            self._halt
        )

    def _take_any_values(self) -> None:
        """Check only for NaN, as in a simulation, which may break its assumptions on purpose."""
        self._copies: Copies | None = None
        self._plausibility, self._tell = _UNCHECKED, None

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
            if isinstance(value, partial | Binder):
                delattr(self, name)
        self.loop = loop

    def _entry(self, method: Any, *more: Any) -> Any:
        return self._binder(method, *more)

    _binder = cached_property(lambda self: Binder(self.loop))
    _review = cached_property(lambda self: bind(StaleAsks.review, self._stale))
    _ask_batch = cached_property(lambda self: self._entry(Loop.ask_batch))
    _tell_batch = cached_property(lambda self: self._entry(Loop.tell_batch))
    _tell_unit = cached_property(lambda self: self._entry(Loop.tell_unit))
