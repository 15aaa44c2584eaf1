"""The figures of docs/ab-tests.md on real data: `python scripts/ab_figures.py upworthy.csv`.

The Upworthy tests name no control, so one headline of each is drawn at random.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import bmt_gym

TERMS = {"control": "control", "successes": "clicks", "trials": "impressions", "epsilon": 0}


def with_controls(table: pd.DataFrame) -> pd.DataFrame:
    table = table.sort_values(["date", "test_id"]).astype({"arm": str})
    drawn = table.groupby("test_id").sample(1, random_state=0).index
    table.loc[drawn, "arm"] = "control"
    return table


def z_test_discoveries(table: pd.DataFrame) -> set[str]:
    """One-sided tests with a pooled variance, and Benjamini-Hochberg over all the variants."""
    is_control = table["arm"] == "control"
    both = table[~is_control].merge(table[is_control], on="test_id", suffixes=("", "_0"))
    sizes, clicks = (both[[name, f"{name}_0"]].to_numpy().T for name in ("impressions", "clicks"))
    pooled = clicks.sum(axis=0) / sizes.sum(axis=0)
    error = np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum(axis=0))
    p_values = stats.norm.sf(np.subtract(*(clicks / sizes)) / np.maximum(error, 1e-12))
    names = both["test_id"] + ": " + both["arm"]
    return set(names[stats.false_discovery_control(p_values) <= 0.05])


def main() -> None:
    table = with_controls(pd.read_csv(sys.argv[1]))
    by_z_tests = z_test_discoveries(table)
    print(f"z-tests with BH: {len(by_z_tests):,}")
    for option in ({"final": True}, *({"rule": rule} for rule in ("closed-e-bh", "e-bh", "lond"))):
        result = bmt_gym.analyze(table, experiment="test_id", **option, **TERMS)
        found = set(result.discoveries)
        print(
            f"{option}: {len(found):,} of {len(result.names):,}, {len(found & by_z_tests):,} shared"
        )


if __name__ == "__main__":
    main()
