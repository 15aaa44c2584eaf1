"""The figures of docs/screens.md. Run it as `python -m scripts.screen_figures [PART]...`.

The parts `real`, `timings` and `splits` need the public data in ../shared/data.
"""

import contextlib
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from bmt_gym import ImplausibleAssumptionsError, analyze
from tests.analysis.plates import rates
from tests.analysis.screens import labs

DATA = Path(__file__).parents[2] / "shared" / "data"
RUNS = 100
LINCS = labs.RANKS | {"value": "cells", "direction": "below", "fixed_layout": True}


def real() -> None:
    reps = ["rep1", "rep2", "rep3"]
    guides = pd.read_csv(DATA / "hap1.csv", keep_default_na=False)
    reference = pd.read_csv(DATA / "hap1-reference.csv")
    options = {"arm": "gene", "value": reps, "unit": "guide", "control": "control"}
    by_ranks = analyze(guides, ranks=True, direction="below", **options).discoveries
    means = guides[reps].mean(axis=1).groupby(guides["gene"]).agg(["mean", "std", "size"])
    control, genes = means.loc["control"], means.drop("control")
    z = (genes["mean"] - control["mean"]) / control["std"] * np.sqrt(genes["size"])
    by_z = genes.index[stats.false_discovery_control(stats.norm.cdf(z)) <= 0.05]
    for name, found in (("ranks", by_ranks), ("z-scores and BH", by_z)):
        kinds = reference["gene"].isin(found).groupby(reference["kind"]).sum().to_dict()
        print(f"hap1, {name}: {len(found)} genes, {kinds}")
    wells = pd.read_csv(DATA / "lincs.csv")
    result = analyze(wells, replay=True, **LINCS)
    print(f"lincs: {result.headline}; {result.counts.sum()} wells; {result.replay[-1]}")
    print(f"lincs: {analyze(wells, final=True, **LINCS).headline}")
    centres = wells.query("arm == 'DMSO'").groupby("plate")["cells"].median()
    arms = wells.assign(lead=wells["cells"] - wells["plate"].map(centres)).query("arm != 'DMSO'")
    leads = arms.groupby("arm")["lead"].agg(["mean", "sem", "size"])
    p_values = stats.t.cdf(leads["mean"] / leads["sem"], leads["size"] - 1)
    found = stats.false_discovery_control(np.nan_to_num(p_values, nan=1)) <= 0.05
    print(f"lincs, t-tests and BH: {found.sum()}")
    outer = arms.groupby("arm")["well"].first().str.fullmatch(r"[AP]..|.01|.24")
    print(f"outer wells: {outer[result.discoveries].mean():.0%} of hits, {outer.mean():.0%} of all")


def timings() -> None:
    options = {"arm": "build", "value": "ns_per_op", "control": "base", "direction": "both"}
    file = DATA / "timings-2020.csv.gz"
    for final in (False, True):
        print(analyze(file, ranks=True, experiment="benchmark", final=final, **options).headline)
    runs = pd.read_csv(file).pivot(index=["build", "run"], columns="benchmark", values="ns_per_op")
    p_values = stats.mannwhitneyu(runs.loc["base"], runs.loc["tip"]).pvalue
    print(f"rank-sum tests and BH: {(stats.false_discovery_control(p_values) <= 0.05).sum()}")


def splits() -> None:
    """Half of each plate's controls become pretend arms, each on the plates of one map."""
    rng, wells = np.random.default_rng(0), pd.read_csv(DATA / "lincs.csv")
    maps = wells.query("arm != 'DMSO'").groupby("plate")["arm"].min()
    controls = wells.query("arm == 'DMSO'")[["plate", "well", "cells"]]
    groups, n_wells = controls["plate"].map(maps), len(controls)
    places = (groups + controls["well"]).factorize()[0]
    for name, keys in (("shuffled on each plate", np.arange(n_wells)), ("in fixed wells", places)):
        named = 0
        for _ in range(5 * RUNS):
            draws = controls.assign(draw=rng.random(n_wells)[keys])
            turn = draws.groupby("plate")["draw"].rank().astype(int)
            arms = (groups + " " + turn.astype(str)).where(turn <= 12, "DMSO")
            named += bool(analyze(controls.assign(arm=arms), **LINCS).discoveries)
        print(f"pretend arms {name}: {named} of {5 * RUNS} splits name any")


def loops() -> None:
    rng = np.random.default_rng(0)
    for case in labs.CASES:
        runs = []
        for _ in range(RUNS):
            with contextlib.suppress(ImplausibleAssumptionsError):  # a check's false alarm
                runs.append(labs.loop(rng, case))
        fdr, tpr = np.mean([rates(result, 8) for result, _ in runs], axis=0)
        wells = np.mean([table["value"].count() for _, table in runs])
        print(f"{case}: FDR {fdr:.3f}, TPR {tpr:.3f}, {wells:.0f} wells, {len(runs)} finished")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, timings, splits, loops)}
    for name in sys.argv[1:] or parts:
        parts[name]()
