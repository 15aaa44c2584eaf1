"""From each task's trials to one score, and the table, the chart and the page that are saved."""

import base64
import itertools
import json
import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...io.files import without_apostrophes, write_csv, write_file, write_png
from ...io.folder import read_manifest
from ...jit import Floats, Records
from ...pages import render, view
from ...simulate.intervals import rate_limits
from ...simulate.results import frame
from ..folder import StudyResults
from .tasks import Entry, LeftOut, describe_left_out, our_tasks

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FILES = ("tasks.csv", "suite.json", "radar.png", "report.html", "radar.pdf", "scores.tex")
_RATES = ("score", "reference", "tpr", "tpr_low", "tpr_high", "fdr")
_HEADINGS = {"method": "Method", "score": "Score", "score_error": "Standard error"}
_HEADINGS |= {"tasks_scored": "Tasks", "fdr_lost_in": "FDR lost in", "worst_task": "Worst task"}
# pandas' own escaping misses these symbols, Greek letters, and a row that begins with [ or *.
_SYMBOLS = r"""\textbackslash ^textasciicircum ~textasciitilde <textless >textgreater |textbar
    αalpha βbeta γgamma δdelta εvarepsilon ηeta θtheta κkappa λlambda μmu πpi ρrho σsigma τtau"""
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[*"}
    | {s[0]: f"\\{s[1:]} " if s.isascii() else f"$\\{s[1:]}$" for s in _SYMBOLS.split()}
)

# By two methods, the standard error of their difference; and by one method twice, of its score.
Errors = dict[str, dict[str, float]]


def task_score(tpr: float, reference: float, fdr_exceeded: bool) -> float:
    """The TPR over the reference's, which it may pass; and 0 for a method that lost the FDR."""
    return 0.0 if fdr_exceeded or not tpr else tpr / (reference or tpr)


def deviations(row: dict[str, Any], trials: Records) -> Floats:
    """Each trial's part in the error of a task's score. Their squares add up to its variance."""
    counts, has_effects = trials["non_nulls"], trials["non_nulls"] > 0
    gaps = (trials["true"] / counts.clip(1) - row["tpr"]) * has_effects
    size = max(int(has_effects.sum()), 2)
    return gaps * row["score"] / (row["tpr"] or 1) / math.sqrt(size * (size - 1))


def standard_errors(by_method: dict[str, dict[str, Floats]]) -> Errors:
    """From `deviations`, by method and task. All share a seed, so trial i is taken as a cluster."""

    def of_mean(parts: list[Floats]) -> float:
        sums = np.zeros(max(map(len, parts)))
        for part in parts:
            sums[: part.size] += part / len(parts)
        return math.sqrt(sums @ sums)

    errors = {method: {method: of_mean([*own.values()])} for method, own in by_method.items()}
    for (method, own), (other, theirs) in itertools.permutations(by_method.items(), 2):
        if gaps := [own[task] - theirs[task] for task in own if task in theirs]:
            errors[method][other] = of_mean(gaps)
    return errors


def task_rows(entry: Entry, results: Any, labels: list[str]) -> Iterator[dict[str, Any]]:
    """A row for each of `labels`. Any other method of the comparison is a baseline."""
    summaries = {summary.method: summary for summary in results.summaries}
    if any(summary.tpr is None for summary in summaries.values()):
        raise ValueError(f"{entry.name} has no non-null arms, so there is no TPR to score")
    others = (summary.tpr for label, summary in summaries.items() if label not in labels)
    reference = max(others) if entry.reference is None else entry.reference
    for label in labels:
        summary, lost = summaries[label], results.fdr_exceeded[label]
        with_effects = int(np.count_nonzero(results.outcomes[label].trials["non_nulls"]))
        error = np.nan if summary.tpr_error is None else summary.tpr_error
        low, high = rate_limits(summary.tpr, error, with_effects)
        yield {
            "method": label,
            "task": entry.name,
            "version": entry.task.version,
            "summary": entry.task.summary,
            "tags": list(entry.task.tags),
            "trials": summary.trials,
            "score": task_score(summary.tpr, reference, lost),
            "reference": reference,
            "tpr": summary.tpr,
            "tpr_low": float(low),
            "tpr_high": float(high),
            "fdr": summary.fdr,
            "fdr_exceeded": bool(lost),
            "objection": results.objection(results.methods[label]),
        }


