"""`analyze(final=True)`, and a last round that a folder records."""

import html

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bmt_gym import analyze

CLICKS = {"successes": "clicks", "trials": "users", "epsilon": 0}
RATES = {"threshold": 0.3, "independent": True, **CLICKS}
RANKS = {"value": "value", "control": "control", "block": "plate", "ranks": True}


def clicks(rng, rates, users):
    names = [f"arm-{arm:03}" for arm in range(len(rates))]
    return pd.DataFrame({"arm": names, "users": users, "clicks": rng.binomial(users, rates)})


def plates(rng, effects, count, controls, digits=9):
    names = [f"arm-{arm:03}" for arm in range(len(effects))] + ["control"] * controls
    values = rng.normal(np.append(effects, np.zeros(controls)), size=(count, len(names)))
    columns = {"arm": names * count, "plate": np.repeat(range(1, count + 1), len(names))}
    return pd.DataFrame(columns | {"value": values.round(digits).ravel()})


def assert_holds(proportions, level):
    assert np.mean(proportions) <= level + 3 * stats.sem(proportions)


def false_share(result, is_null):
    return (result.rejected & is_null).sum() / max(result.rejected.sum(), 1)


@pytest.mark.parametrize("nulls", [12, 6])
@pytest.mark.parametrize("design", ["rates", "tiny control", "three controls", "heavy ties"])
def test_the_fdr_holds_where_it_is_tight(rng, design, nulls):
    """Benjamini-Hochberg's bound is the level times the share of nulls."""
    is_null, shares = np.arange(12) < nulls, []
    for _ in range(200):
        if design == "rates":
            table, terms = clicks(rng, np.where(is_null, 0.3, 0.4), 2000), RATES
        elif design == "tiny control":
            table = clicks(rng, [*np.where(is_null, 0.3, 0.9), 0.3], [3000] * 12 + [15])
            terms = CLICKS | {"control": "arm-012"}
        else:
            table = plates(rng, 3.0 * ~is_null, 8, 3, 0 if design == "heavy ties" else 9)
            terms = RANKS | {"allow_ties": True}
        result = analyze(table, final=True, fdr=0.3, **terms)
        assert result.rule == "ep-bh"
        shares.append(false_share(result, is_null))
    assert_holds(shares, 0.3 * nulls / 12)


def test_it_keeps_more_than_half_of_what_a_level_allows(rng):
    tables = (clicks(rng, np.full(12, 0.3), 2000) for _ in range(150))
    results = (analyze(table, final=True, fdr=0.3, **RATES) for table in tables)
    assert np.mean([result.rejected.any() for result in results]) > 0.15


def measured(rng, plan, rates):
    sizes = pd.Series(plan.next).value_counts().reindex(sorted(plan.names), fill_value=0)
    return clicks(rng, rates, sizes.to_numpy()).query("users > 0")


@pytest.fixture
def study(rng, tmp_path):
    """A first round, and the results of the final one that was planned after it."""
    rates = np.where(np.arange(40) < 5, 0.45, 0.3)
    first = clicks(rng, rates, 40)
    plan = analyze(first, next=1600, final=True, **RATES)
    plan.save(tmp_path)
    return first, measured(rng, plan, rates), plan


@pytest.mark.parametrize("in_place", [False, True])
def test_only_the_declared_rows_are_the_last_round(study, tmp_path, in_place):
    first, last, plan = study
    table = pd.concat([last, first]).sample(frac=1, random_state=0)
    table = table.groupby("arm", as_index=False).sum() if in_place else table
    result = analyze(table, folder=tmp_path, **RATES)
    tails = pd.Series(stats.binom.sf(last.clicks - 1, last.users, 0.3), last.arm)
    earlier = pd.Series(np.exp(plan.log_e_values), plan.names)
    expected = (tails.reindex(earlier.index, fill_value=1) / earlier).clip(upper=1)
    assert result.p_values == pytest.approx(expected[result.names])
    assert (result.rejected == (stats.false_discovery_control(result.p_values) <= 0.05)).all()


