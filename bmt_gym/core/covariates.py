"""Side information: what is known of the arms before any is measured.

It may guide a policy, and never reaches the evidence, so it cannot harm the FDR.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..checks import MAX_FEATURES, MAX_GROUPINGS, check_memory
from ..io.labels import in_order, labels_of
from ..jit import Floats, Ints


class Covariates(NamedTuple):
    """A row for each arm, after any leading trial axis. Any part may have no columns."""

    features: Floats  # finite, on any scale
    groups: Ints  # a column for each way of grouping the arms, with the groups numbered from 0
    costs: Floats  # of a pull; with no column, each costs 1

    @classmethod
    def blank(cls, *shape: int, widths: tuple[int, int] = (0, 0)) -> "Covariates":
        check_memory("the arms' features", 8.0 * math.prod(shape) * sum(widths))
        return cls.at_unit_cost(np.zeros((*shape, widths[0])), np.zeros((*shape, widths[1]), int))

    @classmethod
    def at_unit_cost(cls, features: Floats, groups: Ints) -> "Covariates":
        return cls(features, groups, np.zeros((*features.shape[:-1], 0)))

    @classmethod
    def of(
        cls, n_arms: int, features: Any = None, groups: Any = None, costs: Any = None
    ) -> "Covariates":
        """A checked copy of a user's arrays, lists, dicts, Series or DataFrames."""
        numbers = _columns("features", features, n_arms, MAX_FEATURES)
        labels = _columns("groups", groups, n_arms, MAX_GROUPINGS)
        side = cls.blank(n_arms, widths=(len(numbers), len(labels)))
        for place, (name, column) in enumerate(numbers):
            side.features[:, place] = _as_numbers(name, column)
        for place, (name, column) in enumerate(labels):
            side.groups[:, place] = _as_codes(name, column)
        if costs is None:
            return side
        costs = in_order("costs", costs, range(n_arms))
        for arm in np.flatnonzero(~((costs > 0) & (costs < math.inf)))[:1]:
            raise ValueError(f"costs must be finite and above 0, unlike arm {arm}'s {costs[arm]:g}")
        return side._replace(costs=costs[:, None].copy())

    @property
    def widths(self) -> tuple[int, int]:
        """The numbers of features and of groupings."""
        return self.features.shape[-1], self.groups.shape[-1]

    @property
    def width(self) -> int:
        """The number of columns, with any of costs."""
        return sum(part.shape[-1] for part in self)

    @property
    def is_empty(self) -> bool:
        """Whether there are neither features nor groups."""
        return not any(self.widths)

    def take(self, index: Any) -> "Covariates":
        """Some trials or, if there is no trial axis, some arms."""
        return Covariates(self.features[index], self.groups[index], self.costs[index])

    def reordered(self, order: Ints) -> "Covariates":
        """The groups are numbered afresh, since their numbers would tell the old order."""
        side = self.take(order)
        for place in np.ndindex(*order.shape[:-1], self.widths[1]):
            codes = side.groups.swapaxes(-1, -2)[place]
            codes[:] = np.unique(codes, return_index=True)[1].argsort().argsort()[codes]
        return side

    def put(self, index: Any, source: "Covariates") -> None:
        self.features[index], self.groups[index], self.costs[index] = source


def standardise(features: Floats) -> Floats:
    """Each column with mean 0 and variance 1 over the arms, or all 0 if it is constant."""
    largest = np.abs(features).max(axis=-2, keepdims=True)
    scaled = features / np.where(largest > 0, largest, 1.0)  # so that no square overflows
    scaled -= scaled.mean(axis=-2, keepdims=True)
    spread = scaled.std(axis=-2, keepdims=True)
    return scaled / np.where(spread > 1e-15, spread, np.inf)


def _columns(what: str, source: Any, n_arms: int, most: int) -> list[tuple[str, np.ndarray]]:
    """Each column, with what to call it in an error."""
    if source is None:
        return []
    if np.ma.is_masked(source):
        raise ValueError(f"{what} have masked entries: fill in what each one stands for")
    is_frame = hasattr(source, "columns")
    labels = list(getattr(source, "index", [])) if is_frame else labels_of(source)
    rows = list(source.values()) if isinstance(source, Mapping) else source
    table = np.asarray(rows, object if isinstance(rows, list | tuple) else None)
    if table.ndim not in (1, 2) or len(table) != n_arms:
        raise ValueError(f"{what} need a row for each of {n_arms:,} arms, not shape {table.shape}")
    table = table.reshape(n_arms, -1)
    if table.shape[1] > most:
        raise ValueError(f"{what} may have up to {most:,} columns, not {table.shape[1]:,}")
    if labels and set(labels) == set(range(n_arms)):  # the arms' own numbers, in any order
        table = table[np.array(labels).argsort()]
    names = source.columns if is_frame else range(table.shape[1])
    return [(f"{what}, column {name!r}", table[:, place]) for place, name in enumerate(names)]


def _as_numbers(name: str, column: np.ndarray) -> Floats:
    for arm, cell in enumerate(column.tolist() if column.dtype.kind not in "biuf" else ()):
        if _is_missing(cell):
            raise _missing(name, arm, "such as the column's median")
        if column.dtype != object or isinstance(cell, str) or not hasattr(cell, "__float__"):
            raise ValueError(
                f"{name}: arm {arm} has {cell!r:.60}, which is no number. Give labels as groups"
            )
    numbers = column.astype(np.float64)
    for arm in np.flatnonzero(np.isnan(numbers))[:1]:
        raise _missing(name, arm, "such as the column's median")
    for arm in np.flatnonzero(np.isinf(numbers))[:1]:
        raise ValueError(f"{name}: arm {arm} has {numbers[arm]}, and a feature must be finite")
    return numbers


def _as_codes(name: str, column: np.ndarray) -> list[int]:
    """Groups are numbered in order of appearance."""
    codes: dict[Any, int] = {}
    labels = column.tolist()
    try:
        numbered = [codes.setdefault(label, len(codes)) for label in labels]
    except TypeError:
        raise ValueError(f"{name}: each arm needs one label, not a collection") from None
    for label in filter(_is_missing, codes):
        raise _missing(name, numbered.index(codes[label]), "such as 'other'")
    return numbered


def _is_missing(cell: Any) -> bool:
    """None, NaN, or pandas' NA or NaT."""
    return cell is None or str(cell != cell) in ("True", "<NA>")


def _missing(name: str, arm: int, stand_in: str) -> ValueError:
    return ValueError(
        f"{name}: the value for arm {arm} is missing. Fill in any value, {stand_in}: "
        "the FDR does not depend on it"
    )
