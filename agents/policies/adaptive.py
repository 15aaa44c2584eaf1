"""Our policy."""

from bmt_gym import View

from ..index import IndexPolicy
from .largest_effect import LargestEffect
from .likeliest import TIGHT_PULLS, Likeliest
from .rounds import Planned
from .rounds.learning import Learner
from .rounds.tallies import Tallies
from .side.beliefs import WithSide
from .side.guided import Guided
from .side.tuning import TUNED


class Adaptive(IndexPolicy):
    """Follows the largest effect that an arm could still hold, and plans batches as rounds.

    One pull at a time, and in small batches, it follows an index: `LargestEffect`, or on a tight
    budget, `Likeliest`. For a large batch it learns how effects are spread across the arms
    (`Learner`), and chooses each arm's samples with the remaining rounds in mind (`plan_round`).

    If the arms have features or groups, a `FeatureModel` gives both a prior for each arm.
    """

    _side_tuning = TUNED

    def index(self, view: View) -> Planned:
        tallies = Tallies.of(view)
        learner, tuning = Learner(view, tallies), self._side_tuning
        if not view.side.is_empty:
            return Planned.of(
                view, Guided.of(view, tuning), tallies, WithSide(view, learner, tuning)
            )
        if view.budget is not None and view.budget <= TIGHT_PULLS * view.n_arms:
            return Planned.of(view, Likeliest.of(view, view.budget), tallies, learner)
        return Planned.of(view, LargestEffect.of(view), tallies, learner)