def test_after_its_last_round_a_folder_repeats_its_answer_and_takes_no_more(study, tmp_path):
    table = pd.concat(study[:2])
    with pytest.raises(ValueError, match="give analyze its folder="):
        analyze(table, **RATES).save(tmp_path)
    (result := analyze(table, folder=tmp_path, **RATES)).save(tmp_path)
    again = analyze(table, folder=tmp_path, next=1600, final=True, **RATES)
    again.save(tmp_path)
    assert (again.discoveries, again.next) == (result.discoveries, [])
    page = html.unescape((tmp_path / "analysis.html").read_text())
    assert "declared final" in page
    assert f"folder={tmp_path.name!r})" in page
    assert not (tmp_path / "analysis.png").exists()  # it showed the earlier round
    with pytest.raises(ValueError, match=r"takes no more measurements.*new study"):
        analyze(pd.concat([table, table[:1].assign(users=7, clicks=1)]), folder=tmp_path, **RATES)


def test_part_of_a_last_round_is_not_read_by_accident(study, tmp_path):
    first, last, _ = study
    assert analyze(first, folder=tmp_path, **RATES).p_values is None
    analyze(first, **RATES).save(tmp_path)  # the plan still stands
    table = pd.concat([first, last[1:]])
    with pytest.raises(ValueError, match="not as planned"):
        analyze(table, folder=tmp_path, **RATES)
    assert analyze(table, folder=tmp_path, final=True, **RATES).rule == "ep-bh"


def test_running_totals_cannot_hold_a_last_round(study, tmp_path):
    table = pd.concat([study[0].assign(day=1), study[1].assign(day=2)], ignore_index=True)
    table[["users", "clicks"]] = table.groupby("arm")[["users", "clicks"]].cumsum()
    with pytest.raises(ValueError, match="may restate the earlier rounds"):
        analyze(table, running="day", folder=tmp_path, **RATES)


def test_the_last_look_is_not_spent_on_a_plan_that_is_far_too_short(rng):
    terms = {"value": "value", "threshold": 0, "quantile": 0.5, "epsilon": 0}
    with pytest.raises(ValueError, match="larger --repeats"):
        analyze(plates(rng, np.zeros(12), 3, 0), next=96, final=True, **terms)


def test_a_last_look_cannot_be_declared_after_a_look(rng, tmp_path):
    analyze(table := clicks(rng, np.full(5, 0.3), 90), **RATES).save(tmp_path)
    with pytest.raises(ValueError, match="too late"):
        analyze(table, final=True, **RATES).save(tmp_path)
    with pytest.raises(ValueError, match="too late"):
        analyze(table, final=True, folder=tmp_path, **RATES)


def test_an_ab_test_ends_with_fishers_test_of_its_new_period(rng, tmp_path):
    terms, rates = CLICKS | {"control": "arm-000"}, [0.1, 0.1, 0.12]
    plan = analyze(first := clicks(rng, rates, 2000), next=9000, final=True, **terms)
    plan.save(tmp_path)
    sizes = pd.Series(plan.next).value_counts().sort_index().to_numpy()
    last = clicks(rng, rates, sizes)
    table = pd.concat([first.assign(period=1), last.assign(period=2)])
    with pytest.raises(ValueError, match="'arm-000' has 0 measurements"):
        analyze(table.iloc[[0, 1, 2, 4, 5]], block="period", folder=tmp_path, **terms)
    with pytest.raises(ValueError, match="--control was arm-000"):
        analyze(table, block="period", folder=tmp_path, **terms | {"control": "arm-001"})
    result = analyze(table, block="period", folder=tmp_path, **terms)
    alone = analyze(last, final=True, **terms).p_values
    assert result.p_values == pytest.approx((alone / np.exp(plan.log_e_values)).clip(max=1))


@pytest.mark.parametrize("planned", [False, True])
def test_fishers_test_never_takes_a_control_from_another_period(rng, tmp_path, planned):
    terms = CLICKS | {"control": "arm-000", "folder": tmp_path}
    table = clicks(rng, [0.1, 0.1, 0.2], 5000).assign(period=[1, 1, 2])
    if planned:
        first = clicks(rng, [0.1] * 3, 900)
        analyze(first, next=15_000, final=True, **terms).save(tmp_path)
        table = pd.concat([first.assign(period=1), table])
    result = analyze(table, block="period", final=True, independent=planned, **terms)
    assert (result.discoveries, result.p_values) == ([], None)
    assert "single period" in " ".join(result.notes)


