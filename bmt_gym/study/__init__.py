"""Runs methods on scenarios, and reports how they did."""

from .compare import compare
from .grid import StudyResults, open_study, run_study
from .results import Comparison
from .stream_results import StreamComparison
from .validity import check_evidence

__all__ = [
    "Comparison",
    "StreamComparison",
    "StudyResults",
    "check_evidence",
    "compare",
    "open_study",
    "run_study",
]
