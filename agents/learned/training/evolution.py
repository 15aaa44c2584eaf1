"""Reinforcement by evolution strategies (Salimans and others, 2017), on whole compiled trials."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from ..network import GAINS, Scorer
from ..settings import Training
from .arena import Arena, flatten, unflatten


@dataclass
class Stage:
    """A way of training the scorer, a round at a time."""

    scorer: Scorer
    optimizer: torch.optim.Optimizer
    settings: Training
    rng: np.random.Generator


class Evolution(Stage):
    """Nudges the weights both ways, and follows the way that discovers more, and sooner.

    The two sides of a pair meet the same arms with the same samples, which removes most of the
    luck from their difference. Only a trial's cost is used, so pulls and rounds are learned alike.
    """

    def play_round(self, arenas: list[Arena]) -> int:
        """Play some pairs on each task, and take one step. Returns the number of pulls made."""
        layers = self.scorer.export().layers
        centre, pairs = flatten(layers), math.ceil(self.settings.envs / len(arenas))
        sizes = self.settings.nudge * np.repeat([*GAINS.values()], [part.size for part in layers])
        slope, pulls = np.zeros(centre.size), 0
        for arena in arenas:
            nudges = self.rng.standard_normal((pairs, centre.size), np.float32)
            outcomes = []
            for nudge in nudges * sizes:
                arena.deal()
                outcomes.append([arena.play(centre + nudge), arena.play(centre - nudge)])
            costs, made = np.transpose(outcomes)
            # Relative, so that no task and no single disaster outweighs the rest.
            slope += (costs[0] - costs[1]) / (costs.mean(0) + np.median(costs) + 1e-12) @ nudges
            pulls += int(made.sum())
        for name, part in unflatten(slope, layers)._asdict().items():
            layer = self.scorer.layers[name]
            layer.grad = torch.as_tensor(part).to(layer)
        self.optimizer.step()
        return pulls
