"""Tunes how `adaptive` uses side information: `python scripts/tune_features.py [STEPS]`

Each step draws a task from a random family, which has neither the presets nor any real table, and
tries a random change to every constant, and its opposite, on the same trials. It prints `Features`
and `Guidance`. With --check, it instead compares `adaptive` with and without side
information, on tasks from other seeds.

The constants with three significant figures came from this search, and the others are first
guesses. Some choices were also judged on tasks outside the family:

- The form of the index and the schedule of refits were judged on the presets.
- `guided_evidence` is a round value near the weight that the search gave on scarce budgets.
- The index keeps the rest of `Search`, since a fit of it all delayed the presets' last discoveries.
- `firm_weight` is 2.4. The search gave 3.3, which delayed the last discoveries on the presets and
  lost some on the caption tables.
- `first_slope` and `slope_weight` came from --grid, once a logistic model had won on `linear`.
  The search, which moves them a little at a time, gave 0.727 and 3.24. The change gains about 3%
  where features act linearly, and under 1% over the whole family.
- `favoured` is 1. At 0.5 the index trusts a weak forecast sooner, as the logistic model does, and
  that model's lead on `features-weak` falls by a third. But the family gains under 0.005 in loss,
  and the captions lose 3% of their discoveries. The rest of `GRID` gains nothing on the family.
- `saving` was judged on the suite's `features-rounds`. Random tasks (--rounds) hardly tell 4, 16
  and 64 apart.
"""

import argparse
import math

import numpy as np
from tune_index import grid, lateness, play, search, shaded
from tune_tasks import random_task

import bmt_gym
from bmt_gym.core.tuning import Features, Guidance

GRID = {  # the earlier value comes first
    "first_slope": (0.727, 2.0),
    "slope_weight": (3.24, 1.0),
    "flat_odds": (1.19, 0.1),
    "favoured": (1.0, 0.5),
    "guided_evidence": (0.6, 0.35),
    "firm_weight": (2.4, 1.8),
}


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
        budget = round(copies * task.budget * math.exp(rng.uniform(-1.3, 1.7)))
        if 5 <= non_nulls <= n_arms * rng.choice([0.04, 0.04, 0.3]) and budget < 80_000:
            structure = random_structure(rng, n_arms, non_nulls)
            changes = {"n_arms": n_arms, "non_nulls": non_nulls, "budget": budget}
            return task.replace(**changes, structure=structure, stop="all-found")


def draw(rng):
    task = shaded(random_task_with_side(rng), rng)
    return task, int(np.clip(12_000 // task.budget, 1, 4))


def in_rounds(rng):
    """With a budget on which `informed` finds from about half to nine tenths of the effects."""
    task, rounds, aim = random_task_with_side(rng), rng.integers(2, 7), rng.uniform(0.55, 0.9)

    def given(budget):
        batch_size = math.ceil(budget / rounds)
        return task.replace(budget=round(budget), batch_size=batch_size, stop="budget")

    budget = task.budget / 3
    for step in range(5):
        (run,) = bmt_gym.compare(given(budget), "informed", trials=1, seed=1000 + step).summaries
        budget = min(budget * math.exp(5 * (aim - run.tpr) / (2 + step)), 80_000)
    return given(budget)


def tune_rounds(n_tasks, seed):
    """Rounds are slow to simulate, and have one constant of their own, so this tries a few."""
    rng = np.random.default_rng([2, seed])
    tasks = [in_rounds(rng) for _ in range(n_tasks)]
    for saving in 4.0, 16.0, 64.0:
        Guidance.saving = saving
        runs = (bmt_gym.compare(task, "adaptive", trials=2, seed=n) for n, task in enumerate(tasks))
        print(f"saving = {saving}: mean TPR {np.mean([run.summaries[0].tpr for run in runs]):.3f}")


def draw_for_grid(rng):
    """Some priors matter only early, and on few tasks, so these get more trials."""
    task = draw(rng)[0]
    return task, int(np.clip(40_000 // task.budget, 2, 10))


def check(n_tasks, seed):
    rng, ratios = np.random.default_rng([1, seed]), {"useless": [], "useful": []}
    for number in range(n_tasks):
        task = random_task_with_side(rng)
        plain = lateness(*play(task.replace(structure=None), 100, number))
        for kind, explained in ("useless", 0), ("useful", max(task.structure.explained, 0.5)):
            variant = task.replace(structure={"explained": explained})
            ratios[kind].append(math.exp(lateness(*play(variant, 25, number)) - plain))
    for kind, found in ratios.items():
        print(kind, "least, quartiles, most:", np.quantile(found, [0, 0.25, 0.5, 0.75, 1]).round(2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int, nargs="?", default=3000)
    parser.add_argument("--check", type=int, metavar="TASKS")
    parser.add_argument("--rounds", type=int, metavar="TASKS", help="tune `saving` alone")
    parser.add_argument("--grid", nargs="+", choices=GRID, help="tune these alone, on STEPS tasks")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.check:
        check(arguments.check, arguments.seed)
    elif arguments.grid:
        values = {name: GRID[name] for name in arguments.grid}
        grid([Features, Guidance], [draw_for_grid], values, arguments.steps, arguments.seed)
    elif arguments.rounds:
        tune_rounds(arguments.rounds, arguments.seed)
    else:
        search([Features, Guidance], draw, arguments.steps, arguments.seed, held=["saving"])
