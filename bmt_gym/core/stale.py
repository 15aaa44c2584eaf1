"""Finds the asks that will probably never be told, so that they cannot starve their arms."""

from typing import Any, NamedTuple

import numpy as np

from ..jit import Records, records, struct

_ARM = records(
    asked=np.int64,  # at the last review: its results and outstanding asks,
    pulls=np.int64,  # and its results alone
    misses=np.int64,  # the reviews that have found it overdue, since it last had a result
    stale=np.int64,
)
_CLOCK = records(
    due=np.int64,  # the pulls at the next review,
    pulls=np.int64,  # and at the last ask
    run=np.int64,  # the asks since the last result
    longest=np.int64,  # of those runs
)
_ARMS_A_RESULT = 4  # the most that a review may read, for each result since the last


@struct
class StaleAsks(NamedTuple):
    """Reviews the outstanding asks after twice as many results as were under way the last time.

    The most that are under way is taken to be the longest run of asks with no result between them.
    Results that come in the order asked have all come by the review, however long their delay, so
    an ask that is still outstanding has been overtaken, and is stale. An arm that stays silent
    waits twice as long each time, or one that is broken would be asked for without end.
    """

    ledger: Records  # each arm's `pulls` and `pending`
    tally: Records  # all the `pulls`
    arms: Records
    clock: Records

    @classmethod
    def of(cls, ledger: Records, tally: Records) -> "StaleAsks":
        return cls(ledger, tally, np.zeros(ledger.size, _ARM), np.zeros(1, _CLOCK))

    def clear(self) -> None:
        """For Python."""
        self.arms[:] = self.clock[:] = 0

    def review(self, asks: int) -> bool:
        """Before so many asks: if it is time, set each arm's `stale`. Returns whether any is."""
        clock, pulls = self.clock[0], self.tally[0].pulls
        clock.run, clock.pulls = asks + clock.run * (pulls == clock.pulls), pulls
        clock.longest = max(clock.longest, clock.run)
        if pulls < clock.due:
            return False
        awaited = stale = 0
        for arm, entry in enumerate(self.ledger):
            if not entry.pending:
                continue
            own = self.arms[arm]
            overdue = max(min(own.asked - entry.pulls, entry.pending), 0)
            own.misses = own.misses * (entry.pulls == own.pulls) + (overdue > 0)
            own.stale = overdue * (own.misses & (own.misses - 1) == 0)  # at each power of 2
            own.asked, own.pulls = entry.pulls + entry.pending, entry.pulls
            awaited, stale = awaited + entry.pending, stale + own.stale
        under_way = min(awaited - stale, clock.longest)
        clock.due = pulls + max(2 * under_way, 1 + self.arms.size // _ARMS_A_RESULT)
        return stale > 0


def review_and_ask(state: tuple[Any, StaleAsks]) -> int:
    """The next arm; or −1, if stale asks must be withdrawn first."""
    loop, stale = state
    return -1 if stale.review(1) else loop.ask()
