import numpy as np
import pandas as pd
import pytest

from bmt_gym import analyze
from tests.analysis.plates import PROMISES


def plates(seed, count=1):
    values = np.random.default_rng(seed).normal(size=24 * count).round(3)
    return pd.DataFrame({"arm": [f"c{row % 24}" for row in range(24 * count)], "value": values})


FIRST, NEW = plates(0, 2), plates(1)


def save_both(folder, first, second, **options):
    for table in (first, second):
        analyze(table, **options or PROMISES).save(folder)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (FIRST[FIRST["arm"] < "c2"], "12 of its 24 arms are gone"),
        (FIRST[1:], "1 measurement.* gone or changed, such as 0.126 for 'c0'"),
        (pd.concat([FIRST[1:], NEW]), "1 measurement.* gone"),
        (FIRST.assign(value=FIRST["value"].clip(-1)), "gone or changed"),
        (pd.concat([FIRST, FIRST[24:]]), "appended twice"),
        (pd.concat([FIRST, NEW, NEW]).sort_values("value"), "appended twice"),
        (pd.concat([FIRST, FIRST[:24], NEW]), "appended twice"),
        (pd.concat([FIRST, NEW.replace("c3", "late")]), "new, such as 'late'"),
    ],
)
def test_a_file_that_did_not_only_grow_is_stopped(tmp_path, second, message):
    with pytest.raises(ValueError, match=message):
        save_both(tmp_path, FIRST, second)
    assert pd.read_csv(tmp_path / "analysis.csv")["count"].sum() == len(FIRST)


def test_totals_appended_twice_are_stopped_and_totals_updated_are_not(tmp_path):
    ones = np.random.default_rng(0).binomial(900, 0.3, 24)
    first = pd.DataFrame({"arm": np.arange(24), "s": ones, "n": 900})
    options = {"successes": "s", "trials": "n", "threshold": 0.3, "epsilon": 0}
    save_both(tmp_path / "updated", first, first.eval("s = s + 9\nn = n + 30"), **options)
    with pytest.raises(ValueError, match="appended twice"):
        save_both(tmp_path / "twice", first, pd.concat([first, first]), **options)


@pytest.mark.parametrize(
    "second",
    [
        FIRST,
        pd.concat([NEW, FIRST]).sample(frac=1, random_state=0),
        FIRST.assign(value=FIRST["value"] * (1 + 1e-8)),
        pd.concat([FIRST, NEW.assign(value=0.0), NEW.assign(value=0.0)]),
        NEW.assign(arm=NEW["arm"] + " of another study"),
    ],
)
def test_a_file_that_grew_is_accepted(tmp_path, second):
    save_both(tmp_path, FIRST, second)
    assert pd.read_csv(tmp_path / "analysis.csv")["count"].sum() == len(second)


def test_a_users_own_file_is_not_replaced(tmp_path):
    (tmp_path / "analysis.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"analysis\.csv"):
        analyze(FIRST, **PROMISES).save(tmp_path)
    assert (tmp_path / "analysis.csv").read_text() == "mine"
