"""Tells a function that has broken from arms that fail."""

import math

import numpy as np

from ..jit import Bools

_SUSPICIOUS, _PROBES, _SURPRISE = 5, 20, math.log(1e9)


class Failures:
    """After a few failures in a row, the asks are probes: they go to arms that have worked.

    The function has broken if so many probes fail that those arms' record cannot explain it. If no
    arm has worked yet, the probes go to any arms.
    """

    def __init__(self, n_arms: int) -> None:
        self.in_a_row = self._broken_at = 0
        self._successes, self._failures = [0] * n_arms, [0] * n_arms

    def add(self, arm: int, has_failed: bool) -> None:
        (self._failures if has_failed else self._successes)[arm] += 1
        self.in_a_row = (self.in_a_row + 1) * has_failed
        self._broken_at *= has_failed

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
            # Laplace's rule of succession, for the arms that will be probed.
            failures = max(np.array(self._failures)[arms].sum() - self.in_a_row, 0)
            nats = math.log1p((successes[arms].sum() + 1) / (failures + 1))
            needed = math.ceil(_SURPRISE / nats) if successes.any() else 0
            self._broken_at = number + max(_PROBES, needed)
        return int(np.random.default_rng(number).choice(arms))

    def has_broken(self, counted: int) -> bool:
        return 0 < self._broken_at <= counted

    def hopeless(self) -> Bools:
        """The arms that have only ever failed."""
        return (np.array(self._successes) == 0) & (np.array(self._failures) >= _PROBES)
