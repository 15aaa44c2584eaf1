"""Runs methods on scenarios, and reports how they did."""

from .compare import compare
from .results import Comparison
from .stream_results import StreamComparison
from .validity import check_evidence

__all__ = ["Comparison", "StreamComparison", "check_evidence", "compare"]
