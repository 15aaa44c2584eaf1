"""Replays a recorded screen without replacement, to show what an adaptive design would save."""

from typing import NamedTuple

import numpy as np

from ...evidence.prospects import by_promise, promising_level
from ...fdr.verdict import Judge
from ...jit import Bools, Ints
from ..grouping import combined, dense
from .screen import Screen
from .tally import Tally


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


def replay(screen: Screen, signs: tuple[int, ...], judge: Judge, found: Bools) -> list[Round]:
    """Reads each block once, for those of its arms that earlier rounds left open and promising."""
    blocks, arms = screen.by_unit(screen.blocks), screen.unit_arms
    compared = np.flatnonzero(screen.is_compared)
    # One unit for each block of each arm, in that order.
    visits = compared[np.unique(combined(arms, blocks)[compared], return_index=True)[1]]
    rounds = _rounds(arms[visits], blocks[visits], len(screen.block_names))[blocks]
    left, is_visit = (
        np.bincount(arms[visits], minlength=found.size),
        np.isin(np.arange(arms.size), visits),
    )
    order = np.argsort(rounds, kind="stable")
    tally, wanted = Tally(screen, signs), np.ones(found.size + 1, np.bool_)
    history, spent, controls = [], 0, 0
    for units in np.split(order, np.flatnonzero(np.diff(rounds[order])) + 1):
        left -= np.bincount(arms[units[is_visit[units]]], minlength=found.size)
        chosen = units[screen.is_compared[units] & wanted[arms[units]]]
        if not chosen.size:
            continue
        beside = units[screen.is_control[units] & np.isin(blocks[units], blocks[chosen])]
        tally.add(np.append(chosen, beside))
        log_e, _, _, rejected, _ = tally.verdict(judge)
        wanted[:] = False
        wanted[by_promise(log_e, rejected, promising_level(left))] = True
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
