"""Tunes `adaptive`'s single pulls: `python scripts/tune_index.py [STEPS]`

Each step draws a task from the random family of tune_tasks.py, on a tight budget or an ample one,
and tries a random change to every constant, and its opposite, on the same trials (SPSA; Spall,
1992). It starts from today's values, and prints `Noise` and `Search` for bmt_gym/core/tuning.py.

The constants with three significant figures came from 2,500 steps on tight budgets, and the rest
are round values. Two later searches over both kinds of budget, of 2,400 and 2,000 steps, gained no
TPR on unseen tasks of the family (−0.003 ± 0.003 and −0.002 ± 0.003), so their values were not
taken. The form of the index was chosen with the presets and the suite's one-pull tasks in view.

- `clip` is 2. The search gives 1, but 2 did as well on unseen tight tasks, and better than 1.5 on
  ample ones.
- `late_share` and `boundary` are held. The search gives 0.54 and 5.3, which lose discoveries where
  effects shade into the nulls, as on `spread-nulls`, `graded` and the caption tables.
- `rate_pulls` is held, since tune_policies.py tunes it for rounds. Here 10 does about as well.
- The other `HELD` constants concern effects and outliers larger than the family's effects.

Without the correction for skew, the family loses 0.006 of TPR on average, and up to 0.10 on one
task. Without the nulls' centre it loses 0.006, and up to 0.14. Without their depth, the tasks of
`draw_tail` lose 0.025 ± 0.003, and the others 0.001 ± 0.001. Its margin, in standard errors, is
`extreme`: 2 also perturbed tasks whose nulls lie on the threshold, and 3 did no better than 4.
Those tasks were added after the searches above, when a baseline had won on `captions-559`.

The weighing of outliers was added when a baseline had won on `inflated-nulls`. On 3,000 unseen
tasks with ε > 0, it lowers the lateness by 0.011 ± 0.002, and by 0.000 ± 0.005 with no attack.

`patience` and `most_share` come from --grid, as about the strictest that cost the other families
nothing. On 300 unseen tasks of `draw_borderline` (`300 --grid --seed 3`) they gain 0.017 ± 0.003 of
TPR. With an ample budget, a share of the pulls so far in place of `foresight` cost `heavy` 5% more
pulls.
"""

import argparse
import itertools
import math

import numpy as np
from tune_tasks import random_task

import bmt_gym
from bmt_gym.core.tuning import Noise, Search, values_of

SPREAD, RATE = 0.35, 0.04  # on a log scale; at a higher rate, noise moves the constants far
MISSED = 1.5  # an effect that is never found counts as found after so many budgets
HELD = ["nearest_cutoff", "furthest_cutoff", "extreme", "urgent_pulls", "late_share", "boundary"]
HELD += ["rate_pulls"]
# The first values set no cap.
GRID = {"patience": (1e9, 4.0, 8.0, 16.0, 32.0), "most_share": (1.0, 0.03, 0.08, 0.16)}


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
    budget = max(round(8 * 3 ** rng.random() * task.budget), 151 * task.n_arms)
    return task.replace(budget=budget, stop="all-found"), trials


