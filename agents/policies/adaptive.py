"""Our policy."""

import math

from bmt_gym import View

from ..index import IndexPolicy
from .largest_effect import LargestEffect
from .likeliest import Likeliest
from .rounds import Planned
from .rounds.learning import Learner
from .rounds.tallies import Tallies
from .side.guided import Guided, Refit
from .side.in_rounds import JointFit
from .side.tuning import TUNED
from .tuning import AMPLE, GUIDED, TIGHT

# Pulls an arm. A larger budget is taken for a limit, and not for a plan.
_TIGHT_PULLS = 150


class Adaptive(IndexPolicy):
    """Follows the largest effect that an arm could still hold, and plans batches as rounds.

    One pull at a time, and in small batches, it follows an index: `LargestEffect`, or on a tight
    budget, `Likeliest`. For a large batch it learns how effects are spread across the arms
    (`Learner`), and chooses each arm's samples with the remaining rounds in mind (`plan_round`).

    If the arms have features or groups, a `FeatureModel` gives each arm a prior, in the plans and
    in `Likeliest`, which then serves at any budget.
    """

    _ample, _tight, _guided, _side = AMPLE, TIGHT, GUIDED, TUNED  # the tuners replace these

    def index(self, view: View) -> Planned:
        tallies, tuning = Tallies.of(view), self._side
        if not view.side.is_empty:
            index = Likeliest.of(view, self._guided)
            guided = Guided.of(view, index, Refit(view, index, tuning))
            return Planned.of(view, guided, tallies, Learner(view, tallies, JointFit(view, tuning)))
        learner = Learner(view, tallies)
        if (view.budget or math.inf) <= _TIGHT_PULLS * view.n_arms:
            return Planned.of(view, Likeliest.of(view, self._tight), tallies, learner)
        return Planned.of(view, LargestEffect.of(view, self._ample), tallies, learner)
