"""Tunes `adaptive`'s single pulls: `python scripts/tune_index.py {tight,ample} [STEPS]`

Each step draws a task from the random family of tune_tasks.py, and tries a random change to every
constant, and its opposite, on the same trials (SPSA; Spall, 1992). It starts from today's values,
and prints new ones for agents/policies/tuning.py.
"""

import argparse
import math

import numpy as np
from tune_tasks import random_task

import bmt_gym
from bmt_agents import Adaptive

SPREAD, RATE = 0.35, 0.04  # on a log scale; at a higher rate, chance moves the constants far
MISSED = 1.5  # an effect that is never found counts as found after so many budgets


def shaded(task, rng):
    """Now and then, with effects that shade into the nulls, as real ones do."""
    if rng.random() > 0.25 or task.assumptions.epsilon > 0:
        return task
    size, bounded = task.effects.mean(), task.assumptions.bounds is not None
    top, depth = 2 * size, 3 * size
    if bounded:
        rate = task.assumptions.threshold
        top, depth = min(top, 0.95 - rate), min(depth, 0.9 * rate)
    effects = {"name": "triang", "c": 0, "loc": top / 50, "scale": top * 0.98}
    return task.replace(effects=effects, null_effects={"low": -depth, "high": 0})


def draw_tight(rng):
    task = shaded(random_task(rng, one_pull=True), rng)
    plenty = math.exp(rng.uniform(0, 2.5)) if rng.random() < 0.4 else 1
    budget = min(round(plenty * task.budget), 150 * task.n_arms)
    delay = task.budget // 8 if rng.random() < 0.08 else 0
    trials = int(np.clip(60_000 // task.budget, 2, 100))
    return task.replace(budget=budget, delay=delay, stop="all-found"), trials


def draw_ample(rng):
    task = random_task(rng, one_pull=True)
    trials = int(np.clip(60_000 // task.budget, 2, 100))
    return task.replace(budget=max(8 * task.budget, 151 * task.n_arms), stop="all-found"), trials


def tuned_as(**tunings):
    policy = Adaptive()
    vars(policy).update(tunings)
    return policy


def play(task, policy, trials, seed):
    """When each effect was found, as a share of the budget, and how many effects there were."""
    (outcome,) = bmt_gym.compare(task, policy, trials=trials, seed=seed).outcomes.values()
    times = outcome.rejections["pull"][outcome.rejections["truth"]] / task.budget
    return times, outcome.trials["non_nulls"].sum()


def lateness(times, effects):
    """The log of the 4th-power mean of the effects' discovery times: the late ones decide."""
    return math.log(((times**4).sum() + (effects - times.size) * MISSED**4) / effects) / 4


def loss(times, effects):
    """Lateness decides on an ample budget, and on a tight one, the TPR."""
    return lateness(times, effects) - times.size / effects


def flat(tuning):
    """The names and values in a named tuple, and in any within it."""
    for name, value in tuning._asdict().items():
        yield from flat(value) if isinstance(value, tuple) else [(name, value)]


def refilled(tuning, values):
    parts = (refilled(part, values) if isinstance(part, tuple) else next(values) for part in tuning)
    return type(tuning)(*parts)


def search(attributes, draw, steps, seed, fixed=()):
    """Prints the mean of the second half of the path, which is steadier than its end."""
    starts = {name: getattr(Adaptive, name) for name in attributes}
    names, first = zip(*(pair for start in starts.values() for pair in flat(start)), strict=True)

    def tunings(logs):
        values = (float(f"{value:.3g}") for value in np.exp(logs) * first)
        return {name: refilled(start, values) for name, start in starts.items()}

    rng, path = np.random.default_rng([0, seed]), [np.zeros(len(names))]
    for step in range(steps):
        task, trials = draw(rng)
        signs = rng.choice([-1, 1], len(names)) * ~np.isin(names, fixed)
        up, down = (
            loss(*play(task, tuned_as(**tunings(path[-1] + way * signs)), trials, step))
            for way in (SPREAD, -SPREAD)
        )
        path.append(path[-1] - RATE * np.clip(up - down, -0.3, 0.3) * signs)
    for name, tuning in tunings(np.mean(path[steps // 2 :], axis=0)).items():
        print(name, "=", tuning)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("budgets", choices=["tight", "ample"])
    parser.add_argument("steps", type=int, nargs="?", default=1500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draw = draw_tight if options.budgets == "tight" else draw_ample
    search([f"_{options.budgets}"], draw, options.steps, options.seed)
