"""Checks on what callers pass in, made before any state changes."""

import math
import operator
from typing import Any

import numpy as np
from numpy.ma import MaskedArray

from .jit import Floats, Ints

MAX_ARMS = 100_000_000
MAX_STREAM_ARMS = 1_000_000
MAX_BUDGET = 10**15
MAX_FEATURES, MAX_GROUPINGS = 1000, 20
WORST_VALUE = (
    "To look above, that is the lowest for an arm and the highest for a control; to look below, "
    "the reverse. No value serves both directions, so test each alone, at half the level"
)
MISSING_ADVICE = (
    "Leave out only what was never measured; a reading that failed or was censored must count, as "
    f"the least favourable that it could be. {WORST_VALUE}"
)


def check_whole(name: str, value: Any, low: int, high: int = MAX_BUDGET) -> int:
    if type(value) is MaskedArray:
        _check_unmasked(name, value)
    try:
        number = operator.index(value)
    except TypeError:
        raise ValueError(f"{name} must be a whole number, not {value!r}") from None
    if not low <= number <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, not {number:,}")
    return number


def check_budget(budget: Any, has_costs: bool) -> float:
    if not has_costs:
        return check_whole("budget", budget, 1)
    if not 0 < check_number(budget) < math.inf:
        raise ValueError(f"budget must be finite and above 0, not {budget}")
    return float(budget)


def check_number(value: Any) -> float:
    _check_unmasked("a value", value)
    try:
        return float(value)
    except TypeError:
        raise ValueError(f"a value must be a number, not {value!r}") from None


def _check_unmasked(name: str, array: Any) -> None:
    """NumPy drops a mask without a word, and uses whatever lies under it."""
    if isinstance(array, MaskedArray) and np.ma.is_masked(array):
        raise ValueError(f"{name} must not be masked. {MISSING_ADVICE}")


def check_aligned(arms: Any, values: Any) -> None:
    """Two pandas Series are paired by position, so their labels must agree."""
    if hasattr(arms, "iloc") and hasattr(values, "iloc") and not arms.index.equals(values.index):
        raise ValueError(
            "the arms and the values have different indexes: take both from one DataFrame"
        )


def check_level(fdr: float) -> float:
    if not 0 < fdr < 1:
        raise ValueError(f"fdr must lie strictly between 0 and 1, not {fdr}")
    return float(fdr)


def check_arms(arms: Any, n_arms: int) -> Ints:
    """`arms` as a contiguous vector that is safe to index with."""
    _check_unmasked("arms", arms)
    array = np.asarray(arms)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(
            f"arms must be a vector of whole numbers, not {array.dtype} of shape {array.shape}"
        )
    checked = np.ascontiguousarray(array, dtype=np.int64)
    if checked.size:
        worst = checked.view(np.uint64).argmax()  # a negative number is huge when unsigned
        check_whole("an arm", array[worst], 0, n_arms - 1)
    return checked


def check_values(name: str, values: Any) -> Floats:
    """`values` as a contiguous vector with no NaN."""
    _check_unmasked(name, values)
    array = np.asarray(values)
    if array.dtype.kind in "cmM":
        raise ValueError(f"{name} must be real numbers, not {array.dtype}")
    try:
        array = np.asarray(array, dtype=np.float64)
    except TypeError as error:  # such as pandas' NA
        raise ValueError(f"{name} must be numbers ({error}). {MISSING_ADVICE}") from None
    if array.ndim != 1:
        raise ValueError(f"{name} must be a vector, not of shape {array.shape}")
    if array.size and math.isnan(array[array.argmax()]):  # NaN counts as the largest
        position = np.isnan(array).argmax()
        raise ValueError(f"{name} must not be NaN, as at position {position}. {MISSING_ADVICE}")
    return np.ascontiguousarray(array)


def as_logs(e_values: Any, log: bool) -> Floats:
    """A new vector of log e-values, from e-values or, if `log`, from their logs."""
    values = check_values("e-values", e_values)
    if not log and (values < 0).any():
        raise ValueError(f"e-values cannot be negative, as {values.min()} is")
    with np.errstate(divide="ignore"):
        return values.copy() if log else np.log(values)


def check_memory(what: str, n_bytes: float) -> None:
    """Refuse at once what would otherwise end in swapping or a killed process."""
    if n_bytes <= 2**26:
        return
    import psutil

    if n_bytes > (free := psutil.virtual_memory().available):
        raise ValueError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free"
        )


def printable(text: str, most: int) -> str:
    """Text for a page or a figure: at most so long, with control characters written out."""
    text = "".join(
        c if c.isprintable() or c == "\xa0" else ascii(c)[1:-1] for c in text[: most + 1]
    )
    return text if len(text) <= most else f"{text[: most - 1]}…"
