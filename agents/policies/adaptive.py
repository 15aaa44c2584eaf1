"""Our policy."""

from bmt_gym import View

from ..index import IndexPolicy
from .largest_effect import LargestEffect
from .rounds import Planned
from .rounds.learning import Learner
from .rounds.tallies import Tallies
from .side.beliefs import WithSide
from .side.guided import Guided
from .side.tuning import TUNED


class Adaptive(IndexPolicy):
    """Follows the largest effect that an arm could still hold, and plans batches as rounds.

    One pull at a time, and in small batches, it follows the index `LargestEffect`. For a large
    batch it learns how effects are spread across the arms (`Learner`), and then chooses each arm's
    number of samples with the remaining rounds in mind (`plan_round`).

    If the arms have features or groups, a `FeatureModel` gives both a prior for each arm.
    """

    _side_tuning = TUNED

    def index(self, view: View) -> Planned:
        tallies = Tallies.of(view)
        learner, tuning = Learner(view, tallies), self._side_tuning
        if view.side.is_empty:
            return Planned.of(view, LargestEffect.of(view), tallies, learner)
        return Planned.of(view, Guided.of(view, tuning), tallies, WithSide(view, learner, tuning))
