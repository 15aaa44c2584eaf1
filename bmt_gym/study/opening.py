"""Opens the folder of a study, or of a run of the suite."""

from pathlib import Path

from .folder import StudyResults
from .suite.folder import FILES, SavedSuite


def open_study(folder: str | Path, *, partial: bool = False) -> StudyResults:
    """The results of a study that was run into `folder`. A suite's are also a `SuiteResults`.

    Args:
        partial: If the study is unfinished, give `compare`'s tables for the trials that are done.
    """
    folder = Path(folder).expanduser()
    is_suite = (folder / FILES[0]).exists() and not any(folder.glob("curves.*"))
    return SavedSuite(folder) if is_suite else StudyResults(folder, partial)
