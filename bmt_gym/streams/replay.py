"""A table of real experiments, whose arms are resampled."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..checks import check_memory
from ..jit import Ints
from ..scenarios.replay import Replay

if TYPE_CHECKING:
    from ..io.tables import Table


class Grouping(NamedTuple):
    """The table's experiments in order of appearance, and what each of its arms belongs to."""

    experiments: list[str]
    experiment_of: Ints
    arm_names: list[str]


class StreamReplay(Replay):
    """A `Replay` with several experiments. The same name in two experiments is two arms.

    Attributes:
        experiment: The column of experiment names. They run in order of first appearance.
        control: The name of every experiment's control arm, if the table has one.
    """

    experiment: str
    control: str | None = None

    @cached_property
    def grouping(self) -> Grouping:
        assert self.measurements  # reading the table, once, finds its grouping
        return vars(self)["grouping"]

    def used(self) -> list[str]:
        return [*super().used(), self.experiment]

    def identify(self, table: "Table") -> tuple[list[str], Ints]:
        experiments, experiment_codes = table.labels(self.experiment, needed=True)
        names, name_codes = table.labels(self.arm, needed=True)
        pairs, arm_of_row = np.unique(
            experiment_codes * len(names) + name_codes, return_inverse=True
        )
        experiment_of, name_of = np.divmod(pairs, len(names))
        arm_names = [names[code] for code in name_of]
        vars(self)["grouping"] = Grouping(experiments, experiment_of, arm_names)
        named = zip(experiment_of, arm_names, strict=True)
        return [f"{name} of {experiments[number]}" for number, name in named], arm_of_row

    @property
    def sizes(self) -> Ints:
        """Each experiment's number of arms."""
        return np.bincount(self.grouping.experiment_of)

    def ranked(self, n_experiments: int, n_arms: int) -> Ints:
        """A row for each experiment, of its arms from the best down, padded with −1."""
        check_memory(f"{n_experiments:,} × {n_arms:,} arms", 8 * n_experiments * n_arms)
        experiment_of, sizes = self.grouping.experiment_of, self.sizes
        order = np.lexsort((-self.means, experiment_of))
        starts, ranks = (np.cumsum(sizes) - sizes)[:n_experiments, None], np.arange(n_arms)
        places = np.minimum(starts + ranks, order.size - 1)
        return np.where(ranks < sizes[:n_experiments, None], order[places], -1)

    def is_control(self) -> np.ndarray:
        """Which of the table's arms are named `control`."""
        return np.array([name == self.control for name in self.grouping.arm_names])

    def check_experiments(self) -> None:
        controls = np.bincount(self.grouping.experiment_of, self.is_control())
        for lacking, what in (
            (self.sizes < 2, "only one arm"),
            ((controls == 0) & (self.control is not None), f"no arm named {self.control!r}"),
        ):
            if lacking.any():
                name = self.grouping.experiments[lacking.argmax()]
                raise ValueError(f"{self.file}: experiment {name!r} has {what}")
