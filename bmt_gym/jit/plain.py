"""Runs kernels as plain Python, under `NUMBA_DISABLE_JIT=1`, so that every index is checked.

Kernels are written for Numba, which differs from Python in two ways that matter: a record's fields
are attributes, and arithmetic gives infinity or NaN where Python raises an error.
"""

import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np


def interpret(function: Callable[..., Any], modules: Iterable[str]) -> Callable[..., Any]:
    """`function`, behaving as it would if compiled. `modules` hold all that it may call."""
    spaces = [vars(sys.modules[name]) for name in modules if name in sys.modules]
    for space in [function.__globals__, *spaces]:
        if space.get("math") is math:
            space["math"] = _quiet_math()
    floats = [p.annotation is float for p in inspect.signature(function).parameters.values()]

    def call(*arguments: Any) -> Any:
        typed = (float(a) if is_float else a for a, is_float in zip(arguments, floats, strict=True))
        with np.errstate(all="ignore"):
            return _to_python(function(*map(_to_kernel, typed)))

    return call


def call_python(address: Any, numbers: tuple[Any, ...]) -> float:
    result = address.function(*_to_python(numbers))
    return np.float64(0.0 if result is None else result + 0.0)


def move(target: Any, to: int, source: Any, first: int, count: int) -> None:
    target.flat[to + np.arange(count)] = source.flat[first + np.arange(count)]


class _Record(np.void):  # type: ignore[misc]
    """Unlike `np.record`, it lets a field have any name, such as `mean` or `size`."""

    def __getattribute__(self, name: str) -> Any:
        is_field = name in super().__getattribute__("dtype").fields
        return self[name] if is_field else super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def _to_kernel(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.names:
        return value.view((_Record, value.dtype))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_to_kernel, value))
    return np.float64(value) if type(value) is float else value


def _to_python(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_to_python, value))
    return value.item() if isinstance(value, np.number | np.bool_) else value


@functools.cache
def _quiet_math() -> SimpleNamespace:
    """`math`, with its own digits, but with NumPy's answer wherever it would raise an error."""

    def quiet(ours: Callable[..., Any], numpys: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            try:
                return np.float64(ours(*arguments))
            except (ValueError, OverflowError):
                return numpys(*arguments)

        return call

    names = ("exp", "expm1", "log", "log1p", "log2", "log10", "pow", "sqrt", "cosh", "sinh")
    quieted = {name: quiet(getattr(math, name), getattr(np, name)) for name in names}
    return SimpleNamespace(**vars(math) | quieted)
