"""Prints the figures in docs/features.md: `python scripts/feature_figures.py [CAPTIONS.csv]`"""

import sys
import time

import bmt_gym

SEED = 2028
PRESETS = "grouped", "linear", "landscape", "weak-features", "useless-features"


def run(scenario, trials, **changes):
    """The summary, and the pulls for each second of processor time."""
    started = time.process_time()
    (summary,) = bmt_gym.compare(
        scenario, "adaptive", trials=trials, seed=SEED, **changes
    ).summaries
    return summary, round(summary.total_pulls / (time.process_time() - started), -3)


def presets():
    for name, changes in [*((name, {}) for name in PRESETS), ("linear", {"structure": None})]:
        run(name, 1, **changes)  # compiles
        summary, speed = run(name, 600, **changes)
        print(name, changes, *summary[1:4], f"FDR {summary.fdr:.4f}", speed, flush=True)
    for n_arms in 10_000, 100_000:
        changes = {"n_arms": n_arms, "non_nulls": n_arms // 50, "budget": 2 * n_arms}
        print("linear", changes, run("linear", 200_000 // n_arms, **changes)[1], flush=True)


def captions(file):
    columns = {"file": file, "arm": "caption", "successes": "positive", "trials": "votes"}
    assumed = {"threshold": 0.3, "bounds": (0, 1), "epsilon": 0}
    for pulls in 10, 20, 100:
        for features, trials in ((), 60), ("f0..f63", 30):
            replay = bmt_gym.Replay(**columns, features=features)
            n_arms, good = replay.means.size, replay.non_null(0.3).sum()
            scenario = bmt_gym.Scenario(replay=replay, assumptions=assumed, budget=pulls * n_arms)
            summary, _ = run(scenario, trials)
            print(pulls, features, f"{good * summary.tpr:.1f} ± {good * summary.tpr_error:.1f}")


if __name__ == "__main__":
    presets()
    for file in sys.argv[1:]:
        captions(file)
