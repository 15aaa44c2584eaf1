"""A user's own e-process, written in plain Python."""

import contextlib
import copy
import math
from array import array
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from ..assumptions import Assumptions
from ..jit import Callback, Floats, struct
from .base import Evidence


class Custom(Evidence):
    """A user's e-process, in either of two forms. Its validity is its author's to argue.

    In the simple form, `process(assumptions, **options)` makes one object for each arm, and its
    `update(value)` returns that arm's log e-value so far.

    In the general form, `process(**options)`, or a copy of an instance, serves a whole trial:

        reset(n_arms, assumptions, rng)   begins it, with every log e-value at 0
        add(arm, values)                  takes an array: one pull, or the rows of one unit
        log_e(arm)                        gives an arm's log e-value so far

    A bet may then be learned from the earlier samples of any arm, rejected or not, provided that
    the assumptions hold for each sample given all of those. An arm's e-value must change only when
    that arm gets a sample. Otherwise the value that a ledger holds would be out of date, and such a
    value is not a stopped e-process.
    """

    process: Any
    options: dict[str, Any]

    @model_validator(mode="after")
    def _check_process(self) -> Self:
        is_class = isinstance(self.process, type)
        if not (self.sees_all_arms() or (is_class and hasattr(self.process, "update"))):
            raise ValueError(
                "evidence must be a name, a class with update(value), or one with reset(n_arms, "
                f"assumptions, rng), add(arm, values) and log_e(arm), not {self.process!r}"
            )
        if self.options and not is_class:
            raise ValueError("evidence takes options only if it is a class, and not an instance")
        return self

    def sees_all_arms(self) -> bool:
        return all(callable(getattr(self.process, m, None)) for m in ("reset", "add", "log_e"))

    def takes_units(self) -> bool:
        return self.sees_all_arms()

    def depends_on_order(self) -> bool:
        return True

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> Any:
        is_general = self.sees_all_arms()
        try:
            self.make(*[] if is_general else [assumptions])
        except TypeError as error:
            call = f"{self.name}({'' if is_general else 'assumptions'})"
            raise ValueError(f"cannot make {call}: {error}") from error
        if not is_general:
            return _ByArm(Callback.to(_Processes(self, assumptions)))
        trials = _Trials(self, assumptions, slots)
        return _ByTrial(Callback.to(trials.reset), Callback.to(trials.add_row))

    @property
    def name(self) -> str:
        return getattr(self.process, "__name__", type(self.process).__name__)

    def make(self, *arguments: Any) -> Any:
        """A new object, which shares no state with any other."""
        if isinstance(self.process, type):
            return self.process(*arguments, **self.options)
        return copy.deepcopy(self.process)

    def checked(self, log_e: Any, method: str, argument: float) -> float:
        with contextlib.suppress(TypeError):
            if not math.isnan(log_e):
                return float(log_e)
        raise ValueError(f"{self.name}.{method}({argument}) must return a log e-value, not {log_e}")


class _Processes:
    """An error may leave a process half updated, so it is then made again from its values."""

    def __init__(self, custom: Custom, assumptions: Assumptions) -> None:
        self.custom, self.assumptions = custom, assumptions
        self.by_slot: dict[int, tuple[Any, array[float]]] = {}

    def __call__(self, slot: int, seen: int, value: float) -> float:
        process, values = (seen and self.by_slot.get(slot)) or (None, array("d"))
        if process is None or len(values) > seen:
            process = self.custom.make(self.assumptions)
            values = values[:seen]
            for earlier in values:
                process.update(earlier)
            self.by_slot[slot] = process, values
        values.append(value)
        return self.custom.checked(process.update(value), "update", value)


class _Trial:
    """One object of the general form, with the units that it has had, from which to remake it."""

    def __init__(self, custom: Custom, assumptions: Assumptions, n_arms: int, seed: int) -> None:
        self.custom, self.assumptions, self.n_arms, self.seed = custom, assumptions, n_arms, seed
        self.replay([])

    def replay(self, units: list[tuple[int, list[float]]]) -> None:
        process, counts = self.custom.make(), [0] * self.n_arms
        process.reset(self.n_arms, self.assumptions, np.random.default_rng(self.seed))
        for arm, values in units:
            process.add(arm, np.array(values))
            counts[arm] += len(values)
        self.logs = {arm: process.log_e(arm) for arm in dict(units)}
        self.process, self.units, self.counts, self.is_whole = process, units, counts, True

    def add(self, arm: int, seen: int, values: list[float]) -> float:
        if self.counts[arm] > seen:  # an error elsewhere kept the ledger from counting its last
            last = max(place for place, unit in enumerate(self.units) if unit[0] == arm)
            self.replay(self.units[:last] + self.units[last + 1 :])
        elif not self.is_whole:
            self.replay(self.units)
        before, expected = self.log_e(arm), self.logs.get(arm, 0.0)
        if not math.isclose(before, expected, abs_tol=1e-9):
            raise ValueError(
                f"{self.custom.name}.log_e({arm}) is {before:g}, and should still be {expected:g}: "
                "an arm's log e-value starts at 0, and may change only when that arm gets a "
                "sample. Use the other arms to choose its next bet"
            )
        self.is_whole = False
        self.process.add(arm, np.array(values))
        self.logs[arm] = self.log_e(arm)
        self.units.append((arm, values))
        self.counts[arm] += len(values)
        self.is_whole = True
        return self.logs[arm]

    def log_e(self, arm: int) -> float:
        return self.custom.checked(self.process.log_e(arm), "log_e", arm)


class _Trials:
    """The trials that are running, by their first slots. With no ledger, all the slots are one."""

    def __init__(self, custom: Custom, assumptions: Assumptions, slots: int) -> None:
        self.custom, self.assumptions, self.n_arms = custom, assumptions, slots
        self.running: dict[int, _Trial] = {}
        self.rows: list[float] = []

    def reset(self, first_slot: int, n_arms: int, seed: int) -> None:
        self.n_arms = n_arms
        self.running[first_slot] = _Trial(self.custom, self.assumptions, n_arms, seed)

    def add_row(self, slot: int, seen: int, value: float, row: int, size: int) -> float:
        """A callback takes only numbers, so a unit comes a row at a time."""
        self.rows = [] if row == 0 else self.rows
        self.rows.append(value)
        if row + 1 < size:
            return 0.0
        if not self.running:
            self.reset(0, self.n_arms, 0)
        arm = slot % self.n_arms
        return self.running[slot - arm].add(arm, seen, self.rows)


@struct
class _ByArm(NamedTuple):
    processes: Callback

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        return self.processes.call((slot, seen, value))


@struct
class _ByTrial(NamedTuple):
    on_reset: Callback
    on_row: Callback

    def reset(self, ledger: Any) -> None:
        ledger.tally[0].seed += 1
        self.on_reset.call((ledger.first_slot, ledger.arms.size, ledger.tally[0].seed))

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        return self.on_row.call((slot, seen, value, 0, 1))

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        for row, value in enumerate(values):
            log_e = self.on_row.call((slot, seen, value, row, values.size))
        return log_e
