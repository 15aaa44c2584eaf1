"""Groups of entries, known by whole numbers, and statistics within them."""

from functools import reduce
from typing import Any

import numpy as np

from ..jit import Floats, Ints


def combined(first: Any, second: Any) -> Ints:
    """One number for each pair of codes, in the order of the first and then the second."""
    return first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second


def distinct(keys: Any) -> tuple[Ints, Ints]:
    """As `np.unique` with its inverse, but with no sorting if the keys are small whole numbers."""
    if keys.dtype.kind == "f" or not (keys.size and 0 <= keys.min() <= keys.max() <= 4 * keys.size):
        return np.unique(keys, return_inverse=True)
    is_used = np.bincount(keys) > 0
    places = keys.astype(np.int64, copy=False) if is_used.all() else (np.cumsum(is_used) - 1)[keys]
    return np.flatnonzero(is_used), places


def dense(keys: Ints | Floats) -> Ints:
    """The keys numbered from 0, in rising order."""
    return distinct(keys)[1]


def count_distinct(keys: Any) -> int:
    return distinct(keys)[0].size


def crossed(*codes: Any) -> Ints:
    """The combinations of these codes, numbered from 0 in rising order. A code may be −1."""
    # Most tables have one block and one column of values, which are then a broadcast 0.
    varying = [code for code in codes if code.strides != (0,)] or codes[:1]
    first, *others = (code + 1 if np.min(code, initial=0) < 0 else code for code in varying)
    numbered = reduce(lambda keys, code: dense(combined(keys, code)), others, first)
    return numbered if others else dense(first)


def by_group(groups: Ints, values: Any) -> Any:
    """For each group, the value of one of its entries."""
    result = np.zeros(groups.max(initial=-1) + 1, values.dtype)
    result[groups] = values
    return result


def one_of_each(groups: Ints) -> Ints:
    """The place of one entry of each group, in the order of the groups, which have no gaps."""
    return by_group(groups, np.arange(groups.size))


def determines(groups: Ints, labels: Ints) -> bool:
    """Whether the entries of each group have one label."""
    return bool((by_group(groups, labels)[groups] == labels).all())


def linked(ends: Ints) -> Ints:
    """For each column of labels, its connected component in the graph that joins each column's."""
    from scipy.sparse import coo_array, csgraph

    links, size = (np.tile(ends[0], len(ends)), ends.ravel()), ends.max(initial=0) + 1
    graph = coo_array((np.ones(ends.size), links), shape=(size, size))
    return csgraph.connected_components(graph, directed=False)[1][ends[0]].astype(np.int64)


def runs(order: Ints, keys: Ints) -> list[Ints]:
    """`order`, cut wherever the key of its entries changes."""
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def multiset_hashes(groups: Ints, codes: Ints, n_groups: int) -> Ints:
    """Equal for groups with the same codes, equally often: a sum of random bits for each code."""
    bits = np.random.default_rng(0).integers(2**63, size=codes.max(initial=0) + 1)
    np.add.at(sums := np.zeros(n_groups, np.int64), groups, bits[codes])
    return sums


def means(groups: Ints, values: Floats) -> Floats:
    """Each group's mean, or 0 if it is empty."""
    return np.bincount(groups, values) / np.maximum(np.bincount(groups), 1)


def sorting_order(arms: Ints, values: Floats) -> Ints:
    """By arm and then value, several times as fast as `np.lexsort`."""
    by_value = np.argsort(values)
    if not arms.any():
        return by_value
    keys = arms[by_value]
    keys <<= 32
    keys += np.arange(keys.size, dtype=np.uint32)
    keys.sort()
    keys &= 2**32 - 1
    return by_value[keys]


def medians(groups: Ints, values: Floats, n_groups: int) -> Floats:
    """Of the values that are not NaN; NaN for a group with none."""
    if (is_nan := np.isnan(values)).any():
        groups, values = groups[~is_nan], values[~is_nan]
    sizes = np.bincount(groups, minlength=n_groups)
    if sizes.max(initial=0) <= 2:  # the usual unit, which needs no sorting
        return np.bincount(groups, values, n_groups) / np.where(sizes > 0, sizes, np.nan)
    middles = np.cumsum(sizes) - sizes + np.array([sizes - 1, sizes]) // 2
    low, high = values[sorting_order(groups, values).take(middles, mode="clip")]
    return np.where(sizes > 0, (low + high) / 2, np.nan)


def mid_ranks(groups: Ints, values: Floats, weights: Floats | None = None) -> Floats:
    """Each value's mid-rank within its group, from −½ to ½."""
    order = sorting_order(groups, values)
    groups, values = groups[order], values[order]
    weights = None if weights is None or (weights == 1).all() else weights[order]
    ties = np.cumsum((np.diff(groups, prepend=-1) != 0) | (values != np.roll(values, 1))) - 1
    tied, totals = np.bincount(ties, weights), np.bincount(groups, weights)
    below = (np.cumsum(tied) - tied / 2)[ties] - (np.cumsum(totals) - totals)[groups]
    ranks = np.empty(order.size)
    ranks[order] = below / totals[groups] - 0.5
    return ranks
