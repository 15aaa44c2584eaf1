"""E-processes: evidence against "this arm's clean mean is at most the threshold"."""

from typing import Any

import numpy as np

from ..assumptions import Assumptions
from ..checks import check_level, check_values
from ..jit import Floats, bind
from ..settings import import_object, name_and_options, unknown
from .base import Evidence, EvidenceKernel
from .custom import Custom

__all__ = ["EVIDENCE", "Evidence", "EvidenceKernel", "make_evidence", "valid_evidence"]

EVIDENCE = {
    "auto": "bmt_gym.evidence.auto:Auto",
    "catoni": "bmt_gym.evidence.catoni:Catoni",
    "hoeffding": "bmt_gym.evidence.baselines:Hoeffding",
    "jamieson-jain": "bmt_gym.evidence.baselines:JamiesonJain",
    "ons": "bmt_gym.evidence.baselines:OnlineNewton",
    "ranks": "bmt_gym.evidence.by_ranks:ByRanks",
    "t-test": "bmt_gym.evidence.baselines:TTest",
    "team": "bmt_gym.evidence.team:Team",
}


def make_evidence(source: Any, rule: Any = "e-bh") -> Evidence:
    """Evidence from a name, `package.module:Class`, a class, or `{"name": ..., **options}`."""
    source, options = name_and_options(source)
    if isinstance(source, str):
        if ":" not in source and source not in EVIDENCE:
            raise unknown("evidence", source, EVIDENCE)
        source = import_object(EVIDENCE.get(source, source))
    if isinstance(source, type) and issubclass(source, Evidence):
        source = source(**options)
    if not isinstance(source, Evidence):
        return Custom(process=source, options=options)
    if rule not in ("bh", "final-bh") and not source.is_e_process:
        raise ValueError(
            f"{type(source).__name__} gives p-values, so it needs the rule 'bh' or 'final-bh'"
        )
    return source


def valid_evidence(
    source: Any, rule: Any, assumptions: Assumptions, allow_invalid: bool = False
) -> Evidence:
    """`make_evidence`, which the assumptions must justify, unless this is a simulation."""
    if not isinstance(assumptions, Assumptions):
        raise ValueError(f"assumptions must be an Assumptions object, not {assumptions!r}")
    evidence = make_evidence(source, rule)
    objection = evidence.why_only_simulated() or evidence.objection(assumptions)
    if objection and not allow_invalid:
        raise ValueError(f"{type(evidence).__name__} would not control the FDR: {objection}")
    return evidence


def e_values(
    samples: Any,
    assumptions: Assumptions,
    *,
    evidence: Any = "auto",
    fdr: float = 0.05,
    log: bool = False,
) -> Floats:
    """The e-value after each of one arm's samples, in the order in which they were measured.

    Under the null it ever reaches 1/α with probability at most α. Its running maximum is not an
    e-value. With both directions it is half the larger side's, as an agent's is.

    Args:
        evidence: As for `EBHAgent`.
        fdr: The level for which `hoeffding` sizes its bets. Our own evidence ignores it.
        log: Whether to give logarithms, which do not overflow.
    """
    values, kind = check_values("samples", samples), valid_evidence(evidence, "e-bh", assumptions)
    signs = assumptions.signs
    sides = np.outer(signs, values)
    for sign, side in zip(signs, sides, strict=True):
        kernel = kind.build(assumptions.facing(sign), check_level(fdr) / len(signs), 1)
        bind(_accumulate, kernel)(side)
    logs = sides.max(axis=0) - np.log(len(signs))
    with np.errstate(over="ignore"):
        return logs if log else np.exp(logs)


def _accumulate(evidence: EvidenceKernel, values: Floats) -> None:
    log_e = 0.0
    for seen in range(values.size):
        values[seen] = log_e = evidence.update(0, seen, log_e, values[seen])
