"""An experiment as a flat vector of float32, for reinforcement learning."""

from typing import Any, NamedTuple

import numpy as np

from ..core.observation import Flat
from ..jit import struct
from .experiment import UNDECIDED
from .race import AnyExperiment

_PER_ARM, _TAIL = 4, 6
_LARGEST = float(np.finfo(np.float32).max)


class StreamObservation(NamedTuple):
    """The parts of an observation. Batches keep their leading axes.

    Attributes:
        lower, upper, estimates, counts: One for each arm, the control first. Values are cut off at
            the limits of the observation space, which also stand for infinite bounds.
        p_value: The current experiment's always-valid p-value.
        level: The level that the online rule gave it.
        remaining: The pulls left in its budget.
        experiments_left: This experiment and those after it.
        n_arms: Its number of arms. Entries beyond that are padding.
        settled: Whether the experiment has settled on an arm, so that LUCB would stop.
    """

    lower: Any
    upper: Any
    estimates: Any
    counts: Any
    p_value: Any
    level: Any
    remaining: Any
    experiments_left: Any
    n_arms: Any
    settled: Any


def split_stream_observation(observation: Any) -> StreamObservation:
    """Name the parts of an observation of `ExperimentStream-v0`, or of a batch of them."""
    flat = np.asarray(observation)
    if flat.ndim == 0 or flat.shape[-1] < _TAIL or (flat.shape[-1] - _TAIL) % _PER_ARM:
        raise ValueError(f"a stream's observation has 4·n_arms + 6 numbers, unlike {flat.shape}")
    by_arm = (flat[..., part:-_TAIL:_PER_ARM] for part in range(_PER_ARM))
    *tail, settled = np.moveaxis(flat[..., -_TAIL:], -1, 0)
    return StreamObservation._make([*by_arm, *tail, settled > 0])


@struct
class Observer(NamedTuple):
    """Keeps `flat` up to date."""

    flat: Flat
    budget: int
    low: float
    high: float

    @classmethod
    def of(cls, n_arms: int, budget: int, low: float, high: float) -> "Observer":
        low, high = np.clip([low, high], -_LARGEST, _LARGEST).tolist()
        return cls(np.zeros(_PER_ARM * n_arms + _TAIL, np.float32), budget, low, high)

    def limits(self, n_experiments: int) -> tuple[Flat, Flat]:
        """The least and the greatest value of each entry."""
        n_arms = (self.flat.size - _TAIL) // _PER_ARM
        least = [self.low, self.low, self.low, 0] * n_arms + [0] * _TAIL
        greatest = [self.high, self.high, self.high, self.budget] * n_arms
        greatest += [1, 1, self.budget, n_experiments, n_arms, 1]
        return np.array(least, np.float32), np.array(greatest, np.float32)

    def write_all(self, experiment: AnyExperiment, experiments_left: int) -> None:
        for arm in range(experiment.arms.size):
            self.write_arm(experiment, arm)
        status = experiment.status[0]
        self.flat[-5], self.flat[-3], self.flat[-2] = status.level, experiments_left, status.n_arms
        self.write_standing(experiment)

    def write_arm(self, experiment: AnyExperiment, arm: int) -> None:
        entry, first = experiment.arms[arm], _PER_ARM * arm
        for part, value in enumerate((entry.lower, entry.upper, entry.estimate)):
            self.flat[first + part] = min(max(value, self.low), self.high)
        self.flat[first + 3] = entry.pulls

    def write_standing(self, experiment: AnyExperiment) -> None:
        status = experiment.status[0]
        self.flat[-6], self.flat[-4] = status.p_value, self.budget - status.pulls
        self.flat[-1] = experiment.winner() != UNDECIDED
