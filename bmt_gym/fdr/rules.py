"""Rejection rules, ours and users', and the discoveries that they name on one side or two."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from ..jit import Bools, Floats, Ints
from ..settings import import_object, name_and_options, unknown
from .closed import reportable
from .ebh import e_holm, ebh

Freezing = Literal["e-bh", "bh", "alone", "never"]
Sides = Mapping[int, Floats]  # for each sign that is tested, every arm's log e-value


class Rule(NamedTuple):
    """Names the discoveries when a run stops.

    Attributes:
        reject: A function of `(e_values, fdr)` that returns a mask. To allow prior weights, it
            also takes `weights=`, which average 1.
        freezes: The arms that count as found during the run, and so are measured no further: those
            that "e-bh" rejects; those whose e-value is K / fdr or more, and so enough "alone";
            "never" any; or those that "bh" rejects, on the p-values 1 / max E.
        summary: A line for `bmt-gym list`.
        objection: Why it has no guarantee, if so.
    """

    reject: Callable[..., Any]
    freezes: Freezing = "e-bh"
    summary: str = ""
    objection: str | None = None

    @property
    def is_live(self) -> bool:
        """Whether the frozen arms are its whole answer."""
        return self in (E_BH, BH)

    def apply(
        self, log_e: Floats, fdr: float, weights: Floats | None = None, sides: int = 1
    ) -> Bools:
        """The mask of discoveries, from the logs of the e-values.

        With two `sides`, each arm's is its larger one. The rule is then given 2K hypotheses, of
        which the last K, the arms' other sides, have an e-value of 0.
        """
        if sides == 2:
            padded = np.append(log_e, np.full(log_e.size, -np.inf))
            doubled = None if weights is None else np.tile(weights, 2)
            return self.apply(padded, fdr, doubled)[: log_e.size]
        name = getattr(self.reject, "__name__", type(self.reject).__name__)
        if weights is not None and "weights" not in inspect.signature(self.reject).parameters:
            raise ValueError(f"the rule {name} takes no weights")
        with np.errstate(over="ignore"):
            e_values = np.exp(log_e)
        options = {} if weights is None else {"weights": weights}
        mask = np.asarray(self.reject(e_values, fdr, **options))
        if mask.dtype != np.bool_ or mask.shape != log_e.shape:
            raise ValueError(
                f"the rule {name} must return True or False for each of {log_e.size} arms, "
                f"not {mask.dtype} of shape {mask.shape}"
            )
        return mask


E_BH = Rule(ebh, summary="e-BH, whose discoveries only grow")
_DEPENDENT = "Benjamini-Hochberg does not allow for the dependence that choosing the pulls brings"
BH = Rule(ebh, "bh", "Benjamini-Hochberg on always-valid p-values, with no guarantee", _DEPENDENT)
RULES = {
    "e-bh": E_BH,
    "bh": BH,
    "final-bh": Rule(ebh, "never", "Benjamini-Hochberg, once, on the last p-values", _DEPENDENT),
    "closed-e-bh": Rule(
        reportable, summary="closed e-BH, for a stop: all that e-BH finds, and often more"
    ),
    "e-holm": Rule(e_holm, "alone", "e-Holm: controls the probability of any false discovery"),
}


def make_rule(source: Any) -> Rule:
    """From a name, `package.module:Name`, a table with options, a function, a class or a `Rule`."""
    source, options = name_and_options(source)
    if isinstance(source, str):
        if ":" not in source and source not in RULES:
            raise unknown("rule", source, RULES)
        source = RULES.get(source) or import_object(source)
    if isinstance(source, type):
        try:
            source = source(**options)
        except TypeError as error:
            raise ValueError(f"cannot make the rule {source.__name__}: {error}") from error
    elif options:
        raise ValueError(f"only a rule that is a class takes options, such as {min(options)!r}")
    rule = source if isinstance(source, Rule) else Rule(source)
    if not callable(rule.reject):
        raise ValueError(f"a rule is called with (e_values, fdr), unlike {source!r}")
    if rule.freezes not in get_args(Freezing):
        raise unknown("value of freezes", rule.freezes, get_args(Freezing))
    return rule


class Verdict(NamedTuple):
    """An entry for each arm.

    Attributes:
        stronger, signs: Its log e-value on its stronger side, and the sign of that side.
        log_e: The same, halved if there are two sides, which makes it an e-value for the arm.
        settled: The discoveries that are e-BH's too. The others could drop out of a later report.
    """

    stronger: Floats
    signs: Ints
    log_e: Floats
    rejected: Bools
    settled: Bools


class Judge(NamedTuple):
    rule: Rule
    fdr: float
    weights: Floats | None

    def verdict(self, sides: Sides) -> Verdict:
        """With two sides there are two hypotheses an arm, so a wrong direction counts as false.

        `evidence.directions` has the argument.
        """
        stronger, signs, log_e = leading(sides)
        terms = stronger, self.fdr, self.weights, len(sides)
        rejected = self.rule.apply(*terms)
        return Verdict(stronger, signs, log_e, rejected, rejected & E_BH.apply(*terms))


def leading(sides: Sides) -> tuple[Floats, Ints, Floats]:
    """The first three fields of a `Verdict`."""
    logs = np.array([*sides.values()])
    stronger = logs.max(axis=0)
    return stronger, np.array([*sides])[logs.argmax(axis=0)], stronger - math.log(len(sides))
