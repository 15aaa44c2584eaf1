"""Attacks that a user writes as a function of the history."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..jit import Bools
from ..jit.state import Stateful
from .instances import Instances
from .world import World


@dataclass
class History:
    """What an attack knows when it replaces a sample. Unlike a policy, it knows the truth.

    Attributes:
        non_null: Which arms are non-null.
        arm: The arm being pulled.
        clean: The value that is being replaced.
        arms: The arms pulled earlier in this episode.
        values: What those pulls returned, corrupted or not.
    """

    non_null: Bools
    arm: int = 0
    clean: float = 0.0
    arms: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)


class CustomAttacks(Stateful):
    """Keeps the history of each running trial, and hands it to the attack on corrupted pulls.

    Args:
        side_by_side: Whether the trials run at once. If not, only the latest history is kept.
    """

    def __init__(self, scenario: World, instances: Instances, side_by_side: bool) -> None:
        self.functions = [contamination.function() for contamination in scenario.contaminations]
        self.instances, self.side_by_side = instances, side_by_side
        self.histories: dict[int, History] = {}

    def forget(self, trials: Iterable[int]) -> None:
        for trial in trials if self.histories else ():
            self.histories.pop(trial, None)

    def __call__(self, trial: int, arm: int, value: float, corrupt: bool) -> float:
        if trial not in self.histories:
            if not self.side_by_side:
                self.histories.clear()
            self.histories[trial] = History(self.instances.arms["non_null"][trial].copy())
        history = self.histories[trial]
        if corrupt:
            history.arm, history.clean = arm, value
            attack = self.functions[self.instances.classes["contamination"][trial, 0]]
            assert attack is not None
            value = attack(history)
            if value is None or math.isnan(value):
                raise ValueError(f"an attack must return a number, not {value}")
        history.arms.append(arm)
        history.values.append(value)
        return float(value)
