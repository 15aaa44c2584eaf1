"""Tunes the test on a finite set of items: `python scripts/tune_items.py [STEPS]`

It searches as tune_index.py does, on simulated tables alone, and prints `Tuning` for
bmt_gym/evidence/item_response.py and `Items` for bmt_gym/core/tuning.py. A quarter of the runs
keep calls under way, as `discover` does with several workers. Today's values came from 3,700 steps
in four searches, and then 400 with --delayed. With --hints, a `hint_weight` from 0.12 to
0.5 does as well. The loss is flat: two searches differ by up to a factor of 2 in a constant.

The form of the model and of the index was chosen on simulated tables, with the four tables of
prompts in view. With one normal prior for the effects in place of the mixture, a few large effects
among many nulls take two to five times the calls.
"""

import argparse
import functools
import math

import numpy as np
from tune_index import play, search

from bmt_gym import Scenario, discover
from bmt_gym.core.tuning import Items, values_of
from bmt_gym.evidence import item_response
from bmt_gym.scenarios.instances import draw_instances

Tuning = type("Tuning", (), item_response.TUNING._asdict())
HELD = ["hint_weight"]  # only `discover` takes hints


def random_table(rng):
    def log_uniform(low, high):
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    n_arms, size = round(log_uniform(10, 150)), round(log_uniform(40, 2500))
    threshold, families = rng.uniform(0.2, 0.9), int(rng.choice([1, 2, 4, 8]))
    spread = log_uniform(0.1, 1.0) * math.sqrt(threshold * (1 - threshold))
    top, depth = min(spread, 0.98 - threshold), min(spread * log_uniform(1, 5), 0.95 * threshold)
    graded = {"name": "triang", "c": 0, "loc": top / 50, "scale": top * 0.98}
    items = {
        "size": size,
        "difficulty": rng.uniform(0, 1) if rng.random() < 0.3 else log_uniform(1, 5),
        "families": families,
        "family_difficulty": rng.uniform(0, 2.5) * (families > 1),
        "marks": int(rng.choice([1, 1, 1, 4, 10])),
    }
    return Scenario(
        n_arms=n_arms,
        non_nulls=max(round(n_arms * log_uniform(0.05, 0.6)), 2),
        effects=graded if rng.random() < 0.45 else {"low": top / 2, "high": top},
        null_effects={"low": -depth * (rng.random() < 0.85), "high": 0},
        noise="bernoulli",
        assumptions={"threshold": threshold, "bounds": (0, 1), "epsilon": 0},
        items=items,
        budget=n_arms * size,
        stop="all-found",
    )


def draw(delayed, rng):
    task = random_table(rng)
    calls = min(task.budget / 3, task.n_arms / task.effects.mean() ** 2)  # roughly
    delay = int(min(400, calls / 15)) * (rng.random() < delayed)
    return task.replace(delay=delay), int(np.clip(12_000 // calls, 1, 20))


def play_tuned(*run):
    item_response.TUNING = item_response.Tuning(**values_of(Tuning))
    return play(*run)


def loss(times, effects):
    """The mean log of the times at which 60% to 95% of the effects had been found."""
    times = np.append(times, np.ones(effects - times.size))
    return np.log(np.quantile(times, [0.6, 0.8, 0.9, 0.95])).mean()


def tune_hints(n_tasks, seed):
    """The hints are an earlier run's scores, of which any share may have changed at random."""
    rng, weights, rows = np.random.default_rng([3, seed]), (0.5, 0.12, 0.25, 1.0), []
    for number in range(n_tasks):
        task = random_table(rng)
        arms = draw_instances(task, rng, 1).arms[0]
        scores = task.items.draw(rng, arms, task.assumptions.threshold)
        hints = np.where(rng.random(scores.shape) < rng.random(), rng.permuted(scores), scores)
        terms = scores.item, range(task.n_arms), task.assumptions
        options = {"items": range(task.n_items), "budget": min(task.budget // 5, 4000)}
        for weight in weights:
            item_response.TUNING = item_response.TUNING._replace(hint_weight=weight)
            found = discover(*terms, predictions=hints, seed=number, progress=False, **options)
            rows.append(found.rejected[arms["non_null"]].mean())
    table = np.reshape(rows, (n_tasks, -1)).T
    for weight, gains in zip(weights, table - table[0], strict=True):
        print(f"hint_weight = {weight}: TPR {gains.mean():+.4f} ± {gains.std() / n_tasks**0.5:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int, nargs="?", default=1500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--delayed", action="store_true", help="tune for outstanding calls alone")
    parser.add_argument("--hints", type=int, metavar="TASKS", help="tune `hint_weight` alone")
    options = parser.parse_args()
    if options.hints:
        tune_hints(options.hints, options.seed)
        raise SystemExit
    others = {*values_of(Tuning), *values_of(Items)} - {"pending", "booking"}
    share, held = (1.0, others) if options.delayed else (0.25, HELD)
    terms = functools.partial(draw, share), options.steps, options.seed, held
    search([Tuning, Items], *terms, play_tuned, loss, rate=0.06)