def test_fishers_test_is_right_up_to_its_limit():
    def result(n):
        table = pd.DataFrame({"arm": ["a", "b"], "users": n, "clicks": [n // 2, n // 2 + 10**5]})
        return analyze(table, final=True, control="a", **CLICKS)

    assert result(10**10).p_values == pytest.approx([stats.norm.sf(2**0.5)], rel=1e-3)
    assert result(10**14).p_values is None


def test_a_last_round_keeps_what_was_found_in_both_directions(tmp_path):
    terms = CLICKS | {"control": "old", "direction": "both", "folder": tmp_path}
    first = pd.DataFrame({"arm": ["old", "up", "down", "flat"], "users": 10_000, "period": 1})
    for gap in range(200, 400, 2):  # until each is found only with the other's help
        first["clicks"] = [5000, 5000 + gap, 5000 - gap, 5000]
        plan = analyze(first, block="period", rule="e-bh", next=9000, final=True, **terms)
        if plan.discoveries:
            break
    plan.save(tmp_path)
    last = pd.read_csv(tmp_path / "next-1.csv").assign(clicks=lambda rows: rows.users // 2)
    assert set(last.arm) == {"old", "flat"}
    result = analyze(pd.concat([first, last]), block="period", rule="e-bh", **terms)
    assert (result.rule, result.discoveries) == ("ep-bh", ["down", "up"])
    assert result.directions.tolist() == plan.directions.tolist()


@pytest.mark.parametrize("added", [{"unit": "at"}, {"well": "at"}, {"block": ["plate", "reader"]}])
def test_evidence_from_before_a_new_declaration_is_not_carried_over(rng, tmp_path, added):
    first = plates(rng, np.linspace(0, 1, 30), 2, 12).assign(at=rng.permutation(84))
    first = pd.concat([first, first.assign(value=first.value + rng.normal(size=84))])  # read twice
    plan = analyze(first.drop(columns="at"), next=96, repeats=3, final=True, **RANKS)
    plan.save(tmp_path)
    last = pd.DataFrame(plan.planned).rename(columns={"block": "plate"})
    last = last.assign(value=rng.normal(size=len(last)), at=100 + rng.permutation(len(last)))
    table = pd.concat([first, last]).assign(reader="x")
    table = table.drop(columns="at") if "block" in added else table
    result = analyze(table, folder=tmp_path, **RANKS | added)
    pd.testing.assert_frame_equal(result.table, analyze(table, **RANKS | added).table)
    assert "planned with other" in " ".join(result.notes)


def test_a_table_with_no_values_does_not_use_up_the_last_look(rng, tmp_path):
    terms = CLICKS | {"control": "arm-000", "block": "period", "folder": tmp_path}
    table = pd.concat([clicks(rng, [0.1, 0.1], 900).assign(period=day) for day in (1, 2)])
    analyze(table[:2].assign(users=np.nan, clicks=np.nan), final=True, **terms).save(tmp_path)
    result = analyze(table, next=1000, **terms)
    assert (result.p_values, len(result.next)) == (None, 1000)


def test_a_factor_for_dependence_may_take_a_p_value_past_1(rng, tmp_path):
    """Cutting it back would spend an arm's share of the level twice."""

    def pairs(numbers, wins):
        signs = {"control": 0 * numbers, "a": np.where(numbers < wins, 1, -1), "b": 0 * numbers - 1}
        rows = pd.DataFrame(signs, pd.Index(numbers, name="pair")) * rng.uniform(
            1, 2, (numbers.size, 3)
        )
        return rows.melt(var_name="arm", ignore_index=False).reset_index()

    terms = {"value": "value", "control": "control", "pair": "pair", "folder": tmp_path}
    terms |= {"threshold": 0, "quantile": 0.5, "epsilon": 0, "allow_ties": True}
    plan = analyze(first := pairs(np.arange(6), 6), next=8, repeats=9, final=True, **terms)
    plan.save(tmp_path)
    earlier = np.exp(plan.log_e_values[0])
    result = analyze(pd.concat([first, pairs(np.arange(6, 9), 0)]), final=True, **terms)
    assert plan.discoveries == []
    assert result.p_values[0] == pytest.approx(1.5 / earlier)


def test_a_planned_row_has_a_reading_in_each_column(rng, tmp_path):
    def rows(arms):
        return pd.DataFrame(rng.normal(size=(len(arms), 2)), columns=["u", "v"]).assign(arm=arms)

    terms = {"value": ["u", "v"], "threshold": 0, "quantile": 0.5, "epsilon": 0}
    terms |= {"independent": True, "folder": tmp_path}
    (plan := analyze(first := rows(list("abcd")), next=4, final=True, **terms)).save(tmp_path)
    assert analyze(pd.concat([first, rows(plan.next)]), **terms).rule == "ep-bh"


def test_a_screen_ends_with_the_ranks_of_its_new_plates(rng, tmp_path):
    first = plates(rng, np.linspace(0, 2, 30), 2, 12)
    plan = analyze(first, next=192, repeats=3, final=True, **RANKS)
    plan.save(tmp_path)
    last = pd.DataFrame(plan.planned).rename(columns={"block": "plate"})
    last["value"] = rng.normal(last.arm != "control")
    result = analyze(pd.concat([first, last]), folder=tmp_path, **RANKS)
    listed = pd.concat([last, pd.DataFrame({"arm": plan.names})])
    alone = analyze(listed, final=True, **RANKS).table.set_index("arm").p_value[plan.names]
    expected = (alone / np.exp(plan.log_e_values)).clip(upper=1).to_numpy()
    is_cut = alone.to_numpy() == 1  # as printed; the factor for dependence may take it higher
    assert result.p_values[~is_cut] == pytest.approx(expected[~is_cut])
    assert (result.p_values[is_cut] >= expected[is_cut] - 1e-9).all()
    assert is_cut.sum() < 15


@pytest.mark.parametrize(
    ("terms", "reason"),
    [
        ({"threshold": 0, "sigma": 1}, "a mean has no exact test"),
        ({"threshold": 0, "bounds": (-9, 9)}, "--successes"),
        ({"threshold": 0, "quantile": 0.5, "unit": "plate"}, "unit may share an error"),
        ({"threshold": 0, "quantile": 0.5, "rule": "e-holm"}, "another rule"),
    ],
)
def test_with_no_proof_it_gives_the_usual_answer_and_says_why(rng, terms, reason):
    table, terms = plates(rng, [0, 1, 2], 40, 0), terms | {"value": "value", "epsilon": 0}
    result = analyze(table, final=True, **terms)
    pd.testing.assert_frame_equal(result.table, analyze(table, **terms).table)
    assert reason in " ".join(result.notes)


def test_many_arms_with_repeats_against_one_control_get_the_usual_answer(rng):
    table = plates(rng, np.linspace(0, 3, 40), 4, 30).drop(columns="plate")
    terms = {"value": "value", "control": "control", "ranks": True}
    result = analyze(table, final=True, **terms)
    assert result.discoveries == analyze(table, **terms).discoveries != []
    assert "several values in one block" in " ".join(result.notes)


def test_the_real_tables(real_data):
    screen = {"value": "cells", "control": "DMSO", "block": "plate", "fixed_layout": True}
    result = analyze(real_data / "lincs.csv", ranks=True, final=True, direction="below", **screen)
    assert len(result.discoveries) >= 880
    timings = {"arm": "build", "value": "ns_per_op", "control": "base", "experiment": "benchmark"}
    file = real_data / "timings-2020.csv.gz"
    assert len(analyze(file, ranks=True, final=True, direction="both", **timings).discoveries) >= 56


def test_a_final_plan_fills_its_plates_with_arms_that_have_little_evidence(rng):
    table = plates(rng, np.zeros(84), 1, 12)
    result = analyze(table, next=384, layout=96, repeats=4, final=True, **RANKS)
    assert (len(result.next), len(set(result.next))) == (384, 85)


def test_an_arm_that_passes_on_both_sides_is_claimed_on_the_stronger(tmp_path):
    options = CLICKS | {"control": "old", "block": "period", "direction": "both"}
    table = pd.DataFrame({"arm": ["old", *"abcd"], "period": 1, "users": 1000})
    table["clicks"] = 500, 580, 510, 511, 512
    analyze(table, final=True, next=60_000, **options).save(tmp_path)
    last = table.assign(period=2, users=[20_000] + [10_000] * 4)
    last["clicks"] = 10_000, 4500, 5500, 5500, 5500
    result = analyze(pd.concat([table, last]), folder=tmp_path, **options)
    assert result.directions.tolist() == ["below", "above", "above", "above"]


def test_a_tie_in_single_precision_stays_a_tie_beside_rows_in_double(rng):
    options = {"value": "value", "threshold": 0.1, "quantile": 0.5, "epsilon": 0}
    old = pd.DataFrame({"arm": "a", "value": rng.choice(np.float32([0, 0.1, 0.1, 0.1, 0.2]), 200)})
    table = pd.concat([old, pd.DataFrame({"arm": ["b"], "value": 0.3})])
    assert analyze(table, **options).log_e_values[0] == analyze(old, **options).log_e_values[0] < 0
