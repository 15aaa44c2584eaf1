"""Plans a screen's next plates: the arms that are worth a well, and the controls that they need."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ...evidence.prospects import USUAL_BLOCKS_LEFT, by_promise, promising_level
from ...fdr.verdict import Verdict
from ..next_batch import Request
from ..plates import Wells, deal
from .screen import Screen


def usual_plate(screen: Screen, wells: Wells | None, wanted: int) -> int:
    """The size of the table's own plates, as far as it shows."""
    if wells and wells.plate_size:
        return wells.plate_size
    if screen.listed:
        return 96 if max(screen.listed.values()) <= 96 else 384
    return 96 if wanted % 384 else 384


def next_plates(
    names: list[str], controls: Sequence[str], verdict: Verdict, request: Request, size: int
) -> tuple[list[list[str]], list[str]]:
    """Each plate's members, and notes. Promising arms earn plates, and doubtful ones fill them."""
    most_plates = math.ceil(request.size / size)
    if request.size % size <= size // 4:  # so few wells are not worth a plate and its controls
        most_plates = max(request.size // size, 1)
    wells = min(request.size // most_plates, size)
    n_controls = request.control_wells or min(round(1.25 * math.sqrt(wells)), wells // 2)
    if n_controls >= wells:
        raise ValueError(f"{n_controls:,} control wells leave no room on a plate of {wells:,}")
    room, queue = wells - n_controls, by_promise(verdict.stronger, verdict.settled)
    left = math.ceil((request.remaining or 0) / request.size) or USUAL_BLOCKS_LEFT
    promising = by_promise(verdict.stronger, verdict.settled, promising_level(left)).size
    n_plates = min(max(math.ceil(promising * request.repeats / room), 1), most_plates)
    turns = np.arange(min(n_plates * room, queue.size * request.repeats)) // request.repeats
    plates = deal([names[arm] for arm in queue[turns]], n_plates) if queue.size else []
    for plate in plates:
        plate += itertools.islice(itertools.cycle(controls), n_controls)
    settled, planned = int(verdict.settled.sum()), np.unique(turns).size
    left_out = f"{settled:,} settled and {len(names) - settled - queue.size:,} hopeless"
    if not plates:
        return [], [f"There is no arm left to measure: {left_out}."]
    summary = (
        f"The plan has {planned:,} arm(s) on {n_plates:,} plate(s) of {size} wells, with "
        f"{n_controls:,} controls a plate. Left out: {left_out}."
    )
    if waiting := queue.size - planned:
        summary += f" Of the {waiting:,} that wait, {max(promising - planned, 0):,} are promising."
    return plates, [summary]
