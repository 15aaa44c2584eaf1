"""Tries to make a kind of evidence lose the FDR, within the assumptions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..bandits import Scenario
from ..bandits.distributions import Distribution
from ..driver import Driver
from ..evidence.worst_case import WorstCase, grid, maximise
from ..jit import Floats
from ..method import Method
from .compare import compare
from .runner import Outcome

_N_ARMS = 5
_FALSE_ALARM = 1e-3
_ROUNDING = 1e-6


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
            must be at most 1. None if `sub_gaussian` is promised, which the search cannot use.
        cases: The simulations.
    """

    first_factor: float | None
    cases: tuple[Case, ...]

    @property
    def passed(self) -> bool:
        exact = self.first_factor is None or self.first_factor <= 1 + _ROUNDING
        return exact and all(case.passed for case in self.cases)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [
            f"{name:<32} FDR {fdr:.3f} ± {error:.3f}{'' if passed else '  LOST'}"
            for name, fdr, error, passed in self.cases
        ]
        if self.first_factor is not None:
            lines.append(f"worst mean after one sample: {self.first_factor:.6g} (at most 1)")
        return "\n".join([*lines, "no fault found" if self.passed else "NOT VALID"])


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

    It simulates nulls that sit on the limits of the assumptions, under every attack that they
    allow, with a policy that chases large e-values and a rule that stops at the first false
    rejection. One of those nulls is the worst there is for the first sample, found by linear
    programming. Valid evidence fails less than once in a thousand runs.

    Args:
        evidence: A name, or a class as in docs/policies.md.
        trials: The number of trials in each case.
        pulls: The budget of each trial, over five arms.
    """
    method = Method(policy="e-process", evidence=evidence, label="checked")
    truths = dict(_truths(assumptions))
    worst = None if assumptions.sub_gaussian else _worst_for_first_sample(method, assumptions)
    if worst is not None:
        seen = _Discrete.of(assumptions.threshold + assumptions.scale * worst.points, worst.seen)
        truths["the worst null for one sample"] = {"contamination": {"rate": 1, "outliers": seen}}
    cases = []
    for name, truth in truths.items():
        fields = {"n_arms": _N_ARMS, "non_nulls": 0, "budget": pulls, "fdr": fdr, **truth}
        scenario = Scenario(assumptions=assumptions, **fields)
        outcome = compare(scenario, method, trials=trials, seed=seed).outcomes[method.label]
        fdp = _fdp_at_first_false(outcome)
        mean, error = float(fdp.mean()), float(fdp.std()) / math.sqrt(trials)
        plausible = trials * _divergence(mean, fdr) < math.log(len(truths) / _FALSE_ALARM)
        cases.append(Case(name, mean, error, plausible))
    return EvidenceCheck(worst and worst.mean, tuple(cases))


@dataclass(frozen=True)
class _Discrete(Distribution):
    values: tuple[float, ...]
    chances: tuple[float, ...]

    @classmethod
    def of(cls, values: Floats, masses: Floats) -> "_Discrete":
        return cls(tuple(values[masses > 0]), tuple(masses[masses > 0] / masses.sum()))

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        return rng.choice(self.values, size, p=self.chances)

    def mean(self) -> float:
        return float(np.dot(self.values, self.chances))

    def support(self) -> tuple[float, float]:
        return min(self.values), max(self.values)


def _worst_for_first_sample(method: Method, assumptions: Assumptions) -> WorstCase:
    points = grid(assumptions, 0.0, 800)
    driver = Driver(
        method.make_policy(), points.size, assumptions, evidence=method.evidence, allow_invalid=True
    )
    driver.tell(np.arange(points.size), assumptions.threshold + assumptions.scale * points)
    capped = np.exp(np.minimum(driver.log_e_values, 8))  # larger values defeat the solver
    return maximise(capped, points, assumptions, 0.0)


def _truths(assumptions: Assumptions) -> Iterator[tuple[str, dict[str, Any]]]:
    threshold, scale, rate = assumptions.threshold, assumptions.scale, assumptions.epsilon
    low, high = assumptions.bounds or (-math.inf, math.inf)
    below, above = threshold - low, high - threshold
    width = min(scale, below, above)
    smooth = (
        {"low": -width, "high": width} if assumptions.bounds else {"name": "norm", "scale": scale}
    )
    noises: dict[str, Any] = {"uniform" if assumptions.bounds else "normal": smooth}
    for name, share in {"two-point": 0.5, "rare low": 0.9, "rare high": 0.1}.items():
        ends = np.array([-share, 1 - share])  # centred, with `share` of the mass on the upper one
        masses = np.array([1 - share, share])
        stretch = min(below / share, above / (1 - share))
        if assumptions.sigma is not None:
            moment = masses @ np.abs(ends) ** assumptions.moment
            stretch = min(stretch, scale / moment ** (1 / assumptions.moment))
        if assumptions.sub_gaussian:
            stretch = min(stretch, 2 * scale)
        noises[name] = _Discrete.of(stretch * ends, masses)
    attacks = {"inflate": {"rate": rate, "attack": "inflate"}} if rate else {"clean": {}}
    if rate:
        attacks["near outliers"] = {"rate": rate, "outliers": threshold + 2 * scale}
    for noise_name, noise in noises.items():
        for attack_name, attack in attacks.items():
            yield f"{noise_name}, {attack_name}", {"noise": noise, "contamination": attack}
    with_effect = {"noise": smooth, "non_nulls": 1, "effects": min(2 * scale, above / 2)}
    for name in ("suppress", "both", "mimic", "peeking") if rate else ():
        if name != "peeking" or assumptions.peeking:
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


def _divergence(mean: float, level: float) -> float:
    """Hoeffding: n values in [0, 1] of mean `level` average `mean` with chance ≤ exp(−n·this)."""
    if mean <= level:
        return 0.0
    rest = (1 - mean) * math.log((1 - mean) / (1 - level)) if mean < 1 else 0.0
    return mean * math.log(mean / level) + rest
