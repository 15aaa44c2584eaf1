"""What a network adds to its advice, on random tasks that no training has seen.

Usage: python scripts/learned_family.py SEED TASKS [WEIGHTS.npz ...]

Following the advice alone is `adaptive`, so the figures are differences from that.
"""

import sys

import numpy as np
import pandas as pd

from bmt_agents import Adaptive, Learned
from bmt_agents.learned import Training
from bmt_agents.learned.training.arena import Arena
from bmt_agents.learned.training.tasks import draw_tasks
from bmt_gym import Policy, Scenario
from bmt_gym.jit import Floats

TRIALS = 8


def kind_of(task: Scenario) -> str:
    if task.stops_early:
        return "ample: pulls, %"
    return "tight: TPR, points" if task.batch_size == 1 else "rounds: TPR, points"


def results(task: Scenario, policies: list[Policy], rng: np.random.Generator) -> Floats:
    """The log of the mean pulls to find every effect, or else the TPR. All meet the same values."""
    arena = Arena(task, Learned().weights, rng)
    players, outcomes = [*map(arena.enter, policies)], []
    for _ in range(TRIALS if task.stops_early or task.batch_size == 1 else TRIALS // 2):
        arena.deal()
        outcomes.append([(play()[1], arena.tpr) for play in players])
    pulls, tprs = np.mean(outcomes, axis=0).T
    return np.log(pulls) if task.stops_early else tprs


def gaps(seed: int, count: int, policies: dict[str, Policy]) -> pd.DataFrame:
    """Each one's mean difference from `adaptive`, with its standard error over the tasks."""
    rng = np.random.default_rng([seed, 0, 2])  # training's seeds end in 1
    tasks = draw_tasks(Training(tasks=count, rounds_every=4), rng)
    rows = 100 * np.array([results(task, [Adaptive(), *policies.values()], rng) for task in tasks])
    kinds = pd.DataFrame(rows[:, 1:] - rows[:, :1], [*map(kind_of, tasks)], [*policies])
    kinds = kinds.groupby(level=0)
    return (kinds.mean().map("{:+.1f}".format) + kinds.sem().map(" ± {:.1f}".format)).T


def main(seed: str, count: str, *paths: str) -> None:
    policies: dict[str, Policy] = {"learned": Learned(), **{path: Learned(path) for path in paths}}
    print(gaps(int(seed), int(count), policies).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
