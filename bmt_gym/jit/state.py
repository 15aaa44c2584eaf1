"""Keeps the state that kernels work on whole, through copies, pickles, threads and callbacks.

Kernels check no index, so two objects must never share part of their state, two names for one
array must never come apart, and one call must never begin in the middle of another.
"""

import copy
import functools
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, Self, TypeVar, cast

import numpy as np

_Method = TypeVar("_Method", bound=Callable[..., Any])


class _Array:
    """Stands for an array in a pickle. joblib would save an array anew at each mention of it."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_memory, (self.array,)


_stand_ins: weakref.WeakValueDictionary[int, _Array] = weakref.WeakValueDictionary()


def _in_memory(array: np.ndarray) -> np.ndarray:
    """`array`, unless it was loaded as a map of a file, or read-only: then a copy."""
    return array if type(array) is np.ndarray and array.flags.behaved else np.array(array)


def portable(value: Any) -> Any:
    """What to pickle for `value`, so that each array in it comes back once, and writable."""
    if type(value) is np.ndarray:
        return _stand_ins.setdefault(id(value), _Array(value))
    if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return tuple.__new__(type(value), map(portable, value))
    return value


class Stateful:
    """Holds arrays that kernels use. Every copy is independent, and every pickle whole."""

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: portable(value) for name, value in vars(self).copy().items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class Exclusive(Stateful):
    """Takes one call at a time, and refuses any other, from a thread or from its own callback.

    A flag costs a fraction of a lock. It is as safe, because CPython changes threads only at calls
    and loops, and there is none between testing it and setting it. Methods use `exclusive`, which
    the few that run at every pull write out.
    """

    _busy: bool | None  # None: not called since a copy began

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        # CPython reads attributes fastest from a plain dict, with no default on the class.
        self.__dict__ = {"_busy": False}
        return self

    def _refuse_overlap(self) -> NoReturn:
        raise RuntimeError(
            f"this {type(self).__name__} is in the middle of another call, so this one did "
            "nothing. Threads that share it must hold a threading.Lock around each call, and its "
            "own policy, evidence or attack must not call it"
        )

    def __getstate__(self) -> dict[str, Any]:
        if self._busy:
            self._refuse_overlap()
        self._busy = None
        state = super().__getstate__()
        del state["_busy"]
        return {**state, "_busy": _Untouched(self)}


class _Untouched:
    """The last part of a pickle, which fails if its owner was used while the rest was saved."""

    def __init__(self, owner: Exclusive) -> None:
        self.owner = owner

    def __reduce__(self) -> tuple[Any, ...]:
        if self.owner._busy is not None:
            self.owner._refuse_overlap()
        return bool, ()


def exclusive(method: _Method) -> _Method:
    """Make a method of an `Exclusive` refuse to overlap with any other."""

    @functools.wraps(method)
    def alone(self: Exclusive, *arguments: Any, **options: Any) -> Any:
        if self._busy:
            self._refuse_overlap()
        self._busy = True
        try:
            return method(self, *arguments, **options)
        finally:
            self._busy = False

    return cast(_Method, alone)
