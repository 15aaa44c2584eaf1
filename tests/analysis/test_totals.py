"""Rows of totals: running, by periods, by users, and summaries."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions, ImplausibleAssumptionsError, analyze

RATES = {"successes": "s", "trials": "n", "epsilon": 0}
AB = RATES | {"control": "old"}
USERS = {"control": "old", "value": "y", "bounds": (0, 1), "epsilon": 0}
RAMP = np.linspace(0.05, 0.95, 14)


def refusal(table, **options):
    with pytest.raises(ImplausibleAssumptionsError) as error:
        analyze(table, **options)
    return str(error.value)


def daily(rng, rates=0.1, shares=0.5, lift=0, days=14, users=8000):
    new = rng.binomial(users, shares, days)
    n = np.array([users - new, new])
    s = rng.binomial(n, np.outer([1, 1 + lift], np.broadcast_to(rates, days)))
    arm, day = np.indices(n.shape).reshape(2, -1)
    return pd.DataFrame(
        {"day": day, "arm": np.array(["old", "new"])[arm], "s": s.ravel(), "n": n.ravel()}
    )


def running(table):
    return table.assign(**table.groupby("arm")[["s", "n"]].cumsum())


def by_user(table):
    rows = table.loc[table.index.repeat(table["n"])].reset_index(drop=True)
    rows["y"] = rows.groupby(["day", "arm"]).cumcount() < rows["s"]
    return rows.sample(frac=1, random_state=0).sort_values("day", kind="stable")[
        ["day", "arm", "y"]
    ]


@pytest.mark.parametrize("options", [AB, RATES | {"threshold": 0.1}])
@pytest.mark.parametrize("shape", [running, lambda table: table])
def test_several_rows_of_totals_need_a_declaration(rng, options, shape):
    table = shape(daily(rng))
    message = refusal(table, **options)
    assert "--block day" in message
    assert ("--running day" in message) == (shape is running)
    assert "--row-units" in refusal(table.drop(columns="day"), **options)


@given(st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%a %d %b", "%j"]), st.booleans())
def test_running_totals_count_as_their_last_rows_however_the_dates_are_spelt(form, newest_first):
    table = running(daily(np.random.default_rng(0), lift=0.1))
    table.loc[[5, 27], "s"] += [450, -450]  # one was too high, and the last is restated
    expected = analyze(table.query("day == 13"), **AB)
    table["day"] = pd.to_datetime(table["day"], unit="D", origin="2025-12-25").dt.strftime(form)
    result = analyze(table[:: 1 - 2 * newest_first], **AB, running="day")
    assert result.log_e_values == pytest.approx(expected.log_e_values)


def test_running_tallies_and_segments(rng):
    parts = [daily(rng, lift=0.1).assign(site=site) for site in "ab"]
    table = pd.concat(map(running, parts))
    assert "--running day --block site" in refusal(table, **AB)
    expected = analyze(table.query("day == 13"), **AB, block="site").log_e_values
    assert analyze(table, **AB, running="day", block="site").log_e_values == pytest.approx(expected)
    tallies = pd.concat([table.assign(y=1, n=table["s"]), table.eval("y = 0\nn = n - s")])
    result = analyze(tallies.drop(columns="s"), **USERS, count="n", running="day", block="site")
    assert result.log_e_values == pytest.approx(expected)


def test_running_totals_show_a_ramp_and_can_be_compared_step_by_step(rng):
    table = daily(rng, np.linspace(0.08, 0.12, 14), RAMP)
    assert "--block day" in refusal(running(table), **AB, running="day")
    steps = analyze(running(table), **AB, running="day", block="day")
    assert steps.log_e_values == pytest.approx(analyze(table, **AB, block="day").log_e_values)


@pytest.mark.parametrize("drift", [0.004, 0.04])
def test_a_ramp_forges_no_win_whatever_the_drift(rng, drift):
    pooled = by_periods = undeclared = 0
    for _ in range(40):
        table = daily(rng, 0.1 + drift * RAMP.round(), 0.1 + 0.8 * RAMP.round())
        pooled += len(analyze(table.groupby("arm").sum(), **AB).discoveries)
        by_periods += len(analyze(table, **AB, block="day").discoveries)
        with contextlib.suppress(ImplausibleAssumptionsError):
            undeclared += len(analyze(table, **AB, independent=True).discoveries)
    assert max(by_periods, undeclared) <= 2
    assert pooled == 40 or drift < 0.01


@pytest.mark.parametrize(
    "spelling",
    [
        lambda day: day,
        lambda day: "sprint " + day.map(lambda n: chr(97 + n)),
        lambda day: 1_770_000_000 + 86_400 * day + np.arange(day.size) % 50_000,
        lambda day: (pd.to_datetime(day + np.linspace(0, 0.9, day.size), unit="D")).dt.strftime(
            "%d/%m/%Y %X"
        ),
        None,
    ],
)
def test_rows_of_users_show_a_ramp_in_any_column_or_in_their_order(rng, spelling):
    rows = by_user(daily(rng, np.linspace(0.05, 0.2, 14), RAMP, users=1500))
    assert not analyze(rows, **USERS, block="day").discoveries
    table = rows.drop(columns="day")
    if spelling:
        table = table.assign(x=spelling(rows["day"])).sample(frac=1, random_state=0)
    assert ("with 'x'" if spelling else "from the first rows") in refusal(table, **USERS)


@pytest.mark.parametrize("columns", [[], ["day"]])
def test_a_ramp_forges_no_win_by_ranks_either(rng, columns):
    def is_found():
        rows = by_user(daily(rng, np.linspace(0.05, 0.1, 14), RAMP, users=1500))
        table = rows.drop(columns=[name for name in ["day"] if name not in columns])
        with contextlib.suppress(ImplausibleAssumptionsError):
            return analyze(table, value="y", control="old", ranks=True).discoveries

    assert sum(bool(is_found()) for _ in range(20)) <= 1


def test_rows_that_go_by_arm_within_periods_are_no_ramp(rng):
    sizes = np.tile([18, 12], 4)
    arms, periods = np.repeat(["old", "new"] * 4, sizes), np.repeat(np.arange(8) // 2, sizes)
    for _ in range(20):
        table = pd.DataFrame({"arm": arms, "period": periods, "y": rng.normal(arms == "new")})
        assert analyze(table, control="old", value="y", sigma=1, epsilon=0, block="period").counts


def test_a_drift_alone_and_a_ramp_alone_are_both_fine(rng):
    for _ in range(10):
        for rates, shares in (rng.uniform(0.05, 0.15, 14), 0.3), (0.1, RAMP):
            assert analyze(by_user(daily(rng, rates, shares, users=500)), **USERS).counts


def test_by_periods_an_effect_is_found_and_estimated_despite_a_drift(rng):
    table = daily(rng, np.linspace(0.2, 0.1, 14), RAMP)
    table["s"] += rng.binomial(table["n"] * (table["arm"] == "new"), 0.02)
    result = analyze(table, **AB, block="day")
    assert result.discoveries == ["new"]
    assert result.estimates == pytest.approx([0.02], abs=0.005)
    assert 0 < result.lower[0] < 0.02 < result.upper[0]


@pytest.mark.parametrize(
    "promise", [{"sigma": 1}, {"bounds": (-5, 9)}, {"sigma": 1, "sub_gaussian": True}]
)
def test_by_periods_amounts_may_drift_by_far_more_than_sigma(rng, promise):
    day, wins = np.arange(2800) // 200, 0
    for _ in range(20):
        arms = np.where(rng.random(day.size) < RAMP[day], "new", "old")
        table = pd.DataFrame({"day": day, "arm": arms, "y": rng.normal(day / 3)})
        wins += len(analyze(table, **USERS | {"bounds": None} | promise, block="day").discoveries)
    assert wins <= 1


def test_a_plan_is_a_new_period(rng, tmp_path):
    table = daily(rng, shares=0.2, days=1).drop(columns="day")
    result = analyze(table, **AB, next=20_000)
    plan = pd.read_csv(result.save(tmp_path)[-1])
    assert plan[["n", "period"]].to_numpy().tolist() == [[10_000, 2]] * 2
    assert "--block period" in result.notes[0]
    plan["s"] = rng.binomial(plan["n"], 0.25)
    with pytest.raises(ValueError, match="planned a new split"):
        analyze(pd.concat([table, plan]).groupby("arm")[["s", "n"]].sum(), **AB).save(tmp_path)
    again = analyze(pd.concat([table.assign(period=1), plan]), **AB, block="period", next=100)
    assert not again.discoveries
    assert pd.read_csv(again.save(tmp_path)[-1])["period"].tolist() == [3, 3]


def test_a_plan_for_totals_has_a_row_for_each_arm(tmp_path):
    table = pd.DataFrame({"arm": [*"abc"], "s": [31, 32, 1], "n": 100})
    plan = pd.read_csv(analyze(table, **RATES, threshold=0.3, next=5000).save(tmp_path)[-1])
    assert plan["arm"].is_unique
    assert plan["n"].sum() == 5000


def test_a_users_clicks_count_once(rng):
    views = rng.geometric(0.02, 200)
    table = pd.DataFrame(
        {"arm": ["old", "new"] * 100, "n": views, "s": rng.binomial(views, rng.beta(1, 3, 200))}
    )
    assert "move together" in refusal(table, **AB, independent=True)
    shares = table.assign(y=table["s"] / table["n"])[["arm", "y"]]
    assert analyze(table, **AB, row_units=True).log_e_values == pytest.approx(
        analyze(shares, **USERS).log_e_values
    )


def test_users_who_come_back_until_they_buy_are_refused(rng):
    visits = np.minimum(rng.geometric(0.3, 1000), 8)
    user = np.arange(1000).repeat(visits)
    bought = np.append(np.diff(user) > 0, True) & (visits[user] < 8)
    table = pd.DataFrame(
        {"user": user, "y": bought, "arm": rng.choice(["old", "new"], user.size, p=[0.1, 0.9])}
    )
    assert "give each unit one value" in refusal(table, **USERS, unit="user")
    assert analyze(table.assign(y=rng.permutation(bought)), **USERS, unit="user").counts


@pytest.mark.parametrize("days", [1, 5])
def test_means_are_not_read_as_tallies(rng, days):
    table = daily(rng, days=days).eval("y = s / n")[["arm", "y", "n"]]
    assert "look like means" in refusal(table, **USERS, count="n")
    assert analyze(table, **USERS, count="n", row_units=True).log_e_values < 1


def test_two_metrics_are_not_averaged(rng):
    table = pd.DataFrame(
        {"arm": ["old", "new"] * 500, "a": rng.random(1000) < 0.3, "b": rng.random(1000) < 0.05}
    )
    assert "'a' reads plainly higher than 'b'" in refusal(table, **USERS | {"value": ["a", "b"]})


@pytest.mark.parametrize("name", ["Total", "Gesamt", "合計"])
def test_subtotals_are_named_in_any_language(rng, name):
    table = daily(rng, days=3)
    by_day, by_arm = (
        table.groupby(key, as_index=False)[["s", "n"]].sum() for key in ("day", "arm")
    )
    with_an_arm = pd.concat([table, by_day.assign(arm=name)])
    assert f"The rows of {name!r}" in refusal(with_an_arm, **AB, block="day")
    assert analyze(with_an_arm, **AB, block="day", exclude=name).names == ["new"]
    for label in name, None:
        message = refusal(pd.concat([table, by_arm.assign(day=label)]), **AB)
        assert "such as data row 7, add up other rows" in message


@pytest.mark.parametrize(
    ("labels", "written"),
    [(["q7", "q9"], ["", ""]), (["2026-03-01", "2026-03-02"], ["", ""]), (["1", "2"], ["3", "3"])],
)
def test_a_plan_invents_no_item_or_date(tmp_path, labels, written):
    table = pd.DataFrame(
        {"arm": ["old", "new"] * 2, "y": [0, 1, 1, 1], "item": np.repeat(labels, 2)}
    )
    for name, options in ("pairs", {"pair": "item", "margin": 0}), ("periods", {"block": "item"}):
        result = analyze(table, **USERS, **options, next=2)
        object.__setattr__(result, "figures", dict)
        plan = pd.read_csv(result.save(tmp_path / name)[-1], dtype=str, keep_default_na=False)
        assert plan["item"].tolist() == written


def test_a_rate_column_is_not_offered_as_the_order_of_time(rng):
    table = running(daily(rng)).eval("rate = s / n")
    assert "--running day  " in refusal(table, **AB)
    assert "--running day  " in refusal(table, **AB, block="day")
    assert "--block day  " in refusal(daily(rng).eval("rate = s / n"), **AB)


def test_totals_that_fall_far_are_not_taken_for_a_restatement(rng):
    table = running(daily(rng))
    table.loc[13, "s"] = 0
    with pytest.raises(ValueError, match="data row 14: the totals fall"):
        analyze(table, **AB, running="day")
    with pytest.raises(ValueError, match="--running is for counts"):
        analyze(table.eval("y = s / n"), **USERS, running="day")


def test_a_gain_in_one_segment_does_not_hide_a_greater_loss_in_another():
    table = pd.DataFrame(
        {"site": [*"aabb"], "arm": ["old", "new"] * 2, "s": [1000, 1600, 3000, 2000], "n": 10_000}
    )
    result = analyze(table, **AB, block="site")
    assert not result.discoveries
    assert result.lower[0] < -0.025 < -0.015 < result.upper[0]


def test_animals_that_are_numbered_within_each_arm_are_noticed(rng):
    arm, mouse, _ = np.indices((3, 3, 100)).reshape(3, -1)
    values = rng.normal(0, 0.7, (3, 3))[arm, mouse] + rng.normal(0, 0.7, arm.size)
    table = pd.DataFrame({"arm": arm, "mouse": mouse, "y": values})
    assert "--unit mouse" in refusal(table, value="y", control=0, sigma=1, epsilon=0)


def test_attempts_until_a_success_are_refused_as_one_row_a_user_too(rng):
    attempts = rng.geometric(0.1, 400)
    table = pd.DataFrame({"arm": "a", "s": 1 * (attempts <= 10), "n": attempts.clip(max=10)})
    assert "come back until" in refusal(table, **RATES, threshold=0.12, row_units=True)


@pytest.mark.parametrize("order", [["arm"], ["y"], ["day", "arm"], ["day", "y"]])
def test_a_true_lead_is_not_refused_however_the_rows_are_sorted(rng, order):
    for _ in range(5):
        table = by_user(daily(rng, shares=0.3, lift=0.3, users=600)).sort_values(order)
        assert analyze(table.assign(number=range(len(table))), **USERS).counts


def test_coarse_rows_that_were_pasted_again_are_noticed(rng):
    table = pd.DataFrame({"arm": ["old", "new"] * 60, "y": rng.integers(10, size=120) / 10})
    assert analyze(table, **USERS).counts
    assert "copies" in refusal(pd.concat([table] * 3), **USERS)


@pytest.mark.parametrize("block", [(), "day"])
@pytest.mark.parametrize("newest_first", [False, True])
def test_a_rate_to_date_is_not_read_as_new_measurements(rng, block, newest_first):
    days = daily(rng, days=30).iloc[:: -1 if newest_first else 1]
    totals, options = running(days.sort_values("day")), {"control": "old", "ranks": True}
    to_date = days[["day", "arm"]].assign(y=totals["s"] / totals["n"])
    assert "look cumulative" in refusal(to_date, value="y", block=block, **options)
    own = to_date.assign(y=days["s"] / days["n"])
    assert analyze(own, value="y", block=block, **options).discoveries == []


def test_a_total_to_date_is_not_read_as_new_measurements(rng):
    to_date = running(daily(rng, days=7)).drop(columns="n")
    options = {"value": "s", "control": "old", "ranks": True, "block": "day"}
    assert "look cumulative" in refusal(to_date, **options)
    assert analyze(to_date, **options, independent=True).names == ["new"]


@pytest.mark.parametrize("first", [0, 100])
def test_a_first_outlier_a_drift_or_a_sort_is_not_taken_for_a_running_mean(rng, first):
    table = pd.DataFrame({"arm": ["old", "new"] * 14, "y": rng.normal(size=28)})
    table.loc[0, "y"] += first
    for rows in table, table.assign(y=table["y"] + table.index / 3), table.sort_values("y"):
        assert analyze(rows, value="y", control="old", ranks=True).discoveries == []


@pytest.mark.parametrize("shared", ["a drift", "a noisy start", "a slow start"])
def test_what_all_arms_share_does_not_pass_for_a_rate_to_date(rng, shared):
    for _ in range(10):
        values = rng.normal(size=(20, 6))
        if shared == "a drift":
            values += 10 * rng.normal(size=(20, 1)).cumsum(axis=0)
        elif shared == "a noisy start":
            values[:2] *= 30
        else:
            values[:4] += 100
        table = pd.DataFrame(values, columns=list("abcdef")).rename_axis("day").reset_index()
        table = table.melt("day", var_name="arm", value_name="y")
        assert len(analyze(table, value="y", control="a", ranks=True, block="day").names) == 5


@pytest.mark.parametrize("by", ["day", "week"])
def test_periods_that_each_experiment_counts_for_itself_are_no_segments(rng, by):
    tests = [running(daily(rng)).assign(test=lag) for lag in (0, 3)]
    table = pd.concat([each.assign(date=each["day"] + each["test"]) for each in tests])
    table[by] = table.pop("day") // (7 if by == "week" else 1)
    result = analyze(table, running="date", block=by, experiment="test", **AB)
    assert result.counts.tolist() == [each["n"].iloc[-1] for each in tests]


@pytest.mark.parametrize("arm", ["old", "new"])
def test_a_period_cannot_begin_on_two_dates(rng, arm):
    table = running(daily(rng)).eval("week = day // 7")
    inside, last = (table[(table["arm"] != arm) | (table["day"] != day)] for day in (3, 6))
    assert analyze(inside, running="day", block="week", **AB).counts == table["n"].iloc[-1]
    for gappy, block in (last, "week"), (inside, "day"):
        with pytest.raises(ValueError, match="Add the missing total"):
            analyze(gappy, running="day", block=block, **AB)


def test_a_first_total_that_is_unknown_is_not_taken_for_a_late_start(rng):
    table, options = running(daily(rng)), AB | {"running": "day", "block": "day"}
    is_first = (table["arm"] == "new") & (table["day"] == 0)
    zeros, unknown = (table.assign(**table[["s", "n"]].mask(is_first, x)) for x in (0, np.nan))
    assert analyze(zeros, **options).table.equals(analyze(table[~is_first], **options).table)
    with pytest.raises(ValueError, match="Add the missing total"):
        analyze(unknown, **options)


@pytest.mark.parametrize("way", [1, -1])
def test_a_restatement_is_not_taken_for_growth_in_reverse(way):
    table = pd.DataFrame({"arm": "a", "s": [1300, 1060], "n": [10300, 10060]})
    options = RATES | {"running": "date", "threshold": 0.105}
    result = analyze(table.assign(date=["2026-03-01", "2026-03-02"])[::way], **options)
    assert (result.counts, result.discoveries) == ([10060], [])
    with pytest.raises(ValueError, match="as dates like 2026-03-31"):
        analyze(table.assign(date=["1 March", "2 March"])[::way], **options)


@pytest.mark.parametrize("shares", [[0.1] * 7 + [0.5] * 3, None])
@pytest.mark.parametrize("block", [(), "day"])
def test_regular_users_weigh_the_same_in_every_arm(rng, shares, block):
    """They are moved to the variant by a ramp, or else each visit is assigned anew."""
    days, buckets = [], rng.random(8000)
    for day in range(10):
        users = np.append(np.flatnonzero(rng.random(8000) < 0.7), rng.integers(1e4, 1e12, 6000))
        is_regular, draws = users < 8000, rng.random(users.size)
        if shares:
            draws[is_regular] = buckets[users[is_regular]]
        arms = np.where(draws < (shares[day] if shares else 0.1), "new", "old")
        bought = rng.random(users.size) < np.where(is_regular, 0.8, 0.1)
        visits = {"day": day, "user": users, "arm": arms, "y": bought * 1}
        days.append(pd.DataFrame(visits).sample(frac=1, random_state=day))
    result = analyze(pd.concat(days), unit="user", ignore="user", block=block, **USERS)
    assert not result.discoveries
    assert result.estimates == pytest.approx(0, abs=0.02)


def test_an_online_rule_never_looks_at_part_of_a_tally_or_of_sorted_values(rng):
    tests = rng.choice(4, 40_000, p=[0.7, 0.2, 0.07, 0.03])
    arms, y = rng.choice(["old", "new"], tests.size), rng.integers(2, size=tests.size)
    table = pd.DataFrame({"test": np.sort(tests), "arm": arms, "y": y})
    options = USERS | {"experiment": "test"}
    tally = table.value_counts().sort_index().reset_index()
    first = tally.eval("(arm == 'new') == (y == 1)")
    assert not analyze(
        pd.concat([tally[first], tally[~first]]), count="count", **options
    ).discoveries
    options |= {"control": (), "threshold": 0.5, "rule": "lond"}
    assert not analyze(
        table.sort_values("y", ascending=False, kind="stable"), **options
    ).discoveries


def test_weights_do_not_change_a_historys_rule_unasked():
    table = pd.DataFrame({"test": 1, "arm": ["old", "new"], "s": [100, 200], "n": 1000, "w": 1})
    options = AB | {"experiment": "test", "weights": "w"}
    with pytest.raises(ValueError, match="give --rule closed-e-bh"):
        analyze(table, **options)
    assert analyze(table, rule="closed-e-bh", **options).discoveries == ["1: new"]


def visits(rng, sizes, shares, users):
    """An A/A test in which every visit is assigned anew, and regular users read higher."""
    is_regular = rng.random(users) < 0.5
    user = np.repeat(np.arange(users), np.take(sizes, is_regular * 1))
    arms = rng.choice(["old", "new", "other"][: len(shares)], user.size, p=shares)
    table = pd.DataFrame({"user": user, "arm": arms, "y": rng.beta(1 + 3 * is_regular[user], 2)})
    return table.sample(frac=1, random_state=0)


@pytest.mark.parametrize("unit", ["user", ["session", "user"]])
@pytest.mark.parametrize("sizes", [(1, 3), (8, 16)])
def test_regular_users_forge_no_win_by_ranks(rng, sizes, unit):
    table = visits(rng, sizes, (0.8, 0.2), 1000).assign(session=lambda rows: rows.index)
    assert "compare means" in refusal(table, value="y", control="old", ranks=True, unit=unit)


def test_units_that_are_numbered_alike_in_each_arm_lose_nothing_by_ranks(rng):
    table = pd.DataFrame({"arm": ["old"] * 30 + [*"abcde"] * 6, "y": rng.random(60)})
    options = {"value": "y", "control": "old", "ranks": True, "unit": "mouse"}
    numbered = table.assign(mouse=table.groupby("arm").cumcount())
    assert "--nested-units" in refusal(numbered, distinct_names=True, **options)
    expected = analyze(table.assign(mouse=range(60)), **options).log_e_values
    assert analyze(numbered, nested_units=True, **options).log_e_values == pytest.approx(expected)


@pytest.mark.parametrize("form", ["{}", "2026-03-{} 00:00:00 UTC"])
def test_running_totals_that_grow_slowly_may_come_newest_first(rng, form):
    table = running(daily(rng, days=30)).query("day >= 10")
    newest_first = table.assign(day=table["day"].map(form.format))[::-1]
    assert analyze(newest_first, running="day", **AB).counts == table["n"].iloc[-1]


def test_regular_users_forge_no_win_for_a_rare_third_arm(rng):
    table = visits(rng, (20, 120), (0.49, 0.02, 0.49), 1500)
    result = analyze(table, unit="user", ignore="user", **USERS)
    assert result.estimates == pytest.approx(0, abs=0.03)


def test_regular_users_forge_no_win_in_an_agent(rng):
    agent = EBHAgent(Uniform(), 2, Assumptions(threshold=0, bounds=(0, 1), epsilon=0), control=0)
    for _, own in visits(rng, (1, 8), (0.9, 0.1), 3000).groupby("user"):
        agent.tell((own["arm"] == "new").to_numpy() * 1, own["y"].to_numpy(), unit=True)
    assert not agent.discoveries


def test_plates_that_share_their_weight_among_many_arms_get_advice(rng):
    plates = pd.DataFrame({"arm": ["old", *"abcde"] * 9, "plate": np.arange(54) // 6})
    plates["y"] = rng.random(54)
    whole, gappy = (analyze(each, unit="plate", **USERS).notes for each in (plates, plates[1:]))
    assert "--block in place of --unit" in " ".join(set(gappy) - set(whole))


def test_periods_are_not_added_up_as_segments(rng):
    table = running(daily(rng)).eval("week = day // 7")
    twice = pd.concat([table, table[table["day"] == 7].assign(week=0)]).sort_values("day")
    mixed = pd.concat([table.assign(week=place + table["week"].astype(str)) for place in "xy"])
    for each in twice, mixed:
        with pytest.raises(ValueError, match="do not all end on one 'day'"):
            analyze(each, running="day", block="week", **AB)


def test_a_restatement_of_every_arm_is_not_taken_for_growth_in_reverse():
    table = pd.DataFrame({"day": [1, 1, 2, 2], "arm": ["old", "new"] * 2, "s": 1000, "n": 10_000})
    table.loc[:1, ["s", "n"]] += np.array([[10, 240], [240, 240]])
    with pytest.raises(ValueError, match="as dates like 2026-03-31"):
        analyze(table, running="day", **AB)


def test_times_on_a_twelve_hour_clock_go_by_the_files_order():
    table = pd.DataFrame({"at": ["2026-03-01 09:00 AM", "2026-03-01 05:00 PM"], "arm": "a"})
    result = analyze(table.assign(s=[10, 50], n=[100, 500]), running="at", threshold=0.1, **RATES)
    assert result.counts == 500


def test_ranks_ask_how_a_rows_trials_are_related():
    table = pd.DataFrame({"arm": ["old", "new"], "s": [400, 600], "n": 1000})
    options = {"successes": "s", "trials": "n", "control": "old", "ranks": True}
    assert "--independent" in refusal(table, **options)
    assert analyze(table, independent=True, **options).discoveries
    assert not analyze(table, row_units=True, **options).discoveries


@pytest.mark.parametrize("trials_are", ["independent", "row_units"])
def test_ranks_estimate_a_difference_in_rates(trials_are):
    """The third day has no control, so it says nothing of a difference."""
    arms, days = ["old", "new", "old", "new", "new"], [1, 1, 2, 2, 3]
    table = pd.DataFrame({"arm": arms, "day": days, "s": [10, 25, 30, 35, 90], "n": 100})
    options = {"successes": "s", "trials": "n", "control": "old", "block": "day", trials_are: True}
    assert analyze(table, ranks=True, **options).estimates == pytest.approx([0.1])


def test_ranks_estimate_rates_from_a_column_of_zeros_and_ones():
    table = pd.DataFrame({"arm": ["old", "new"] * 5, "y": [0, 1, 0, 0, 1, 0, 0, 1, 0, 0]})
    assert analyze(table, value="y", control="old", ranks=True).estimates == pytest.approx([0.2])


def test_pooled_controls_cannot_share_a_unit(rng):
    table = pd.DataFrame({"arm": np.repeat(["drug", "saline", "sham"], 6), "y": rng.random(18)})
    options = {"value": "y", "control": ["saline", "sham"], "ranks": True, "unit": "mouse"}
    assert "several controls" in refusal(table.assign(mouse=np.r_[:12, 6:12]), **options)
    assert analyze(table.assign(mouse=range(18)), **options).counts == 6


def test_units_that_are_numbered_alike_in_each_arm_lose_nothing_in_means(rng):
    table = pd.DataFrame({"arm": ["old"] * 60 + [*"abc"] * 40, "y": rng.random(180)})
    numbered = table.assign(mouse=table.groupby("arm").cumcount())
    expected = analyze(table.assign(mouse=range(180)), unit="mouse", **USERS).log_e_values
    result = analyze(numbered, unit="mouse", nested_units=True, **USERS)
    assert result.log_e_values == pytest.approx(expected)
    with pytest.raises(ValueError, match="--nested-units needs --unit"):
        analyze(table, nested_units=True, **USERS)


def test_regular_users_are_noticed_in_a_small_arm_of_a_large_table(rng):
    casual = pd.DataFrame({"user": range(100, 20_100), "arm": "old", "y": rng.random(20_000)})
    regular = pd.DataFrame({"user": np.arange(40) // 2, "arm": ["old", "new"] * 20, "y": 1})
    options = {"value": "y", "control": "old", "ranks": True, "unit": "user"}
    assert "compare means" in refusal(pd.concat([casual, regular]), **options)


def test_orders_that_come_a_day_late_are_refused_by_periods(rng):
    table = daily(rng, 0.3, [0.5] * 7 + [0.02] * 7)
    table["s"] = table.groupby("arm")["s"].shift(fill_value=0)
    with pytest.raises(ValueError, match="on the date of its own trial"):
        analyze(running(table), running="day", block="day", **AB)
    assert analyze(running(table).eval("week = day // 10"), running="day", block="week", **AB).names


def test_an_option_that_settles_two_findings_states_both_conditions(rng):
    options = {"successes": "s", "trials": "n", "control": "old", "ranks": True}
    table = running(daily(rng, users=100))
    both = "--independent   if every trial is independent, and if the traffic really grew so"
    assert both in refusal(table, block="day", **options)
    assert "ranked alone" in refusal(table, running="day", **options)
    assert analyze(table, running="day", independent=True, **options).counts == table["n"].iloc[-1]


def test_running_totals_are_offered_even_if_they_need_mending_first(rng):
    table = running(daily(rng)).drop(index=3)
    message = refusal(table, block="day", **AB)
    assert "--running day  " in message
    assert "Add the missing total" in message


def test_by_periods_the_estimate_weighs_users_as_the_test_does(rng):
    table = visits(rng, (1, 8), (0.9, 0.1), 6000)
    table["day"] = rng.integers(2, size=len(table))
    result = analyze(table, unit="user", ignore="user", block="day", **USERS)
    assert result.estimates == pytest.approx(0, abs=0.02)


def test_every_arm_may_be_restated_on_one_date():
    table = pd.DataFrame({"arm": ["old", *"abc"] * 2, "s": 1000, "n": np.repeat([9010, 9000], 4)})
    table["date"] = np.repeat(["2026-03-01", "2026-03-02"], 4)
    assert analyze(table, running="date", **AB).counts.tolist() == [9000] * 3


def test_zeros_in_one_segment_do_not_excuse_unknown_totals_in_another(rng):
    parts = [running(daily(rng)).assign(site=site) for site in "ab"]
    parts[0].loc[14, ["s", "n"]], parts[1].loc[14, ["s", "n"]] = 0, np.nan
    with pytest.raises(ValueError, match="Add the missing total"):
        analyze(pd.concat(parts), running="day", block=["day", "site"], **AB)


def test_each_unit_may_have_running_totals_of_its_own(rng):
    table = pd.concat(running(daily(rng, days=3)).assign(shop=shop) for shop in range(8))
    expected = analyze(table.query("day == 2"), unit="shop", **AB).log_e_values
    assert analyze(table, running="day", unit="shop", **AB).log_e_values == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"value": "y", "bounds": (0, 1)}, "y"),
        ({"value": ["other", "y"], "bounds": (0, 1)}, "y"),
        (RATES | {"row_units": True}, "y"),
        (RATES | {"row_units": True}, "s"),
    ],
)
def test_an_online_rule_never_looks_at_part_of_a_table_that_is_nearly_sorted(rng, options, key):
    tests, n = rng.choice(4, 8000, p=[0.96, 0.03, 0.008, 0.002]), rng.integers(15, 26, 8000)
    table = pd.DataFrame({"test": tests, "arm": "a", "s": rng.binomial(n, 0.5), "n": n})
    table = table.assign(y=table["s"] / n, other=rng.binomial(n, 0.5) / n)
    table = table.sort_values(key, ascending=False)
    table = pd.concat([table, table.sample(20, random_state=0)])  # appended after the sort
    table = table[["test", "arm", *np.ravel(options.get("value", ["s", "n"]))]]
    terms = {"experiment": "test", "threshold": 0.5, "rule": "lond", "epsilon": 0}
    assert not analyze(table, allow_ties=True, **terms | options).discoveries
