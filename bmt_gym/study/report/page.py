"""Builds the page, one scenario at a time."""

import base64
import math
import re
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..files import atomically
from ..ranking import standings
from ..results import Results
from .sweeps import Point, sweep_figures

# Fixed identifiers and no dates make a figure's files the same on every run; journals want Type 42.
_STYLE: Any = {"svg.hashsalt": "bmt-gym", "pdf.fonttype": 42}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Report:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.points: list[Point] = []
        self.sections: list[dict[str, Any]] = []
        self._figures = 0

    def add(self, cell: Any, results: Results) -> pd.DataFrame:
        """Add a scenario's section, and return its standings."""
        table = standings(results)
        self.points.append(Point(cell.family, cell.swept, table))
        self.sections.append(
            {
                "name": cell.name,
                "scenario": cell.scenario,
                "trials": cell.trials,
                "stream": "bdr" in table,
                "rows": table.sort_values("rank").to_dict("records"),
                "cautions": results.cautions,
                "figure": self._save(results.figure(), cell.name),
            }
        )
        return table

    def write(self, title: str, command: str, source: str, versions: dict[str, str]) -> None:
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        environment.filters["number"] = _number
        template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
        page = environment.from_string(template).render(
            title=title,
            overall=_overall([point.table for point in self.points]),
            sweeps=[self._save(figure, name) for name, figure in sweep_figures(self.points)],
            sections=self.sections,
            command=command,
            source=source,
            versions=versions,
        )
        with atomically(self.folder / "report.html") as path:
            path.write_text(page, encoding="utf-8")

    def _save(self, figure: Figure, name: str) -> dict[str, str]:
        self._figures += 1
        stem = f"figures/{self._figures:02}-{re.sub(r'[^a-z0-9.]+', '-', name.lower())[:60]}"
        (self.folder / "figures").mkdir(exist_ok=True)
        for kind, metadata in _UNDATED.items():
            with atomically(self.folder / f"{stem}.{kind}") as path, matplotlib.rc_context(_STYLE):
                figure.savefig(path, format=kind, metadata=metadata)
            figure.set_layout_engine("none")  # laid out once, which is most of the cost
        encoded = base64.b64encode((self.folder / f"{stem}.svg").read_bytes()).decode()
        return {"name": name, "stem": stem, "svg": encoded}


def _overall(tables: list[pd.DataFrame]) -> list[dict[str, Any]]:
    """Each method's record over the scenarios it ran in, best first."""
    rows = []
    for table in tables:
        pulls = table["pulls" if "bdr" in table else "pulls_to_target"].astype(float)
        slowdown = np.log(pulls / pulls[table["rank"].idxmin()])
        rows.append(table.assign(missed=pulls.isna(), slowdown=slowdown, first=table["rank"] == 1))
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


def _number(value: Any, spec: str = ",.0f", missing: str = "–") -> str:
    if pd.isna(value) or not math.isfinite(value):
        return missing
    return format(value, spec).replace("-", "−")
