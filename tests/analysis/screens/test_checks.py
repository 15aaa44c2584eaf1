import numpy as np
import pandas as pd
import pytest

from bmt_gym import ImplausibleAssumptionsError, analyze
from tests.analysis.screens import labs
from tests.analysis.screens.labs import RANKS, guides, lengthened, screen


def refusal(table, **options):
    with pytest.raises(ImplausibleAssumptionsError) as error:
        analyze(table, **RANKS | options)
    return str(error.value)


@pytest.mark.parametrize("case", labs.CASES)
def test_valid_screens_pass(rng, case):
    tables = [screen(rng, case, n_arms=40, plates=8, repeats=2), screen(rng, case, controls=3)]
    tables += [labs.loop(rng, case)[1] for _ in range(2)]
    assert not any(labs.is_refused(labs.with_ordinary_columns(table)) for table in tables)


def test_plates_that_are_not_declared_are_named(rng):
    assert "--block plate" in refusal(screen(rng), block=())
    table = screen(rng, "heavy ties", plates=2, controls=24).drop(columns="plate")
    table["run"] = table.index // 84 + 1
    table["value"] += 1000 * table["run"]
    assert "--block run" in refusal(table, block=())


def test_guides_that_are_not_declared_are_named(rng):
    table = lengthened(guides(rng, shared=0.5))
    assert "--unit guide" in refusal(table)
    assert not labs.is_refused(table, ignore="guide")


def test_an_error_that_only_the_arms_share_is_named(rng):
    table = lengthened(guides(rng, shared=0.6, genes=200))
    is_control = table["arm"] == "DMSO"
    table.loc[is_control, "value"] = rng.normal(size=is_control.sum())
    table["guide"] = table["guide"].str[1:].astype(int) % 4
    table.loc[is_control, "guide"] = np.arange(is_control.sum()) % 4
    assert "Rows of one arm that have the same 'guide'" in refusal(table)


def test_columns_that_are_not_independent_are_refused(rng):
    options = {"value": ["r1", "r2", "r3"], "block": (), "independent": True}
    assert "--row-units" in refusal(guides(rng, shared=0.5), **options)


def test_a_second_column_can_divide_the_blocks(rng):
    table = screen(rng, "heavy ties", plates=8, controls=24).drop(columns="well")
    table["tip"] = table.index % 2
    table["value"] += 3 * table["tip"]
    assert "--block tip" in refusal(table)
    assert len(analyze(table, **RANKS | {"block": ["plate", "tip"]}).discoveries) == 6


def test_controls_that_differ_from_each_other_are_refused(rng):
    assert "from 0.4" in refusal(screen(rng, plates=10), control=["DMSO", "0"])


