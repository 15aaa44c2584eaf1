"""The figures of docs/discover.md: `python scripts/discover_figures.py DATA [PART]...`

DATA is the folder of the tables of prompts. The parts are calls, family, workers, overhead and
costs.
"""

import bisect
import functools
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tune_items import random_table

import bmt_gym
from bmt_agents import Adaptive
from bmt_gym.core.tuning import Search
from bmt_gym.evidence import item_response
from bmt_gym.simulate.metrics import tpr_curve

THRESHOLDS = {"animals": 0.8, "sentiment": 0.85, "antonyms": 0.6, "german": 0.75}
SEED = 2027  # no tuner has used it


def scores(threshold):
    return bmt_gym.Assumptions(threshold=threshold, bounds=(0, 1), epsilon=0)


def prompts(data, name, item="item"):
    file = Path(data) / f"prompts-{name}.csv.gz"
    replay = bmt_gym.Replay(file=file, arm="prompt", value="score", item=item)
    terms = {"assumptions": scores(THRESHOLDS[name]), "stop": "all-found"}
    return bmt_gym.Scenario(replay=replay, budget=int(replay.measurements.counts.sum()), **terms)


def calls_needed(task, method, trials):
    """To a mean TPR of 0.8, and of 0.95. They are infinite if the budget is too small."""
    (outcome,) = bmt_gym.compare(task, method, trials=trials, seed=SEED).outcomes.values()
    curve = tpr_curve(outcome)
    return np.append(curve.pulls, np.inf)[np.searchsorted(curve.mean, [0.8 - 1e-9, 0.95 - 1e-9])]


def without_predictions(task, trials):
    tuned = item_response.TUNING
    item_response.TUNING = tuned._replace(loading=1e-3, other_spread=1e-3)
    try:
        return calls_needed(task, "adaptive", trials)
    finally:
        item_response.TUNING = tuned


def calls(data):
    for name in THRESHOLDS:
        task = prompts(data, name)
        found = {
            "ours": calls_needed(task, "adaptive", 100),
            "no predictions": without_predictions(task, 100),
            "with replacement": calls_needed(prompts(data, name, None), "adaptive", 100),
            "altt": calls_needed(task, "altt", 100),
        }
        print(name, task.budget, found, flush=True)


def family(data):
    """Ratios of calls, on tables that the tuner never saw. With replacement, scores are 0 or 1."""
    tasks = (random_table(np.random.default_rng([SEED, seed])) for seed in range(40))
    ratios = []
    for task in tasks:
        trials = int(np.clip(3e6 // task.budget, 20, 200))
        ours, plain = calls_needed(task, "adaptive", trials), without_predictions(task, trials)
        again = calls_needed(task.replace(items=None), "adaptive", 4 * trials)
        ratios.append([*ours / plain, *ours / again.clip(max=task.budget)])
        print(task.n_arms, task.items, trials, ours, np.round(ratios[-1], 2), flush=True)
    print("median, 90%, most:", np.quantile(ratios, [0.5, 0.9, 1], axis=0).round(2), sep="\n")


def calls_to_target(cells, threshold, workers, seed):
    """The calls that `discover` had asked for by the time that it had found 95% of the effects."""
    true, asked = cells.mean(axis=1) > threshold, []

    class Watched(Adaptive):
        def build(self, view, rng):
            self.views.append(view)
            return super().build(view, rng)

    Watched.views = []

    def measure(arm, item):
        view = Watched.views[0]
        found = view.ledger.order[: view.ledger.tally["n_rejected"][0]]
        if true[found].sum() >= 0.95 * true.sum():
            asked.append(view.pulls + view.pending.sum())
        return cells[arm, item]

    result = on_table(measure, cells, threshold, workers=workers, seed=seed, policy=Watched)
    is_enough = true[result.discoveries].sum() >= 0.95 * true.sum()
    return asked[0] if asked else result.spent if is_enough else cells.size


def on_table(measure, cells, threshold, **options):
    options = {"items": range(cells.shape[1]), "budget": cells.size, "progress": False} | options
    return bmt_gym.discover(measure, range(len(cells)), scores(threshold), **options)


def speed_up(cells, threshold, budget):
    """Each call sleeps for a lognormal time, whose median is 20 ms. One worker takes their sum."""
    latencies = 0.02 * np.random.default_rng(SEED).lognormal(size=cells.shape)

    def slow(arm, item):
        time.sleep(latencies[arm, item])
        return cells[arm, item]

    start = time.perf_counter()
    made = on_table(slow, cells, threshold, workers=32, budget=budget).calls
    return latencies[list(made["arm"]), list(made["item"])].sum() / (time.perf_counter() - start)


def workers(data):
    for name, threshold in THRESHOLDS.items():
        cells = prompts(data, name).replay.scores
        one, many = (
            np.mean([calls_to_target(cells, threshold, size, seed) for seed in range(30)])
            for size in (1, 32)
        )
        quicker = speed_up(cells, threshold, int(many))
        print(f"{name}: {many / one:.2f} times the calls, {quicker:.1f} times as many a second")


def overhead(data):
    """The function takes no time, and never lets an arm be decided."""

    def seconds(budget, n_arms, **options):
        start, terms = time.perf_counter(), (range(n_arms), scores(0.5))
        result = bmt_gym.discover(coin, *terms, budget=budget, progress=False, **options)
        assert result.spent == budget
        return time.perf_counter() - start

    def coin(arm, item=None):
        return random.getrandbits(1)

    for n_arms, items in ((100, None), (10_000, None), (100, 2000), (1000, 100_000)):
        for size, saves in ((1, False), (1, True), (32, True)):
            with tempfile.TemporaryDirectory() as folder:
                options = {"items": items and range(items), "workers": size}
                _, few, many = (
                    seconds(budget, n_arms, out=Path(folder, f"{at}") if saves else None, **options)
                    for at, budget in enumerate((1000, 1000, 101_000))
                )
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            terms = f"{n_arms} arms, {items} items, {size} workers, out={saves}"
            print(f"{terms}: {few:.2f} s + {10 * (many - few):.0f} µs a call, {memory:.0f} MB")


def costs(data):
    """The budget is that at which `adaptive` finds 0.3 of the effects, if it ignores the costs."""
    tuned = Search.thrift

    def tpr(thrift, task):
        Search.thrift = thrift
        return bmt_gym.compare(task, "adaptive", trials=500, seed=SEED).summaries[0].tpr

    for spread in ({"name": "loguniform", "a": 1, "b": 100}, {"low": 1, "high": 100}):
        for preset in ("clean", "paper", "clean-weak", "dense"):
            task = bmt_gym.load_scenario(preset, costs=spread, stop="budget")
            tasks = [task.replace(budget=int(at)) for at in np.geomspace(500, 200_000, 256)]
            task = tasks[bisect.bisect(tasks, 0.3, key=functools.partial(tpr, 0))]
            print(spread, preset, task.budget, f"{tpr(0, task):.2f} {tpr(tuned, task):.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calls, family, workers, overhead, costs)}
    for name in sys.argv[2:] or parts:
        parts[name](sys.argv[1])
