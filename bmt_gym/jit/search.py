"""Searches in compiled code: in a sorted array, and for the root of a rising function."""

from typing import Any

from . import Floats, Ints, kernel


@kernel
def count_below(ascending: Floats | Ints, value: float, or_equal: bool) -> int:
    """`np.searchsorted`, which is slow to compile."""
    low, size = 0, ascending.size
    while size:  # with no branch on the values, which would be mispredicted
        half = (size + 1) // 2
        middle, size = ascending[low + half - 1], size - half
        low += half * int((middle < value) | (or_equal & (middle == value)))
    return low


Point = tuple[float, float]  # an argument, and the function's height there


@kernel
def find_root(
    function: Any, below: Point, above: Point, tolerance: float, steps: int, moved: int = 0
) -> tuple[float, bool]:
    """Search between two points on either side of zero, by the Illinois secant method.

    `function` is a `struct` with a `height(x)`. Returns an x whose height is within `tolerance` of
    zero, and True; or, after so many `steps`, the nearest x found above zero, and False.

    An end that stays twice running has its height halved, which draws guesses to it. `moved` is the
    end that counts as having moved last: −1 for `below`, +1 for `above`, 0 for neither.
    """
    (low, shortfall), (high, surplus) = below, above
    for _ in range(steps):
        share = shortfall / (shortfall - surplus)
        x = low + (share if 0 < share < 1 else 0.5) * (high - low)
        height = function.height(x)
        if abs(height) <= tolerance:
            return x, True
        if height < 0:
            surplus /= 2 if moved < 0 else 1
            low, shortfall, moved = x, height, -1
        else:
            shortfall /= 2 if moved > 0 else 1
            high, surplus, moved = x, height, 1
    return high, False
