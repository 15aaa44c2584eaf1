"""Tunes the constants of our policies on the random tasks of tune_tasks.py.

    python scripts/tune_policies.py rounds --steps 30 --tasks 200

It prints constants to copy into the source. Each step moves every constant of a group up or down
at random, plays the same tasks from the same seeds with that change and with its opposite, and
goes the way of the better mean TPR (SPSA; Spall, 1992). At the end, the old and the new constants
are compared on tasks that the search never saw.

Today's values have these origins:

- `rounds`: trials on hand-made tasks, among them the suite's `low-nulls`, `two-rounds`,
  `weak-rounds` and `dense-rounds`. A search over 14 of them gained 0.002 ± 0.005 in TPR, so they
  were kept. `lone_probability` was set by hand, since the family has no effects so large.
- `open-ended`: a few trials on the presets, in batches.
- `halving`: this search.
- `informed`: first guesses.

These parts of the planner stay because the suite measures their loss. Without the kernel estimate
of the noise's density, `heavy-rounds` loses 0.06 of TPR, or 0.03 with clipped sums in its place.
With one rate of outliers for all effects, `attacked-rounds` loses 0.035. With one variance for all
arms, `unequal-rounds` loses 0.035. If the dynamic programme also plans the last round, or ignores
how far an arm's evidence is from its walk, some tasks lose 0.02.
"""

import argparse
import multiprocessing
import os
import pkgutil
import tempfile
from typing import NamedTuple

import numpy as np
from tune_tasks import random_task

import bmt_gym
from bmt_gym.core.tuning import Rounds, values_of


class Group(NamedTuple):
    policy: str
    constants: dict[str, str]  # names, by module or class in `bmt_agents.policies`
    one_pull: float = 0.0  # the share of the tasks that have no batches
    compiled: bool = False  # kernels keep the values that they were compiled with

    def names(self) -> list[tuple[str, str]]:
        return [(home, name) for home, names in self.constants.items() for name in names.split()]


_OPEN_ENDED = ["open_rounds", "open_discount"]
_ROUNDS = [name for name in values_of(Rounds) if name not in _OPEN_ENDED]
GROUPS = {
    "rounds": Group(
        "adaptive",
        {
            "bmt_gym.core.tuning:Rounds": " ".join(_ROUNDS),
            "bmt_gym.core.tuning:Noise": "rate_pulls",
        },
    ),
    "open-ended": Group("adaptive", {"bmt_gym.core.tuning:Rounds": " ".join(_OPEN_ENDED)}),
    "halving": Group(
        "halving",
        {"halving": "_STAGES _LAST_SHARE _BEND _FEWEST _EVIDENCE_WEIGHT _FIRST_PULLS"},
        one_pull=0.25,
    ),
    "informed": Group(
        "informed", {"informed": "_DISMISSAL _MIXING _PENDING_WEIGHT"}, one_pull=0.7, compiled=True
    ),
}
_NUDGE = 0.35  # of a constant's logarithm


def module(home: str):
    return pkgutil.resolve_name(home if ":" in home else f"bmt_agents.policies.{home}")


def play(group_name: str, values: np.ndarray, seeds: range, trials: int) -> np.ndarray:
    """The score on the task of each seed: its TPR or, with no end in sight, how soon it is over."""
    group, scores = GROUPS[group_name], []
    for (home, name), value in zip(group.names(), values, strict=True):
        setattr(module(home), name, float(value))
    for seed in seeds:
        rng = np.random.default_rng(seed)
        task = random_task(rng, rng.random() < group.one_pull)
        if group_name == "open-ended":
            ample = task.replace(budget=20 * task.batch_size, stop="all-found")
            played = bmt_gym.compare(ample, group.policy, trials=trials, seed=seed).trials
            scores.append(-np.log(played["pulls"]).mean())
        else:
            method = group.policy + ("/auto/closed-e-bh" if rng.random() < 0.25 else "")
            scores.append(bmt_gym.compare(task, method, trials=trials, seed=seed).summaries[0].tpr)
    return np.array(scores)


def evaluate(group_name: str, *arguments) -> np.ndarray:
    """Compiled constants need a new process, and a cache that knows nothing of other values."""
    if not GROUPS[group_name].compiled:
        return play(group_name, *arguments)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(play, (group_name, *arguments))


def tune(group_name: str, start: np.ndarray, steps: int, tasks: int, trials: int, rate: float):
    """Returns the mean of the second half of the path, which is steadier than its end."""
    rng, path = np.random.default_rng(0), [np.log(start)]
    for step in range(steps):
        seeds = range((step + 1) * 10**6, (step + 1) * 10**6 + tasks)
        nudge = _NUDGE * rng.choice([-1, 1], start.size)
        up, down = (
            evaluate(group_name, np.exp(path[-1] + way * nudge), seeds, trials) for way in (1, -1)
        )
        path.append(path[-1] + np.clip(rate * (up - down).mean(), -0.5, 0.5) * nudge)
    return np.exp(np.mean(path[len(path) // 2 :], axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("group", choices=GROUPS)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--tasks", type=int, default=20, help="for each step")
    parser.add_argument("--trials", type=int, default=2, help="for each task")
    parser.add_argument("--rate", type=float, default=6.0, help="nudges moved for a unit of score")
    parser.add_argument("--checks", type=int, default=200, help="unseen tasks, for the comparison")
    options = parser.parse_args()
    names = GROUPS[options.group].names()
    old = np.array([getattr(module(home), name) for home, name in names], float)
    new = tune(options.group, old, options.steps, options.tasks, options.trials, options.rate)
    for (home, name), was, value in zip(names, old, new, strict=True):
        print(f"{home}: {name} = {value:.3g}  (was {was:g})")
    before, after = (
        evaluate(options.group, values, range(options.checks), options.trials)
        for values in (old, new)
    )
    error = np.std(after - before) / np.sqrt(options.checks)
    print(f"on unseen tasks: {before.mean():.3f} before, {after.mean():.3f} ± {error:.3f} after")


if __name__ == "__main__":
    main()
