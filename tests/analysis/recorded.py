"""Tables whose results were recorded. `python -m tests.analysis.recorded` records them again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from bmt_gym import analyze

FILE = Path(__file__).with_suffix(".json")
FIELDS = ("counts", "estimates", "log_e_values", "rejected", "lower", "upper")
MEANS = {"value": "y", "threshold": 0.2, "sigma": 1, "epsilon": 0.02}
MEDIANS = {"value": "y", "threshold": 0.2, "quantile": 0.5, "epsilon": 0.01}
RANKS = {"value": "y", "control": "c", "ranks": True, "block": "run"}
CLICKS = {"successes": "s", "trials": "n", "epsilon": 0}
SPENDING = {"value": "y", "control": "c", "sigma": 1, "epsilon": 0.01}


def rows(runs=60, repeats=1, censored=False):
    """Two arms above the control, one below it and two like it, in every run."""
    rng = np.random.default_rng(runs)
    run, arm, repeat = np.indices((runs, 6, repeats)).reshape(3, -1)
    y, z = np.array([0, 2.5, 1.5, -2, 0, 0])[arm] + rng.normal(0, 0.8, (2, arm.size))
    table = pd.DataFrame({"arm": np.array([*"cabdef"])[arm], "run": run, "y": y, "z": z})
    if censored:
        marks = rng.choice(["", "<", ">"], arm.size, p=[0.98, 0.01, 0.01])
        table["y"] = marks + table["y"].astype(str)
    return table.assign(animal=table["arm"] + (run * repeats + repeat // 2).astype(str))


def totals(tests=1):
    rng = np.random.default_rng(tests)
    test, arm = np.indices((tests, 4)).reshape(2, -1)
    n = rng.integers(5000, 9000, arm.size)
    s = rng.binomial(n, np.array([0.1, 0.14, 0.1, 0.07])[arm])
    return pd.DataFrame({"test": test, "arm": np.array([*"cabd"])[arm], "s": s, "n": n})


def tallies():
    table = rows(300).assign(y=lambda table: table["y"].round().clip(-2, 3))
    return table[["arm", "y"]].value_counts().reset_index()


def cases():
    plain, censored = rows()[["arm", "y", "run"]], rows(censored=True)[["arm", "y", "run"]]
    units, wide = rows(30, 4)[["arm", "y", "run", "animal"]], rows(8, 3).drop(columns="animal")
    weighted = plain.assign(prior=plain["arm"].map(ord) % 4 + 1)
    pairs, bounded = {"control": "c", "pair": "run"}, {"sigma": None, "bounds": (-2, 3)}
    return {
        "means": (plain, MEANS | {"next": 3}),
        "means below": (censored, MEANS | {"direction": "below", "next": 3}),
        "both sides": (censored, MEANS | {"direction": "both", "next": 3}),
        "weights": (weighted, MEANS | {"weights": "prior", "rule": "e-bh"}),
        "units": (units, MEANS | {"unit": "animal", "next": 3}),
        "medians": (censored, MEDIANS | {"direction": "both"}),
        "tallies": (tallies(), MEANS | bounded | {"count": "count"}),
        "successes": (totals(), CLICKS | {"threshold": 0.1, "direction": "both"}),
        "pairs": (censored, MEANS | pairs | {"direction": "both", "next": 4}),
        "pairs below": (censored, MEDIANS | pairs | {"direction": "below", "threshold": -0.5}),
        "clicks": (totals(), CLICKS | {"control": "c", "direction": "both", "next": 9}),
        "amounts": (censored, SPENDING | {"direction": "both", "threshold": 0.1}),
        "amounts by unit": (units, SPENDING | {"unit": "animal"}),
        "bounded units": (units, SPENDING | bounded | {"unit": "run", "bounds": (-6, 6)}),
        "history": (totals(5), CLICKS | {"control": "c", "experiment": "test"}),
        "ranks": (censored, RANKS | {"direction": "both", "next": 12}),
        "ranks by unit": (units, RANKS | {"unit": "animal", "direction": "below"}),
        "ranks of rows": (wide, RANKS | {"value": ["y", "z"]}),
    }


def outcome(table, options):
    result = analyze(table, **options)
    numbers = {field: getattr(result, field).astype(float).tolist() for field in FIELDS}
    return {"names": result.names, "next": result.next, **numbers}


if __name__ == "__main__":
    lines = (f'"{name}": {json.dumps(outcome(*case))}' for name, case in cases().items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
