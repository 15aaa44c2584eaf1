import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bmt_gym import analyze
from bmt_gym.cli.analysis_text import document, report
from tests.analysis.coverage import (
    ASSUMED,
    all_reported,
    as_table,
    missed,
    missed_at_the_worst_stop,
    pushed,
    truths,
    two_points,
)

PROMISED = {"threshold": 0, "sigma": 1, "epsilon": 0}
MEANS = {"value": "value", **PROMISED}
ONE_FORM = {name: promise for name, promise in ASSUMED.items() if name != "sigma and bounds"}


@pytest.mark.parametrize("promise", ONE_FORM.values(), ids=ONE_FORM)
@pytest.mark.parametrize("more", [{}, {"unit": "day", "epsilon": 0.02, "peeking": False}])
def test_each_end_is_where_the_test_reaches_twice_the_adjusted_bar(rng, promise, more):
    values = rng.beta([[9], [8], [1], [1], [1]], 3, (5, 600)) * ("bounds" in promise or 3)
    prior = np.repeat([3, 0.5, 0.5, 0.5, 0.5], 600)
    table = as_table(values, day=rng.permutation(3000) % 400, prior=prior)
    options = {"value": "value", "epsilon": 0, "weights": "prior", **promise, **more}
    result = analyze(table, threshold=np.mean(values), **options)
    assert result.discoveries == ["0", "1"]
    assert np.isnan([result.lower[2:], result.upper[2:]]).all()
    for arm, weight in enumerate([3, 0.5]):
        bar = np.log(2 * 5 / (0.05 * 2 * weight))
        for end, side, out in (result.lower, "above", -1e-9), (result.upper, "below", 1e-9):
            log_e = analyze(table, threshold=end[arm] + out, direction=side, **options).log_e_values
            assert bar <= log_e[arm] <= bar + (0.6 if "quantile" in promise else 0.11)


@pytest.mark.parametrize("promise", ASSUMED.values(), ids=ASSUMED)
@pytest.mark.parametrize("outlier", [-1000, 1000])
def test_intervals_hold_under_a_peeking_attack_and_not_past_the_assumption(rng, promise, outlier):
    clean = (
        rng.normal(0.5, 0.5, (200, 400)) if "quantile" in promise else rng.random((200, 400)) < 0.5
    )
    outlier = np.clip(outlier, *promise.get("bounds", (-np.inf, np.inf)))

    def share(rate):
        table = as_table(pushed(rng, clean.astype(float), rate, outlier))
        result = all_reported(table, threshold=0.1, epsilon=0.05, fdr=0.2, **promise)
        assert np.median(result.upper - result.lower) < 3
        return missed(result, np.full(200, 0.5))

    assert share(0.05) <= 0.2
    if "sigma" not in promise:  # with one, the table is refused
        assert share(0.2) > 0.5


@pytest.mark.parametrize("promise", ASSUMED.values(), ids=ASSUMED)
def test_they_hold_at_the_worst_stop_with_little_to_spare(rng, promise):
    assert 0.05 < missed_at_the_worst_stop(rng, promise, 0.5, 0, 0, (300, 300), fdr=0.3) <= 0.3


def test_selection_is_allowed_for(rng):
    """The winners among equal arms are all lucky, and the usual intervals miss for most of them."""

    def best_five(e_values, fdr):
        return e_values >= np.sort(e_values)[-5]

    shares, usual = [], []
    for _ in range(10):
        values = 0.01 + rng.normal(size=(1000, 30))
        result = analyze(as_table(values), **MEANS, rule=best_five, fdr=0.2)
        shares.append(missed(result, np.full(1000, 0.01)))
        alone = all_reported(as_table(values[result.rejected]), **PROMISED, fdr=0.2)
        usual.append(missed(alone, np.full(5, 0.01)))
    assert np.mean(shares) <= 0.2 < np.mean(usual)


def test_rows_that_share_an_error_count_once(rng):
    values = 1 + np.repeat(two_points(rng, (300, 12), 0.5), 8, axis=1)
    table = as_table(values, day=np.arange(values.size) // 8)
    by_unit, once = all_reported(table, unit="day", **PROMISED), as_table(values[:, ::8])
    assert by_unit.upper == pytest.approx(all_reported(once, **PROMISED).upper, rel=0.02)
    assert missed(by_unit, np.ones(300)) <= 0.05


@pytest.mark.parametrize("effect", [0.8, 50])
@pytest.mark.parametrize("sub_gaussian", [False, True])
def test_they_are_at_most_1_7_times_as_wide_as_t_intervals(rng, effect, sub_gaussian):
    values = rng.normal(effect * (np.arange(500) < 50)[:, None], 1, (500, 100))
    result = analyze(as_table(values), **MEANS, sub_gaussian=sub_gaussian)
    found = result.rejected
    usual = 2 * stats.t.isf(0.05 * found.mean() / 2, 99) * values[found].std(axis=1, ddof=1) / 10
    assert np.mean((result.upper - result.lower)[found] / usual) <= 1.7


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from(list(ASSUMED)), st.sampled_from(["above", "below"]))
def test_no_discovery_of_e_bh_has_a_null_in_its_interval(seed, promise, direction):
    rng = np.random.default_rng(seed)
    table = as_table(rng.beta(*rng.uniform(0.1, 1, (2, 40, 1)), (40, rng.integers(20, 200))))
    table["prior"] = rng.random(40)[table["arm"]]
    options = {"threshold": 0.5, "epsilon": 0, "direction": direction, **ASSUMED[promise]}
    result = analyze(table, value="value", rule="e-bh", weights="prior", **options)
    found = result.table.query("discovery")
    assert set(found["direction"]) <= {direction}
    assert (found["lower"] >= 0.5 if direction == "above" else found["upper"] <= 0.5).all()
    assert ((found["lower"] <= found["estimate"]) & (found["estimate"] <= found["upper"])).all()
    assert "rule out" not in result.interval_note


