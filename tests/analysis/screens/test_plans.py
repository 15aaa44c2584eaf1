import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bmt_gym import analyze
from bmt_gym.cli import app
from tests.analysis.plates import ASSUMED, rates
from tests.analysis.screens import labs
from tests.analysis.screens.labs import RANKS, screen


def listing(n_arms):
    arms = [*map(str, range(n_arms)), "DMSO"]
    return pd.DataFrame({"arm": arms, "value": np.nan, "plate": None, "well": None})


def laid_out(result):
    return pd.DataFrame(result.planned, columns=["arm", "plate"]).assign(well=result.next_wells)


@pytest.mark.parametrize(
    ("size", "options", "plates", "controls", "last"),
    [
        (96, {}, 1, 12, "H12"),
        (200, {}, 2, 12, "H12"),
        (768, {}, 2, 24, "P24"),
        (384, {"layout": 96, "control_wells": 3}, 4, 3, "H12"),
        (2, {}, 1, 1, "A02"),
    ],
)
def test_a_plan_fills_its_plates(size, options, plates, controls, last):
    plan = laid_out(analyze(listing(1000), next=size, **RANKS | options))
    assert size - 8 <= len(plan) <= size
    assert plan.query("arm == 'DMSO'").groupby("plate").size().tolist() == [controls] * plates
    assert plan.query("arm != 'DMSO'")["arm"].is_unique
    assert not plan.duplicated(["plate", "well"]).any()
    assert plan["well"].max() == last


def test_every_well_is_as_likely_to_hold_a_control():
    plan = laid_out(analyze(listing(84 * 200), next=96 * 200, layout=96, **RANKS))
    visits = plan.query("arm == 'DMSO'")["well"].value_counts()
    assert len(visits) == 96
    assert visits.var() < 1.5 * visits.mean()


def test_settled_and_hopeless_arms_drop_out_and_the_rows_order_is_of_no_concern(rng):
    table = screen(rng, plates=4)
    result = analyze(table, next=96, repeats=2, **RANKS)
    settled = analyze(table, rule="e-bh", **RANKS).discoveries
    arms = result.table.set_index("arm").drop(settled).query("e_value >= 0.1").index
    assert Counter(result.next) == dict.fromkeys(arms, 2) | {"DMSO": 12}
    assert 0 < len(arms) < 60 - len(settled)
    assert {plate for _, plate in result.planned} == {"plate-5"}
    assert analyze(table[::-1], next=96, repeats=2, **RANKS).planned == result.planned


def test_an_arm_that_only_closed_e_bh_has_found_is_measured_again(rng):
    table = screen(rng, hits=50, plates=2)
    result, settled = analyze(table, next=96, **RANKS), analyze(table, rule="e-bh", **RANKS)
    unsettled = set(result.discoveries) - set(settled.discoveries)
    assert unsettled
    assert unsettled == set(result.discoveries) & set(result.next)


@pytest.mark.parametrize("case", labs.CASES)
def test_the_loop_finds_the_hits_from_few_wells(rng, case):
    runs = [labs.loop(rng, case) for _ in range(8)]
    fdr, tpr = np.mean([rates(result, 8) for result, _ in runs], axis=0)
    assert fdr <= 0.05
    assert tpr >= 0.8
    assert max(table["value"].count() for _, table in runs) < 0.6 * 8 * 192


def test_the_shuffle_is_what_keeps_the_fdr_under_edge_effects(rng):
    options = {"n_arms": 20, "hits": 0, "size": 32, "stop": True}
    assert (
        sum(bool(labs.loop(rng, "edge effects", **options)[0].discoveries) for _ in range(25)) <= 2
    )
    table = screen(rng, "edge effects", hits=0, plates=8)
    fixed = table.assign(arm=np.tile([*map(str, range(60)), *["DMSO"] * 12], 8))
    assert labs.is_refused(fixed)
    assert analyze(fixed, fixed_layout=True, **RANKS).discoveries


def test_a_saved_plan_can_be_filled_in_and_appended(rng, tmp_path):
    file, out = tmp_path / "screen.csv", tmp_path / "results"
    listing(30).to_csv(file, index=False, sep=";")
    options = (
        "--value value --control DMSO --ranks --block plate --well well --next 96 --json --out"
    )
    for turn in range(1, 5):
        run = CliRunner().invoke(app, ["analyze", str(file), *options.split(), str(out)])
        result = json.loads(run.stdout)
        plan = pd.read_csv(out / f"next-{turn}.csv", sep=";", dtype=str)
        assert plan["arm"].tolist() == result["next"]
        assert plan["well"].tolist() == result["next_wells"]
        assert plan["plate"].tolist() == result["next_plates"]
        plan["value"] = rng.normal(9.0 * plan["arm"].isin(["3", "4"]))
        plan.to_csv(file, mode="a", header=False, index=False, sep=";")
    assert result["discoveries"] == ["3", "4"]
    assert sorted(path.name for path in out.glob("*.png")) == ["analysis.png", "plates-1.png"]


def test_a_heat_map_shows_each_well_where_it_is(rng):
    table = screen(rng, plates=2)
    table.loc[(table["plate"] == "P2") & (table["well"] == "C05"), "value"] = 1e12
    figure = analyze(table, **RANKS).figures()["plates-1.png"]()
    scores = figure.axes[1].images[0].get_array()
    assert np.unravel_index(scores.argmax(), (8, 12)) == (2, 4)
    assert scores.count() == 72


def test_plans_for_means_are_laid_out_too():
    plan = laid_out(analyze(listing(300), next=192, layout=96, **ASSUMED))
    assert plan.groupby("plate")["well"].nunique().to_dict() == {"plate-1": 96, "plate-2": 96}
    assert not plan["arm"].astype(int).is_monotonic_increasing
    paired = analyze(listing(300), next=200, layout=96, control="DMSO", pair="plate", **ASSUMED)
    plates = laid_out(paired).groupby("plate")["arm"]
    assert plates.size().tolist() == [96, 96, 8]
    assert plates.agg(lambda arms: (arms == "DMSO").sum()).tolist() == [1, 1, 1]


@pytest.mark.parametrize(("plate", "well"), [("plate", "well"), ("Platte", "Ort")])
def test_a_plan_fills_in_the_declared_columns_whatever_they_are_called(plate, well, tmp_path):
    table = listing(20).rename(columns={"plate": plate, "well": well})
    blank = analyze(table, next=20, layout=96, **ASSUMED)
    assert pd.read_csv(blank.save(tmp_path / "blank")[-1])[[plate, well]].isna().all(axis=None)
    assert "--block and --well" in " ".join(blank.notes)
    named = analyze(table, next=20, layout=96, block=plate, well=well, **ASSUMED)
    plan = pd.read_csv(named.save(tmp_path / "named")[-1])
    assert (set(plan[plate]), plan[well].tolist()) == ({"plate-1"}, named.next_wells)
