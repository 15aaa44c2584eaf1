"""The order of a run's asks and results, which never depends on how long a call takes.

A call's time, and whether it fails, may depend on its value. So results count in the order in which
they were asked for, and a failure counts at its worst. Each ask is made when a set number of the
earlier results have been counted, so the same seed gives the same asks. A journal's calls are asked
for again in the same way, and take the place of any that the policy would now prefer.
"""

import math
from collections.abc import Callable

import numpy as np

from ..checks import WORST_VALUE
from ..evidence.items import MAX_DRAWS, NO_ARM
from ..jit import Bools
from .drivers import InOrder
from .journal import Call, Journal, has_ended
from .workers import Workers

# Asks run so far ahead of the count for each further worker, so that a slow call seldom leaves the
# others idle. scripts/discover_figures.py measures what that gains in time, and costs in calls.
AHEAD = 12
_SUSPICIOUS, _PROBES = 5, 20
_SURPRISE, _BAD_LUCK = math.log(1e9), math.log(1e3)


class Failures:
    """After a few failures in a row, the asks are probes: they go to arms that have worked.

    The function has broken if so many probes fail that those arms' record cannot explain it. If no
    arm has worked yet, the probes go to any arms. While the record is short, they outlast the bad
    luck of an arm on the threshold, since to discard its failures and go on would favour it.
    """

    def __init__(self, n_arms: int, least_rate: float) -> None:
        self.in_a_row = self._broken_at = 0
        self._fewest = max(_PROBES, math.ceil(_BAD_LUCK / least_rate))
        self._successes, self._failures = [0] * n_arms, [0] * n_arms

    def add(self, arm: int, has_failed: bool) -> None:
        (self._failures if has_failed else self._successes)[arm] += 1
        self.in_a_row = (self.in_a_row + 1) * has_failed
        self._broken_at *= has_failed

    @property
    def has_worked(self) -> bool:
        return any(self._successes)

    @property
    def are_suspicious(self) -> bool:
        return self.in_a_row >= _SUSPICIOUS

    def probe(self, number: int, possible: Bools) -> int | None:
        """The arm for the call with this number, if any of the `possible` ones will do."""
        successes = np.array(self._successes)
        arms = np.flatnonzero(possible & ((successes > 0) | ~successes.any()))
        if not arms.size:
            self._broken_at = 0
            return None
        if not self._broken_at:
            # Laplace's rule of succession, for the arms that will be probed. From few successes,
            # s of n, it underrates a long run of m failures, whose chance is near (1 + m/n)⁻ˢ.
            worked = successes[arms].sum() + 1
            failed = max(np.array(self._failures)[arms].sum() - self.in_a_row, 0) + 1
            usual = _SURPRISE / math.log1p(worked / failed) if successes.any() else 0
            cautious = min((worked + failed) * math.expm1(_SURPRISE / worked), self._fewest)
            self._broken_at = number + math.ceil(max(_PROBES, usual, cautious))
        return int(np.random.default_rng(number).choice(arms))

    def has_broken(self, counted: int) -> bool:
        return 0 < self._broken_at <= counted

    def hopeless(self) -> Bools:
        """The arms that have only ever failed."""
        return (np.array(self._successes) == 0) & (np.array(self._failures) >= self._fewest)


_PATIENCE = 0.2  # seconds


