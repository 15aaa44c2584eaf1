"""Features and groups guide a plan, and leave the discoveries alone."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bmt_gym import analyze
from bmt_gym.cli import app

ASSUMED = {"value": "y", "threshold": 0, "sigma": 1, "epsilon": 0}


@pytest.fixture
def table():
    """Effects lie where f1 is high, in one family. The last 100 arms are not yet measured."""
    rng = np.random.default_rng(0)
    arms = pd.DataFrame(rng.normal(size=(300, 3)), columns=["f0", "f1", "f2"])
    arms["arm"], arms["family"] = [f"a{n}" for n in range(300)], np.ceil(arms.f1).map("x{}".format)
    rows = arms.loc[np.append(np.repeat(range(200), 8), range(200, 300))].reset_index(drop=True)
    rows["y"] = np.where(rows.index < 1600, rng.normal(2.0 * (rows.f1 > 1)), np.nan)
    return rows


@pytest.mark.parametrize("side", [{"feature": "f0..f2"}, {"feature": "f?"}, {"group": ["family"]}])
@pytest.mark.parametrize("remaining", [None, 60])
def test_the_plan_goes_to_promising_arms_and_the_discoveries_stay(table, side, remaining):
    options = ASSUMED | {"next": 20, "remaining": remaining}
    plain, guided = analyze(table, **options), analyze(table, **options, **side)
    assert guided.discoveries == plain.discoveries
    assert (guided.log_e_values == plain.log_e_values).all()
    real = set(table.arm[table.f1 > 1])
    plain_hits, hits = (sum(row.arm in real for row in each.planned) for each in (plain, guided))
    assert hits >= max(14, plain_hits + 4)


def test_the_command_takes_them_and_one_row_of_an_arm_is_enough(table, tmp_path):
    table.loc[table.arm.duplicated(), ["f1", "family"]] = None
    table.to_csv(tmp_path / "t.csv", index=False)
    options = "--value y --threshold 0 --sigma 1 --epsilon 0 --next 20 --feature f1 --group family"
    result = CliRunner().invoke(
        app, ["analyze", str(tmp_path / "t.csv"), *options.split(), "--json"]
    )
    expected = analyze(table, **ASSUMED, next=20, feature="f1", group="family")
    assert json.loads(result.stdout)["next"] == expected.next


def test_what_cannot_guide_a_plan_is_refused(table):
    with pytest.raises(ValueError, match="'y' is in use already"):
        analyze(table, **ASSUMED, feature="y", next=5)
    with pytest.raises(ValueError, match="--group guides the plan of a test against a threshold"):
        analyze(table, value="y", control="a0", ranks=True, group="family")
    table.loc[table.arm == "a7", "f2"] = np.nan
    with pytest.raises(ValueError, match="arm 'a7' is missing its value in column 'f2'"):
        analyze(table, **ASSUMED, feature="f?", next=5)