def draw_tail(rng):
    """A threshold in the upper tail of the arms' means: small effects, and nulls far below it."""
    n_arms, size = round(30 * 20 ** rng.random()), 0.05 * 10 ** rng.random()
    non_nulls, depth = max(round(n_arms * 0.005 * 20 ** rng.random()), 1), 2 * 8 ** rng.random()
    confirm = non_nulls * (math.log(20 * n_arms / non_nulls) + 2) * 2 / size**2
    deepest = depth * size
    task = bmt_gym.Scenario(
        n_arms=n_arms,
        non_nulls=non_nulls,
        effects={"low": 0.5 * size, "high": 1.5 * size} if rng.random() < 0.5 else size,
        null_effects={"name": "triang", "c": rng.random(), "loc": -deepest, "scale": deepest},
        budget=round(rng.uniform(0.7, 1.5) * (confirm + 5 * n_arms / (deepest * size))),
        assumptions={"threshold": 0, "sigma": 1, "epsilon": 0},
    )
    return task, int(np.clip(300_000 // task.budget, 2, 100))


def draw_borderline(rng):
    """Effects that run from 0 to well past 2√ε, below which corruption can hide them for ever."""
    while not (task := random_task(rng, one_pull=True)).assumptions.epsilon:
        pass
    top = 2 * math.sqrt(task.assumptions.epsilon) * rng.uniform(1.5, 4)
    budget = round(task.n_arms * 5 * 20 ** rng.random())
    changes = {"effects": {"low": top / 50, "high": top}, "budget": budget, "stop": "all-found"}
    return task.replace(**changes), int(np.clip(60_000 // budget, 2, 100))


FAMILIES = [draw_tight, draw_ample, draw_tail, draw_borderline]


def draw(rng):
    return rng.choice(FAMILIES, p=[0.45, 0.3, 0.15, 0.1])(rng)


def play(task, trials, seed):
    """When each effect was found, as a share of the budget, and how many effects there were."""
    (outcome,) = bmt_gym.compare(task, "adaptive", trials=trials, seed=seed).outcomes.values()
    times = outcome.rejections["pull"][outcome.rejections["truth"]] / task.budget
    return times, outcome.trials["non_nulls"].sum()


def lateness(times, effects):
    """The log of the 4th-power mean of the effects' discovery times: the late ones decide."""
    return math.log(((times**4).sum() + (effects - times.size) * MISSED**4) / effects) / 4


def loss(times, effects):
    """Lateness decides on an ample budget, and on a tight one, the TPR."""
    return lateness(times, effects) - times.size / effects


def search(groups, draw, steps, seed, held=(), play=play, loss=loss, rate=RATE):
    """Prints the mean of the second half of the path, which is steadier than its end."""
    constants = [(group, *pair) for group in groups for pair in values_of(group).items()]
    is_free = np.array([name not in held for _, name, _ in constants])

    def loss_at(logs, *run):
        for (group, name, first), log in zip(constants, logs, strict=True):
            setattr(group, name, first * math.exp(log))
        return loss(*play(*run))

    rng, path = np.random.default_rng([0, seed]), [np.zeros(len(constants))]
    for step in range(steps):
        run, signs = (*draw(rng), step), rng.choice([-1, 1], len(constants)) * is_free
        up, down = (loss_at(path[-1] + way * signs, *run) for way in (SPREAD, -SPREAD))
        path.append(path[-1] - rate * np.clip(up - down, -0.3, 0.3) * signs)
    for (group, name, first), log in zip(constants, np.mean(path[steps // 2 :], 0), strict=True):
        print(f"{group.__name__}.{name} = {first * math.exp(log):.3g}  (was {first:g})")


def grid(groups, families, values, n_tasks, seed):
    """Prints what each combination of `values` changes from the first, on the same trials."""
    owners = {name: group for group in groups for name in values_of(group)}
    settings = list(itertools.product(*values.values()))

    def measures(setting, *run):
        for name, value in zip(values, setting, strict=True):
            setattr(owners[name], name, value)
        times, effects = play(*run)
        return loss(times, effects), times.size / effects

    for family in families:
        rng = np.random.default_rng([7, seed])
        runs = [(*family(rng), number) for number in range(n_tasks)]
        table = np.array([[measures(setting, *run) for run in runs] for setting in settings])
        for setting, gaps in zip(settings, table - table[0], strict=True):
            pairs = zip(("loss", "TPR"), gaps.mean(0), gaps.std(0) / n_tasks**0.5, strict=True)
            print(family.__name__, setting, *("{} {:+.4f} ± {:.4f}".format(*p) for p in pairs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int, nargs="?", default=2000)
    parser.add_argument("--hold", nargs="*", default=HELD, help="constants to leave as they are")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--grid", action="store_true", help="try GRID, on STEPS tasks of each kind")
    options = parser.parse_args()
    if options.grid:
        grid([Search], FAMILIES, GRID, options.steps, options.seed)
    else:
        search([Noise, Search], draw, options.steps, options.seed, options.hold)
