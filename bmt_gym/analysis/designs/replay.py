"""Replays a recorded screen without replacement, to show what an adaptive design would save."""

from typing import Any, NamedTuple

import numpy as np

from ...evidence.prospects import by_evidence, promising_level
from ...fdr.rules import Judge
from ...io.grouping import by_group, combined, dense, runs
from ...jit import Bools, Ints
from .ranks import Tally


class Round(NamedTuple):
    """The replay after one more round. All but `arms` are totals so far.

    Attributes:
        arms: How many arms this round measured.
        measurements: Of tested arms.
        controls: The controls' measurements, in the blocks that were used.
        discoveries: How many arms the rule names.
        shared: How many of those the whole table names too.
    """

    arms: int
    measurements: int
    controls: int
    discoveries: int
    shared: int


def replay(screen: Any, judge: Judge, found: Bools) -> list[Round]:
    """Reads each block of a `Ranks` once, for the arms that are still open and promising."""
    if screen.spans_blocks:
        raise ValueError("a replay reads a block at a time, which units that span blocks rule out")
    blocks, arms = by_group(screen.units, screen.tested.blocks), screen.unit_arms
    compared = np.flatnonzero(screen.is_compared)
    # One unit for each block of each arm, in that order.
    visits = compared[np.unique(combined(arms, blocks)[compared], return_index=True)[1]]
    rounds = _rounds(arms[visits], blocks[visits], len(screen.tested.block_names))[blocks]
    left = np.bincount(arms[visits], minlength=found.size)
    is_visit = np.isin(np.arange(arms.size), visits)
    order = np.argsort(rounds, kind="stable")
    tally, wanted = Tally(screen), np.ones(found.size + 1, np.bool_)
    history, spent, controls = [], 0, 0
    for units in runs(order, rounds):
        left -= np.bincount(arms[units[is_visit[units]]], minlength=found.size)
        chosen = units[screen.is_compared[units] & wanted[arms[units]]]
        if not chosen.size:
            continue
        beside = units[screen.is_control[units] & np.isin(blocks[units], blocks[chosen])]
        log_e, _, _, rejected, _ = judge.verdict(tally.add(np.append(chosen, beside)))
        wanted[:] = False
        wanted[by_evidence(log_e, rejected, promising_level(left))] = True
        spent += int(screen.sizes[chosen].sum())
        controls += int(screen.sizes[beside].sum())
        named = int(rejected.sum()), int((rejected & found).sum())
        history.append(Round(np.unique(arms[chosen]).size, spent, controls, *named))
    return history


def _rounds(arms: Ints, blocks: Ints, n_blocks: int) -> Ints:
    """Each block's round: how many blocks, in order of name, its typical arm has had before it."""
    earlier = np.arange(arms.size) - np.searchsorted(arms, arms)
    sizes = np.maximum(np.bincount(blocks, minlength=n_blocks), 1)
    return dense(np.round(np.bincount(blocks, earlier, n_blocks) / sizes))
