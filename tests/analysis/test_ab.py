"""`analyze --control` with no pairs."""

import contextlib
import json
import shlex
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from bmt_gym import ImplausibleAssumptionsError, analyze, online_rule
from bmt_gym.cli import app

TOTALS = {"control": "old", "successes": "clicks", "trials": "users", "epsilon": 0}
ROWS = {"control": "old", "value": "y", "bounds": (0, 1), "epsilon": 0}
SPREAD = {"control": "old", "value": "y", "sigma": 1, "epsilon": 0.01}


def totals(*rows, extra=()):
    return pd.DataFrame(rows, columns=["arm", "clicks", "users", *extra])


def users(**values):
    return pd.concat(pd.DataFrame({"arm": arm, "y": y}) for arm, y in values.items())


SHOP = totals(("old", 3000, 30_000), ("big", 1300, 10_000), ("same", 700, 7000), ("bad", 300, 5000))


def test_totals_give_each_variants_lift_and_bounds():
    result = analyze(SHOP, **TOTALS)
    table = result.table.set_index("arm")
    assert result.discoveries == ["big"]
    assert table["lift"].to_dict() == pytest.approx({"big": 0.3, "same": 0, "bad": -0.4})
    assert 0.01 < table["lower"]["big"] < 0.03 < table["upper"]["big"] < 0.05
    for step, found in ((-1e-4, ["big"]), (5e-4, [])):
        margin = table["lower"]["big"] + step
        one_side = analyze(SHOP, **TOTALS, threshold=margin, rule="e-bh", fdr=0.025)
        assert one_side.discoveries == found


def test_directions_and_margins():
    assert analyze(SHOP, **TOTALS, direction="below").discoveries == ["bad"]
    assert not analyze(SHOP, **TOTALS, direction="below", threshold=-0.04).discoveries
    for margin, found in (0.01, ["bad"]), (0.04, []), (-0.02, ["bad", "same"]):
        assert analyze(SHOP, **TOTALS, direction="below", margin=margin).discoveries == found
    assert analyze(SHOP, **TOTALS, margin=-0.02).discoveries == ["big", "same"]
    assert analyze(SHOP, **TOTALS, threshold=-0.02).discoveries == ["big", "same"]
    both = analyze(SHOP, **TOTALS, direction="both").table.query("discovery")
    assert dict(zip(both["arm"], both["direction"], strict=True)) == {
        "big": "above",
        "bad": "below",
    }


def test_rows_in_any_order_agree_with_their_totals():
    rows = users(**{arm: np.arange(n) < hits for arm, hits, n in SHOP.to_numpy()})
    found = analyze(rows.sample(frac=1, random_state=0), **ROWS).log_e_values
    assert found == pytest.approx(analyze(SHOP, **TOTALS).log_e_values)


def test_a_control_near_zero_gives_no_lift():
    assert np.isnan(analyze(users(old=[-1, 1.01] * 50, new=[0, 1.0] * 50), **SPREAD).lifts).all()


def test_huge_totals():
    table = totals(("old", 10**12, 10**13), ("new", 1001 * 10**9, 10**13), ("same", 10**12, 10**13))
    assert analyze(table, **TOTALS).discoveries == ["new"]


def test_outliers_neither_hide_nor_forge_an_effect():
    rng = np.random.default_rng(0)
    old, same, new = rng.normal([[50], [50], [50.8]], 1, (3, 3000))
    old[:25], same[:25], new[:25] = -1e6, 1e6, -1e6
    result = analyze(users(old=old, same=same, new=new), **SPREAD)
    assert result.discoveries == ["new"]
    assert result.estimates == pytest.approx([0.8, 0], abs=0.1)
    assert result.lower[0] < 0.8 < result.upper[0]
    with pytest.raises(ImplausibleAssumptionsError, match="contradict"):
        analyze(users(old=5 * old, new=new), **SPREAD)


@pytest.mark.parametrize(("direction", "sign"), [("above", 1), ("below", -1)])
def test_a_censored_reading_is_taken_at_its_worst_on_either_side(direction, sign):
    def log_e(old, new):
        table = users(old=[0.0] * 50 + [old] * 3, new=[2.0 * sign] * 50 + [new] * 3)
        return analyze(table, **SPREAD | {"epsilon": 0.05}, direction=direction).log_e_values[0]

    up, down = (">0", "<0")[::sign]
    assert log_e(up, down) == pytest.approx(log_e(sign * 1e9, -sign * 1e9), abs=0.2)
    assert log_e(down, up) == pytest.approx(log_e(0.0, 0.0), abs=0.2)


