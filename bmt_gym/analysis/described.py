"""The features and groups that a table gives its tested arms. Only the plan uses them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..core.side import Side
from ..io.side_columns import named_columns, read_side
from ..io.sources import EMPTY
from .rows import Rows

if TYPE_CHECKING:
    from ..io.tables import Table


def side_of(
    table: "Table", rows: Rows, features: Sequence[str], groups: Sequence[str], used: Sequence[str]
) -> Side:
    """A control needs none. The `used` columns hold arms and measurements, and cannot serve."""
    if not (features or groups):
        return Side.blank(len(rows.tested))
    columns = [named_columns(table, names, used) for names in (features, groups)]
    for name in columns[0] + columns[1]:
        if table.position(name) in map(table.position, used):
            raise ValueError(f"column {name!r} is in use already, so it cannot describe the arms")
    arms = np.where(rows.arms < len(rows.tested), rows.arms, EMPTY)
    return Side(*read_side(table, columns[0], columns[1], rows.tested, arms))
