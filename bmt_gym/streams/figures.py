"""Figures of comparisons on streams."""

from matplotlib.axes import Axes
from pandas import DataFrame

from ..plotting.curves import add_legend, draw_lines, mark_level
from ..plotting.figure import Figure


def stream_figure(curves: DataFrame, level: float) -> Figure:
    """Pulls, best-arm discoveries and FDR as the stream goes on."""
    figure = Figure(figsize=(12, 4), layout="constrained")
    names = {"pulls": "pulls", "best_discoveries": "best-arm discoveries", "fdr": "FDR"}
    for axes, (column, name) in zip(figure.subplots(1, 3), names.items(), strict=True):
        draw_lines(axes, curves, "experiments", column)
        axes.set(xlabel="experiments", ylabel=name)
    draw_level(axes, level)
    add_legend(figure, axes)
    return figure


def draw_level(axes: Axes, level: float) -> None:
    mark_level(axes, level, "level")
    top = 1.1 * axes.get_ylim()[1]
    axes.set_ylim(-0.02 * top, top)
