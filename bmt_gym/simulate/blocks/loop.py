"""Stands in for a `Loop`, and holds each sample back until its block is whole."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...assumptions import Assumptions
from ...checks import check_memory
from ...core.ledger import Ledger
from ...core.loop import Loop
from ...core.method import Method
from ...evidence import Evidence, make_evidence
from ...jit import Callback, Floats, Ints, Records, bind, records, struct
from ...scenarios import Blocks, Scenario
from ...scenarios.bandit import Bandit
from ...scenarios.blocks import Layout
from ...scenarios.plates import Plates
from .readers import reader_of

CONTROL = -1  # its arm, in a history
_PROGRESS = records(trial=np.int64, wells=np.int64, held=np.int64)
_PREVIEWED = 8  # samples that share a block in a preview


class Bench:
    """What a method needs to run on blocks. A driver takes its `assumptions` and `evidence`."""

    def __init__(
        self, scenario: Scenario, blocks: Blocks, method: Method, seed: np.random.SeedSequence
    ) -> None:
        self.scenario, self.blocks, self.seed = scenario, blocks, seed.spawn(1)[0]
        self.layout = Layout.of(blocks, scenario.batch_size, scenario.budget)
        evidence = make_evidence(method.evidence, method.rule)
        self.reader, self.assumptions = reader_of(evidence, scenario, scenario.n_arms)
        self.evidence = _Counted()

    def wrap(self, loop: Loop, bandits: Bandit, history: Records) -> "BlockLoop":
        layout = self.layout
        check_memory("a batch and its blocks", 24 * layout.batch)
        asked = np.zeros(layout.batch, np.int64)
        return BlockLoop(
            loop.ledger,
            loop,
            self.reader,
            Plates.of(self.scenario, self.blocks, bandits, np.random.default_rng(self.seed)),
            layout,
            np.array([(-1, 0, 0)], _PROGRESS),
            asked,
            Callback.to(lambda size: asked[:size].sort()),
            np.zeros(layout.block, np.int64),
            np.zeros(layout.controls + layout.block),
            history,
        )

    def preview(self, bandits: Bandit, values: Floats) -> None:
        """For a yardstick: turn samples of its own `bandits`, in place, into what it would see."""
        plates = Plates.of(self.scenario, self.blocks, bandits, np.random.default_rng(0))
        wells = np.zeros(self.layout.controls + _PREVIEWED)
        bind(_preview, plates, self.reader)(wells, values)


def _preview(plates: Plates, reader: Any, wells: Floats, values: Floats) -> None:
    n_controls, trials = wells.size - _PREVIEWED, len(plates.controls.arms)
    for start in range(0, values.size, _PREVIEWED):
        part = values[start : start + _PREVIEWED]
        for well, value in enumerate(part):
            wells[n_controls + well] = value
        plates.measure(start * trials // values.size, wells[: n_controls + part.size], n_controls)
        reader.open_block(wells[:n_controls])
        for well in range(part.size):
            part[well] = reader.show(wells[n_controls + well])


class _Counted(Evidence):
    """For the inner loop, which hears of a sample only after the reader has counted it."""

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> "_Unchanged":
        return _Unchanged()


@struct
class _Unchanged(NamedTuple):
    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        return log_e


@struct
class BlockLoop(NamedTuple):
    """A block's members are fixed before any of its values, and its evidence is counted whole."""

    ledger: Ledger
    loop: Loop
    reader: Any
    plates: Plates
    layout: Layout
    progress: Records
    asked: Ints
    sort_asked: Callback
    arms: Ints  # of the block that is filling, in ascending order
    wells: Floats  # its controls, and then those arms' values
    history: Records

    def catch_up(self) -> None:
        """Its e-values are always up to date."""

    def restart(self) -> None:
        progress = self.progress[0]
        progress.trial, progress.wells, progress.held = progress.trial + 1, 0, 0
        self.loop.restart()

    def ask_batch(self, arms: Ints) -> None:
        """Deal the sorted arms like cards, so that an arm's repeats lie in different blocks."""
        self.loop.ask_batch(self.asked[: arms.size])
        self.sort_asked.call((arms.size,))
        dealt = 0
        for well in range(min(self.layout.block, arms.size)):
            for place in range(well, arms.size, self.layout.block):
                arms[place] = self.asked[dealt]
                dealt += 1

    def receive(self, arm: int, value: float) -> None:
        layout, progress = self.layout, self.progress[0]
        self.arms[progress.held], self.wells[layout.controls + progress.held] = arm, value
        progress.held += 1
        pulls = self.ledger.tally[0].pulls + progress.held
        if progress.held == layout.block or pulls % layout.batch == 0 or pulls == layout.budget:
            self.count_block(
                self.arms[: progress.held], self.wells[: layout.controls + progress.held]
            )
            progress.held = 0

    def count_block(self, arms: Ints, wells: Floats) -> None:
        n_controls, progress = self.layout.controls, self.progress[0]
        self.plates.measure(progress.trial, wells, n_controls)
        self.reader.open_block(wells[:n_controls])
        size = 1
        while size <= arms.size:
            size = self.count_units(arms, wells[n_controls:], size)
        for well, value in enumerate(wells):
            arm, log_e = CONTROL, math.nan
            if well >= n_controls:
                arm = arms[well - n_controls]
                self.loop.receive(arm, self.reader.show(value))
                log_e = self.ledger.arms[arm].log_e
            if progress.wells < self.history.size:
                pull = self.history[progress.wells]
                pull.arm, pull.value, pull.log_e = arm, value, log_e
            progress.wells += 1

    def count_units(self, arms: Ints, values: Floats, size: int) -> int:
        """Count the arms with `size` values, which share their stakes. Returns the next size."""
        first, larger = 0, arms.size + 1
        for end in range(1, arms.size + 1):
            arm = arms[first]
            if end < arms.size and arms[end] == arm:
                continue
            entry = self.ledger.arms[arm]
            if end - first > size:
                larger = min(larger, end - first)
            elif end - first == size and not entry.rejected:
                log_e = self.reader.update_unit(arm, entry.pulls, entry.log_e, values[first:end])
                self.ledger.revise(arm, log_e)
            first = end
        return larger
