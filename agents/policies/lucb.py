"""Best-arm search with a control (Yang, Ramdas, Jamieson and Wainwright 2017)."""

from typing import NamedTuple

import numpy as np

from bmt_gym.jit import Ints, struct
from bmt_gym.streams.experiment import CONTROL, Experiment
from bmt_gym.streams.policy import StreamPolicy, StreamView

from .even_split import InTurn


class LUCB(StreamPolicy):
    """Pulls the arm that looks best and the one most likely to overtake it.

    Every arm is pulled once first. With a margin, each round also has the control and the variant
    with the highest upper bound. No arm comes twice in a round.
    """

    def kernel(self, view: StreamView, rng: np.random.Generator) -> "_Rounds":
        return _Rounds(InTurn.new(), np.zeros(5, np.int64))


@struct
class _Rounds(NamedTuple):
    in_turn: InTurn
    waiting: Ints  # how many arms of this round are left, then those arms, the next one last

    def start(self, experiment: Experiment) -> None:
        self.in_turn.start(experiment)
        self.waiting[0] = 0

    def choose(self, experiment: Experiment) -> int:
        while experiment.status[0].unheard:
            arm = self.in_turn.choose(experiment)
            if experiment.arms[arm].pulls == 0:
                return arm
        if self.waiting[0] == 0:
            self.add(experiment.rival())
            self.add(experiment.leader())
            if experiment.margin > 0:
                self.add(CONTROL)
                self.add(experiment.top_variant())
        self.waiting[0] -= 1
        return self.waiting[self.waiting[0] + 1]

    def add(self, arm: int) -> None:
        for place in range(self.waiting[0]):
            if self.waiting[place + 1] == arm:
                return
        self.waiting[0] += 1
        self.waiting[self.waiting[0]] = arm

    def observe(self, experiment: Experiment, arm: int, value: float) -> None:
        pass
