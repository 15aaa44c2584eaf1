"""The benchmark suite: one command, one score, and a picture of where a method is weak."""

from .run import run_suite
from .scores import SuiteResults

__all__ = ["SuiteResults", "run_suite"]
