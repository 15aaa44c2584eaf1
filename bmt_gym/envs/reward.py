"""What a pull earns."""

from typing import NamedTuple

from ..jit import struct
from ..settings import NonNegative, Settings


class Reward(Settings):
    """The reward is `tpr` × the gain in TPR, less `fdp` × the gain in FDP, less `pull`.

    By default `pull` is 1 / budget, so that spending everything cancels finding everything.
    """

    tpr: NonNegative = 1.0
    fdp: NonNegative = 1.0
    pull: NonNegative | None = None

    def weights(self, budget: int) -> "Weights":
        return Weights(self.tpr, self.fdp, 1 / budget if self.pull is None else self.pull)


@struct
class Weights(NamedTuple):
    per_tpr: float
    per_fdp: float
    per_pull: float

    def earned(self, tpr_gain: float, fdp_gain: float) -> float:
        return self.per_tpr * tpr_gain - self.per_fdp * fdp_gain - self.per_pull
