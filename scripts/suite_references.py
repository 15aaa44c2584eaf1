"""Regenerates the suite's references: `python scripts/suite_references.py [--data DIR] [TASK]...`

Each baseline runs an eighth of a task's trials. The best two then run again on other seeds, so
that the reference is no lucky pick. With --budgets, it only prints the budget at which `informed`
reaches a TPR of 0.8, as a guide for a new task.
"""

import argparse
import json
import math
from pathlib import Path

import bmt_gym
from bmt_gym.fingerprint import digest
from bmt_gym.settings import read_toml
from bmt_gym.study.suite.tasks import REFERENCES, baselines, our_tasks

TASKS = our_tasks()
SCREENING_SEED, FINAL_SEED = 1001, 1002


def reference(task, scenario, workers):
    methods = baselines(scenario)
    options = {"trials": math.ceil(task.trials / 8), "seed": SCREENING_SEED, "workers": workers}
    screened = bmt_gym.compare(scenario, methods, **options).summary["tpr"]
    leaders = screened.nlargest(2)
    finalists = [methods[place] for place in leaders.index[leaders > leaders.max() - 0.08]]
    options |= {"trials": task.trials, "seed": FINAL_SEED}
    final = bmt_gym.compare(scenario, finalists, **options).summary
    best = final.loc[final["tpr"].idxmax()]
    return {
        "version": task.version,
        "method": best["method"].removeprefix("reference: "),
        "tpr": round(best["tpr"], 4),
        "error": round(best["tpr_error"], 4),
        "digest": digest(read_toml(task.file) | {"task": None}),
    }


def suitable_budget(task, scenario):
    rounds = math.ceil(scenario.budget / scenario.batch_size) if scenario.batch_size > 1 else 0
    low, high = scenario.budget / 4, scenario.budget * 4
    for _ in range(5):
        budget = round(math.sqrt(low * high))
        changes = {"budget": budget, "batch_size": math.ceil(budget / rounds) if rounds else 1}
        trials = math.ceil(task.trials / 12)
        result = bmt_gym.compare(scenario, baselines(scenario)[0], trials=trials, **changes)
        low, high = (budget, high) if result.summary["tpr"][0] < 0.8 else (low, budget)
    return round(math.sqrt(low * high))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--data", type=Path, help="the folder of the real tables")
    parser.add_argument("--budgets", action="store_true")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    for name in arguments.tasks:
        task = TASKS[name]
        if task.table and not arguments.data:
            continue
        scenario = task.scenario(arguments.data)
        if arguments.budgets:
            print(name, scenario.budget, suitable_budget(task, scenario), flush=True)
            continue
        found = reference(task, scenario, arguments.workers)
        stored = json.loads(REFERENCES.read_bytes()) | {name: found}
        lines = (f"{json.dumps(key)}: {json.dumps(stored[key])}" for key in TASKS if key in stored)
        REFERENCES.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        print(name, found["method"], found["tpr"], flush=True)


if __name__ == "__main__":
    main()
