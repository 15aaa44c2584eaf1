"""Reads the columns of a table that describe its arms: their features, groups and weights."""

import fnmatch
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..checks import MAX_FEATURES, MAX_GROUPINGS
from ..jit import Floats, Ints
from .sources import EMPTY

if TYPE_CHECKING:
    from .tables import Table

_ANY_VALUE = "Fill in any value, such as the median or 'other': the FDR does not depend on it"


def named_columns(table: "Table", wanted: str | Sequence[str], taken: Sequence[str]) -> list[str]:
    """Each of `wanted` is a name, a range such as `f0..f63`, or a pattern such as `f*`.

    A range follows the table's own order. Ranges and patterns pass over the `taken` columns.
    """
    header = [table.title(place).casefold() for place in range(len(table.header))]
    reserved, places = set(map(table.position, taken)), []
    for text in [wanted] if isinstance(wanted, str) else wanted:
        first, dots, last = text.partition("..")
        if text.casefold() in header or not (dots or set(text) & set("*?[")):
            places.append(table.position(text))
            continue
        if dots:
            low, high = sorted([table.position(first), table.position(last)])
            found = list(range(low, high + 1))
        else:
            found = [i for i, name in enumerate(header) if fnmatch.fnmatch(name, text.casefold())]
        if reserved.issuperset(found):
            raise ValueError(f"{table.name}: {text!r} matches no column that is not in use already")
        places += [place for place in found if place not in reserved]
    return [table.title(place) for place in dict.fromkeys(places)]


def read_side(
    table: "Table", features: Sequence[str], groups: Sequence[str], names: list[str], arms: Ints
) -> tuple[Floats, Ints]:
    """Each arm's features and groups. `arms` has each row's place among `names`, or `EMPTY`.

    One of an arm's rows is enough, and any others must agree with it or be empty.
    """
    for columns, most in (features, MAX_FEATURES), (groups, MAX_GROUPINGS):
        if len(columns) > most:
            kind = "features" if columns is features else "groups"
            raise ValueError(f"{kind} may have up to {most:,} columns, not {len(columns):,}")
    table.require_results([*features, *groups])
    numbers = np.zeros((len(names), len(features)))
    for place, column in enumerate(features):
        low, high, _ = table.readings(column)
        inexact = ~np.isnan(low) & ((low != high) | np.isinf(low)) & (arms != EMPTY)
        table.refuse(column, inexact, "is censored or infinite, and a feature must be a number")
        numbers[:, place] = by_arm(table, column, low, names, arms, _ANY_VALUE)
    codes = np.zeros((len(names), len(groups)), np.int64)
    for place, column in enumerate(groups):
        _, labels = table.labels(column)
        cells = np.where(labels == EMPTY, np.nan, labels)
        own = by_arm(table, column, cells, names, arms, _ANY_VALUE)
        codes[:, place] = np.unique(own, return_inverse=True)[1]
    return numbers, codes


def by_arm(
    table: "Table", column: str, cells: Floats, names: list[str], arms: Ints, advice: str
) -> Floats:
    """Each arm's one value. `advice` is for an arm that has none."""
    filled = ~np.isnan(cells) & (arms != EMPTY)
    values = np.full(len(names), np.nan)
    values[arms[filled][::-1]] = cells[filled][::-1]  # the first of an arm's rows is written last
    for arm in np.flatnonzero(np.isnan(values))[:1]:
        raise table.error(
            int((arms == arm).argmax()),
            f"arm {names[arm]!r} is missing its value in column {column!r}. {advice}",
        )
    problem = "differs from an earlier row of the same arm, but that column describes the arm"
    table.refuse(column, filled & (cells != values[arms]), problem)
    return values
