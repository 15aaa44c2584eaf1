"""When to refit the model, between single pulls."""

from typing import NamedTuple

import numpy as np

from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import Bools, Records, records, struct

_CLOCK = records(
    pulls=np.int64,  # at the last refit
    hits=np.int64,  # likewise
    new_hits=np.int64,
    surprises=np.int64,  # new hits that the forecast did not favour
    searches=np.int64,  # pulls since then, of arms that were not yet hits
)


@struct
class Refits(NamedTuple):
    """When the hits have grown by a quarter, the search by a sixth, or the pulls twofold.

    A hit that the forecast did not favour may open a new region, and so counts four times.
    A refit costs O(K), and they come at least K/128 pulls apart, so on average a pull pays O(1).
    """

    is_hit: Bools
    clock: Records

    @classmethod
    def of(cls, n_arms: int) -> "Refits":
        return cls(np.zeros(n_arms, np.bool_), np.zeros(1, _CLOCK))

    def clear(self) -> None:
        clock = self.clock[0]
        clock.pulls = clock.hits = clock.new_hits = clock.surprises = clock.searches = 0
        for arm in range(self.is_hit.size):
            self.is_hit[arm] = False

    def is_due(self, ledger: Ledger, arm: int, looks_real: bool, favoured: bool) -> bool:
        """Hear of a result. If this returns True, the caller refits."""
        clock, pulls, n_arms = self.clock[0], ledger.tally[0].pulls, ledger.arms.size
        if not self.is_hit[arm]:
            self.is_hit[arm] = looks_real
            clock.new_hits += looks_real
            clock.surprises += looks_real and not favoured
            clock.searches += 1
        searched = clock.searches > max(n_arms / 16, clock.pulls / 6, 16)
        found = clock.new_hits + 3 * clock.surprises > clock.hits / 4
        news = searched or found or pulls > max(2 * clock.pulls, 50)
        if not news or pulls - clock.pulls < n_arms / 128:
            return False
        clock.hits += clock.new_hits
        clock.pulls, clock.new_hits, clock.surprises, clock.searches = pulls, 0, 0, 0
        return True
