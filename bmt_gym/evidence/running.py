"""One arm's e-values, with no agent."""

from typing import Any

import numpy as np

from ..assumptions import Assumptions
from ..checks import check_level, check_values
from ..jit import Floats, bind
from . import valid_evidence
from .base import EvidenceKernel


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
