"""The simulator of blocks: their controls, their shared effects and their failures."""

import math
from typing import NamedTuple

import numpy as np

from ..jit import Floats, struct
from ..jit.supply import Supply
from .bandit import Bandit
from .blocks import Blocks
from .distributions import Point
from .scenario import Scenario

_SHIFT, _SCALE, _FAILS, _FAILED = range(4)


@struct
class Plates(NamedTuple):
    controls: Bandit  # of one arm
    supply: Supply
    failure_rate: float
    threshold: float

    @classmethod
    def of(
        cls, scenario: Scenario, blocks: Blocks, bandits: Bandit, rng: np.random.Generator
    ) -> "Plates":
        """Controls are corrupted as null arms are, unless the corruption singles those out."""
        arms, classes = np.zeros((len(bandits.arms), 1), bandits.arms.dtype), bandits.classes.copy()
        arms["mean"], arms["scale"] = scenario.null_level, _typical_scale(scenario)
        spared = np.array([each.singles_out_nulls for each in scenario.contaminations])
        classes[spared[classes["contamination"]]] = 0
        uniform = np.random.Generator.random
        samplers = blocks.shift.sample, blocks.scale.sample, uniform, blocks.failed_values.sample
        return cls(
            bandits._replace(arms=arms, classes=classes),
            Supply.of(samplers, rng),
            blocks.failure_rate,
            scenario.assumptions.threshold,
        )

    def measure(self, trial: int, wells: Floats, n_controls: int) -> None:
        """Make one block's readings, in place. The controls come first, then the arms' samples."""
        control = self.controls.row(trial)
        for well in range(n_controls):
            wells[well] = control.pull(0)
        shift, scale = self.supply.take(_SHIFT), self.supply.take(_SCALE)
        failed = self.supply.take(_FAILS) < self.failure_rate
        for well, value in enumerate(wells):
            scaled = value if scale == 1 else self.threshold + scale * (value - self.threshold)
            wells[well] = self.supply.take(_FAILED) if failed else scaled + shift
            if math.isnan(wells[well]):
                raise ValueError("a block's shift and scale gave a NaN sample")


def _typical_scale(scenario: Scenario) -> float:
    scales = scenario.scales
    if isinstance(scales, Point):
        return scales.value
    median = np.median(scales) if isinstance(scales, tuple) else scales.quantile(np.array([0.5]))
    return float(median.item())
