"""Which tasks a run of the suite covers, and what each is scored against."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...core.method import Method, load_method
from ...evidence import make_evidence
from ...evidence.by_ranks import ByRanks
from ...evidence.t_test import TTest
from ...scenarios import Scenario, load_scenario
from ...settings import unknown
from ...simulate.multiple_test import MultipleTest
from .tasks import Task, our_tasks

REFERENCES = Path(__file__).with_name("references.json")
RULE = "closed-e-bh"  # every task has a fixed budget, and so one final report
_BASELINES = ("informed", "halving", "uniform", "e-process", "mean-based", "ucb", "thompson")
_MOST_THOMPSON_ARMS = 500  # it draws for every arm at every pull

LeftOut = dict[str, dict[str, str]]  # the reason, by method and task


class Entry(NamedTuple):
    """A task as it is run. A user's own has no stored reference."""

    name: str
    task: Task
    scenario: Scenario
    reference: float | None


def suite_method(source: Any) -> Method:
    """A method that names no rule is scored by the suite's. It has one label in every task."""
    method = load_method(source)
    named, label = method.model_fields_set, method.label
    if not named & {"evidence", "label"}:
        label = label.replace("/auto", "", 1)  # each task has its own default
    return method.replace(rule=method.rule if "rule" in named else RULE, label=label)


def baselines(scenario: Scenario) -> list[Method]:
    """The methods of which the best is a task's reference."""
    few_arms = scenario.n_arms <= _MOST_THOMPSON_ARMS
    names = [name for name in _BASELINES if few_arms or name != "thompson"]
    return [Method(policy=name, rule=RULE, label=f"reference: {name}") for name in names]


def select(wanted: Sequence[Any], skipped: Sequence[str], data: str | Path | None) -> list[Entry]:
    """`wanted` has tasks, tags and scenario files; by default, every task that can be run."""
    ours, folder = our_tasks(), None if data is None else Path(data).expanduser()
    tables = {name: task.table for name, task in ours.items() if task.table}
    absent = {name for name, table in tables.items() if not (folder and (folder / table).exists())}
    if folder and absent == tables.keys():
        raise ValueError(f"{folder} has none of {', '.join(dict.fromkeys(tables.values()))}")
    files = [Path(part) for part in wanted if str(part).lower().endswith(".toml")]
    names = [str(part) for part in wanted if Path(part) not in files]
    for name in absent.intersection(names):
        raise ValueError(f"{name} replays {tables[name]}: name its folder with --data")
    chosen = (_named(names, ours) if wanted else set(ours)) - absent - _named(skipped, ours)
    stored = json.loads(REFERENCES.read_bytes())
    entries = [
        Entry(name, task, task.scenario(folder), stored[name]["tpr"])
        for name, task in ours.items()
        if name in chosen
    ]
    for file in dict.fromkeys(files):
        scenario = load_scenario(file)
        entries.append(Entry(str(file), Task.read(file), scenario, None))
    if not entries:
        raise ValueError("no task is left to run; those tagged real need --data")
    return entries


def _named(names: Sequence[str], tasks: dict[str, Task]) -> set[str]:
    meanings: dict[str, set[str]] = {}
    for name, task in tasks.items():
        for tag in task.tags:
            meanings[f"tag:{tag}"] = meanings[tag] = meanings.get(tag, set()) | {name}
    meanings |= {name: {name} for name in tasks}
    for name in names:
        if name not in meanings:
            raise unknown("task or tag", name, (key for key in meanings if "tag:" not in key))
    return {task for name in names for task in meanings[name]}


def sort_out(
    entries: list[Entry], methods: list[Method]
) -> tuple[list[tuple[Entry, list[Method]]], LeftOut]:
    """Each task with the methods that can take it, and why the others cannot."""
    taken, left_out = [], LeftOut()
    for entry in entries:
        takers = []
        for method in methods:
            try:
                _check_fit(entry.scenario, method)
                takers.append(method)
            except ValueError as error:
                left_out.setdefault(method.label, {})[entry.name] = str(error)
        taken += [(entry, takers)] if takers else []
    if not taken:
        raise ValueError(" ".join(describe_left_out(left_out)))
    return taken, left_out


def describe_left_out(left_out: LeftOut) -> Iterator[str]:
    for method, reasons in left_out.items():
        for reason in dict.fromkeys(reasons.values()):
            tasks = ", ".join(task for task in reasons if reasons[task] == reason)
            yield f"{method} cannot take {tasks}: {reason}."


def _check_fit(scenario: Scenario, method: Method) -> None:
    problem = MultipleTest(scenario)
    problem.check(method := problem.complete(method))
    evidence = make_evidence(method.evidence, method.rule)
    if scenario.n_controls and not isinstance(evidence, ByRanks | TTest):
        raise ValueError(
            "its evidence would leave a screen's controls unused. Name no evidence, as in "
            "adaptive or adaptive/e-bh, and ranks are used there"
        )
    problem.rehearse(method)
