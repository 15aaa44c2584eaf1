"""The suite's report: a table, a radar chart, and a page with both."""

import base64
from pathlib import Path

from ...io.files import write_csv, write_png
from ...pages.templates import write_page
from .scores import SuiteResults


def write_report(results: SuiteResults, paths: list[Path], versions: dict[str, str]) -> None:
    table, chart, page = paths
    write_csv(results.tasks.assign(tags=results.tasks["tags"].map("; ".join)), table)
    write_png(results.figure(), chart)
    order, tasks = results.scores["method"], []
    for name, rows in results.tasks.groupby("task", sort=False):
        cells = rows.set_index("method").loc[order].to_dict("records")
        tasks.append({"name": name, "best": rows["tpr"].max(), "cells": cells})
    write_page(
        page,
        "study/suite/page.html",
        title="The bmt-gym suite",
        scores=results.scores.to_dict("records"),
        notes=results.notes,
        radar=base64.b64encode(chart.read_bytes()).decode(),
        tasks=tasks,
        seed=results.seed,
        versions=versions,
    )
