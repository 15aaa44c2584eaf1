"""The usual A/B/n test."""

from typing import NamedTuple

import numpy as np

from bmt_gym.jit import Ints, struct
from bmt_gym.streams.policy import StreamPolicy, StreamView
from bmt_gym.streams.race import AnyExperiment


class EvenSplit(StreamPolicy):
    """Pulls every arm of the experiment in turn, as in the usual A/B/n test."""

    def kernel(self, view: StreamView, rng: np.random.Generator) -> "InTurn":
        return InTurn.new()


@struct
class InTurn(NamedTuple):
    next_arm: Ints

    @classmethod
    def new(cls) -> "InTurn":
        return cls(np.zeros(1, np.int64))

    def start(self, experiment: AnyExperiment) -> None:
        self.next_arm[0] = 0

    def choose(self, experiment: AnyExperiment) -> int:
        arm = self.next_arm[0]
        self.next_arm[0] = arm + 1 if arm + 1 < experiment.status[0].n_arms else 0
        return arm

    def unheard(self, experiment: AnyExperiment) -> int:
        """The next arm with no result. There must be one."""
        arm = self.choose(experiment)
        while experiment.arms[arm].pulls:
            arm = self.choose(experiment)
        return arm

    def observe(self, experiment: AnyExperiment, arm: int, value: float) -> None:
        pass
