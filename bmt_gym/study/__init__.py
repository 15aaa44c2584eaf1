"""Runs methods on scenarios, and reports how they did."""

from .compare import compare
from .results import Comparison
from .validity import check_evidence

__all__ = ["Comparison", "check_evidence", "compare"]
