"""Figures of comparisons on streams."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .curves import add_legend, line_styles, mark_level, plain_text

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..streams.results import StreamComparison


def stream_figure(comparison: "StreamComparison") -> Figure:
    """Pulls, best-arm discoveries and FDR as the stream goes on."""
    figure = Figure(figsize=(12, 4), layout="constrained")
    names = {"pulls": "pulls", "best_discoveries": "best-arm discoveries", "fdr": "FDR"}
    for axes, (column, name) in zip(figure.subplots(1, 3), names.items(), strict=True):
        _draw_lines(axes, comparison.curves, "experiments", column)
        axes.set(xlabel="experiments", ylabel=name)
    draw_level(axes, comparison.scenario.fdr)
    add_legend(figure, axes)
    return figure


def _draw_lines(axes: Axes, table: "DataFrame", x: str, y: str) -> None:
    """A line of column `y` against column `x` for each method in `table`."""
    methods = table.groupby("method", sort=False)
    for (label, rows), style in zip(methods, line_styles(), strict=False):
        axes.plot(rows[x], rows[y], label=plain_text(str(label)), **style)
    axes.spines[["top", "right"]].set_visible(False)


def draw_level(axes: Axes, level: float) -> None:
    mark_level(axes, level, "level")
    top = 1.1 * axes.get_ylim()[1]
    axes.set_ylim(-0.02 * top, top)
