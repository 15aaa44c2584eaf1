"""A study's report: the methods' ranking, one self-contained HTML page, and its figures."""

import base64
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...io.files import own_files, write_file
from ...jit import Floats
from ...pages import render
from ...plotting.curves import add_legend, draw_lines, panels, plain_text, use_log_scale
from ...plotting.figure import UNDATED, figure_file
from ...simulate.intervals import bounded_interval, rate_limits
from ...simulate.metrics import Gap
from ...simulate.results import Results
from ...simulate.workers import run_all
from ..study_file import cell_name, value_text

_LABELS = {"tpr": "final TPR", "bdr": "BDR", "fdr": "FDR", "mfdr": "mFDR", "n_arms": "arms"}
_FIGURES_WORTH_A_PROCESS = 4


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


class Report:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.points: list[GridPoint] = []
        self.sections: list[dict[str, Any]] = []
        self._figures: list[dict[str, str]] = []
        self._drawings: list[Callable[[], Figure]] = []

    def add(self, cell: Any, results: Results) -> pd.DataFrame:
        """Add a scenario's section, and return its standings."""
        table = standings(results)
        self.points.append(GridPoint(cell.family, cell.swept, table, (results.cost, results.power)))
        self.sections.append(
            {
                "name": cell.name,
                "terms": f"{results.terms}. {results.legend()[1]}",
                "cost": results.cost,
                "power": results.power,
                "rows": table.sort_values("rank").to_dict("records"),
                "cautions": results.cautions,
                "figure": self._plan(cell.name, results.figure_later()),
            }
        )
        return table

    def write(
        self, title: str, command: str, source: str, versions: dict[str, str], workers: int
    ) -> None:
        sweeps = [self._plan(name, draw) for name, draw in sweep_figures(self.points)]
        self._draw_all(workers)
        kinds = dict.fromkeys(point.measures for point in self.points)
        page = render(
            "study/report/study.html",
            title=title,
            rankings=[_overall([p for p in self.points if p.measures == kind]) for kind in kinds],
            sweeps=sweeps,
            sections=self.sections,
            command=command,
            source=source,
            versions=versions,
        )
        write_file(self.folder / "report.html", page)

    def _plan(self, name: str, draw: Callable[[], Figure]) -> dict[str, str]:
        """Note a figure, to be drawn with all the others."""
        slug = re.sub(r"[^a-z0-9.]+", "-", name.lower())[:60]
        self._figures.append({"name": name, "stem": f"figures/{len(self._figures) + 1:02}-{slug}"})
        self._drawings.append(draw)
        return self._figures[-1]

    def _draw_all(self, workers: int) -> None:
        names = [f"{Path(f['stem']).name}.{kind}" for f in self._figures for kind in UNDATED]
        workers = min(workers, len(self._drawings) // _FIGURES_WORTH_A_PROCESS)
        own_files(self.folder / "figures", names)
        for position, files in run_all(_render, self._drawings, workers):
            figure = self._figures[position]
            figure["svg"] = base64.b64encode(files["svg"]).decode()
            for kind, content in files.items():
                write_file(self.folder / f"{figure['stem']}.{kind}", content)


def _render(draw: Callable[[], Figure]) -> dict[str, bytes]:
    figure = draw()
    return {kind: figure_file(figure, kind) for kind in UNDATED}


def _overall(points: list[GridPoint]) -> list[dict[str, Any]]:
    """Each method's record over the scenarios it ran in, best first."""
    rows = []
    for _, _, table, (cost, power) in points:
        pulls = table[cost].astype(float)
        missed = pulls.isna() & table[power].notna()
        slowdown = np.log(pulls / pulls[table["rank"].idxmin()])
        rows.append(table.assign(missed=missed, slowdown=slowdown, first=table["rank"] == 1))
    record = (
        pd.concat(rows)
        .groupby("method", sort=False)
        .agg(
            scenarios=("rank", "size"),
            mean_rank=("rank", "mean"),
            wins=("first", "sum"),
            slowdown=("slowdown", "mean"),
            missed=("missed", "sum"),
            exceeded=("fdr_exceeded", "sum"),
        )
    )
    record = record.assign(slowdown=np.exp(record["slowdown"]), marked=record["exceeded"] > 0)
    return record.sort_values(["marked", "mean_rank"]).reset_index().to_dict("records")


def standings(results: Results) -> pd.DataFrame:
    """The summary, with `rank`, `peak_fdr`, `fdr_exceeded`, and the gaps to the method ranked 1.

    Methods share their trials, so the gaps are paired, and their 95% intervals are narrower than
    the methods' own would suggest. Methods that exceed the FDR level rank last.
    """
    table = results.summary.drop(columns="seconds")
    rates = [name for name in table if name.startswith((results.power, "fdr")) or "error" in name]
    table = table.astype(dict.fromkeys(rates, float))
    peak = results.curves.groupby("method")["fdr"].max()
    table["peak_fdr"] = np.maximum(table["fdr"], table["method"].map(peak))
    table["fdr_exceeded"] = table["method"].map(results.fdr_exceeded)
    power, hits, outcomes = results.power, results.hits, list(results.outcomes.values())
    order = np.lexsort([*results.ranking_keys(table), table["fdr_exceeded"]])
    table["rank"] = np.argsort(order) + 1
    best = outcomes[order[0]]
    table[["pulls_gap", "pulls_gap_low", "pulls_gap_high"]] = results.pull_gaps(table, order[0])
    effects = best.trials["non_nulls"]
    gains = [(run.trials[hits] - best.trials[hits])[effects > 0] for run in outcomes]
    table[[f"{power}_gap", f"{power}_gap_low", f"{power}_gap_high"]] = [
        _rate_gap(gain / effects[effects > 0]) for gain in gains
    ]
    for gap in ("pulls_gap", f"{power}_gap"):  # the best method is no distance from itself
        table.loc[order[0], [f"{gap}_low", f"{gap}_high"]] = table.loc[order[0], gap]
    for rate, n in ((power, int(np.count_nonzero(effects))), ("fdr", effects.size)):
        limits = rate_limits(table[rate], table[f"{rate}_error"], n)
        table[f"{rate}_low"], table[f"{rate}_high"] = limits
    return table


def _rate_gap(differences: Floats) -> Gap:
    mean = float(differences.mean()) if differences.size else math.nan
    return mean, *bounded_interval(differences, -1, 1)
