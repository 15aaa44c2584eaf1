import numpy as np
import pandas as pd
import pytest

from bmt_gym import analyze
from tests.analysis.plates import ASSUMED


def log_e(*cells, **options):
    table = pd.DataFrame({"arm": "a", "value": pd.Series([1.5, 0.5, *cells], dtype=object)})
    return analyze(table, **ASSUMED | options).log_e_values[0]


@pytest.mark.parametrize(
    ("cell", "above", "below"),
    [
        ("<0.5", -1e9, 0.5),
        ("<= -1", -1e9, -1),
        (">2", 2, 1e9),
        ("≥1,5", 1.5, 1e9),
        ("<LOD", -1e9, 1e9),
        ("OVRFLW", -1e9, 1e9),
        ("failed", -1e9, 1e9),
        ("n.d.", -1e9, 1e9),
    ],
)
def test_a_censored_value_is_the_least_favourable_that_it_could_be(cell, above, below):
    assert log_e(cell) == pytest.approx(log_e(above))
    assert log_e(cell, direction="below") == pytest.approx(log_e(below, direction="below"))


def test_bounds_limit_how_unfavourable_it_can_be():
    options = {"sigma": None, "bounds": (0, 3), "threshold": 1, "epsilon": 0}
    assert log_e("<0.5", "failed", **options) == pytest.approx(log_e(0, 0, **options))


@pytest.mark.parametrize("low", ["<0.5", -np.inf])
def test_heavy_censoring_is_accepted_and_forges_nothing(low):
    values = np.random.default_rng(0).normal(size=2000)
    table = pd.DataFrame({"arm": np.arange(2000) // 100, "value": values}).astype(object)
    result = analyze(table.mask((table < 0.5) & [False, True], low), next=4, **ASSUMED)
    assert result.discoveries == []
    assert f"{(values < 0.5).sum():,}" in result.notes[0]
    assert analyze(table[values >= 0.5], **ASSUMED).discoveries  # what blanking them would do


def test_a_censored_control_counts_against_its_arm():
    def paired(control):
        table = pd.DataFrame({"arm": ["c", "a"], "value": [control, "4"], "run": 1})
        return analyze(table, control="c", pair="run", **ASSUMED).log_e_values[0]

    assert paired("<1") == pytest.approx(paired("1"))
    assert paired(">1") == paired("failed") == pytest.approx(paired("1e9"))


@pytest.mark.parametrize(
    "table",
    [
        {"s": [66, 20], "n": [120, 90]},
        {"value": ["55%", "22%"]},
        {"value": [True, False]},
    ],
)
def test_a_threshold_in_percent_is_refused_for_shares(table):
    columns = {"successes": "s", "trials": "n"} if "s" in table else {"value": "value"}
    options = {"threshold": 30, "bounds": (0, 100), "direction": "below", "epsilon": 0.05}
    with pytest.raises(ValueError, match=r"write 0\.3"):
        analyze(pd.DataFrame({"arm": ["a", "b"], **table}), **columns, **options)


def test_many_failed_controls_are_not_taken_for_copies(rng):
    table = pd.DataFrame({"pair": np.repeat(range(20), 3), "arm": list("cab") * 20})
    table["value"] = rng.normal(size=60).astype(str)
    table.loc[(table.arm == "c") & (table.pair < 10), "value"] = "failed"
    terms = {"control": "c", "pair": "pair", "threshold": 0, "quantile": 0.5, "epsilon": 0}
    assert analyze(table, value="value", **terms).counts.tolist() == [20, 20]