def test_a_users_visits_count_once():
    rng = np.random.default_rng(0)
    once = users(old=rng.random(400) < 0.2, new=rng.random(400) < 0.4).assign(user=range(800))
    visits = pd.concat([once] * 8)
    with pytest.raises(ImplausibleAssumptionsError, match="--unit user"):
        analyze(visits, **ROWS)
    alone = analyze(once, **ROWS).log_e_values
    assert analyze(visits, **ROWS, unit="user").log_e_values == pytest.approx(alone)
    in_both = visits.assign(user=visits["user"] % 400)
    assert analyze(in_both, **ROWS, unit="user").log_e_values < alone / 2


def test_a_busy_user_counts_once_in_the_estimate():
    once = users(old=np.arange(500) % 5 == 0, new=np.arange(500) % 2 == 1).assign(user=range(1000))
    result = analyze(pd.concat([once, once.iloc[[500] * 3000]]), **ROWS, unit="user")
    assert result.estimates == pytest.approx([0.3])


@pytest.mark.parametrize("options", [{}, {"unit": "gel"}])
def test_forgotten_pairs_forge_no_discovery(options):
    rng, options = np.random.default_rng(0), SPREAD | {"threshold": 0} | options
    rows = [
        (arm, rng.normal(1.8 * (gel >= 120), 0.4), gel)
        for gel in range(180)
        for arm in ["old", "steady", *["late"] * (gel >= 120)]
    ]
    table = pd.DataFrame(rows, columns=["arm", "y", "gel"])
    assert analyze(table, **SPREAD, ignore="gel", independent=True).discoveries == ["late"]
    for part in (table, table.query("arm != 'steady'")):
        with pytest.raises(ImplausibleAssumptionsError, match="--pair gel"):
            analyze(part, **options)
    assert not analyze(table, **options, pair="gel").discoveries
    balanced = table.query("arm != 'late'")
    assert "--pair gel" in analyze(balanced, **options).notes[0]
    with pytest.raises(ImplausibleAssumptionsError, match=r"(?s)contradict.*--pair gel"):
        analyze(balanced.assign(y=10 * balanced["y"]), **options)


@pytest.mark.parametrize(("column", "labels"), [("round", [1, 2]), ("site", ["uk", "us"])])
def test_totals_whose_split_and_rate_both_differ_are_refused(column, labels):
    rows = [("old", 100, 10_000), ("new", 10, 1000), ("old", 200, 1000), ("new", 2000, 10_000)]
    table = totals(*rows).assign(**{column: np.repeat(labels, 2)})
    with pytest.raises(ImplausibleAssumptionsError, match=f"--experiment {column}"):
        analyze(table, **TOTALS)
    assert not analyze(table, **TOTALS, experiment=column).discoveries


def daily(rng, rates, old_users, new_users):
    days = pd.date_range("2024-03-01", periods=len(rates)).strftime("%Y-%m-%d")
    rows = [
        (arm, rng.binomial(n, rate), n, day)
        for arm, sizes in (("old", old_users), ("new", new_users))
        for n, rate, day in zip(sizes, rates, days, strict=True)
    ]
    return totals(*rows, extra=["when"])


def test_arms_that_take_turns_by_the_day_share_each_days_error():
    rng, turns = np.random.default_rng(0), 10_000 * (np.arange(20) % 2)
    table = daily(rng, rng.uniform(0.05, 0.15, 20), turns, 10_000 - turns)
    with pytest.raises(ImplausibleAssumptionsError, match="--unit when"):
        analyze(table, **TOTALS)
    assert not analyze(table, **TOTALS, unit="when").discoveries


def test_a_misspelt_control_is_pointed_out():
    with pytest.raises(ImplausibleAssumptionsError, match="'old' and 'OLD'"):
        analyze(pd.concat([SHOP, totals(("OLD", 1, 9))]), **TOTALS)


def test_timestamps_show_a_drift_too_and_a_country_is_no_shared_error():
    rng, times = np.random.default_rng(0), np.linspace(0, 1, 20_000)
    table = pd.DataFrame(
        {
            "arm": np.where(rng.random(times.size) < times, "new", "old"),
            "y": rng.random(times.size) < 0.1 + 0.2 * times,
            "seen": pd.Timestamp("2024-03-01") + pd.to_timedelta(times * 9, unit="D"),
        }
    )
    with pytest.raises(ImplausibleAssumptionsError, match="changes with 'seen'"):
        analyze(table, **ROWS)
    table = table[["y"]].assign(arm=rng.choice(["old", "new"], times.size), country=times // 0.3)
    assert not analyze(table, **ROWS).discoveries


def test_the_next_traffic_goes_to_open_variants_and_the_control(tmp_path):
    more = totals(*((name, 10, 100) for name in "xyz"))
    result = analyze(pd.concat([SHOP, more]), **TOTALS, next=600)
    assert pd.Series(result.next).value_counts().to_dict() == {
        "old": 200,
        **dict.fromkeys(["same", "x", "y", "z"], 100),
    }
    assert [path.name for path in result.save(tmp_path)][-1] == "next-1.csv"
    plan = pd.read_csv(tmp_path / "next-1.csv")
    assert plan[["arm", "users"]].to_numpy().tolist() == [*map(list, Counter(result.next).items())]
    assert plan["clicks"].isna().all()


def invoke(command):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False).stdout


