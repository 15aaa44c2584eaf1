"""Runs methods on scenarios, and reports how they did."""

from .compare import compare
from .results import Comparison

__all__ = ["Comparison", "compare"]
