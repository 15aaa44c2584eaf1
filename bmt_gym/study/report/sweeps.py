"""Figures of pulls against each swept field."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..figures import add_legend, line_styles, plain_text
from ..grid.study_file import cell_name, value_text


class Point(NamedTuple):
    """A scenario's place in the grid, and its standings."""

    family: str
    swept: dict[str, Any]
    table: pd.DataFrame


def sweep_figures(points: list[Point]) -> Iterator[tuple[str, Figure]]:
    """A figure for each swept field, at each setting of the other swept fields."""
    lines = defaultdict(list)
    for point in points:
        for field in point.swept:
            others = {name: value for name, value in point.swept.items() if name != field}
            lines[field, cell_name(point.family, others)].append(point)
    for (field, name), line in lines.items():
        table = pd.concat(point.table.assign(place=place) for place, point in enumerate(line))
        measures = ("pulls", "bdr") if "bdr" in table else ("pulls_to_target", "tpr")
        figure = Figure(figsize=(10, 4), layout="constrained")
        for axes, measure in zip(figure.subplots(1, 2), measures, strict=True):
            _draw(axes, table, [point.swept[field] for point in line], measure)
            axes.set_xlabel(plain_text(field))
        add_legend(figure, axes)
        yield f"{name}: against {field}", figure


def _draw(axes: Axes, table: pd.DataFrame, values: list[Any], measure: str) -> None:
    numeric = all(type(value) in (int, float) and np.isfinite(value) for value in values)
    x = np.array(values if numeric else range(len(values)), float)
    table = table.assign(x=x[table["place"]])
    for (label, rows), style in zip(
        table.groupby("method", sort=False), line_styles(), strict=False
    ):
        rows = rows.sort_values("x")
        y = rows[measure].astype(float)
        if measure == "pulls_to_target":
            low, high = (rows[f"{measure}_{end}"].astype(float) for end in ("low", "high"))
        else:
            low, high = y - 2 * rows[f"{measure}_error"], y + 2 * rows[f"{measure}_error"]
        axes.plot(rows["x"], y, marker="o", label=plain_text(str(label)), **style)
        axes.vlines(rows["x"], low, high, color=style["color"])
        lost = rows["fdr_exceeded"].to_numpy()
        axes.plot(rows["x"][lost], y[lost], "kx", markersize=11)
    if table["fdr_exceeded"].any():
        axes.plot([], [], "kx", label="FDR above its level")
    if numeric and x.min() > 0 and x.max() > 20 * x.min():
        axes.set_xscale("log")
    if not numeric:
        axes.set_xticks(x, [plain_text(value_text(value)) for value in values])
    if measure in ("tpr", "bdr"):
        axes.set(ylabel=f"final {measure.upper()}", ylim=(-0.02, 1.02))
    else:
        scale = "log" if table[measure].notna().any() else "linear"
        axes.set(ylabel=measure.replace("_", " "), yscale=scale)
    axes.spines[["top", "right"]].set_visible(False)
