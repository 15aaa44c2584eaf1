"""Simulated laboratories, for the tests of `analyze` and the figures in its manual."""

import numpy as np
import pandas as pd

from bmt_gym import ImplausibleAssumptionsError, analyze

ASSUMED = {"value": "value", "threshold": 0, "sigma": 1, "epsilon": 0.05}
CASES = ("independent wells", "plate effects", "failed plates")


def plate_noise(rng, size, case):
    """One plate's errors, each of which is within `ASSUMED`."""
    if case == "plate effects":
        return rng.normal(0, 0.9) + rng.normal(0, 0.43, size)
    if case == "failed plates":
        return rng.normal(size=size) + rng.choice([3, 1000]) * (rng.random() < 0.05)
    return np.where(rng.random(size) < 0.05, 1000, rng.normal(size=size))


def loop(rng, case, n_arms=96, hits=5, rounds=15, size=96, columns=None, **options):
    """Plan, measure and append, as the manual says. The first `hits` arms are at 2σ."""
    table = pd.DataFrame({"arm": np.arange(n_arms), "value": np.nan, "plate": np.nan})
    for plate in range(rounds + 1):
        shown = table if columns is None else columns(table)
        result = analyze(shown, next=size * (plate < rounds), **ASSUMED | options)
        arms = np.array(result.next, int)
        values = np.round(2.0 * (arms < hits) + plate_noise(rng, arms.size, case), 2)
        rows = {"arm": arms, "value": values, "plate": plate, "well": np.arange(arms.size)}
        table = pd.concat([table, pd.DataFrame(rows)], ignore_index=True) if arms.size else table
    return result, table


def rates(result, hits=5):
    """The false discovery proportion and the true positive rate."""
    true = sum(int(name) < hits for name in result.discoveries)
    return (len(result.discoveries) - true) / max(len(result.discoveries), 1), true / max(hits, 1)


def is_refused(table, **options):
    try:
        analyze(table, **ASSUMED | options)
    except ImplausibleAssumptionsError:
        return True
    return False


def with_ordinary_columns(table):
    return table.assign(
        date=table["plate"] // 2,
        row=np.arange(len(table)),
        operator=np.array(["Ann", "Bo", "Cy"])[table["plate"].fillna(0).astype(int) % 3],
        copy=table["value"],
        group=table["arm"] // 8,
    )


def two_stages(rng, n_arms=2000, repeats=4):
    """Independent rows. The arms that were lucky on the first day are measured on a second."""
    first = rng.normal(size=(n_arms, repeats))
    lucky = np.flatnonzero(first.mean(axis=1) > 0.7)
    arms = np.repeat(np.append(np.arange(n_arms), lucky), repeats)
    values = np.append(first, rng.normal(size=lucky.size * repeats))
    return pd.DataFrame(
        {"arm": arms, "value": values, "plate": 2 * (np.arange(arms.size) >= first.size)}
    )


def guides(rng, genes=40, per_gene=4, repeats=6, shared=0.8):
    """Null genes. The replicates of a guide share this much of their variance."""
    shape = genes, per_gene, repeats
    values = rng.normal(0, shared**0.5, (*shape[:2], 1)) + rng.normal(0, (1 - shared) ** 0.5, shape)
    arm, guide, rep = np.indices(shape).reshape(3, -1)
    return pd.DataFrame({"arm": arm, "guide": guide, "rep": rep, "value": values.ravel()})
