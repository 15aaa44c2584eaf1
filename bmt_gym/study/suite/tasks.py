"""The suite's tasks, which of them a run covers, and what each is scored against.

A task is a scenario file that also has a table named `task`.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from pydantic import Field

from ...core.method import Method, load_method
from ...envs import MultipleTestingEnv, MultipleTestingVectorEnv, RoundsEnv, ShortlistEnv
from ...evidence import make_evidence
from ...evidence.baselines import TTest
from ...evidence.by_ranks import ByRanks
from ...scenarios import Scenario, load_scenario
from ...scenarios.loading import TASK_FOLDER, summary_of
from ...settings import Settings, read_toml, unknown
from ...simulate.multiple_test import MultipleTest
from ..study_file import Trials

REFERENCES = Path(__file__).with_name("references.json")
RULE = "closed-e-bh"  # every task has a fixed budget, and so one final report
_BASELINES = ("informed", "halving", "uniform", "e-process", "mean-based", "ucb", "thompson")
_SLOTS = 16  # or bins, in each task's environment
_MOST_THOMPSON_ARMS = 500  # it draws for every arm at every pull

LeftOut = dict[str, dict[str, str]]  # the reason, by method and task


class Task(Settings):
    """A scenario with a fixed budget, and how the suite runs it.

    Attributes:
        version: Raised whenever one of our scenarios changes.
        tags: What it probes.
        trials: By default, as many as `compare` would run.
        measurements: For one of our real tables, how many it holds. It tells the right file.
    """

    file: Path
    version: int | None = None
    tags: Annotated[tuple[str, ...], Field(min_length=1)] = ("your own",)
    trials: Trials | None = None
    measurements: int | None = None

    @classmethod
    def read(cls, file: Path) -> "Task":
        if not isinstance(table := read_toml(file).get("task", {}), dict):
            raise ValueError(f"in {file}, task must be a table")
        return cls(file=file).replace(**table)

    @property
    def summary(self) -> str:
        return summary_of(self.file)

    @property
    def table(self) -> str | None:
        """The name of the real table that it needs, which we do not ship."""
        return read_toml(self.file)["replay"]["file"] if self.measurements else None

    def scenario(self, data: Path | None = None) -> Scenario:
        if not (data and (table := self.table)):
            return load_scenario(self.file)
        fields = read_toml(self.file)
        del fields["task"]
        scenario = Scenario(**fields | {"replay": fields["replay"] | {"file": data / table}})
        if scenario.replay and scenario.replay.measurements.counts.sum() != self.measurements:
            raise ValueError(
                f"{data / table} is not the suite's, which holds {self.measurements:,} measurements"
            )
        return scenario


def our_tasks() -> dict[str, Task]:
    files = [*sorted(TASK_FOLDER.glob("*.toml")), *sorted(TASK_FOLDER.glob("real/*.toml"))]
    return {file.stem: Task.read(file) for file in files}


def make_env(task: str, data: str | Path | None = None, **options: Any) -> Any:
    """The environment of one of our tasks. Options change its arguments, or its scenario."""
    kind, scenario = _environment(task, data, options)
    slots = {"bins" if kind is RoundsEnv else "shortlist": _SLOTS, "histograms": True}
    return kind(scenario, **slots | options)


def make_vector_env(
    task: str, num_envs: int, data: str | Path | None = None, **options: Any
) -> Any:
    """Where every pull is seen at once, the copies step in one compiled call."""
    vector: Any = {
        name: options.pop(name) for name in ("autoreset_mode", "copy") if name in options
    }
    kind, scenario = _environment(task, data, options)
    if kind is MultipleTestingEnv:
        options = {"shortlist": _SLOTS, "histograms": True, **vector, **options}
        return MultipleTestingVectorEnv(num_envs, scenario, **options)
    limit = options.pop("max_episode_steps", None)

    def make() -> Any:
        env = make_env(task, data, **options)
        return env if limit is None else TimeLimit(env, limit)

    return SyncVectorEnv([make] * num_envs, **vector)


def _environment(name: str, data: Any, options: dict[str, Any]) -> tuple[Any, Scenario]:
    task = Task.read(next(TASK_FOLDER.rglob(f"{name}.toml")))
    if task.table and not (
        data and (data := Path(data).expanduser()).joinpath(task.table).exists()
    ):
        raise ValueError(f"{name} replays {task.table}: give its folder as data=")
    scenario = task.scenario(data)
    if scenario.batch_size > 1:
        return RoundsEnv, scenario
    is_plain = not (scenario.delay or scenario.n_items or scenario.control is not None)
    needs_trial = options.keys() & {"expert", "delay", "batch_size", "control", "blocks", "items"}
    return MultipleTestingEnv if is_plain and not needs_trial else ShortlistEnv, scenario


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
    methods = [Method(policy=name, rule=RULE, label=f"reference: {name}") for name in names]
    altt = Method(policy="altt", evidence="ons", rule=RULE, label="reference: altt")
    return methods + [altt] * bool(scenario.n_items)


def select(wanted: Sequence[Any], skipped: Sequence[str], data: str | Path | None) -> list[Entry]:
    """`wanted` has tasks, tags and scenario files; by default, every task that can be run."""
    ours, folder = our_tasks(), None if data is None else Path(data).expanduser()
    tables = {name: task.table for name, task in ours.items() if task.table}
    absent = {name for name, table in tables.items() if not (folder and (folder / table).exists())}
    if folder and absent == tables.keys():
        raise ValueError(f"{folder} has none of {', '.join(dict.fromkeys(tables.values()))}")
    if not all(isinstance(part, str | Path) for part in wanted):
        raise ValueError("a task is a name, a tag or a TOML file; for a Scenario, use compare")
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
