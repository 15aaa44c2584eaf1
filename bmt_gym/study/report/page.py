"""Builds the page, one scenario at a time."""

import base64
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...io.files import atomically, own_files
from ...pages.figures import UNDATED, figure_file
from ...pages.templates import write_page
from ...simulate.results import Results
from ...simulate.workers import run_all
from ..ranking import standings
from .sweeps import GridPoint, sweep_figures

_FIGURES_WORTH_A_PROCESS = 4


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
        write_page(
            self.folder / "report.html",
            "study/report/study.html",
            title=title,
            rankings=[_overall([p for p in self.points if p.measures == kind]) for kind in kinds],
            sweeps=sweeps,
            sections=self.sections,
            command=command,
            source=source,
            versions=versions,
        )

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
                with atomically(self.folder / f"{figure['stem']}.{kind}") as path:
                    path.write_bytes(content)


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
