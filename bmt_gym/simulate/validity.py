"""Tries to make a kind of evidence lose the FDR, within the assumptions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..assumptions import Assumptions
from ..checks import check_level, check_whole
from ..core.method import Method
from ..evidence import make_evidence
from ..jit import Floats
from ..pages.notebook import view
from ..scenarios import Scenario
from ..scenarios.attacks import ATTACKS
from .compare import compare
from .intervals import exceeds, mean_and_error
from .outcome import Outcome
from .probing import Growth, Prober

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
