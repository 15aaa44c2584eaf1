"""Tries to make a kind of evidence lose the FDR, within the assumptions.

It searches for a history after which a null can expect an e-value to grow, and it simulates nulls.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..assumptions import Assumptions
from ..checks import check_level, check_whole
from ..core.ledger import Ledger
from ..core.method import Method
from ..evidence import Evidence, make_evidence
from ..evidence.worst_case import WorstCase, clean_range, grid, worst_null
from ..jit import Floats, bind
from ..pages import view
from ..scenarios import Scenario
from ..scenarios.attacks import ATTACKS
from .compare import compare
from .intervals import exceeds, mean_and_error
from .outcome import Outcome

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


_N_ARMS = 5
_FALSE_ALARM = 1e-3
_LONGEST_HISTORY = 2.5  # times `pulls`


class Case(NamedTuple):
    name: str
    fdr: float
    error: float  # the standard error of `fdr`
    passed: bool


@dataclass(frozen=True)
class EvidenceCheck:
    """What `check_evidence` found. It is truthy if `passed`, and prints as a table.

    Attributes:
        first_factor: The highest mean that a null can give the e-value after one sample, which
            must be at most 1. For evidence that is random it is too high, and `growth` decides.
        cases: The simulations, each with its `name`, `fdr`, standard `error`, and `passed`.
        growth: A `history` of samples, after which a null can multiply the e-value by a mean
            `factor` above 1; or None if the search found none.
        setting: For evidence that sees all the arms, what else was needed to show that growth.
    """

    first_factor: float
    cases: tuple[Case, ...]
    growth: Growth | None = None
    setting: str = ""

    @property
    def passed(self) -> bool:
        """Whether neither the search nor any simulation found a fault."""
        return self.growth is None and all(case.passed for case in self.cases)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [
            f"{name:<38} FDR {fdr:.3f} ± {error:.3f}{'' if passed else '  LOST'}"
            for name, fdr, error, passed in self.cases
        ]
        return "\n".join([*lines, *self._findings(), self._verdict()])

    def _repr_html_(self) -> str:
        lost = [not case.passed for case in self.cases]
        title = f"Check of the evidence: {self._verdict()}"
        return view(title, list(self.cases), self._findings(), marked=lost, more="cases growth")

    def _verdict(self) -> str:
        return "no fault found" if self.passed else "NOT VALID"

    def _findings(self) -> Iterator[str]:
        yield f"worst mean after one sample: {self.first_factor:.6g} (at most 1)"
        if self.growth is not None:
            history, factor = self.growth
            last = ", ".join(f"{value:.3g}" for value in history[-5:])
            yield (
                f"a null can expect sample {len(history) + 1:,} to raise the e-value by "
                f"{100 * (factor - 1):.3g}%"
                + (f", after samples ending {last}" if last else "")
                + (f", {self.setting}" if self.setting else "")
            )


def check_evidence(
    evidence: Any,
    assumptions: Assumptions,
    fdr: float = 0.05,
    *,
    trials: int = 400,
    pulls: int = 400,
    seed: int = 0,
) -> EvidenceCheck:
    """Look for a fault in an e-process. Passing is a test, not a proof.

    After each of about a hundred histories, it finds the worst null for the next sample by linear
    programming, and requires that the e-value is not expected to grow. It also simulates nulls
    that sit on the limits of the assumptions, under every attack that they allow, with a policy
    that chases large e-values and a rule that stops at the first false rejection. Valid evidence
    fails less than once in a thousand runs.

    Evidence that sees all the arms is searched three more times: after another arm has had high
    values, after it has had low ones, and with the next sample as a unit of equal values.

    Evidence only ever looks above: for "below" it gets negated values and mirrored assumptions.
    So each side of the `direction` is checked as that test, and a `history` is in its terms.

    Args:
        evidence: A name, or a class as in docs/policies.md.
        trials: The number of trials in each case.
        pulls: The budget of each trial, over five arms. Histories are up to 2.5 times as long.
    """
    trials, pulls = check_whole("trials", trials, 1, 10**9), check_whole("pulls", pulls, 1, 10**9)
    checks = [
        _check(evidence, assumptions.facing(sign), share * check_level(fdr), trials, pulls, seed)
        for sign, _, share in assumptions.hypotheses()
    ]
    if len(checks) == 1:
        return checks[0]
    cases = [
        case._replace(name=f"{side}: {case.name}")
        for side, check in zip(("above", "below"), checks, strict=True)
        for case in check.cases
    ]
    worst, first_factor = checks[not checks[0].growth], max(each.first_factor for each in checks)
    return EvidenceCheck(first_factor, tuple(cases), worst.growth, worst.setting)


def _check(
    evidence: Any, assumptions: Assumptions, fdr: float, trials: int, pulls: int, seed: int
) -> EvidenceCheck:
    method = Method(policy="e-process", evidence=evidence, label="checked")
    truths = dict(_truths(assumptions))
    prober = Prober(make_evidence(evidence), assumptions, fdr, seed)
    worst = prober.worst_next(np.empty(0))
    seen = _discrete(assumptions.threshold + assumptions.scale * worst.points, worst.seen)
    truths["the worst null for one sample"] = {"contamination": {"rate": 1, "outliers": seen}}
    cases = []
    for name, truth in truths.items():
        fields = {"n_arms": _N_ARMS, "non_nulls": 0, "budget": pulls, "fdr": fdr, **truth}
        scenario = Scenario(assumptions=assumptions, **fields)
        outcome = compare(scenario, method, trials=trials, seed=seed).outcomes[method.label]
        mean, error = (x or 0.0 for x in mean_and_error(_fdp_at_first_false(outcome)))
        lost = exceeds(mean, error, trials, fdr, _FALSE_ALARM / len(truths))
        cases.append(Case(name, mean, error, not lost))
    growth = prober.find_growth(math.ceil(_LONGEST_HISTORY * pulls) + 2)
    return EvidenceCheck(1 + worst.mean, tuple(cases), growth, prober.setting.description)


def _discrete(values: Floats, masses: Floats) -> Any:
    distinct, places = np.unique(values[masses > 0], return_inverse=True)
    probabilities = np.bincount(places, masses[masses > 0]) / masses.sum()
    return scipy.stats.rv_discrete(values=(distinct, probabilities))()


def _truths(assumptions: Assumptions) -> Iterator[tuple[str, dict[str, Any]]]:
    threshold, scale, rate = assumptions.threshold, assumptions.scale, assumptions.epsilon
    low, high = assumptions.bounds or (-math.inf, math.inf)
    below, above = threshold - low, high - threshold
    width = min(scale, below, above)
    uniform = {"low": -width, "high": width} if width else 0.0
    smooth = uniform if assumptions.bounds else {"name": "norm", "scale": scale}
    noises: dict[str, Any] = {"uniform" if assumptions.bounds else "normal": smooth}
    shares = {"two-point": 0.5, "rare low": 0.9, "rare high": 0.1}
    if (q := assumptions.quantile) is not None:  # a scenario moves any noise to the null's edge
        ties = _discrete(np.array([0, scale]), np.array([q, 1 - q]))
        shares, noises = (
            {},
            {**noises, "Cauchy": {"name": "t", "df": 1, "scale": scale}, "ties": ties},
        )
    for name, share in shares.items():
        ends = np.array([-share, 1 - share])  # centred, with `share` of the mass on the upper one
        masses = np.array([1 - share, share])
        stretch = min(below / share, above / (1 - share))
        if assumptions.sigma is not None:
            moment = masses @ np.abs(ends) ** assumptions.moment
            stretch = min(stretch, scale / moment ** (1 / assumptions.moment))
        if assumptions.sub_gaussian:
            stretch = min(stretch, 2 * scale)
        noises[name] = _discrete(stretch * ends, masses)
    attacks = {"inflate": {"rate": rate, "attack": "inflate"}} if rate else {"clean": {}}
    if rate:
        attacks["near outliers"] = {"rate": rate, "outliers": threshold + 2 * scale}
    for noise_name, noise in noises.items():
        for attack_name, attack in attacks.items():
            yield f"{noise_name}, {attack_name}", {"noise": noise, "contamination": attack}
    with_effect = {"noise": smooth, "non_nulls": 1, "effects": min(2 * scale, above / 2)}
    for name, named in ATTACKS.items() if rate else ():
        if name not in attacks and (assumptions.peeking or not named.peeks):
            contamination = {"rate": rate, "attack": name}
            yield f"one effect, {name}", {**with_effect, "contamination": contamination}


def _fdp_at_first_false(outcome: Outcome) -> Floats:
    """Each trial's false discovery proportion, had it stopped at its first false rejection."""
    trial, pull, truth = (outcome.rejections[name] for name in ("trial", "pull", "truth"))
    stop = np.full(outcome.trials.size, np.iinfo(np.int64).max)
    np.minimum.at(stop, trial[~truth], pull[~truth])
    counted = pull <= stop[trial]
    false, total = (np.bincount(trial, kept, stop.size) for kept in (counted & ~truth, counted))
    return false / np.maximum(total, 1)
