"""Binary search, in compiled code."""

from . import Floats, Ints, kernel


@kernel
def count_below(ascending: Floats | Ints, value: float, or_equal: bool) -> int:
    """`np.searchsorted`, which is slow to compile."""
    low, high = 0, ascending.size
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < value or (or_equal and ascending[middle] == value):
            low = middle + 1
        else:
            high = middle
    return low
