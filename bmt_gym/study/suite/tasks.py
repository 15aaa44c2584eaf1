"""The suite's tasks: scenario files that also have a table named `task`."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from ...scenarios import Scenario, load_scenario
from ...scenarios.loading import TASK_FOLDER, summary_of
from ...settings import Settings, read_toml
from ..study_file import Trials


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
