"""Our policy."""

from bmt_gym import View

from ..index import IndexPolicy
from .largest_effect import LargestEffect
from .rounds import Planned
from .rounds.learning import Learner
from .rounds.tallies import Tallies


class Adaptive(IndexPolicy):
    """Follows the largest effect that an arm could still hold, and plans batches as rounds.

    One pull at a time, and in small batches, it follows the index `LargestEffect`. For a large
    batch it learns how effects are spread across the arms (`Learner`), and then chooses each arm's
    number of samples with the remaining rounds in mind (`plan_round`).
    """

    def index(self, view: View) -> Planned:
        tallies = Tallies.of(view)
        return Planned.of(view, LargestEffect.of(view), tallies, Learner(view, tallies))
