"""The simulator: pulls arms, corrupts samples, reads blocks, and scores rejections."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..core.ledger import Ledger
from ..jit import Callback, Floats, Records, struct
from ..jit.state import Stateful
from ..jit.supply import Supply
from .attacks import CorruptionPlan, History
from .blocks import Blocks
from .distributions import Distribution, Point
from .instances import Instances
from .replay import Urns
from .scenario import Scenario
from .world import World

_ADDITIVE, _BERNOULLI, _REPLAY, _OWN = range(4)
_NOISE, _COIN, _OUTLIERS = range(3)
_SHIFT, _SCALE, _FAILS, _FAILED = range(4)


@struct
class Bandit(NamedTuple):
    """`of` keeps the instances' leading trial axis; the other methods act on one `row`."""

    arms: Records
    classes: Records
    supply: Supply
    urns: Urns
    attacks: Callback
    own: Callback
    trial: int
    kind: int
    noise_centre: float
    budget: int
    stops_early: bool

    @classmethod
    def of(
        cls, scenario: World, instances: Instances, rng: np.random.Generator, at_once: bool = False
    ) -> "Bandit":
        """Unless the trials run `at_once`, only the latest one's `History` is kept."""
        noise, uniform = scenario.additive_noise, np.random.Generator.random
        plans = [plan for each in scenario.contaminations for plan in each.plans(scenario.anchored)]
        drawn = [noise, None, *(plan.outliers for plan in plans)]
        samplers = [each.sample if isinstance(each, Distribution) else uniform for each in drawn]
        kind = _ADDITIVE if noise else _REPLAY if scenario.replay else _BERNOULLI
        return cls(
            instances.arms,
            instances.classes,
            Supply.of(samplers, rng),
            scenario.replay.urns if scenario.replay else Urns.empty(),
            Callback.to(_Attacks(scenario, plans, instances, at_once)),
            Callback.to(_Own(instances.own, rng)),
            0,
            _OWN if instances.own else kind,
            scenario.noise_centre,
            scenario.usable_budget,
            scenario.stops_early,
        )

    def row(self, row: int) -> "Bandit":
        return Bandit(
            self.arms[row],
            self.classes[row],
            self.supply,
            self.urns,
            self.attacks,
            self.own,
            row,
            self.kind,
            self.noise_centre,
            self.budget,
            self.stops_early,
        )

    def pull(self, arm: int) -> float:
        """One sample, possibly corrupted."""
        side = int(self.arms[arm].non_null | self.arms[arm].is_control)
        plan, below = self.classes[side], self.arms[arm].below
        draw = self.supply.take(_NOISE)
        value = self.clean_value(arm, draw)
        if not plan.peeks:
            corrupt = plan.rate > 0 and self.supply.take(_COIN) < plan.rate
        elif self.kind == _OWN:
            origin = self.arms[arm].origin
            corrupt = self.own.call((self.trial, origin, value, plan.rate, side != below)) > 0
        else:
            high = side != below
            corrupt = draw > plan.high_cut if high else draw < plan.low_cut
            if draw == (plan.high_cut if high else plan.low_cut):
                corrupt = self.supply.take(_COIN) < (plan.high_tie if high else plan.low_tie)
        place = 2 * plan.contamination + side
        if corrupt and plan.mimics:
            value = self.clean_value(plan.stand_in, draw)
        elif corrupt and not plan.calls:
            value = plan.mirrored if below and plan.mirrors else self.supply.take(_OUTLIERS + place)
        if self.classes[0].calls or self.classes[1].calls:
            return self.attacks.call((self.trial, arm, value, place, corrupt and plan.calls))
        return value

    def clean_value(self, arm: int, draw: float) -> float:
        """The uncorrupted sample, which rises with `draw` unless a user's own class makes it."""
        truth = self.arms[arm]
        if self.kind == _ADDITIVE:
            value = truth.mean + truth.scale * (draw - self.noise_centre)
            if math.isnan(value):
                raise ValueError("the scenario's noise, scales and effects gave a NaN sample")
            return value
        if self.kind == _BERNOULLI:
            return 1.0 if draw >= 1 - truth.mean else 0.0
        if self.kind == _OWN:
            return self.own.call((self.trial, truth.origin))
        return self.urns.quantile(truth.origin, draw)

    def settle(self, ledger: Ledger) -> tuple[Any, int]:
        """Look at what `ledger` has recorded: the arms newly rejected, and how many are true."""
        before, true_before = ledger.tally[0].n_rejected, self.classes[1].rejected
        found = ledger.order[before : before + ledger.settle()]
        for arm in found:
            self.classes[int(self.is_true(ledger, arm))].rejected += 1
        return found, self.classes[1].rejected - true_before

    def is_true(self, ledger: Ledger, arm: int) -> bool:
        """Whether an arm is non-null, on the side that its evidence is for."""
        return self.arms[arm].non_null and self.arms[arm].below == ledger.arms[arm].below

    def tpr(self) -> float:
        return self.classes[1].rejected / max(self.classes[1].size, 1)

    def fdp(self) -> float:
        false = self.classes[0].rejected
        return false / max(false + self.classes[1].rejected, 1)

    def finished(self, spent: float) -> bool:
        all_found = 0 < self.classes[1].size == self.classes[1].rejected
        return spent >= self.budget or (self.stops_early and all_found)


class _Own:
    """Samples an arm of a user's own bandit or, given a sample, says if a peek replaces it."""

    def __init__(self, bandits: list[Any], rng: np.random.Generator) -> None:
        self.bandits, self.rng = bandits, rng

    def __call__(self, trial: int, arm: int, *peek: float) -> float:
        if peek:
            return float(self.bandits[trial].is_telling(arm, *peek, self.rng))
        return self.bandits[trial].sample(arm, self.rng)


class _Attacks(Stateful):
    """Keeps the history of each running trial, and hands it to the attack on corrupted pulls."""

    def __init__(
        self, scenario: World, plans: list[CorruptionPlan], instances: Instances, at_once: bool
    ):
        self.assumptions, self.plans = scenario.anchored, plans
        self.instances, self.at_once = instances, at_once

    def __call__(self, trial: int, arm: int, value: float, plan: int, corrupt: bool) -> float:
        histories, arms = self.instances.histories, self.instances.arms[trial]
        if self.instances.own:  # an attack knows a user's arms by the user's numbers
            arm = int(arms["origin"][arm])
        if trial not in histories:
            if not self.at_once:
                histories.clear()
            truth = arms[arms["origin"].argsort()] if self.instances.own else arms.copy()
            histories[trial] = History(truth["non_null"], self.assumptions, below=truth["below"])
        history = histories[trial]
        if corrupt:
            history.arm, history.clean = arm, value
            value = self.plans[plan].outliers(history)
            if value is None or math.isnan(value):
                raise ValueError(f"an attack must return a number, not {value}")
        history.arms.append(arm)
        history.values.append(value)
        return float(value)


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
