"""Trains on single tasks, by reinforcement alone, and compares each result with `adaptive`.

Usage: python scripts/train_on_one.py OUT [TASK ...]

Weights that are already in OUT are only measured. The first row's time includes compiling.
"""

import sys
import time
from pathlib import Path

import bmt_gym
from bmt_agents import Learned
from bmt_agents.learned import Training
from bmt_agents.learned.training import train

SEED = 4096
RUNS = {  # rounds, envs, and the trials to measure
    "paper": (100, 192, 4000),
    "inflated-nulls": (200, 128, 2000),
    "peeked": (200, 128, 2000),
    "two-rounds": (300, 128, 1000),
    "landscape": (250, 40, 400),
}


def main(out: str, *tasks: str) -> None:
    for task in tasks or RUNS:
        (rounds, envs, trials), weights = RUNS[task], Path(out, task, "weights.npz")
        if not weights.exists():
            started = time.process_time()
            settings = Training(scenarios=[task], rounds=rounds, envs=envs, evaluations=1, trials=2)
            train(settings, weights.parent)
            print(f"{task}: trained in {time.process_time() - started:.0f} s")
        result = bmt_gym.compare(task, ["adaptive", Learned(weights)], trials=trials, seed=SEED)
        measure = "pulls" if result.scenario.stops_early else "tpr"
        print(task, result.summary.filter(regex=f"method|{measure}").to_string(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
