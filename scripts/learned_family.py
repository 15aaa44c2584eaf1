"""What a network adds to its advice, on random tasks that no training has seen.

Usage: python scripts/learned_family.py SEED TASKS [WEIGHTS.npz ...]

Each piece of advice alone is a network whose only weights are on it and on the plan.
"""

import sys

import numpy as np
import pandas as pd

from bmt_agents import Adaptive, Learned
from bmt_agents.learned import Training
from bmt_agents.learned.advice import TRUST
from bmt_agents.learned.training.arena import Arena
from bmt_agents.learned.training.tasks import draw_tasks
from bmt_agents.learned.weights import ADVISED, Layers, Weights
from bmt_gym import Policy, Scenario
from bmt_gym.jit import Floats

TRIALS = 8


def following(*names: str) -> Learned:
    layers = Layers(*map(np.zeros, ADVISED.shapes(1).values()))
    for name in (*names, "planned"):
        layers.direct[ADVISED.arm_features.index(name)] = TRUST[name]
    return Learned(Weights(layers, "argmax"))


def kind_of(task: Scenario) -> str:
    if task.stops_early:
        return "ample: pulls, %"
    return "tight: TPR, points" if task.batch_size == 1 else "rounds: TPR, points"


def results(task: Scenario, policies: list[Policy], rng: np.random.Generator) -> Floats:
    """The log of the mean pulls to find every effect, or else the TPR. All meet the same values."""
    arena = Arena(task, following("odds").weights, rng)
    players, outcomes = [*map(arena.enter, policies)], []
    for _ in range(TRIALS if task.stops_early or task.batch_size == 1 else TRIALS // 2):
        arena.deal()
        outcomes.append([(play()[1], arena.tpr) for play in players])
    pulls, tprs = np.mean(outcomes, axis=0).T
    return np.log(pulls) if task.stops_early else tprs


def gaps(seed: int, count: int, policies: dict[str, Policy]) -> pd.DataFrame:
    """Each one's mean difference from `adaptive`, with its standard error over the tasks."""
    rng = np.random.default_rng([seed, 0, 2])  # training's seeds end in 1
    tasks = draw_tasks(Training(tasks=count), rng)
    rows = 100 * np.array([results(task, [Adaptive(), *policies.values()], rng) for task in tasks])
    kinds = pd.DataFrame(rows[:, 1:] - rows[:, :1], [*map(kind_of, tasks)], [*policies])
    kinds = kinds.groupby(level=0)
    return (kinds.mean().map("{:+.1f}".format) + kinds.sem().map(" ± {:.1f}".format)).T


def main(seed: str, count: str, *paths: str) -> None:
    alone = [("largest_effect",), ("odds",), ("largest_effect", "odds")]
    policies: dict[str, Policy] = {" + ".join(names): following(*names) for names in alone}
    policies |= {"learned": Learned(), **{path: Learned(path) for path in paths}}
    print(gaps(int(seed), int(count), policies).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
