"""Policies for a stream of experiments: the usual A/B/n test, and best-arm search."""

from typing import NamedTuple

import numpy as np

from bmt_gym.jit import Ints, struct
from bmt_gym.streams.driver import StreamPolicy, StreamView
from bmt_gym.streams.experiment import CONTROL, Experiment
from bmt_gym.streams.race import AnyExperiment, Race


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

    def observe(self, experiment: AnyExperiment, arm: int, value: float) -> None:
        pass


class LUCB(StreamPolicy):
    """Pulls the arm that looks best and the one most likely to overtake it.

    It follows Yang, Ramdas, Jamieson and Wainwright (2017).

    The arms take turns until each has a result. Under the joint test, the champion is then in every
    comparison, so it is pulled until its count is the root of the sum of the others' squares: √K
    times theirs, if K are equal. That is the best split for normal noise (Glynn and Juneja 2004).
    The other pulls go to its rival and, by turns, to a control that it has yet to beat.

    With separate bounds it runs the paper's rounds of those two arms. With a margin, each round
    also has the control and the variant with the highest upper bound. No arm comes twice in one.
    """

    def kernel(self, view: StreamView, rng: np.random.Generator) -> "_Balance | _Rounds":
        if isinstance(view.ledger, Race):
            return _Balance(InTurn.new(), np.zeros(1, np.int64))
        return _Rounds(InTurn.new(), np.zeros(5, np.int64))


@struct
class _Balance(NamedTuple):
    in_turn: InTurn
    turns: Ints

    def start(self, race: Race) -> None:
        self.in_turn.start(race)
        self.turns[0] = 0

    def choose(self, race: Race) -> int:
        if race.status[0].unheard:
            return self.in_turn.choose(race)
        champion, rival = race.standing[0].champion, race.rival()
        others = race.standing[0].squares - float(race.arms[champion].pulls) ** 2
        others += self.pending_square(race, rival) if rival != CONTROL else 0.0
        others += self.pending_square(race, CONTROL) if champion != CONTROL else 0.0
        if self.planned(race, champion) ** 2 < others:
            return champion
        self.turns[0] += 1
        lags = race.needs_proof() and self.planned(race, CONTROL) < self.planned(race, champion)
        return CONTROL if lags and self.turns[0] % 2 else rival

    def planned(self, race: Race, arm: int) -> float:
        return float(race.arms[arm].pulls + race.arms[arm].pending)

    def pending_square(self, race: Race, arm: int) -> float:
        return self.planned(race, arm) ** 2 - float(race.arms[arm].pulls) ** 2

    def observe(self, race: Race, arm: int, value: float) -> None:
        pass


@struct
class _Rounds(NamedTuple):
    in_turn: InTurn
    waiting: Ints  # how many arms of this round are left, then those arms, the next one last

    def start(self, experiment: Experiment) -> None:
        self.in_turn.start(experiment)
        self.waiting[0] = 0

    def choose(self, experiment: Experiment) -> int:
        if experiment.status[0].unheard:
            return self.in_turn.choose(experiment)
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
