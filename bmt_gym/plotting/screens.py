"""Pictures of a screen: its hits against the controls' spread, and a heat map of each plate."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from pandas import DataFrame

from ..jit import Bools, Floats
from .curves import SIDE_COLOURS, add_legend, name_label, panels, plain_text
from .figure import Figure

ARMS_SHOWN, _DOTS_SHOWN = 30, 200
_DIFFERENCE = "difference from the controls"
_COLOUR_REACH = 6  # in the controls' standard deviations


class Plate(NamedTuple):
    """Arrays in the plate's shape. A score is NaN where there is no reading."""

    name: str
    scores: Floats
    controls: Bools
    hits: Bools


def hits_figure(
    table: DataFrame, headline: str, sign: int, controls: Floats, leaders: Sequence[Floats]
) -> Figure:
    """Every arm in order of its estimate, beside the values of those that lead the table."""
    figure, (all_axes, leader_axes) = panels((11, 6), 2)
    band = np.quantile(controls, [0.025, 0.975]) if controls.size else np.zeros(2)
    ends = _ends(table, band)
    shade: dict[str, Any] = {"color": "0.88", "lw": 0, "zorder": 0}
    all_axes.axhspan(*band, label="middle 95% of the controls", **shade)
    leader_axes.axvspan(*band, **shade)
    table = table.assign(estimate=table["estimate"].clip(*ends), side=table["direction"].fillna(""))
    _draw_all(all_axes, table.sort_values("estimate", ascending=sign < 0))
    _draw_leaders(leader_axes, table[: len(leaders)], [np.clip(arm, *ends) for arm in leaders])
    figure.suptitle(plain_text(textwrap.fill(headline, 110)))
    add_legend(figure, all_axes)
    return figure


def _ends(table: DataFrame, band: Floats) -> tuple[float, float]:
    """Outliers are drawn at these ends, since they would squeeze the rest into a line."""
    usual = np.append(band, table["estimate"][table["discovery"]].dropna())
    room = np.ptp(usual) or np.inf
    return usual.min() - room, usual.max() + room


def _draw_all(axes: Axes, table: DataFrame) -> None:
    places, size = np.arange(1, len(table) + 1), 24 if len(table) < 500 else 8
    for side, colour in SIDE_COLOURS.items():
        if (group := table["side"].to_numpy() == side).any():
            label = f"found {side}" if side else "not found"
            axes.scatter(places[group], table["estimate"][group], size, colour, lw=0, label=label)
    axes.locator_params("x", integer=True)
    axes.set(xlabel="arms, in order of their estimate", ylabel=_DIFFERENCE, title="Every arm")


def _draw_leaders(axes: Axes, table: DataFrame, leaders: Sequence[Floats]) -> None:
    for place, (values, side) in enumerate(zip(leaders, table["side"], strict=True)):
        dots = np.sort(values)[:: max(values.size // _DOTS_SHOWN, 1)]
        axes.scatter(dots, np.full(dots.size, place), 16, SIDE_COLOURS[side], alpha=0.6, lw=0)
    places = np.arange(len(table))
    axes.scatter(table["estimate"], places, 60, "black", marker="|")
    axes.set_yticks(places, [*map(name_label, table["arm"])], fontsize=8)
    axes.set(xlabel=_DIFFERENCE, ylim=(len(table) - 0.4, -0.6))
    axes.set_title("The leaders' values and estimates")


def plates_figure(plates: Sequence[Plate]) -> Figure:
    """Laid out by hand, in inches, since Matplotlib's layout of so many axes takes seconds."""
    across = math.ceil(math.sqrt(len(plates) * 2 / 3))
    down, width = math.ceil(len(plates) / across), 6.0 if across == 1 else 3.6
    height = width * 2 / 3
    size = np.array([across * (width + 0.35) + 1.4, down * (height + 0.55) + 0.5])
    figure, per_inch = Figure(figsize=tuple(size)), 1 / np.tile(size, 2)
    colours = colormaps["RdBu_r"].with_extremes(bad="0.75")
    for place, plate in enumerate(plates):
        row, column = divmod(place, across)
        corner = 0.35 + column * (width + 0.35), size[1] - 0.35 - height - row * (height + 0.55)
        axes = figure.add_axes(tuple(per_inch * (*corner, width, height)))
        image = axes.imshow(plate.scores, colours, vmin=-_COLOUR_REACH, vmax=_COLOUR_REACH)
        _mark_plate(axes, plate, (width * 28 / plate.scores.shape[1]) ** 2)
    bar = figure.add_axes(tuple(per_inch * (size[0] - 1.1, size[1] - 0.35 - height, 0.15, height)))
    label = "from the controls, in their\nstandard deviations (grey: none)"
    figure.colorbar(image, bar, extend="both").set_label(label, fontsize=9)
    figure.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=2, frameon=False)
    return figure


def _mark_plate(axes: Axes, plate: Plate, size: float) -> None:
    rows, columns = plate.controls.nonzero()
    axes.scatter(columns, rows, size, "none", edgecolors="black", lw=0.6, label="control")
    rows, columns = plate.hits.nonzero()
    axes.scatter(columns, rows, size / 2, "black", edgecolors="white", lw=0.3, label="discovery")
    height, width = plate.scores.shape
    rows, columns = (np.arange(0, length, height // 8) for length in (height, width))
    axes.set_yticks(rows, [chr(65 + row) for row in rows])
    axes.set_xticks(columns, [str(column + 1) for column in columns])
    axes.tick_params(length=0, labelsize=7)
    axes.set_title(name_label(plate.name), fontsize=9, y=1)
