import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bmt_gym import ImplausibleAssumptionsError, analyze
from bmt_gym.cli import app
from tests.analysis import plates

MEDIAN = {"value": "value", "threshold": 0, "epsilon": 0.02, "quantile": 0.5}


def as_table(values):
    arm, plate = np.indices(np.shape(values)).reshape(2, -1)
    return pd.DataFrame({"arm": arm, "plate": plate, "value": np.ravel(values)})


def test_each_direction_tests_the_same_quantile_and_ties_count_against_both():
    steps = np.tile(np.linspace(-1, 1, 41), 10)
    table = as_table([steps, steps - 0.9, steps - 0.1, 0 * steps]).drop(columns="plate")
    for direction, found in ("above", ["0", "2"]), ("below", ["1"]):
        result = analyze(table, **MEDIAN | {"quantile": 0.75}, direction=direction, allow_ties=True)
        assert result.discoveries == found
        assert result.estimates == pytest.approx([0.5, -0.4, 0.4, 0])
        assert f"0.75-quantile {direction} 0" in result.headline


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_of_measurement_changes_only_the_estimates(unit, tmp_path):
    values = np.random.default_rng(0).standard_cauchy((30, 40)) + np.arange(30)[:, None] / 6
    plain, scaled = (
        analyze(as_table(values * each), **MEDIAN | {"threshold": each}, next=8)
        for each in (1, unit)
    )
    assert plain.discoveries
    assert (scaled.next, list(scaled.log_e_values)) == (plain.next, list(plain.log_e_values))
    assert scaled.estimates == pytest.approx(unit * np.median(values, axis=1))
    twice = as_table(np.tile(values, 2) * unit)
    scaled.save(tmp_path)
    with pytest.raises(ValueError, match="copies"):
        analyze(twice, **MEDIAN).save(tmp_path)


def test_a_censored_reading_wins_only_if_all_that_it_could_be_would():
    def log_e(reading, direction="above"):
        return analyze(as_table([[reading] * 9]), **MEDIAN, direction=direction).log_e_values[0]

    assert log_e(">3") == log_e("<-3", "below") == log_e("1") > 0
    assert log_e("<3") == log_e(">-3") == log_e(">0") == log_e(">-3", "below") == log_e("-1") < 0
    assert np.isnan(analyze(as_table([["<3", "<3", "5"]]), **MEDIAN).estimates[0])


def test_pairs_cancel_wild_plates():
    rng = np.random.default_rng(0)
    values = rng.standard_cauchy((6, 80)) + 1e4 * rng.standard_cauchy(80)
    values[1] += 8
    result = analyze(as_table(values), **MEDIAN, control="0", pair="plate")
    assert result.discoveries == ["1"]
    assert result.estimates == pytest.approx(np.median(values[1:] - values[0], axis=1))
    assert "median of differences from 0" in result.headline


ERRORS = {
    "wild plates": lambda rng, shape: (
        rng.standard_cauchy(shape[1])[:, None] * 99 + rng.normal(size=shape)
    ),
    "ties": lambda rng, shape: rng.integers(0, 2, (*shape[:2], 1)) + np.zeros(shape),
    "failed plates": lambda rng, shape: (
        rng.normal(size=shape) + 99 * (rng.random((shape[1], 1)) < 0.02)
    ),
}


def false_alarms(errors, **options):
    rng, shape = np.random.default_rng(0), (2, 12, 30)
    arm, plate, _ = np.indices(shape).reshape(3, -1)
    tables = ({"arm": arm, "plate": plate, "value": errors(rng, shape).ravel()} for _ in range(80))
    return np.mean([bool(analyze(pd.DataFrame(t), **MEDIAN | options).discoveries) for t in tables])


@pytest.mark.parametrize("errors", ERRORS)
def test_units_keep_the_fdr_under_shared_errors(errors):
    assert false_alarms(ERRORS[errors], unit="plate") <= 0.05


def test_without_units_the_same_tables_are_refused_or_lose_it():
    with pytest.raises(ImplausibleAssumptionsError, match="--unit plate"):
        false_alarms(ERRORS["wild plates"])
    assert false_alarms(ERRORS["ties"], ignore="plate") > 0.1


def test_a_unit_counts_once_in_the_estimate():
    table = pd.DataFrame({"arm": 0, "plate": [0] * 9 + [1, 2], "value": [50] * 9 + [1, 2]})
    assert analyze(table, **MEDIAN, unit="plate").estimates[0] == 2


def test_the_loop_finds_the_hits():
    result, _ = plates.loop(
        np.random.default_rng(0),
        "failed plates",
        n_arms=24,
        rounds=30,
        size=12,
        quantile=0.5,
        sigma=None,
    )
    assert plates.rates(result) == (0, 1)


def test_assumptions_that_would_go_unused_are_refused():
    with pytest.raises(ValueError, match="leave out --sigma"):
        analyze(as_table([[1]]), **MEDIAN, sigma=1)


def test_commands(tmp_path):
    def run(*words):
        result = CliRunner().invoke(app, [*map(str, words), "--epsilon", "0.01", "--json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    as_table([np.arange(1, 21), -np.arange(20)]).to_csv(file := tmp_path / "a.csv", index=False)
    reading = file, "--value", "value", "--threshold", 0, "--quantile", 0.5
    assert run("analyze", *reading)["discoveries"] == ["0"]
    assert (
        run("compare", *reading, "--budget", 99, "--method", "adaptive", "--trials", 5)[0]["tpr"]
        == 1
    )
    assert run("plan", "--quantile", 0.5, "--effect", 0.3)["smallest_effect"] == pytest.approx(0.02)
    light, heavy = (
        run("plan", "--sigma", 1, "--effect", 4, *more) for more in (["--sub-gaussian"], [])
    )
    assert light["smallest_effect"] < heavy["smallest_effect"]


def in_pairs(control, arm):
    rows = [(name, run, value) for run in range(40) for name, value in (("c", control), ("a", arm))]
    return pd.DataFrame(rows, columns=["arm", "run", "value"])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("sign", "direction"), [(1, "above"), (-1, "below")])
def test_rounding_does_not_lift_a_tie_over_the_threshold(dtype, sign, direction):
    options = MEDIAN | {"threshold": sign * 0.1, "direction": direction}
    paired = options | {"control": "c", "pair": "run"}
    for extra, found in (0, []), (0.001, ["a"]):
        table = in_pairs(sign * 1.0, sign * (1.1 + extra)).astype({"value": dtype})
        assert analyze(table, **paired).discoveries == found
        table = in_pairs(0.0, sign * (0.1 + extra)).astype({"value": dtype})
        assert analyze(table, **options).discoveries == found


@pytest.mark.parametrize("promise", [{}, {"quantile": None, "sigma": 1}])
@pytest.mark.parametrize("direction", ["above", "below"])
def test_a_difference_that_is_unknown_is_never_evidence(promise, direction):
    options = MEDIAN | promise | {"control": "c", "pair": "run", "direction": direction}
    for control in ("-inf", "inf"):
        for arm in (control, "failed"):
            assert analyze(in_pairs(control, arm), **options).log_e_values[0] < 0
