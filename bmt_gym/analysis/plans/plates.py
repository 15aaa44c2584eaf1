"""Shares arms out among new plates or pairs."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...evidence.prospects import HOPELESS, USUAL_BLOCKS_LEFT, by_evidence, promising_level
from ...fdr.rules import Verdict
from ...jit import Ints
from ..options import Options


def deal(arms: Sequence[str], n_plates: int) -> list[list[str]]:
    """Plates that are equally full, with each arm's repeats spread over them."""
    in_order = sorted(arms)
    return [in_order[plate::n_plates] for plate in range(n_plates)]


def pair_up(arms: Sequence[str], control: str, n: int, size: int) -> list[list[str]]:
    """As many of `arms` as fit in `n` with their controls, each repeat in a further pair."""
    pairs: list[list[str]] = []
    after: Counter[str] = Counter()  # for each arm, the first pair that it may still join
    full = 0
    for planned, arm in enumerate(arms, start=1):
        pair = max(after[arm], full)
        if planned + max(len(pairs), pair + 1) > n:
            break
        if pair == len(pairs):
            pairs.append([control])
        pairs[pair].append(arm)
        after[arm] = pair + 1
        full += len(pairs[full]) == size
    return pairs


def next_plates(
    names: list[str], verdict: Verdict, counts: Ints, options: Options, size: int
) -> tuple[list[list[str]], list[str]]:
    """Each plate's members, and notes. Promising arms earn plates, and doubtful ones fill them."""
    most_plates = math.ceil(options.next / size)
    if options.next % size <= size // 4:  # so few wells are not worth a plate and its controls
        most_plates = max(options.next // size, 1)
    wells = min(options.next // most_plates, size)
    n_controls = options.control_wells or min(round(1.25 * math.sqrt(wells)), wells // 2)
    if n_controls >= wells:
        raise ValueError(f"{n_controls:,} control wells leave no room on a plate of {wells:,}")
    left = math.ceil((options.remaining or 0) / options.next) or USUAL_BLOCKS_LEFT
    # An exact test can name an arm with little evidence so far, and wells are not worth saving.
    room, level = wells - n_controls, HOPELESS if options.final else promising_level(left)
    queue = by_evidence(verdict.stronger, verdict.settled, min(level, HOPELESS), counts)
    promising = by_evidence(verdict.stronger, verdict.settled, level).size
    n_plates = min(max(math.ceil(promising * options.repeats / room), 1), most_plates)
    turns = np.arange(min(n_plates * room, queue.size * options.repeats)) // options.repeats
    plates = deal([names[arm] for arm in queue[turns]], n_plates) if queue.size else []
    for plate in plates:
        plate += itertools.islice(itertools.cycle(options.control), n_controls)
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
