"""A folder holds one study."""

import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bmt_gym
from tests.analysis.plates import ASSUMED
from tests.released.analyses import STUDIES

TOTALS = {"control": "old", "successes": "s", "trials": "n", "epsilon": 0}


def analyze(table, **options):
    """With no figures, which are slow to draw."""
    result = bmt_gym.analyze(table, **options)
    object.__setattr__(result, "figures", dict)
    return result


def plates(seed, count=1):
    values = np.random.default_rng(seed).normal(size=24 * count).round(3)
    return pd.DataFrame({"arm": [f"c{row % 24}" for row in range(24 * count)], "value": values})


def totals(*rows, extra="day"):
    return pd.DataFrame(rows, columns=[extra, "arm", "s", "n"])


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def refusal(folder, table, **options):
    before = contents(folder)
    with pytest.raises(ValueError, match=r"one study|false discoveries") as error:
        analyze(table, **options).save(folder)
    assert contents(folder) == before
    return str(error.value)


FIRST, NEW = plates(0, 2), plates(1)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (FIRST[FIRST["arm"] < "c2"], "12 of its 24 arms are gone"),
        (FIRST[1:], "1 measurement(s), such as 0.126 for 'c0', are gone or changed"),
        (pd.concat([FIRST[1:], NEW]), "1 measurement(s)"),
        (FIRST.assign(value=FIRST["value"].clip(-1)), "gone or changed"),
        (pd.concat([FIRST, FIRST[24:]]), "copies"),
        (pd.concat([FIRST, NEW, NEW]).sort_values("value"), "copies"),
        (pd.concat([FIRST, FIRST[:24], NEW]), "copies"),
        (pd.concat([FIRST, NEW.replace("c3", "late")]), "new, such as 'late'"),
        (NEW.assign(arm=NEW["arm"] + " of another study"), "24 of its 24 arms are gone"),
    ],
)
def test_a_file_that_did_not_only_grow_is_stopped(tmp_path, second, message):
    analyze(FIRST, **ASSUMED).save(tmp_path)
    assert message in refusal(tmp_path, second, **ASSUMED)


@pytest.mark.parametrize(
    ("second", "options"),
    [
        (FIRST, {"next": 5, "policy": "uniform"}),
        (FIRST, {"value": "VALUE", "arm": " Arm"}),
        (pd.concat([NEW, FIRST]).sample(frac=1, random_state=0), {}),
        (FIRST.assign(value=FIRST["value"] * (1 + 1e-8)), {}),
        (pd.concat([FIRST, NEW.assign(value=0.0), NEW.assign(value=0.0)]), {}),
        (pd.concat([FIRST, NEW]).assign(plate=np.arange(72) // 24), {"unit": "plate"}),
    ],
)
def test_the_same_study_with_more_rows_is_accepted(tmp_path, second, options):
    analyze(FIRST, **ASSUMED).save(tmp_path)
    analyze(second, **ASSUMED | options).save(tmp_path)
    assert pd.read_csv(tmp_path / "analysis.csv")["count"].sum() == len(second)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"threshold": -1}, "--threshold was 0.0, and is -1.0"),
        ({"epsilon": 0}, "--epsilon was 0.05, and is 0.0"),
        ({"direction": "below"}, "--direction was above, and is below"),
        ({"fdr": 0.2}, "--fdr was 0.05, and is 0.2"),
        ({"rule": "e-bh"}, "--rule was closed-e-bh"),
        ({"sub_gaussian": True}, "--sub-gaussian was off, and is on"),
        ({"weights": "other"}, "weights have changed"),
        ({"weights": None}, "weights have changed"),
        ({"value": "value"}, "--value was value again, and is value"),
        ({"independent": True}, "--independent was off"),
        ({"exclude": "c1"}, "arms are gone"),
    ],
)
def test_a_change_of_the_test_is_named(tmp_path, change, message):
    number = FIRST["arm"].str[1:].astype(int)
    table = FIRST.assign(again=plates(2, 2)["value"], prior=number + 1, other=30 - number)
    options = ASSUMED | {"value": ["value", "again"], "weights": "prior"}
    analyze(table, **options).save(tmp_path)
    assert message in refusal(tmp_path, table, **options | change)