def test_a_discovery_on_less_evidence_keeps_the_threshold_and_says_so(rng):
    result = analyze(as_table(rng.normal(0.5, 1, (200, 40))), **MEANS)
    is_short = result.rejected & (result.log_e_values < np.log(20 / result.rejected.mean()))
    assert is_short.any()
    assert np.array_equal(result.lower < 0, is_short)
    assert np.all(result.lower[is_short] > -0.2)
    assert f"{is_short.sum()} cannot rule out the threshold" in result.interval_note


@pytest.mark.parametrize("promise", [{"sigma": 1}, {"quantile": 0.5}])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_censored_reading_widens_the_end_that_it_could_move(rng, promise, sign):
    values = rng.normal(5, 1, 200)
    cells = [f"{'<>'[sign > 0]}{4 * sign}" if value > 4 else sign * value for value in values]
    options = {"threshold": 0, "epsilon": 0, "direction": ["below", "above"][sign > 0], **promise}
    result = analyze(as_table(np.array([cells], object)), value="value", **options)
    near, far = sign * np.array([result.lower[0], result.upper[0]])[::sign]
    assert 3 < near <= 4
    assert far > 5
    assert "quantile" not in promise or far == np.inf
    assert json.dumps(document(result), allow_nan=False)


def test_paired_differences_and_counts(rng):
    runs = rng.normal(0, 100, 150) + rng.normal([[0], [2], [0]], 1, (3, 150))
    table = as_table(runs, run=np.tile(np.arange(150), 3))
    for promise in {"sigma": 1}, {"quantile": 0.5}:
        options = {"control": 0, "pair": "run", "threshold": 0, "epsilon": 0, **promise}
        result = analyze(table, value="value", **options)
        assert 1 < result.lower[0] < 2 < result.upper[0] < 3
    totals = pd.DataFrame({"arm": [0, 1, 2], "s": [20, 10**9, 50], "n": [10**4, 10**12, 50]})
    result = analyze(totals, successes="s", trials="n", threshold=1e-4, epsilon=0)
    exact = stats.beta.ppf(0.025, totals["s"], totals["n"] - totals["s"] + 1)  # for one look
    assert np.all((exact / 3 < result.lower) & (result.lower < exact))
    assert result.upper[1] - result.lower[1] < 1e-5  # the least stake
    assert result.upper[2] == 1


def test_variants_that_are_not_found_have_intervals_too(rng):
    rates = np.append(0.1, rng.uniform(0.08, 0.13, 300))
    table = pd.DataFrame({"arm": range(301), "s": rng.binomial(20_000, rates), "n": 20_000})
    result = analyze(table, control=0, successes="s", trials="n", epsilon=0, rule="e-bh")
    true = truths(result, rates - 0.1)
    assert np.all((result.lower < true) & (true < result.upper))
    assert np.array_equal(result.lower >= 0, result.rejected)
    assert result.upper.min() < 0


def test_the_outputs_show_them_or_say_why_not(rng, tmp_path):
    table = as_table(rng.normal([[1000.2], [999], [999]], 0.01, (3, 400)))
    result = analyze(table, **MEANS | {"threshold": 1000, "sigma": 0.01})
    assert f"{result.lower[0]:.4f} to {result.upper[0]:.4f}" in list(report(result))[1]
    assert [arm["lower"] for arm in document(result)["arms"]] == [result.lower[0], None, None]
    assert tmp_path / "forest.png" in result.save(tmp_path)
    assert pd.read_csv(tmp_path / "analysis.csv")["upper"][0] == pytest.approx(result.upper[0])
    ranked = analyze(table, value="value", control=2, ranks=True)
    assert ranked.discoveries == ["0"]
    assert np.isnan(ranked.lower).all()
    assert any(line.startswith("There are no intervals: ranks") for line in report(ranked))


@pytest.mark.parametrize("n_arms", [3, 100])
def test_the_forest_keeps_names_as_text_and_marks_infinite_ends(n_arms):
    names = ["$\\frac{$", "<b>x</b>\n", "_" + "y" * 500, *map(str, range(3, n_arms))]
    table = pd.DataFrame({"arm": names, "value": ">1", "n": 1000 - np.arange(n_arms)})
    table.loc[n_arms] = names[0], "0", 0
    options = {"value": "value", "count": "n", "threshold": 0, "quantile": 0.5, "epsilon": 0}
    figure = analyze(table, **options).forest()
    figure.draw_without_rendering()
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert len(labels) == min(n_arms, 40)
    assert max(map(len, labels)) < 40
    assert r" \$\frac{\$" in labels
    assert "infinite" in figure.get_supxlabel()
