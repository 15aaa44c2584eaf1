"""The simulator: pulls arms, corrupts samples, and marks rejections against the truth."""

import math
from typing import NamedTuple

import numpy as np

from ..jit import Callback, Records, struct
from ..jit.supply import Supply
from .contamination import Tactic
from .custom_attack import CustomAttacks
from .instances import Instances, additive_noise
from .replay import Urns
from .world import World

_ADDITIVE, _BERNOULLI, _REPLAY = range(3)
_NOISE, _COIN, _OUTLIERS = range(3)


@struct
class Bandit(NamedTuple):
    """`of` keeps the instances' leading trial axis; the other methods act on one `row`."""

    arms: Records
    classes: Records
    supply: Supply
    urns: Urns
    custom_attacks: Callback
    trial: int
    kind: int
    noise_mean: float
    budget: int
    stops_early: bool

    @classmethod
    def of(
        cls,
        scenario: World,
        instances: Instances,
        rng: np.random.Generator,
        attacks: CustomAttacks,
    ) -> "Bandit":
        noise = additive_noise(scenario)
        samplers = [
            noise.sample if noise else np.random.Generator.random,
            np.random.Generator.random,
        ]
        for contamination in scenario.contaminations:
            samplers += [plan.outliers.sample for plan in contamination.plans(scenario.anchored)]
        return cls(
            *instances,
            Supply.of(samplers, rng),
            scenario.replay.urns if scenario.replay else Urns.empty(),
            Callback.to(attacks),
            0,
            _ADDITIVE if noise else _REPLAY if scenario.replay else _BERNOULLI,
            float(noise.mean()) if noise else 0.0,
            scenario.budget,
            scenario.stops_early,
        )

    def row(self, row: int) -> "Bandit":
        return Bandit(
            self.arms[row],
            self.classes[row],
            self.supply,
            self.urns,
            self.custom_attacks,
            row,
            self.kind,
            self.noise_mean,
            self.budget,
            self.stops_early,
        )

    def pull(self, arm: int) -> float:
        """One sample, possibly corrupted."""
        side = int(self.arms[arm].non_null)
        plan = self.classes[side]
        draw = self.supply.take(_NOISE)
        if plan.tactic == Tactic.PEEK:
            corrupt = draw > plan.cut if side else draw < plan.cut
        else:
            corrupt = plan.rate > 0 and self.supply.take(_COIN) < plan.rate
        if corrupt and (plan.tactic == Tactic.BLIND or plan.tactic == Tactic.PEEK):
            return self.supply.take(_OUTLIERS + 2 * plan.contamination + side)
        mimicked = corrupt and plan.tactic == Tactic.MIMIC
        value = self.clean_value(plan.stand_in if mimicked else arm, draw)
        if plan.tactic == Tactic.CUSTOM:
            return self.custom_attacks.call((self.trial, arm, value, corrupt))
        return value

    def clean_value(self, arm: int, draw: float) -> float:
        """The uncorrupted sample, which rises with `draw`."""
        truth = self.arms[arm]
        if self.kind == _ADDITIVE:
            value = truth.mean + truth.scale * (draw - self.noise_mean)
            if math.isnan(value):
                raise ValueError("the scenario's noise, scales and effects gave a NaN sample")
            return value
        if self.kind == _BERNOULLI:
            return 1.0 if draw >= 1 - truth.mean else 0.0
        return self.urns.quantile(truth.origin, draw)

    def mark(self, arm: int) -> None:
        """Note that `arm` was rejected."""
        self.classes[int(self.arms[arm].non_null)].rejected += 1

    def tpr(self) -> float:
        return self.classes[1].rejected / max(self.classes[1].size, 1)

    def fdp(self) -> float:
        false = self.classes[0].rejected
        return false / max(false + self.classes[1].rejected, 1)

    def finished(self, pulls: int) -> bool:
        all_found = 0 < self.classes[1].size == self.classes[1].rejected
        return pulls >= self.budget or (self.stops_early and all_found)