class Run:
    """With no `workers`, it counts the journal's calls and makes no more."""

    def __init__(self, driver: InOrder, journal: Journal, workers: Workers | None) -> None:
        self.driver, self.journal, self.workers = driver, journal, workers
        self.asked = self.counted = self._next_check = 0
        self.is_decided, self._left = False, driver.view.budget or 0.0
        self._failures = Failures(driver.n_arms, driver.least_success_rate())
        self._costs = np.ones(driver.n_arms) if driver.view.costs is None else driver.view.costs
        self._dearest, self._n_found = self._costs.max(), driver.view.ledger.tally["n_rejected"]
        self._rounding = 1e-9 * min(self._dearest, self._left)
        self._old = {n for n, call in enumerate(journal.calls) if call.get("error") is not None}
        self._n_tested = driver.n_arms - (driver.control is not None)
        # With items, the others' bets wait for the control's total.
        self._first = getattr(driver, "n_items", 0) * (driver.control is not None)
        if self._first and self._first * self._costs[driver.control] >= self._left:
            raise ValueError(
                f"the control is scored on all {self._first:,} items first, which leaves nothing "
                "of the budget"
            )
        cost = self._costs[[call["arm"] for call in journal.calls]].sum()
        if cost > self._left + self._rounding and not all(map(has_ended, journal.calls)):
            raise ValueError(
                f"the folder has unfinished calls: give a budget of at least {math.ceil(cost)}"
            )

    def play(self, show: Callable[[], None] | None = None) -> None:
        size, show = self.workers.calling.workers if self.workers else 1, show or (lambda: None)
        while True:
            ahead = min(size + self.counted, AHEAD * (size - 1) + 1)
            end = self._first if self.counted < self._first else MAX_DRAWS
            while self.asked < min(self.counted + ahead, end) and self._ask():
                self.asked += 1
            if self.counted == self.asked:
                break
            while self.workers and not self.workers.wait_for(self.counted, _PATIENCE):
                show()
            self._count(self.journal.calls[self.counted])
            show()
        self.is_decided = self.driver.is_decided(self._failures.hopeless())
        if self._failures.in_a_row and not self._failures.has_worked:
            self._give_up()

    def _ask(self) -> bool:
        calls, arm = self.journal.calls, NO_ARM
        if not self.is_decided and (self.workers or self.asked < len(calls)):
            arm = self._choose()
        is_new = self.asked == len(calls)
        if arm == NO_ARM and (is_new or self.counted < self.asked):
            return False
        if is_new:
            self.journal.note(self.asked, self.driver.draw(arm))
        else:
            self.driver.follow(arm, calls[self.asked])
        self._left -= self._costs.item(calls[self.asked]["arm"])
        if self.workers and not has_ended(calls[self.asked]):
            self.workers.waiting.append(self.asked)
        return True

    def _choose(self) -> int:
        driver, left = self.driver, self._left + self._rounding
        arm = driver.choose(None if left >= self._dearest else self._costs <= left)
        if arm == NO_ARM or not self._failures.are_suspicious:
            return arm
        possible = driver.can_be_called() & (self._costs <= left)
        if self.asked < self._first:
            possible = np.arange(possible.size) == arm
        probe = self._failures.probe(self.asked, possible)
        return arm if probe is None else driver.exchange(arm, probe)

    def _count(self, call: Call) -> None:
        value = call.get("value")
        self.driver.count(call["arm"], math.nan if value is None else float(value))
        self.counted += 1
        self._failures.add(call["arm"], value is None)
        if self._failures.has_broken(self.counted):
            self._give_up()
        if self.counted == self._first and self._failures.has_worked:  # a control's items ran out
            self._failures = Failures(self.driver.n_arms, self.driver.least_success_rate())
        if self.counted >= self._next_check or self._n_found[0] == self._n_tested:
            self._next_check = self.counted + self.counted // 100 + self._costs.size // 4 + 16
            self.is_decided = self.driver.is_decided(self._failures.hopeless())

    def _give_up(self) -> None:
        """Failures so unlikely are a fault of the function, so the journal does not keep them.

        Those that an earlier run kept must stay, or a new draw could replace a bad value.
        """
        if not self.workers or self.counted - 1 in self._old:
            return
        self.workers.wind_down()
        calls, length = self.journal.calls, self._failures.in_a_row
        error = self.workers.last_error
        assert error is not None
        for number in range(self.counted - length, len(calls)):
            if calls[number].get("error") is not None and number not in self._old:
                self.journal.note(number, {"error": None})
        advice = " Once it is mended, the same call goes on from there." * bool(self.journal.file)
        error.add_note(
            f"discover stopped, since {length} calls in a row failed.{advice} If nothing is wrong "
            "with the function, to run it again until it has a luckier start would lose the "
            f"guarantee. Have it return the worst value in place of this error. {WORST_VALUE}."
        )
        raise error
