"""Recognises columns that were worked out from a screen's values, a block at a time.

Scores, percentages of the controls and calls of hits move with the values, yet name no error.
"""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...jit import Floats, Ints

_MOST_GROUPS = 8  # more real groups than this never lie apart and in order by chance


def follows_values(texts: Any, labels: Ints, cells: Ints, values: Floats) -> bool:
    """Whether, within every block, the labels mark the extremes or are a scale for the values."""
    order = np.lexsort((labels, values, cells))
    labels, cells, values = labels[order], cells[order], values[order]
    changes = np.bincount(cells[1:], (np.diff(labels) != 0) & (np.diff(cells) == 0))
    sizes = np.unique(labels, return_counts=True)[1]
    if sizes.size <= 3 and sizes.max() > 0.75 * labels.size and changes.max() <= 2:
        return True
    with contextlib.suppress(pa.ArrowInvalid):
        plain = pc.utf8_rtrim(pc.replace_substring(texts, ",", "."), "% ")
        numbers = np.append(np.asarray(pc.cast(plain, pa.float64())), np.nan)[labels]
        known = np.isfinite(numbers)
        return _is_scale(numbers[known], cells[known], values[known])
    return False


def _is_scale(numbers: Floats, cells: Ints, values: Floats) -> bool:
    """Numbered groups may lie apart and in order too, but then leave wide gaps between them."""
    steps, is_inside = np.diff(numbers), np.diff(cells) == 0
    ends = np.flatnonzero((steps != 0) | ~is_inside)
    joins = np.flatnonzero(is_inside[ends])
    steps, gaps = steps[ends[joins]], np.diff(values)[ends[joins]]
    if not (joins.size and gaps.all() and (np.sign(steps) == np.sign(steps[0])).all()):
        return False
    is_rounding = np.abs(numbers - values).max() <= steps.min() / 2
    widths = values[np.append(ends, -1)] - values[np.append(0, ends + 1)]
    wider = np.maximum(widths[joins], widths[joins + 1])
    adjoin = np.mean((gaps < 0.3 * wider) | (wider == 0)) > 0.5
    return bool(is_rounding or adjoin or np.unique(numbers).size > _MOST_GROUPS)