class SuiteResults:
    """What `run_suite` returns.

    Attributes:
        tasks: A row for each method and task: its score, the TPR with 95% limits, the FDR, and an
            `objection` that says why the method has no guarantee there, if so.
        left_out: By method and task, why the method cannot take the task. It has no score there.
        seed, quick: As they were given.
    """

    def __init__(
        self,
        rows: list[dict[str, Any]],
        seed: int,
        quick: bool,
        left_out: LeftOut | None = None,
        errors: Errors | None = None,
    ) -> None:
        self.seed, self.quick, self._rows, self._errors = seed, quick, rows, errors or {}
        self.tasks, self.left_out = frame(rows), left_out or {}

    def __repr__(self) -> str:
        return "\n".join([self.scores.to_string(index=False), *self.notes])

    def _repr_html_(self) -> str:
        return view(
            "The suite's scores", self.scores, self.notes, more="differences by_tag tasks figure()"
        )

    @cached_property
    def scores(self) -> "DataFrame":
        """A row for each method: its mean score over its tasks, and its worst task.

        The best comes first, but leaving tasks out never puts a method ahead. `score_error` is the
        standard error over the trials, with the tasks and their references taken as fixed.
        """
        groups = self.tasks.groupby("method", sort=False)
        worst = self.tasks.loc[groups["score"].idxmin()].set_index("method")
        table = groups.agg(score=("score", "mean"), fdr_lost_in=("fdr_exceeded", "sum"))
        table = table.assign(worst_task=worst["task"], worst_score=worst["score"])
        table["tasks_scored"] = groups.size()
        table["score_error"] = [self._error(method, method) for method in table.index]
        return table.sort_values(["tasks_scored", "score"], ascending=False).reset_index()

    @cached_property
    def differences(self) -> "DataFrame":
        """For each pair of methods: the first's lead on the tasks of both, and its paired error."""
        scores, rows = self.tasks.pivot(index="task", columns="method", values="score"), []
        for method, other in itertools.combinations(self.scores["method"], 2):
            if (gaps := (scores[method] - scores[other]).dropna()).size:
                rows.append((method, other, gaps.mean(), self._error(method, other), gaps.size))
        names = ["method", "other", "difference", "error", "tasks"]
        return type(scores)(rows, columns=names)

    def _error(self, method: str, other: str) -> float:
        return self._errors.get(method, {}).get(other, math.nan)

    def to_latex(self) -> str:
        """`scores` as a table, for the booktabs package."""
        table = self.scores[[*_HEADINGS]].rename(columns=_HEADINGS)
        table = table.map(lambda cell: cell.translate(_LATEX) if isinstance(cell, str) else cell)
        return table.to_latex(index=False, escape=False, float_format="%.3f", na_rep="--")

    @cached_property
    def by_tag(self) -> "DataFrame":
        """The mean score, with a row for each tag and a column for each method."""
        table = self.tasks.explode("tags").pivot_table("score", "tags", "method", sort=False)
        return table[self.scores["method"]]

    @property
    def notes(self) -> list[str]:
        """Which tasks the score covers, and which methods have no guarantee."""
        covered, known = list(self.tasks["task"].unique()), our_tasks()
        missing = [name for name in known if name not in covered]
        ours = [name for name in covered if name in known]
        coverage = f"The score covers {len(ours)} of the suite's {len(known)} tasks"
        if missing and ours:
            fewer = len(missing) < len(ours)
            coverage += f": {'all but ' * fewer}{', '.join(missing if fewer else ours)}"
        if own := [name for name in covered if name not in known]:
            coverage += f"; and your own {', '.join(own)}"
        notes = [f"{coverage}.", *describe_left_out(self.left_out)]
        if self.quick:
            notes.append("A quick run has an eighth of the trials, and so is noisier.")
        objections = self.tasks.groupby(["method", "objection"], sort=False).size()
        for (method, objection), count in objections.items():
            where = "" if count == len(covered) else f" in {count} task(s)"
            notes.append(f"{method} has no FDR guarantee{where}: {objection}.")
        return notes

    def figure(self) -> "Figure":
        """A radar chart of `by_tag`."""
        from ...plotting.curves import radar_figure  # on demand, since it loads Matplotlib

        return radar_figure(self.by_tag, self.scores["score"].tolist())

    def to_records(self) -> list[dict[str, Any]]:
        """What `--json` prints: each of `scores`, with its `tags`, `tasks` and `left_out`."""
        records = self.scores.to_dict("records")
        for record in records:
            own = [row.copy() for row in self._rows if row["method"] == record["method"]]
            record["tags"] = self.by_tag[record["method"]].dropna().to_dict()
            record["score_error"] = self._errors.get(record["method"], {}).get(record["method"])
            record["left_out"] = self.left_out.get(record["method"], {})
            record["tasks"] = {row.pop("task"): row for row in own if row.pop("method") is not None}
        return records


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
        )
        table = without_apostrophes(table)
        table["tags"] = table["tags"].str.split("; ")
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        if (folder / FILES[1]).exists():
            terms = read_manifest(folder / FILES[1])
        else:  # 0.2.0 wrote none
            full = {name: task.trials or 0 for name, task in our_tasks().items()}
            terms = {"quick": any(row["trials"] < full.get(row["task"], 0) for row in rows)}
        SuiteResults.__init__(self, rows, self.manifest["settings"]["seed"], **terms)


def write_report(results: SuiteResults, folder: Path, versions: dict[str, str]) -> None:
    from ...plotting.figure import figure_file  # on demand, since it loads Matplotlib

    table, terms, chart, page, pdf, latex = (folder / name for name in FILES)
    kept = {"quick": results.quick, "left_out": results.left_out, "errors": results._errors}
    write_file(terms, json.dumps(kept))
    write_file(latex, results.to_latex())
    write_file(pdf, figure_file(results.figure(), "pdf"))
    write_csv(results.tasks.assign(tags=results.tasks["tags"].map("; ".join)), table)
    write_png(results.figure(), chart)
    tasks = []
    for _, rows in results.tasks.groupby("task", sort=False):
        cells = rows.set_index("method").to_dict("index")
        tasks.append({**rows.iloc[0], "best": rows["tpr"].max(), "cells": cells})
    html = render(
        "study/suite/page.html",
        title="The bmt-gym suite",
        scores=results.scores.to_dict("records"),
        differences=results.differences.to_dict("records"),
        notes=results.notes,
        radar=base64.b64encode(chart.read_bytes()).decode(),
        tasks=tasks,
        seed=results.seed,
        versions=versions,
    )
    write_file(page, html)
