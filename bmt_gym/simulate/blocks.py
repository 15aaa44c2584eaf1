"""Measures a simulated batch in blocks, and gives each block to the loop as one unit."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ..checks import check_memory
from ..core.loop import Loop
from ..core.method import Method
from ..evidence import make_evidence
from ..evidence.base import open_unit, show
from ..evidence.by_ranks import SCORES, InBlocks
from ..jit import Callback, Floats, Ints, Records, bind, struct
from ..jit.intrinsics import check_signals
from ..scenarios import Blocks, Scenario
from ..scenarios.bandit import Bandit, Plates
from ..scenarios.blocks import BlockSizes

CONTROL = -1  # its arm, in a history
_PREVIEWED = 8  # samples that share a block in a preview


class Bench:
    """What a method needs to run on blocks. A driver takes its `assumptions` and `evidence`."""

    def __init__(
        self, scenario: Scenario, blocks: Blocks, method: Method, seed: np.random.SeedSequence
    ) -> None:
        self.scenario, self.blocks, self.seed = scenario, blocks, seed.spawn(1)[0]
        self.layout = BlockSizes.of(blocks, scenario.batch_size, scenario.budget)
        evidence = make_evidence(method.evidence, method.rule)
        self.evidence = InBlocks(evidence=evidence, controls=blocks.controls)
        self.assumptions = SCORES if self.evidence.is_by_ranks else scenario.assumptions

    @classmethod
    def of(cls, scenario: Scenario, method: Method, seed: np.random.SeedSequence) -> "Bench | None":
        return cls(scenario, scenario.blocks, method, seed) if scenario.blocks else None

    def sampler(self, bandits: Bandit, history: Records) -> "BlockSampler":
        layout = self.layout
        check_memory("a batch and its blocks", 24 * layout.batch)
        asked = np.zeros(layout.batch, np.int64)
        return BlockSampler(
            Plates.of(self.scenario, self.blocks, bandits, np.random.default_rng(self.seed)),
            layout,
            asked,
            Callback.to(functools.partial(_sort_first, asked)),
            np.zeros(layout.controls + layout.block),
            history,
            np.zeros(1, np.int64),
        )

    def preview(self, bandits: Bandit, values: Floats) -> None:
        """For an oracle: turn samples of its own `bandits`, in place, into what it would see."""
        plates = Plates.of(self.scenario, self.blocks, bandits, np.random.default_rng(0))
        evidence = self.evidence.build(self.assumptions, self.scenario.fdr, 1)
        wells = np.zeros(self.layout.controls + _PREVIEWED)
        bind(_preview, plates, evidence)(np.zeros(_PREVIEWED, np.int64), wells, values)


def _sort_first(arms: Ints, count: int) -> None:
    arms[:count].sort()


def _preview(plates: Plates, evidence: Any, arms: Ints, wells: Floats, values: Floats) -> None:
    n_controls, trials = wells.size - _PREVIEWED, len(plates.controls.arms)
    for start in range(0, values.size, _PREVIEWED):
        part = values[start : start + _PREVIEWED]
        for well, value in enumerate(part):
            wells[n_controls + well] = value
        plates.measure(start * trials // values.size, wells[: n_controls + part.size], n_controls)
        open_unit(evidence, arms[: part.size], wells[:n_controls])
        for well in range(part.size):
            part[well] = show(evidence, wells[n_controls + well])


@struct
class BlockSampler(NamedTuple):
    """A block's members are fixed before any of its values, and its evidence is counted whole."""

    plates: Plates
    layout: BlockSizes
    asked: Ints
    sort_asked: Callback
    wells: Floats  # a block's controls, and then its arms' values
    history: Records
    n_wells: Ints  # in the trial so far

    def arrange(self, loop: Loop, arms: Ints) -> None:
        """Deal the sorted arms like cards, so that an arm's repeats lie in different blocks."""
        for place, arm in enumerate(arms):
            self.asked[place] = arm
        self.sort_asked.call((arms.size,))
        dealt = 0
        for well in range(min(self.layout.block, arms.size)):
            for place in range(well, arms.size, self.layout.block):
                arms[place] = self.asked[dealt]
                dealt += 1

    def measure(self, bandit: Bandit, loop: Loop, batch: Ints) -> bool:
        n_controls, ledger = self.layout.controls, loop.ledger
        if ledger.tally[0].pulls == 0:
            self.n_wells[0] = 0
        for start in range(0, batch.size, self.layout.block):
            arms = batch[start : start + self.layout.block]
            wells = self.wells[: n_controls + arms.size]
            for place, arm in enumerate(arms):
                wells[n_controls + place] = bandit.pull(arm)
            self.plates.measure(bandit.trial, wells, n_controls)
            loop.receive_unit(arms, wells[n_controls:], wells[:n_controls], 0)
            for well in range(min(wells.size, self.history.size - self.n_wells[0])):
                pull = self.history[self.n_wells[0] + well]
                pull.arm, pull.value, pull.log_e = CONTROL, wells[well], math.nan
                if well >= n_controls:
                    pull.arm = arms[well - n_controls]
                    pull.log_e = ledger.arms[pull.arm].log_e
            self.n_wells[0] += wells.size
            check_signals()
        return True
