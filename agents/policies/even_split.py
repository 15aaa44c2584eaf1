"""The usual A/B/n test."""

from typing import NamedTuple

import numpy as np

from bmt_gym.jit import Ints, struct
from bmt_gym.streams.experiment import Experiment
from bmt_gym.streams.policy import StreamPolicy, StreamView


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

    def start(self, experiment: Experiment) -> None:
        self.next_arm[0] = 0

    def choose(self, experiment: Experiment) -> int:
        arm = self.next_arm[0]
        self.next_arm[0] = arm + 1 if arm + 1 < experiment.status[0].n_arms else 0
        return arm

    def observe(self, experiment: Experiment, arm: int, value: float) -> None:
        pass
