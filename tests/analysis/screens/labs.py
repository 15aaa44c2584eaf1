"""Simulated screens, for the tests of ranks and the figures in their manual."""

import numpy as np
import pandas as pd

from bmt_gym import ImplausibleAssumptionsError, analyze

RANKS = {"value": "value", "control": "DMSO", "ranks": True, "block": "plate"}
CASES = ("wild plates", "heavy ties", "failed plates", "edge effects")


def read_plate(rng, effects, case, wells=None):
    """One plate's readings. Each has a shift and a scale of its own."""
    values = effects + rng.normal(size=effects.size)
    if case == "heavy ties":
        return np.round(values / 1.5) + rng.integers(100)
    if case == "failed plates" and rng.random() < 0.2:
        return rng.choice([0, 1]) * rng.normal(size=effects.size)
    if case == "edge effects":
        wells = np.arange(effects.size) if wells is None else wells
        values += 2 * ((wells % 12 == 0) | (wells < 12))
    return np.round(rng.normal(0, 1000) + rng.lognormal(0, 2) * values, 6)


def screen(rng, case="wild plates", n_arms=60, hits=6, plates=5, controls=12, repeats=1):
    """Every arm on every plate, in shuffled wells. The first `hits` arms are at 3σ."""
    tables = []
    for plate in range(plates):
        arms = rng.permutation(np.append(np.repeat(np.arange(n_arms), repeats), [-1] * controls))
        rows = {
            "arm": np.where(arms < 0, "DMSO", arms.astype(str)),
            "value": read_plate(rng, 3.0 * ((arms >= 0) & (arms < hits)), case),
            "plate": f"P{plate + 1}",
            "well": [f"{chr(65 + well // 12)}{well % 12 + 1:02}" for well in range(arms.size)],
        }
        tables.append(pd.DataFrame(rows))
    return pd.concat(tables, ignore_index=True)


def loop(rng, case, n_arms=160, hits=8, effect=3.0, rounds=8, size=192, stop=False, **options):
    """Plan, measure and append, as the manual says; with `stop`, until the first discovery."""
    names = [*map(str, range(n_arms)), "DMSO"]
    table = pd.DataFrame({"arm": names, "value": np.nan, "plate": None, "well": None})
    for turn in range(rounds + 1):
        result = analyze(table, next=size * (turn < rounds), **RANKS | options)
        if not result.planned or (stop and result.discoveries):
            break
        plan = pd.DataFrame(result.planned, columns=["arm", "plate"]).assign(well=result.next_wells)
        for _, plate in plan.groupby("plate"):
            effects = effect * plate["arm"].isin(names[:hits]).to_numpy()
            table = pd.concat([table, plate.assign(value=read_plate(rng, effects, case))])
    return result, table.reset_index(drop=True)


def guides(rng, shared, genes=100, hits=10, controls=200):
    """Four guides a gene, in three columns. A guide holds a share of the variance."""
    names = np.append(np.repeat(np.arange(genes), 4).astype(str), ["DMSO"] * controls)
    own = 3.0 * (np.arange(names.size) < 4 * hits) + rng.normal(0, shared**0.5, names.size)
    values = own[:, None] + rng.normal(0, (1 - shared) ** 0.5, (names.size, 3))
    table = pd.DataFrame(values, columns=["r1", "r2", "r3"])
    return table.assign(arm=names, guide=[f"g{number}" for number in range(names.size)])


def lengthened(table):
    return table.melt(["arm", "guide"], var_name="plate")


def with_ordinary_columns(table):
    """Columns that real files have, none of which names a shared error."""
    plates = pd.factorize(table["plate"])[0]
    return table.assign(
        barcode=plates + 5000,
        day=plates // 2,
        operator=np.array(["A", "B"])[plates % 2],
        number=np.arange(len(table)),
        family=pd.factorize(table["arm"])[0] % 7,
    )


def is_refused(table, **options):
    try:
        analyze(table, **RANKS | options)
    except ImplausibleAssumptionsError:
        return True
    return False
