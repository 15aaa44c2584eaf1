"""Simulates a grid of comparisons in a folder, a piece at a time, so that a run can resume."""

import contextlib
import errno
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..io.files import MANIFEST, own_files, write_arrays
from ..io.folder import claim_folder, first_difference, versions
from ..simulate.audit import audit_own_bandit
from ..simulate.outcome import Outcome
from ..simulate.problem import Chunk, run_chunk
from ..simulate.results import Results
from ..simulate.workers import run_all
from .folder import describe_method, make_manifest, read_piece
from .study_file import Cell

_MOST_PULLS_IN_A_PIECE = 2**26
_FEWEST_PIECES = 16  # of a long comparison, so that workers finish together


class Piece(NamedTuple):
    """Consecutive chunks of one method in one scenario: the unit that is sent out and saved."""

    file: str
    chunks: list[Chunk]
    versions: dict[str, str]
    method: dict[str, Any]


@contextlib.contextmanager
def simulated(
    cells: list[Cell],
    seed: int,
    folder: Path,
    outputs: Iterable[str],
    workers: int,
    scheduler: str | None,
    progress: bool,
) -> Iterator[tuple[Iterator[Results], dict[str, str]]]:
    """Run the missing pieces, and hold the folder while the caller writes its `outputs`.

    Gives each cell's results, read one at a time, and the versions of the software.
    """
    plan = [list(_pieces(number, cell, seed)) for number, cell in enumerate(cells)]
    manifest = make_manifest(seed, cells)
    pieces = [piece for cell in plan for method in cell for piece in method]
    is_finished = all((folder / piece.file).exists() for piece in pieces)
    salvage = f"bmt_gym.open_study({str(folder)!r}, partial=True) reads the trials that are done."
    try:
        with claim_folder(folder / MANIFEST, manifest, is_finished, salvage) as manifest:
            own_files(folder, outputs)
            (folder / "pieces").mkdir(exist_ok=True)
            missing = [piece for piece in pieces if not (folder / piece.file).exists()]
            for position, outcome in run_all(_run_piece, missing, workers, scheduler, progress):
                write_arrays(folder / missing[position].file, **outcome._asdict())
            results = (_load(folder, seed, *pair) for pair in zip(cells, plan, strict=True))
            yield results, manifest["versions"]
    except OSError as error:
        full = error.errno == errno.ENOSPC or "No space left" in str(error)
        cause = f"the disk that holds {folder} is full" if full else str(error)
        raise OSError(f"{cause}. Finished pieces are kept: run again to resume") from error


def _pieces(number: int, cell: Cell, seed: int) -> Iterator[list[Piece]]:
    """Each method's pieces. Their names are part of the folder's format."""
    spans = cell.problem.split(cell.trials)
    affordable = _MOST_PULLS_IN_A_PIECE // (len(spans[0]) * cell.problem.most_pulls)
    size = max(1, min(affordable, len(spans) // _FEWEST_PIECES, 64))
    groups = [spans[first : first + size] for first in range(0, len(spans), size)]
    for place, method in enumerate(cell.methods):
        described = describe_method(method)
        yield [
            Piece(
                f"pieces/{number}-{place}-{group[0].start}-{group[-1].stop}.npz",
                [Chunk(cell.scenario, method, seed, span) for span in group],
                versions(),
                described,
            )
            for group in groups
        ]


def _run_piece(piece: Piece) -> Outcome:
    if difference := first_difference(piece.versions, versions()):
        raise ValueError(f"a worker has other software than the study ({difference})")
    outcome = Outcome.join(map(run_chunk, piece.chunks))
    # Weights and modules are read where and when a piece runs, which may be hours after the start.
    if difference := first_difference(piece.method, describe_method(piece.chunks[0].method)):
        raise ValueError(
            f"a method's files are not those that the study began with ({difference}). If it "
            "writes to one, name that file's folder in its option instead"
        )
    return outcome


def _load(folder: Path, seed: int, cell: Cell, pieces: list[list[Piece]]) -> Results:
    outcomes = (Outcome.join(read_piece(folder / piece.file) for piece in own) for own in pieces)
    runs = list(zip(cell.methods, outcomes, strict=True))
    return cell.problem.results(cell.scenario, seed, runs, audit_own_bandit(cell.scenario))