def test_anything_may_change_until_something_is_measured(tmp_path):
    analyze(FIRST[:5].assign(value=np.nan), **ASSUMED | {"sigma": 9}).save(tmp_path)
    assert analyze(FIRST, **ASSUMED).save(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (ASSUMED | {"unit": "set"}, "unit that has gained rows"),
        (ASSUMED | {"control": "c0", "pair": "set"}, "block that has grown"),
        (ASSUMED | {"control": "c0", "block": "set"}, "block that has grown"),
        (
            {"value": "value", "control": "c0", "ranks": True, "block": "set"},
            "block that has grown",
        ),
    ],
)
def test_what_is_counted_whole_cannot_grow(tmp_path, options, message):
    table = plates(0, 4).assign(set=np.arange(96) // (48 if "unit" in options else 24))
    analyze(table.assign(value=table["value"].mask(table.index > 80)), **options).save(tmp_path)
    assert message in refusal(tmp_path, table, **options)


DAYS = [(day, arm, 900 + 31 * day + len(arm), 10_000) for day in range(4) for arm in ("old", "x")]


@pytest.mark.parametrize("declared", [{"block": "day"}, {"independent": True}])
def test_rows_of_totals_stay_though_their_sums_would_hide_the_loss(tmp_path, declared):
    analyze(totals(*DAYS[:4]), **TOTALS, **declared).save(tmp_path)
    assert "measurement(s)" in refusal(tmp_path, totals(*DAYS[2:]), **TOTALS, **declared)
    assert refusal(tmp_path, totals(*DAYS[:4] * 2), **TOTALS, **declared)
    analyze(totals(*DAYS), **TOTALS, **declared).save(tmp_path)


def test_lone_totals_may_be_updated_in_place_or_turn_into_running_totals(tmp_path):
    first, second = totals(*DAYS[:2]), totals(*DAYS[2:4]).eval("s = 2 * s\nn = 2 * n")
    analyze(first, **TOTALS).save(tmp_path)
    analyze(second, **TOTALS).save(tmp_path)
    assert "gone or changed" in refusal(tmp_path, first, **TOTALS)
    third = second.eval("day = 2\ns = s + 999\nn = n + 9999")
    analyze(pd.concat([first, second, third]), **TOTALS, running="day").save(tmp_path)


def test_a_history_keeps_its_experiments_and_their_order(tmp_path):
    tests, options = totals(*DAYS, extra="test"), TOTALS | {"experiment": "test"}
    analyze(tests[:6], **options).save(tmp_path)
    assert "arms are gone" in refusal(tmp_path, tests[2:], **options)
    assert "levels have changed" in refusal(tmp_path, tests[::-1], **options)
    late = totals((0, "late", 9, 99), extra="test")
    assert "new, such as '0: late'" in refusal(tmp_path, pd.concat([tests, late]), **options)
    analyze(tests, **options).save(tmp_path)


def test_a_users_own_file_is_not_replaced(tmp_path):
    (tmp_path / "analysis.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"analysis\.csv"):
        analyze(FIRST, **ASSUMED).save(tmp_path)
    assert (tmp_path / "analysis.csv").read_text() == "mine"


def test_a_save_that_fails_midway_changes_nothing(tmp_path):
    analyze(FIRST, **ASSUMED, next=3).save(tmp_path)
    before, result = contents(tmp_path), analyze(pd.concat([FIRST, NEW]), **ASSUMED, next=3)
    object.__setattr__(result, "figures", lambda: {"broken.png": lambda: 1 / 0})
    with pytest.raises(ZeroDivisionError):
        result.save(tmp_path)
    after = contents(tmp_path)
    assert {p for p in after if after[p] != before.get(p)} <= {tmp_path / ".bmt-gym-files.json"}
    analyze(FIRST, **ASSUMED).save(tmp_path)


def test_a_save_that_was_killed_after_its_commit_is_finished_by_the_next(tmp_path):
    study, other = tmp_path / "study", tmp_path / "other"
    analyze(FIRST, **ASSUMED).save(study)
    analyze(pd.concat([FIRST, NEW]), **ASSUMED, next=3).save(other)
    ours = shutil.ignore_patterns(".lock", ".bmt-gym-files.json")
    shutil.copytree(other, study / ".saved", ignore=ours)
    with pytest.raises(ValueError, match="are gone"):
        analyze(FIRST, **ASSUMED).save(study)
    for name in "analysis.csv", "analysis.html", "next-1.csv":
        assert (study / name).read_bytes() == (other / name).read_bytes()


def test_saves_at_once_take_turns(tmp_path):
    results = [analyze(FIRST, **ASSUMED, next=size) for size in range(1, 7)]
    threads = [threading.Thread(target=result.save, args=[tmp_path]) for result in results]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert sorted(len(pd.read_csv(plan)) for plan in tmp_path.glob("next-*")) == [*range(1, 7)]
    results[0].save(tmp_path)


@pytest.mark.parametrize("name", STUDIES)
def test_a_folder_of_version_0_2_goes_on(tmp_path, name):
    folder = shutil.copytree(Path(__file__).parents[1] / "released" / name, tmp_path / name)
    table, then, options = STUDIES[name]
    assert refusal(folder, table[2:], **options)
    if "block" in options:
        assert "has grown" in refusal(folder, table.replace({"plate": {2: 1}}), **options)
    for rows in table[:then], table:
        analyze(rows, **options).save(folder)
    assert f"bmt-gym 0.2.0 and {bmt_gym.__version__}" in (folder / "analysis.html").read_text(
        "utf-8"
    )


def test_units_and_censoring_cannot_be_undone(tmp_path):
    table = pd.concat(
        [FIRST[:24].assign(well=[f"{'AB'[n % 2]}{n // 2 + 1}" for n in range(24)])] * 3
    )
    table["value"] = plates(3, 3)["value"].to_numpy()
    marked = table.assign(
        value=np.where(table["arm"] == "c0", "<", "") + table["value"].astype(str)
    )
    analyze(marked, **ASSUMED).save(tmp_path)
    assert "in a unit that" in refusal(tmp_path, marked.drop(columns="well"), **ASSUMED)
    assert "were censored" in refusal(tmp_path, table, **ASSUMED)


def test_dates_may_be_spelt_anew_and_running_totals_restated(tmp_path):
    days = totals(*DAYS)
    for rows in days[:4], days.assign(day=days["day"].map("1/{}/2026".format)):
        analyze(rows, **TOTALS, block="day").save(tmp_path / "periods")
    sums = days.assign(**days.groupby("arm")[["s", "n"]].cumsum())
    restated = totals((2, "old", 1830, 20_001), (2, "x", 1833, 20_001))
    for rows in sums[:4], pd.concat([sums[:4], restated]):
        analyze(rows, **TOTALS, running="day").save(tmp_path / "running")


def test_the_loop_on_shuffled_plates_needs_no_column_of_plates(tmp_path):
    rng, table = np.random.default_rng(0), FIRST[:24].assign(value=np.nan, well=None)
    for _ in range(8):
        result = analyze(table, **ASSUMED, next=24, layout=96, well="well")
        plan = pd.read_csv(result.save(tmp_path)[-1])
        table = pd.concat([table, plan.assign(value=rng.normal(size=len(plan)))])
    assert not any("one unit" in note for note in result.notes)


def test_by_ranks_units_may_be_called_nested_later(tmp_path, rng):
    table = pd.DataFrame({"arm": ["old", "new"] * 9, "mouse": range(18), "y": rng.random(18)})
    options = {"value": "y", "control": "old", "ranks": True, "unit": "mouse"}
    analyze(table, **options).save(tmp_path)
    assert analyze(table, nested_units=True, **options).save(tmp_path)
