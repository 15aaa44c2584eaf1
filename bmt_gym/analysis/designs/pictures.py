"""The pictures of a test by ranks."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ...io.grouping import medians
from ...jit import Ints
from ..wells import SHAPES, Wells

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLATES_A_PAGE, _MOST_PAGES = 24, 20


def pictures(design: Any, wells: Wells | None) -> dict[str, Callable[[Any], "Figure"]]:
    """For each file name, a function that draws the `Analysis` that this `Ranks` gave."""
    drawn: dict[str, Callable[[Any], Figure]] = {"analysis.png": functools.partial(_hits, design)}
    if wells and wells.plate_size:
        plates = np.unique(design.tested.blocks[wells.rows[design.tested.rows] >= 0])
        for page, first in enumerate(range(0, plates.size, _PLATES_A_PAGE)[:_MOST_PAGES], 1):
            shown = plates[first : first + _PLATES_A_PAGE]
            drawn[f"plates-{page}.png"] = functools.partial(_plates, design, wells, shown)
    return drawn


def _hits(design: Any, analysis: Any) -> "Figure":
    from ...plotting.screens import ARMS_SHOWN, hits_figure

    differences, sign = design.unit_differences, next(iter(design.question.margins))
    leaders = [differences[design.unit_arms == arm] for arm in analysis.ranking[:ARMS_SHOWN]]
    controls = differences[design.is_control & ~np.isnan(differences)]
    return hits_figure(analysis.table, analysis.headline, sign, controls, leaders)


def _plates(design: Any, wells: Wells, blocks: Ints, analysis: Any) -> "Figure":
    from ...plotting.screens import Plate, plates_figure

    sample, shape, plates = design.tested, SHAPES[wells.plate_size or 96], []
    sizes = np.abs(design.differences[sample.is_control])
    spread = 1.4826 * np.median(sizes[sizes > 0]) if (sizes > 0).any() else 1  # a robust σ
    is_hit = np.append(analysis.rejected, False)[design.unit_arms[design.units]]
    everywhere = np.arange(math.prod(shape)).reshape(shape)
    for block in blocks:
        entries = np.flatnonzero((sample.blocks == block) & (wells.rows[sample.rows] >= 0))
        places = (wells.rows * shape[1] + wells.columns)[sample.rows[entries]]
        scores = medians(places, design.differences[entries], everywhere.size) / spread
        marks = (np.isin(everywhere, places[m[entries]]) for m in (sample.is_control, is_hit))
        plates.append(
            Plate(sample.block_names[block], np.clip(scores, -1e6, 1e6).reshape(shape), *marks)
        )
    return plates_figure(plates)
