"""Tunes how far `adaptive` favours cheap arms: `python scripts/tune_costs.py [TASKS]`

It gives the random tasks of tune_tasks.py costs that spread over a factor of 3 to 300, and prints
the mean TPR for each value of `Search.thrift`. At 0 the index ignores costs.
"""

import math
import sys

import numpy as np
from tune_tasks import random_task

import bmt_gym
from bmt_gym.core.tuning import Search

THRIFTS = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def costly_task(rng):
    task, top = random_task(rng, one_pull=True), 3 * 100 ** rng.random()
    costs = (
        {"name": "loguniform", "a": 1, "b": top} if rng.random() < 0.7 else {"low": 1, "high": top}
    )
    usual = (top - 1) / math.log(top) if "name" in costs else top / 2
    return task.replace(costs=costs, budget=round(task.budget * usual * 8 ** -rng.random() * 1.5))


def main(tasks=300):
    tprs = np.zeros((int(tasks), len(THRIFTS)))
    for seed, row in enumerate(tprs):
        task = costly_task(np.random.default_rng(seed))
        for place, Search.thrift in enumerate(THRIFTS):
            row[place] = bmt_gym.compare(task, "adaptive", trials=10, seed=seed).summaries[0].tpr
    best = tprs[:, tprs.mean(axis=0).argmax()]
    for thrift, own in zip(THRIFTS, tprs.T, strict=True):
        print(f"thrift {thrift}: {own.mean():.3f} ± {np.std(own - best) / len(own) ** 0.5:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
