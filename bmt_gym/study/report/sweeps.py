"""Figures of pulls against each swept field."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ...plotting.curves import add_legend, draw_lines, panels, plain_text, use_log_scale
from ...plotting.figure import Figure
from ..study_file import cell_name, value_text

_LABELS = {"tpr": "final TPR", "bdr": "BDR", "fdr": "FDR", "mfdr": "mFDR", "n_arms": "arms"}


class GridPoint(NamedTuple):
    """A scenario's place in the grid, and its standings."""

    family: str
    swept: dict[str, Any]
    table: pd.DataFrame
    measures: tuple[str, str]  # its columns of cost and of power


def sweep_figures(points: list[GridPoint]) -> Iterator[tuple[str, Callable[[], Figure]]]:
    """A figure for each swept field, at each setting of the other swept fields, with its name."""
    lines = defaultdict(list)
    for point in points:
        for field in point.swept:
            others = {name: value for name, value in point.swept.items() if name != field}
            lines[field, cell_name(point.family, others)].append(point)
    for (field, name), line in lines.items():
        yield f"{name}: against {field}", partial(_figure, field, line)


def _figure(field: str, line: list[GridPoint]) -> Figure:
    table = pd.concat(
        point.table.assign(**{field: [point.swept[field]] * len(point.table)}) for point in line
    )
    figure, row = panels((10, 4), 2)
    for axes, measure in zip(row, line[0].measures, strict=True):
        draw_sweep(axes, table, field, measure)
    add_legend(figure, axes)
    return figure


def draw_sweep(axes: Axes, table: pd.DataFrame, field: str, measure: str) -> None:
    """A column of a study's summary against a swept field, with a line for each method."""
    values = table[field].tolist()
    numeric = all(type(value) in (int, float) and np.isfinite(value) for value in values)
    places, names = pd.factorize(pd.Series([value_text(value) for value in values]))
    table = table.assign(x=values if numeric else places)
    for rows, colour in draw_lines(axes, table, "x", measure, marker="o"):
        y = rows[measure].astype(float)
        if f"{measure}_low" in rows:
            ends = rows[[f"{measure}_low", f"{measure}_high"]].astype(float).to_numpy().T
            axes.vlines(rows["x"], ends[0], ends[1], color=colour)
            axes.update_datalim(np.column_stack([rows["x"], np.fmin(ends[0], y)])[y.notna()])
            unbounded = np.isnan(ends[1]) & y.notna().to_numpy()
            for x, low in zip(rows["x"][unbounded], ends[0][unbounded], strict=True):
                top: dict[str, Any] = {"xy": (x, 1), "xycoords": ("data", "axes fraction")}
                arrow = {"arrowstyle": "->", "color": colour}
                axes.annotate("", xytext=(x, low), textcoords="data", arrowprops=arrow, **top)
        lost = rows["fdr_exceeded"].to_numpy()
        axes.plot(rows["x"][lost], y[lost], "kx", markersize=11)
    axes.autoscale_view()
    if table["fdr_exceeded"].any():
        axes.plot([], [], "kx", label="FDR above its level")
    if not numeric:
        axes.set_xticks(range(len(names)), [plain_text(name) for name in names])
    elif 0 < 20 * min(values) < max(values):
        use_log_scale(axes, "x")
    else:
        axes.locator_params(axis="x", nbins=6)
    if measure in ("tpr", "bdr"):
        axes.set_ylim(-0.02, 1.02)
    elif measure.startswith("pulls") and table[measure].notna().any():
        if table[measure].max() > 5 * table[measure].min():
            use_log_scale(axes, "y")
        else:
            axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.set(
        xlabel=_LABELS.get(field, plain_text(field)),
        ylabel=_LABELS.get(measure, measure.replace("_", " ")),
    )
