"""What `adaptive` keeps of its samples for planning: a few sums an arm, and the latest values."""

from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.jit import Floats, Ints, Records, records, struct

from .model import reach_of

_KEPT = 2**14

_ARM = records(total=np.float64, squares=np.float64, low=np.int32, high=np.int32)
_SAMPLE = records(z=np.float32, arm=np.uint32)


@struct
class Tallies(NamedTuple):
    """Values within `reach` of the threshold are summed. Those further out are only counted."""

    arms: Records
    latest: Records  # a ring; one more record follows it, whose `arm` counts the samples
    reach: float

    @classmethod
    def of(cls, view: View) -> "Tallies":
        arms, latest = np.zeros(view.n_arms, _ARM), np.zeros(_KEPT + 1, _SAMPLE)
        return cls(arms, latest, reach_of(view.assumptions))

    def clear(self) -> None:
        self.latest[_KEPT].arm = 0
        for arm in self.arms:
            arm.total = arm.squares = 0.0
            arm.low = arm.high = 0

    def add(self, arm: int, z: float) -> None:
        own, counter = self.arms[arm], self.latest[_KEPT]
        sample = self.latest[counter.arm & (_KEPT - 1)]
        sample.z, sample.arm = z, arm
        counter.arm += 1
        if abs(z) <= self.reach:
            own.total += z
            own.squares += z * z
        elif z > 0:
            own.high += 1
        else:
            own.low += 1

    def recent(self) -> tuple[Floats, Ints]:
        """The latest values, and their arms."""
        latest = self.latest[: min(self.latest["arm"][_KEPT], _KEPT)]
        return latest["z"].astype(np.float64), latest["arm"].astype(np.int64)
