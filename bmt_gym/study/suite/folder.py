"""What a run of the suite saves: a table, a radar chart, and a page with both."""

import base64
import json
from pathlib import Path

from ...io.files import atomically, write_csv, write_png
from ...io.folder import read_manifest
from ..folder import StudyResults
from .scores import SuiteResults
from .tasks import our_tasks

FILES = ("tasks.csv", "suite.json", "radar.png", "report.html")
_RATES = ("score", "reference", "tpr", "tpr_low", "tpr_high", "fdr")


class SavedSuite(SuiteResults, StudyResults):
    """The scores as they were saved, and a study's tables, in which a scenario is a task."""

    def __init__(self, folder: Path) -> None:
        import pandas as pd

        StudyResults.__init__(self, folder, partial=True)
        table = pd.read_csv(
            folder / FILES[0],
            dtype=dict.fromkeys(["method", "task", "summary", "tags"], str) | {"version": "Int64"},
            keep_default_na=False,
            na_values={"version": "", "objection": ""},
            converters=dict.fromkeys(_RATES, float),  # older pandas loses the last digit
        ).replace(r"^'(?=[=+\-@\t\r])", "", regex=True)  # as `spreadsheet_safe` marked them
        table["tags"] = table["tags"].str.split("; ")
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        if (folder / FILES[1]).exists():
            terms = read_manifest(folder / FILES[1])
        else:  # 0.2.0 wrote none
            full = {name: task.trials or 0 for name, task in our_tasks().items()}
            terms = {"quick": any(row["trials"] < full.get(row["task"], 0) for row in rows)}
        SuiteResults.__init__(self, rows, self.manifest["settings"]["seed"], **terms)


def write_report(results: SuiteResults, folder: Path, versions: dict[str, str]) -> None:
    from ...pages.templates import write_page  # on demand, since Jinja is slow to load

    table, terms, chart, page = (folder / name for name in FILES)
    with atomically(terms) as path:
        path.write_text(json.dumps({"quick": results.quick, "left_out": results.left_out}))
    write_csv(results.tasks.assign(tags=results.tasks["tags"].map("; ".join)), table)
    write_png(results.figure(), chart)
    tasks = []
    for _, rows in results.tasks.groupby("task", sort=False):
        cells = rows.set_index("method").to_dict("index")
        tasks.append({**rows.iloc[0], "best": rows["tpr"].max(), "cells": cells})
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
