"""The result of `analyze` by ranks."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...jit import Ints
from ..grouping import medians
from ..plates import SHAPES, Wells
from ..results import Analysis
from .question import RankQuestion
from .replay import Round
from .screen import Screen

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLATES_A_PAGE, MOST_PAGES = 24, 20


@dataclass(frozen=True, eq=False, repr=False)
class ScreenAnalysis(Analysis):
    """An `Analysis` whose `estimates` are median differences from the controls of the same block.

    Attributes:
        signs: 1 if an arm's evidence is that it lies above the controls, and −1 if below.
        replay: If one was asked for, the state of an adaptive replay after each of its rounds.
    """

    question: RankQuestion  # type: ignore[assignment]
    signs: Ints
    replay: list[Round]
    screen: Screen
    wells: Wells | None

    @property
    def ranking(self) -> Ints:
        """Strongest evidence first. Arms that beat every control tie, and go by their estimates."""
        return np.lexsort((-self.signs * self.estimates, -np.round(self.log_e_values, 9)))

    def figures(self) -> dict[str, Callable[[], "Figure"]]:
        figures: dict[str, Callable[[], Figure]] = {"analysis.png": self._hits_figure}
        if self.wells and self.wells.plate_size:
            plates = np.unique(self.screen.blocks[self.wells.rows[self.screen.rows] >= 0])
            for page, first in enumerate(range(0, plates.size, PLATES_A_PAGE)[:MOST_PAGES], 1):
                shown = plates[first : first + PLATES_A_PAGE]
                draw = functools.partial(self._plates_figure, self.wells, shown)
                figures[f"plates-{page}.png"] = draw
        return figures

    def _hits_figure(self) -> "Figure":
        from ...plotting.screens import ARMS_SHOWN, hits_figure

        arms, leads = self.screen.unit_arms, self.screen.unit_leads
        controls = leads[self.screen.is_control & ~np.isnan(leads)]
        leaders = [leads[arms == arm] for arm in self.ranking[:ARMS_SHOWN]]
        return hits_figure(self.table, self.headline, self.question.signs[0], controls, leaders)

    def _plates_figure(self, wells: Wells, blocks: Ints) -> "Figure":
        from ...plotting.screens import Plate, plates_figure

        screen, shape, plates = self.screen, SHAPES[wells.plate_size or 96], []
        is_placed, is_hit = wells.rows[screen.rows] >= 0, np.append(self.rejected, False)
        for block in blocks:
            entries = np.flatnonzero((screen.blocks == block) & is_placed)
            rows, arms = screen.rows[entries], screen.unit_arms[screen.units[entries]]
            places, size = wells.rows[rows] * shape[1] + wells.columns[rows], math.prod(shape)
            scores = medians(places, screen.leads[entries], size) / (screen.spread or 1)
            everywhere = np.arange(size).reshape(shape)
            marks = (
                np.isin(everywhere, places[m]) for m in (arms == len(self.names), is_hit[arms])
            )
            scores = np.clip(scores, -1e6, 1e6).reshape(shape)
            plates.append(Plate(screen.block_names[block], scores, *marks))
        return plates_figure(plates)
