"""A lab's own measurements in; discoveries, and what to measure next, out."""

from .analyze import analyze
from .results import Analysis

__all__ = ["Analysis", "analyze"]
