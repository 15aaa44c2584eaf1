"""Runs a study: the missing pieces first, then the tables and the report."""

import errno
import itertools
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..checks import check_whole
from ..io.files import MANIFEST, own_files, write_arrays
from ..io.folder import claim_folder, first_difference
from ..simulate.outcome import Outcome
from ..simulate.results import Results
from ..simulate.runner import Chunk, run_chunk
from ..simulate.workers import run_all
from .folder import TABLES, StudyResults, read_piece
from .manifest import describe_method, make_manifest, versions
from .study_file import Cell, Study, load_study, value_text

if TYPE_CHECKING:
    from .report import Report

_MOST_PULLS_IN_A_PIECE = 2**26
_FEWEST_PIECES = 16  # of a long comparison, so that workers finish together


class Piece(NamedTuple):
    """Consecutive chunks of one method in one scenario: the unit that is sent out and saved."""

    file: str
    chunks: list[Chunk]
    versions: dict[str, str]
    method: dict[str, Any]


def run_study(
    study: str | Path,
    out: str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> StudyResults:
    """Run a study file into the folder `out`, or resume it there. See docs/studies.md.

    Args:
        workers: The number of local processes; by default, one for each core.
        scheduler: The address of a Dask scheduler, to use in their place.
        progress: Whether to show a progress bar on standard error.
    """
    import loky

    if workers is not None and scheduler is not None:
        raise ValueError("give workers or a scheduler, not both")
    workers = loky.cpu_count() if workers is None else check_whole("workers", workers, 1, 1024)
    path, folder = Path(study).expanduser(), Path(out).expanduser()
    settings, cells = load_study(path)
    source = path.read_text(encoding="utf-8-sig")
    plan = [list(_pieces(number, cell, settings.seed)) for number, cell in enumerate(cells)]
    manifest = make_manifest(settings, cells)
    try:
        with claim_folder(folder / MANIFEST, manifest, may_differ=["versions"]) as manifest:
            own_files(folder, ["report.html", *(f"{name}.{settings.format}" for name in TABLES)])
            (folder / "pieces").mkdir(exist_ok=True)
            pieces = (piece for cell in plan for method in cell for piece in method)
            missing = [piece for piece in pieces if not (folder / piece.file).exists()]
            if missing and (change := first_difference(manifest["versions"], versions())):
                raise ValueError(f"{out} was started with other software ({change})")
            for position, outcome in run_all(_run_piece, missing, workers, scheduler, progress):
                write_arrays(folder / missing[position].file, **outcome._asdict())
            report = _write_tables(folder, settings, cells, plan)
            command = shlex.join(["bmt-gym", "run", str(study), "--out", str(out)])
            report.write(settings.title, command, source, manifest["versions"], workers)
    except OSError as error:
        full = error.errno == errno.ENOSPC or "No space left" in str(error)
        cause = f"the disk that holds {out} is full" if full else str(error)
        raise OSError(f"{cause}. Finished pieces are kept: run again to resume") from error
    return StudyResults(folder)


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
        raise ValueError(f"a method's files are not those that the study began with ({difference})")
    return outcome


def _write_tables(
    folder: Path, study: Study, cells: list[Cell], plan: list[list[list[Piece]]]
) -> "Report":
    """Write the tables and gather the report, holding one scenario's results at a time."""
    import pandas as pd

    from ..io.large_tables import TableWriter
    from .report import Report

    tables = {name: TableWriter(folder / f"{name}.{study.format}") for name in TABLES}
    report, summaries = Report(folder), []
    for cell, pieces in zip(cells, plan, strict=True):
        outcomes = (Outcome.join(read_piece(folder / p.file) for p in own) for own in pieces)
        runs = list(zip(cell.methods, outcomes, strict=True))
        results = cell.problem.results(cell.scenario, study.seed, runs)
        for name, block in itertools.chain(_blocks(results), [("curves", results.curves.copy())]):
            block.insert(0, "scenario", cell.name)
            tables[name].add(block)
        standings = report.add(cell, results)
        swept = {
            k: v if isinstance(v, int | float) else value_text(v) for k, v in cell.swept.items()
        }
        swept = {f"swept_{k}" if k in standings else k: v for k, v in swept.items()}
        labels = pd.DataFrame(
            {"scenario": cell.name, "family": cell.family, **swept}, standings.index
        )
        summaries.append(labels.join(standings))
        del results, runs
    tables["summary"].add(pd.concat(summaries, ignore_index=True).infer_objects())
    for table in tables.values():
        table.finish()
    return report


def _blocks(results: Results) -> Iterator[tuple[str, Any]]:
    for label, outcome in results.outcomes.items():
        for first, block in outcome.blocks():
            part = type(results)(results.scenario, results.seed, [(results.methods[label], block)])
            for name, table in zip(("trials", "rejections"), part, strict=True):
                yield name, table.assign(trial=table["trial"] + first)