def laid_out(rng, places, plates=4):
    """Null arms and 16 controls, with a bright edge. `places` gives each plate's order."""
    arms, wells = np.array([*map(str, range(80)), *["DMSO"] * 16]), np.arange(96)
    edge = np.isin(wells % 12, [0, 11])
    plate = pd.DataFrame({"row": wells // 12, "column": wells % 12, "number": wells + 1})
    plate["well"] = [f"{chr(65 + well // 12)}{well % 12 + 1}" for well in wells]
    plate["long"] = [f"r{well // 12 + 1:02}c{well % 12 + 1:02}" for well in wells]
    return pd.concat(
        plate.assign(plate=n, arm=arms[places()], value=rng.normal(3 * edge)) for n in range(plates)
    )


POSITIONS = [["well"], ["number"], ["row", "column"], ["long"], ["well", "number", "row", "column"]]


@pytest.mark.parametrize("columns", POSITIONS, ids=str)
@pytest.mark.parametrize("moving", [0, 80], ids=["all fixed", "controls fixed"])
def test_a_fixed_layout_stops_the_analysis_however_its_wells_are_written(rng, columns, moving):
    edges_last = np.argsort(np.argsort(np.isin(np.arange(96) % 12, [0, 11]), kind="stable"))
    table = laid_out(rng, lambda: np.r_[rng.permutation(moving), moving:96][edges_last])
    table = table[["plate", "arm", "value", *columns]]
    assert "--fixed-layout" in refusal(table, direction="below")
    result = analyze(table, fixed_layout=True, direction="below", **RANKS)
    assert "each in its own well" in result.headline


@pytest.mark.parametrize("columns", POSITIONS, ids=str)
def test_after_a_shuffle_an_effect_of_position_is_only_noise(rng, columns):
    table = laid_out(rng, lambda: rng.permutation(96), plates=12)
    result = analyze(table[["plate", "arm", "value", *columns]], **RANKS)
    assert (result.discoveries, result.notes) == ([], [])


@pytest.mark.parametrize("columns", [["well"], ["long"], ["row", "column"]], ids=str)
def test_controls_that_stand_together_on_a_lone_plate_are_a_fixed_layout(rng, columns):
    table = laid_out(rng, lambda: np.arange(96), plates=1)[["arm", "value", *columns]]
    assert "The controls keep the same" in refusal(table, block=())


@pytest.mark.parametrize("columns", [["well"], ["long"], ["row", "column"]], ids=str)
def test_the_fields_of_a_well_count_once_with_no_plate_named(rng, columns):
    table = laid_out(rng, lambda: rng.permutation(96), plates=1)[["arm", "value", *columns]]
    options = {"value": "value", "threshold": 0, "sigma": 2, "epsilon": 0}
    fields = pd.concat(table.assign(field=n) for n in range(9))
    assert analyze(fields, **options).log_e_values == pytest.approx(
        analyze(table, **options).log_e_values
    )


def test_the_fields_of_a_well_count_once_on_a_plate_that_is_half_empty(rng):
    wells = np.repeat(rng.permutation(96)[:48], 9)
    table = pd.DataFrame({"arm": wells, "down": [chr(65 + w // 12) for w in wells]})
    table = table.assign(across=wells % 12 + 1, value=rng.normal(size=96)[wells])
    table["value"] = 0.95 * table["value"] + rng.normal(0, 0.3, wells.size)
    assert analyze(table, value="value", threshold=0, sigma=1, epsilon=0).has_units


def test_arms_that_cross_two_settings_are_not_wells(rng):
    model, prompt, _ = np.indices((6, 10, 30)).reshape(3, -1)
    table = pd.DataFrame({"arm": 10 * model + prompt, "value": rng.normal(2.0 * (prompt == 0))})
    table = table.assign(model=[f"model {m}" for m in model], prompt=[f"v{p}" for p in prompt])
    assert len(analyze(table, value="value", threshold=0, sigma=1, epsilon=0).discoveries) >= 6


def test_a_few_names_that_look_like_wells_are_not_wells(rng):
    table = screen(rng).drop(columns="well")
    coded = table.assign(code=np.where(table["arm"] == "DMSO", "A1", "B1"))
    assert analyze(coded, **RANKS).log_e_values == pytest.approx(
        analyze(table, **RANKS).log_e_values
    )


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%H:%M %d/%m/%y"])
def test_builds_that_were_timed_in_turn_are_refused_if_the_machine_drifts(rng, form):
    times = pd.date_range("2026-01-01", periods=200, freq="h").strftime(form)
    table = pd.DataFrame(
        {"arm": ["DMSO"] * 100 + ["new"] * 100, "time": times, "value": rng.normal(size=200)}
    )
    assert not labs.is_refused(table, block=())
    assert "'time'" in refusal(table.assign(value=table["value"] + table.index / 15), block=())


def test_an_arms_samples_of_one_item_may_not_pass_for_many_items(rng):
    arm, item, _ = np.indices((4, 40, 10)).reshape(3, -1)
    rates = rng.beta(0.4, 0.4, (4, 40))[arm, item]
    table = pd.DataFrame(
        {"arm": np.where(arm, arm, "DMSO"), "plate": item, "value": rng.random(arm.size) < rates}
    )
    assert "--unit plate" in refusal(table)
    assert not analyze(table, unit="plate", **RANKS).discoveries


@pytest.mark.parametrize("spread", [0, 0.5])
def test_arms_that_scatter_more_than_the_controls_are_refused(rng, spread):
    table = screen(rng, hits=0, plates=12)
    table["value"] = rng.normal(1, np.where(table["arm"] == "DMSO", spread, 1))
    assert "scatter plainly more" in refusal(table)


def test_effects_on_both_sides_are_not_taken_for_scatter(rng):
    table = screen(rng, hits=0, plates=12)
    table["value"] = rng.normal(
        table["arm"].map(lambda arm: 0 if arm == "DMSO" else 3 - int(arm) % 2 * 6)
    )
    assert len(analyze(table, direction="both", **RANKS).discoveries) == 60


def test_units_that_are_numbered_anew_in_each_block_stay_apart(rng):
    block, is_new, process, _ = np.indices((6, 2, 10, 3)).reshape(4, -1)
    values = rng.normal(size=120).repeat(3) + rng.normal(0, 0.1, 360) + 9 * is_new * (block < 3)
    table = pd.DataFrame(
        {"arm": np.where(is_new, block, "DMSO"), "plate": block, "process": process}
    )
    assert "--unit process" in refusal(table.assign(value=values))
    assert analyze(table.assign(value=values), unit="process", **RANKS).discoveries == [*"012"]


def test_a_block_cannot_grow_after_it_was_read(rng, tmp_path):
    table = screen(rng).drop(columns="well")
    analyze(table[:-100], **RANKS).save(tmp_path)
    with pytest.raises(ValueError, match="a block that has grown"):
        analyze(table, **RANKS).save(tmp_path)


def test_several_readings_of_one_well_count_once(rng):
    table = screen(rng)
    expected = analyze(table, **RANKS).log_e_values
    for copied in pd.concat([table] * 4), pd.concat([table, table.query("plate == 'P2'")]):
        for declared in {}, {"unit": "well"}:
            assert analyze(copied, **RANKS, **declared).log_e_values == pytest.approx(expected)
        assert "copies" in refusal(copied, independent=True)


@pytest.mark.parametrize("name", ["position", "row"])
def test_a_reagents_number_is_not_taken_for_a_place_on_a_plate(rng, name):
    table = lengthened(guides(rng, shared=0.5)).rename(columns={"guide": name})
    assert f"--unit {name}" in refusal(table)


def test_a_design_that_can_find_next_to_nothing_is_told_so(rng):
    assert "no e-value can pass 7" in analyze(screen(rng, plates=1), **RANKS).notes[0]


def test_a_misspelt_control_is_pointed_out(rng):
    table = screen(rng)
    table.loc[(table["arm"] == "DMSO").idxmax(), "arm"] = "dmso."
    assert "'DMSO' and 'dmso.'" in refusal(table) or "'dmso.' and 'DMSO'" in refusal(table)
    assert "dmso." in analyze(table, distinct_names=True, **RANKS).names


@pytest.mark.parametrize("columns", [["arm", "plate"], ["arm", "plate", "well"]])
def test_trials_that_share_their_wells_luck_are_refused_and_shares_are_not(rng, columns):
    table = screen(rng, hits=0, plates=3)[columns]
    table["cells"] = rng.integers(400, 600, len(table))
    options = {"value": None, "successes": "dead", "trials": "cells", "independent": True}
    table["dead"] = rng.binomial(table["cells"], 0.3)
    assert not labs.is_refused(table, **options)
    table["dead"] = rng.binomial(table["cells"], rng.normal(0.3, 0.05, len(table)))
    assert "share of successes" in refusal(table, **options)
    assert not analyze(table.assign(value=table["dead"] / table["cells"]), **RANKS).discoveries


def test_a_plate_that_was_read_on_several_days_is_not_several_repeats(rng):
    def on_days(table):
        return table.assign(value=rng.normal(table["value"] + 10 * table["day"], 0.3))

    plate = screen(rng, plates=1).assign(value=rng.normal(size=72))
    table = on_days(pd.concat([plate.assign(day=day) for day in range(5)]))
    assert analyze(table, **RANKS).log_e_values.max() < np.log(13)
    both = {"block": ["plate", "day"]}
    for unit in ((), "well"):
        assert "read several times, these are copies" in refusal(table, **both, unit=unit)
    named = table.assign(sample=table["plate"] + table["well"])
    assert analyze(named, **RANKS | both, unit="sample").log_e_values.max() < np.log(13)


def batches(rng, shifts, controls, repeats):
    """Each batch has controls, and four null arms of its own."""
    tables = []
    for batch, shift in enumerate(shifts):
        names = ["DMSO", *(f"{batch}-{arm}" for arm in range(4))]
        arms = np.repeat(names, [controls, *[repeats] * 4])
        values = rng.normal(shift, 1, arms.size)
        tables.append(pd.DataFrame({"arm": arms, "lot": batch, "value": values}))
    return pd.concat(tables)


def test_numbered_batches_that_drift_are_not_taken_for_a_second_measurement(rng):
    table = batches(rng, np.linspace(0, 3, 30), controls=12, repeats=4)
    assert "--block lot" in refusal(table, block=())
    by_means = pd.concat(
        [table.assign(arm=arm, value=rng.normal(table["lot"] / 10)) for arm in "ab"]
    )
    with pytest.raises(ImplausibleAssumptionsError, match="--unit lot"):
        analyze(by_means, value="value", threshold=0, sigma=2, epsilon=0)


def test_a_small_difference_matters_to_arms_with_many_rows(rng):
    shifts = np.tile([-0.12, 0.12], 5)
    assert "--block lot" in refusal(batches(rng, shifts, 1000, repeats=500), block=())
    assert not labs.is_refused(batches(rng, shifts, 1000, repeats=2), block=())


def test_batches_that_have_no_controls_to_give_them_away_get_a_note(rng):
    table = batches(rng, range(3), controls=12, repeats=4).rename(columns={"lot": "run_date"})
    table = table.query("arm != 'DMSO' or run_date == 0")
    assert "“run_date” could not be checked" in analyze(table, **RANKS | {"block": ()}).notes[0]
