"""Rejection rules, ours and users', behind one interface."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from ..jit import Bools, Floats
from ..settings import import_object, name_and_options, unknown
from .closed import reportable
from .ebh import ebh
from .holm import e_holm

Freezing = Literal["e-bh", "bh", "alone", "never"]


class Rule(NamedTuple):
    """Names the discoveries when a run stops.

    Attributes:
        reject: A function of `(e_values, fdr)` that returns a mask. To allow prior weights, it
            also takes `weights=`, which average 1.
        freezes: The arms that count as found during the run, and so are measured no further: those
            that "e-bh" rejects; those whose e-value is K / fdr or more, and so enough "alone";
            "never" any; or those that "bh" rejects, on the p-values 1 / max E.
        summary: A line for `bmt-gym list`.
    """

    reject: Callable[..., Any]
    freezes: Freezing = "e-bh"
    summary: str = ""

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
BH = Rule(ebh, "bh", "Benjamini-Hochberg on always-valid p-values; it lacks e-BH's guarantee")
RULES = {
    "e-bh": E_BH,
    "bh": BH,
    "final-bh": Rule(ebh, "never", "Benjamini-Hochberg, once, on the p-values at the stop"),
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
