"""Stored samples, and the bets' wealth on them, for a search that tries one mean after another."""

import math
from typing import NamedTuple

import numpy as np

from ..checks import check_memory
from ..jit import Floats, Ints, apart, struct
from .bets import Bets, bet_in, factor, moment_power

_FIRST_ROOM = 8
_LOG_RANGE = 600  # a product within exp(±this) neither overflows nor vanishes


Line = tuple[float, float, float]  # z = sign · (value − origin) + shift, for these three


@struct
class Samples(NamedTuple):
    """An arm that fills its stretch of `pool` moves to a new one of twice the length."""

    pool: Floats
    starts: Ints  # one for each arm, then the start of the unused part

    @classmethod
    def of(cls, n_arms: int) -> "Samples":
        return cls(np.zeros(0), np.zeros(n_arms + 1, np.int64))

    def with_room(self, samples: int) -> "Samples":
        """An arm's stretch is under twice its count, and those it left add up to less again."""
        size = 4 * samples + _FIRST_ROOM * self.starts.size
        if size <= self.pool.size:
            return self
        check_memory(f"keeping {samples:,} samples", 8 * size)
        pool, used = np.empty(size), self.starts[-1]
        pool[:used] = self.pool[:used]
        return Samples(pool, self.starts)

    def clear(self) -> None:
        self.starts[-1] = 0

    def append(self, arm: int, seen: int, value: float) -> None:
        if seen == 0 or (seen >= _FIRST_ROOM and seen & (seen - 1) == 0):
            old, new = self.starts[arm], self.starts[-1]
            end = new + max(2 * seen, _FIRST_ROOM)
            if end > self.pool.size:
                raise MemoryError("no room was reserved for this sample")
            for position in range(seen):
                self.pool[new + position] = self.pool[old + position]
            self.starts[arm], self.starts[-1] = new, end
        self.pool[self.starts[arm] + seen] = value

    def first(self, arm: int, count: int) -> slice:
        """Where in `pool` an arm's first `count` samples are."""
        return slice(self.starts[arm], self.starts[arm] + count)


@struct
class Products(NamedTuple):
    """Multiplies out bets that have no rate."""

    bets: Floats  # see `bet_in`
    wealth: Floats  # one for each bet
    run: int  # so many factors can safely be multiplied before a logarithm is taken
    moment: float

    @classmethod
    def of(cls, bets: Bets, moment: float) -> "Products":
        run = _LOG_RANGE / math.log(max(bets.cap.max(), 1 / bets.floor.min()))
        return cls(np.array(bets), np.zeros(bets.cap.size), int(run), moment)

    def find_wealth(self, values: Floats, line: Line) -> None:
        """Fill `wealth`, from no more than a `run` of values."""
        sign, origin, shift = line
        for bet in range(self.wealth.size):
            self.wealth[bet] = 1.0
        for place in range(values.size):
            z = sign * (values[place] - origin) + shift
            power = moment_power(z, self.moment)
            for bet in range(self.wealth.size):
                self.wealth[bet] *= factor(bet_in(self.bets, bet), z, power)

    def add_logs(self, logs: Floats, values: Floats, line: Line, weight: float) -> None:
        """Add `weight` times each bet's log wealth to `logs`."""
        for first in range(0, values.size, self.run):
            self.find_wealth(values[first : first + self.run], line)
            for bet in range(logs.size):
                logs[bet] += weight * math.log(self.wealth[bet])

    @apart
    def log_mixture(self, weights: Floats, logs: Floats, values: Floats, line: Line) -> float:
        """The log of the bets' weighted wealth. `logs` is room to work in."""
        top = total = 0.0
        if values.size <= self.run:
            self.find_wealth(values, line)
        else:
            for bet in range(logs.size):
                logs[bet] = 0.0
            self.add_logs(logs, values, line, 1.0)
            top = logs[0]
            for bet in range(logs.size):
                top = max(top, logs[bet])
            for bet in range(logs.size):
                self.wealth[bet] = math.exp(logs[bet] - top)
        for bet in range(weights.size):
            total += weights[bet] * self.wealth[bet]
        return top + math.log(total)
