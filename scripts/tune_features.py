"""Tunes how `adaptive` uses side information: `python scripts/tune_features.py [STEPS]`

Each step draws a task from a random family, which has neither the presets nor any real table, and
tries a random change to every constant, and its opposite, on the same trials. It prints the
constants for agents/policies/side/tuning.py. With --check, it instead compares `adaptive` with and
without side information, on tasks from other seeds.
"""

import argparse
import math

import numpy as np
from tune_tasks import random_task

import bmt_gym
from bmt_agents import Adaptive
from bmt_agents.policies.side.tuning import TUNED, Tuning

TRIALS, SPREAD, RATE = 3, 0.35, 0.1
MISSED = 1.5  # an effect that is never found counts as found after so many budgets


def random_structure(rng, n_arms, non_nulls):
    explained = float(rng.choice([0, rng.uniform(0.2, 0.7), rng.uniform(0.7, 1), 1]))
    name = str(rng.choice(["linear", "landscape", "grouped"]))
    common = {"name": name, "explained": explained, "useless": int(rng.choice([0, 0, 3, 12]))}
    if name == "linear":
        return common | {"columns": int(rng.choice([1, 3, 5, 12, 24]))}
    peaks = int(rng.integers(1, 6))
    if name == "landscape":
        return common | {"columns": int(rng.integers(1, 5)), "peaks": peaks}
    groups = round(n_arms * peaks / non_nulls * rng.uniform(0.15, 1))
    return common | {"groups": max(groups, peaks + 1), "peaks": peaks}


def random_task_with_side(rng):
    """With enough arms to learn from, and a budget that is anything from scarce to ample."""
    while True:
        task = random_task(rng, one_pull=True)
        copies = max(round(rng.uniform(100, 1300) / task.n_arms), 1)
        n_arms, non_nulls = copies * task.n_arms, copies * round(task.non_nulls.mean())
        budget = round(copies * task.budget * math.exp(rng.uniform(-0.5, 2)))
        if 5 <= non_nulls <= n_arms * rng.choice([0.04, 0.04, 0.3]) and budget < 80_000:
            structure = random_structure(rng, n_arms, non_nulls)
            changes = {"n_arms": n_arms, "non_nulls": non_nulls, "budget": budget}
            return task.replace(**changes, structure=structure, stop="all-found")


def tuned_as(tuning):
    policy = Adaptive()
    policy._side_tuning = tuning
    return policy


def lateness(task, tuning, trials, seed):
    """The log of the 4th-power mean of the effects' discovery times: the late ones decide."""
    policy = tuned_as(tuning)
    (outcome,) = bmt_gym.compare(task, policy, trials=trials, seed=seed).outcomes.values()
    times = outcome.rejections["pull"][outcome.rejections["truth"]] / task.budget
    effects = outcome.trials["non_nulls"].sum()
    return math.log(((times**4).sum() + (effects - times.size) * MISSED**4) / effects) / 4


def tune(steps, seed):
    rng, logs, path = np.random.default_rng([0, seed]), np.log(TUNED), []
    for step in range(steps):
        task = random_task_with_side(rng)
        change = SPREAD * np.append(rng.choice([-1, 1], logs.size - 1), 0)  # the last is `saving`
        up, down = (
            lateness(task, Tuning(*np.exp(logs + sign * change).tolist()), TRIALS, step)
            for sign in (1, -1)
        )
        logs = logs - RATE * np.clip(up - down, -0.3, 0.3) * change / SPREAD
        path.append(logs)
    for name, log in zip(Tuning._fields, np.mean(path[steps // 2 :], axis=0), strict=True):
        print(f"{name} = {math.exp(log):.2g}")


def tune_rounds(n_tasks, seed):
    """Rounds are slow to simulate, and have one constant of their own, so this tries a few."""
    rng, savings, tprs = np.random.default_rng([2, seed]), (1.0, 2.0, 4.0), []
    for number in range(n_tasks):
        task = random_task_with_side(rng)
        task = task.replace(batch_size=math.ceil(task.budget / rng.integers(2, 6)), stop="budget")
        policies = [tuned_as(TUNED._replace(saving=saving)) for saving in savings]
        runs = (bmt_gym.compare(task, policy, trials=TRIALS, seed=number) for policy in policies)
        tprs.append([run.summaries[0].tpr for run in runs])
    print(
        "mean TPR by saving:",
        dict(zip(savings, np.mean(tprs, axis=0).round(3).tolist(), strict=True)),
    )


def check(n_tasks, seed):
    rng, ratios = np.random.default_rng([1, seed]), {"useless": [], "useful": []}
    for number in range(n_tasks):
        task = random_task_with_side(rng)
        plain = lateness(task.replace(structure=None), TUNED, 100, number)
        for kind, explained in ("useless", 0), ("useful", max(task.structure.explained, 0.5)):
            variant = task.replace(structure={"explained": explained})
            ratios[kind].append(math.exp(lateness(variant, TUNED, 25, number) - plain))
    for kind, found in ratios.items():
        print(kind, "least, quartiles, most:", np.quantile(found, [0, 0.25, 0.5, 0.75, 1]).round(2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int, nargs="?", default=2500)
    parser.add_argument("--check", type=int, metavar="TASKS")
    parser.add_argument("--rounds", type=int, metavar="TASKS", help="tune `saving` alone")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.check:
        check(arguments.check, arguments.seed)
    elif arguments.rounds:
        tune_rounds(arguments.rounds, arguments.seed)
    else:
        tune(arguments.steps, arguments.seed)
