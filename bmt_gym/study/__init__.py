"""Studies: a grid of scenarios and methods in one file, run into a folder that survives crashes."""

from .folder import StudyResults
from .opening import open_study
from .run import run_study

__all__ = ["StudyResults", "open_study", "run_study"]
