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

    Under the null it ever reaches 1/α with chance at most α. Its running maximum is no e-value.

    Args:
        evidence: As for `EBHAgent`.
        fdr: The level for which `hoeffding` sizes its bets. Our own evidence ignores it.
        log: Whether to give logarithms, which do not overflow.
    """
    logs = check_values("samples", samples).copy()
    kernel = valid_evidence(evidence, "e-bh", assumptions).build(assumptions, check_level(fdr), 1)
    bind(_accumulate, kernel)(logs)
    with np.errstate(over="ignore"):
        return logs if log else np.exp(logs)


def _accumulate(evidence: EvidenceKernel, values: Floats) -> None:
    log_e = 0.0
    for seen in range(values.size):
        values[seen] = log_e = evidence.update(0, seen, log_e, values[seen])
