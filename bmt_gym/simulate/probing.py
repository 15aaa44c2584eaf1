"""Searches for a history after which a null can expect an e-value to grow."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..core.ledger import Ledger
from ..evidence import Evidence
from ..evidence.worst_case import WorstCase, clean_range, grid, worst_null
from ..jit import Floats, bind

_SHORT = (1, 2, 3, 4, 6, 9, 14, 19, 30)
_MEDIUM = (49, 50, 99, 100)
_LARGEST_LOG_FACTOR = 8  # larger factors defeat the solver
_LARGEST_LOG_E = 200  # a history ends here, before a user's own arithmetic overflows
_LOOK_BACK = 20
_NEIGHBOUR_SAMPLES = 5
_STANDARD_ERRORS = 6
_UNIT_ROWS = 4


class Growth(NamedTuple):
    """A fault: after `history`, some null multiplies the e-value by `factor` > 1 on average."""

    history: tuple[float, ...]
    factor: float


def _run(evidence: Any, slot: int, seen: int, log_e: float, values: Floats, logs: Floats) -> int:
    """Fill in the log e-values, until one is extreme. Returns how many there are."""
    for step in range(values.size):
        logs[step] = log_e = evidence.update(slot, seen + step, log_e, values[step])
        if _LARGEST_LOG_E < abs(log_e) < math.inf:
            return step + 1
    return values.size


class Setting(NamedTuple):
    """How evidence that sees all the arms is probed: what else it is told, and in what form."""

    description: str = ""
    neighbour: float | None = None  # the value that another arm gets first, a few times
    rows: int = 1  # the next sample comes as a unit with so many copies


def _run_unit(evidence: Any, seen: int, log_e: float, values: Floats) -> float:
    return evidence.update_unit(0, seen, log_e, values)


class Prober:
    """Replays histories through one arm's evidence. Values are in `scale`s above the threshold."""

    def __init__(self, evidence: Evidence, assumptions: Assumptions, fdr: float, seed: int) -> None:
        self.assumptions, self.rng = assumptions, np.random.default_rng(seed)
        kernel, self.setting = evidence.build(assumptions, fdr, 2), Setting()
        self._run, self._sees_all_arms = bind(_run, kernel), evidence.sees_all_arms()
        if self._sees_all_arms:
            ledger = Ledger.allocate(1, 2, assumptions, fdr).row(0)
            ledger.seed(self.rng)
            self._restart = bind(Ledger.restart, ledger, kernel)
            self._run_unit = bind(_run_unit, kernel)

    def worst_next(self, history: Floats) -> WorstCase:
        """The worst null for the next sample. Its `mean` is the e-value's relative growth."""
        size = 800 if history.size == 0 else 160 if history.size <= _SHORT[-1] else 48
        points = np.union1d(grid(self.assumptions, 0.0, size), [-1.0, 0.0, 1.0])
        if self.assumptions.epsilon == 0:
            low, high = clean_range(self.assumptions)
            points = points[(low <= points) & (points <= high)]
        gains = np.array([self._gain(history, point) for point in points])
        return worst_null(gains, points, self.assumptions)

    def find_growth(self, longest: int) -> Growth | None:
        """A short history that shows a fault, if any does. `setting` is then where it did."""
        for setting in self._settings():
            self.setting = setting
            if growth := self._search(min(longest, _SHORT[-1]) if setting.description else longest):
                return growth
        self.setting = Setting()
        return None

    def _settings(self) -> Iterator[Setting]:
        yield Setting()
        if self._sees_all_arms:
            low, high = clean_range(self.assumptions)
            yield Setting("once another arm has had high values", min(high, 2.0))
            yield Setting("once another arm has had low values", max(low, -2.0))
            unit = f"if it comes as a unit of {_UNIT_ROWS} equal values"
            yield Setting(unit, min(high, 2.0), _UNIT_ROWS)

    def _search(self, longest: int) -> Growth | None:
        paths = list(self._paths(longest))
        repeatable = all(map(self._repeats, paths))
        for history in self._histories(paths):
            worst = self.worst_next(history)
            growth = self._exact(history, worst) if repeatable else self._sampled(history, worst)
            if growth > 0:
                return Growth(tuple(self._measured(history).tolist()), 1 + growth)
        return None

    def _paths(self, length: int) -> Iterator[Floats]:
        """Steady, alternating, turning and noisy samples, which lead to low wealth and to high."""
        low, high = clean_range(self.assumptions)
        down, up, steps = max(low, -1), min(high, 1), np.arange(length)
        noise = self.rng.standard_normal((4, length))
        clean = [np.full(length, value) for value in (0.0, down, min(high, 2))]
        clean += [np.where(rises, up, down) for rises in (steps % 2, steps % 8 < 6, steps > 11)]
        clean += [effect + row for effect, row in zip((0, 0.3, 0.7), noise, strict=False)]
        yield from (np.clip(path, low, high) for path in clean)
        if self.assumptions.epsilon:
            yield np.where(steps % 7 == 1, 1000 * np.sign(noise[3]), np.clip(noise[3], low, high))

    def _histories(self, paths: list[Floats]) -> list[Floats]:
        histories = {b"": np.empty(0)}
        for index, path in enumerate(paths):
            logs = self._logs(path)
            last = logs.size - 1
            lengths = [*_SHORT, *_MEDIUM, last - index % 2]
            if last > 2 and np.ptp(path) == 0:  # a steady path shows where the rule changes
                lengths.append(int(np.diff(np.maximum(logs, -_LARGEST_LOG_E), 2).argmax()) + 2)
            histories |= {path[:n].tobytes(): path[:n] for n in lengths if 0 < n <= last}
        return sorted(histories.values(), key=len)

    def _repeats(self, path: Floats) -> bool:
        """Whether the same samples give the same e-values, whatever another arm is told."""
        first = self._logs(path)
        cut = min(first.size - 1, 3)
        start = self._logs(path[:cut])
        self._tell_neighbour()
        rest = self._logs(path[cut:], seen=cut, log_e=start[-1] if cut else 0.0)
        return np.array_equal(first, np.append(start, rest))

    def _exact(self, history: Floats, worst: WorstCase) -> float:
        """The growth, unless it only takes back what the samples just before it gave up."""
        growth = worst.mean
        for back in itertools.count(1):
            if growth <= worst.rounding:
                return 0.0
            if back > min(history.size, _LOOK_BACK):
                break
            growth = (1 + growth) * (1 + self.worst_next(history[:-back]).mean) - 1
            if growth > worst.mean + worst.rounding:  # nothing was given up
                break
        return worst.mean

    def _sampled(self, history: Floats, worst: WorstCase) -> float:
        """For evidence that is random or shared between arms: growth in fresh, random repeats."""
        support = np.flatnonzero(worst.seen > 0)
        picks = self.rng.choice(support, np.clip(10_000 // (history.size + 1), 100, 1000))
        gains = np.array([self._gain(history, worst.points[pick], True) for pick in picks])
        gains *= support.size * worst.seen[picks]
        margin = _STANDARD_ERRORS * gains.std() / math.sqrt(gains.size) + worst.rounding
        return float(gains.mean()) if gains.mean() > margin else 0.0

    def _gain(self, history: Floats, point: float, neighbour: bool = False) -> float:
        logs = self._logs(history)
        before = logs[-1] if logs.size else 0.0
        if not math.isfinite(before):
            return 0.0
        if neighbour:
            self._tell_neighbour()
        if self.setting.rows > 1:
            unit = self._measured(np.full(self.setting.rows, point))
            after = self._run_unit(logs.size, before, unit)
        else:
            (after,) = self._logs(np.array([point]), seen=logs.size, log_e=before)
        return math.expm1(min(after - before, _LARGEST_LOG_FACTOR))

    def _tell_neighbour(self) -> None:
        """Another arm, with a strong effect, gets a few samples, unless a `Setting` fixes those."""
        if self._sees_all_arms:
            return
        value = min(clean_range(self.assumptions)[1], 2.0)
        self._logs(np.full(self.rng.integers(1, _NEIGHBOUR_SAMPLES + 1), value), slot=1)

    def _logs(self, path: Floats, slot: int = 0, seen: int = 0, log_e: float = 0.0) -> Floats:
        if self._sees_all_arms and slot == seen == 0:
            self._restart()
            if self.setting.neighbour is not None:
                self._logs(np.full(_NEIGHBOUR_SAMPLES, self.setting.neighbour), slot=1)
        logs = np.empty(path.size)
        return logs[: self._run(slot, seen, log_e, self._measured(path), logs)]

    def _measured(self, path: Floats) -> Floats:
        values = self.assumptions.threshold + self.assumptions.scale * path
        if self.assumptions.bounds is None:
            return values
        low, high = clean_range(self.assumptions)  # rounding must not carry a clean value outside
        return np.where(
            (low <= path) & (path <= high), np.clip(values, *self.assumptions.bounds), values
        )
