"""Our policy."""

import math
from typing import Any

from bmt_gym import View

from ..index import IndexPolicy
from .largest_effect import LargestEffect
from .likeliest import Likeliest
from .rounds import Planned
from .rounds.learning import Learner
from .rounds.tallies import Tallies
from .side.guided import Guided, GuidedLikeliest
from .side.in_rounds import JointFit
from .side.tuning import TUNED

# Pulls an arm. A larger budget is taken for a limit, and not for a plan. Features shorten a search.
_TIGHT, _TIGHT_WITH_SIDE = 150, 20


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
        tuning = self._side_tuning
        pulls_an_arm = (view.budget or math.inf) / view.n_arms
        index: Any
        if view.side.is_empty:
            index = (Likeliest if pulls_an_arm <= _TIGHT else LargestEffect).of(view)
            return Planned.of(view, index, tallies, Learner(view, tallies))
        index = Guided.of(view, tuning)
        if pulls_an_arm <= _TIGHT_WITH_SIDE:
            index = GuidedLikeliest(Likeliest.of(view), index)
        return Planned.of(view, index, tallies, Learner(view, tallies, JointFit(view, tuning)))