def test_the_command_line(tmp_path):
    SHOP.to_csv(tmp_path / "shop.csv", index=False)
    command = (
        f"analyze {tmp_path}/shop.csv --control old --successes clicks --out-of users --epsilon 0"
    )
    assert "+30.0%" in invoke(f"{command} --next 10")
    assert json.loads(invoke(f"{command} --json"))["arms"][0]["lift"] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 1}, "margin"),
        ({"threshold": -0.1, "direction": "both"}, "distance"),
        ({"epsilon": None}, "--epsilon"),
        ({"layout": 96}, "takes no --layout"),
        ({"control": None, "margin": 0.1}, "--margin goes with --control"),
        ({"threshold": 0.01, "direction": "below"}, "--margin 0.01 .* --margin -0.01"),
        ({"pair": ["a", "b"]}, "pair takes one column"),
        ({"epsilom": 0}, "did you mean 'epsilon'"),
        ({"experiment": "arm", "rule": "lord-3"}, "lond or bonferroni"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        analyze(SHOP, **TOTALS | options)


def history(rows, **options):
    return analyze(totals(*rows, extra=["test"]), **TOTALS, experiment="test", **options)


def log(chunks, **options):
    """Each chunk is a period of one test: a variant's clicks, and the control's."""
    rows = [
        (arm, hits, 1000, test, period)
        for period, (test, variant, *clicks) in enumerate(chunks)
        for arm, hits in zip([variant, "old"], clicks, strict=True)
    ]
    options |= {"experiment": "test", "block": "period", "allow_ties": True}
    return analyze(totals(*rows, extra=["test", "period"]), **TOTALS, **options)


def test_finished_experiments_get_the_online_rules_levels():
    clicks = [200, 100, 200, 200, 90, 200]
    rows = [
        (arm, hits, 1000, f"t{test}")
        for test, new in enumerate(clicks)
        for arm, hits in (("old", 100), ("new", new))
    ]
    for name in ("lond", "bonferroni"):
        result, rule = history(rows, rule=name), online_rule(name, 0.05)
        assert result.discoveries == ["t0: new", "t2: new", "t3: new", "t5: new"]
        for level, found in zip(result.levels, result.rejected, strict=True):
            assert level == pytest.approx(rule.level)
            rule.record(bool(found))
    assert history(rows, rule="e-bh").levels is None


CLICKS = st.sampled_from([0, 100, 300, 900])
CHUNK = st.tuples(st.sampled_from("abcd"), st.sampled_from(["new", "new", "other"]), CLICKS, CLICKS)


@settings(max_examples=60)
@given(st.lists(CHUNK, min_size=1, max_size=14), st.lists(CHUNK, min_size=1, max_size=8))
def test_appended_rows_never_change_a_level(chunks, appended):
    before, after = log(chunks), log(chunks + appended)
    levels = dict(zip(after.experiments, after.levels, strict=True))
    assert [levels[name] for name in before.experiments] == before.levels.tolist()


def test_a_discovery_that_raised_a_later_level_stays_one():
    chunks = [("a", "new", 200, 100), ("b", "new", 100, 100)]
    result = log([*chunks, ("a", "new", 0, 300)])
    assert result.discoveries == ["a: new"]
    assert result.log_e_values[0] == log(chunks).log_e_values[0]


def test_a_history_that_is_sorted_by_its_results_is_refused():
    clicks = np.random.default_rng(0).binomial(9000, 0.1, (40, 2))
    for order, is_sorted in (np.arange(40), False), (np.argsort(-np.diff(clicks)[:, 0]), True):
        rows = [
            (arm, n, 9000, t)
            for t in order
            for arm, n in zip(["old", "new"], clicks[t], strict=True)
        ]
        assert history(rows, rule="e-bh").names
        with pytest.raises(ValueError, match="sorted") if is_sorted else contextlib.nullcontext():
            history(rows)


def test_an_experiment_with_no_control_is_pointed_out():
    result = history([("old", 100, 1000, "a"), ("new", 200, 1000, "a"), ("new", 1, 10, "b")])
    assert "'b: old'" in result.notes[0]


def test_few_null_histories_have_a_discovery():
    rng, false = np.random.default_rng(0), 0
    for _ in range(20):
        tests = np.sort(rng.integers(10, size=150)) + rng.integers(3, size=150)
        clicks = rng.binomial(1000, rng.uniform(0.2, 0.4, 150), (2, 150))
        false += bool(
            log(list(zip(tests, ["new"] * 150, *clicks, strict=True)), fdr=0.2).discoveries
        )
    assert false <= 4
