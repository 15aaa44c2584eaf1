import numpy as np
import pandas as pd
import pytest

from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions, ImplausibleAssumptionsError, analyze
from tests.analysis.plates import (
    ASSUMED,
    CASES,
    guides,
    is_refused,
    loop,
    rates,
    two_stages,
    with_ordinary_columns,
)


@pytest.mark.parametrize("case", CASES)
def test_the_documented_loop_needs_nothing_declared(case):
    rng = np.random.default_rng(0)
    runs = [loop(rng, case, columns=with_ordinary_columns) for _ in range(6)]
    fdr, tpr = np.mean([rates(result) for result, _ in runs], axis=0)
    assert fdr <= 0.05
    assert tpr >= 0.9
    assert not any(table.duplicated(["arm", "plate"]).any() for _, table in runs)


def test_units_hold_the_fdr_where_multiplying_their_rows_loses_it():
    rng = np.random.default_rng(0)
    tables = [guides(rng, repeats=12, shared=0.9) for _ in range(40)]
    with_units, multiplied = (
        np.mean([bool(analyze(table, **ASSUMED, **option).discoveries) for table in tables])
        for option in ({"unit": "guide"}, {"ignore": "guide"})
    )
    assert with_units <= 0.05
    assert multiplied > 0.5


def test_a_unit_counts_as_the_agent_counts_one():
    table = guides(np.random.default_rng(1), genes=5, repeats=3).sample(frac=0.8, random_state=0)
    agent = EBHAgent(Uniform(), 5, Assumptions(threshold=0, sigma=1, epsilon=0.05))
    for _, rows in table.groupby("guide"):
        agent.tell(rows["arm"].to_numpy(), rows["value"].to_numpy(), unit=True)
    result = analyze(table, unit="guide", next=5, **ASSUMED)
    assert result.log_e_values == pytest.approx(agent.log_e_values)
    assert analyze(table[::-1], unit="guide", next=5, **ASSUMED).table.equals(result.table)
    doubled = analyze(pd.concat([table, table]), unit="guide", **ASSUMED)
    assert doubled.log_e_values == pytest.approx(result.log_e_values)


def test_rows_linked_through_any_unit_column_are_one_unit():
    table = pd.DataFrame({"arm": "a", "value": [2, 3, 1, 2], "x": list("ppqr"), "y": list("sttu")})
    linked = analyze(table, unit=["x", "y"], **ASSUMED)
    expected = analyze(table.assign(z=[0, 0, 0, 1]), unit="z", **ASSUMED)
    assert linked.log_e_values == pytest.approx(expected.log_e_values)
    with pytest.raises(ValueError, match=r"row 2: the cell in column 'x' is empty"):
        analyze(table.assign(x=["p", None, "q", "r"]), unit="x", **ASSUMED)


def plates_with_repeats(rng, order, plates=6, shared=0.5):
    plate, rep, arm = np.indices((plates, 3, 96)).reshape(3, -1)
    values = np.linspace(-1, 1, plates)[rng.permutation(plates)][plate] * 1.4 * shared**0.5
    values += rng.normal(0, (1 - shared) ** 0.5, arm.size)
    table = pd.DataFrame({"arm": arm, "plate": plate, "rep": rep, "value": values})
    return table.sort_values(order).drop(columns="rep")


@pytest.mark.parametrize(
    ("make", "column"),
    [
        (guides, "guide"),
        (lambda rng: guides(rng, 300, 4, 2, 0.5), "guide"),
        (lambda rng: guides(rng, 2, 500, 3, 0.5), "guide"),
        (lambda rng: guides(rng, shared=1).eval("guide = guide + 4 * arm"), "guide"),
        (lambda rng: guides(rng).eval("value = 1 * (value > 0)"), "guide"),
        (lambda rng: plates_with_repeats(rng, ["plate", "arm"]), "plate"),
        (lambda rng: plates_with_repeats(rng, ["plate", "rep"]), "plate"),
        (lambda rng: plates_with_repeats(rng, ["arm", "rep"], shared=0.25), "plate"),
        (lambda rng: plates_with_repeats(rng, ["plate", "rep"], 3, 0.99), "plate"),
    ],
)
def test_a_shared_error_is_refused_with_its_column_and_the_fix(make, column):
    rng = np.random.default_rng(0)
    for table in (make(rng) for _ in range(5)):
        with pytest.raises(ImplausibleAssumptionsError, match=f"--unit {column} "):
            analyze(table, **ASSUMED)
        assert not is_refused(table, unit=column)


def test_too_fine_a_unit_is_refused_too():
    table = guides(np.random.default_rng(0), repeats=8).eval("half = 2 * guide + rep % 2")
    with pytest.raises(ImplausibleAssumptionsError, match="--unit guide"):
        analyze(table, unit="half", **ASSUMED)


def test_the_values_of_one_row_can_share_an_error():
    table = guides(np.random.default_rng(0), repeats=3)
    wide = table.pivot(index=["arm", "guide"], columns="rep", values="value").reset_index()
    options, expected = ASSUMED | {"value": [0, 1, 2]}, analyze(table, unit="guide", **ASSUMED)
    for declared in {}, {"unit": "guide"}:
        assert analyze(wide, **options, **declared).log_e_values == pytest.approx(
            expected.log_e_values
        )
    with pytest.raises(ImplausibleAssumptionsError, match="--unit guide"):
        analyze(wide, **options, independent=True)
    with pytest.raises(ImplausibleAssumptionsError, match="of one row move together"):
        analyze(wide.drop(columns="guide"), **options, independent=True)


def test_luck_that_was_measured_again_is_not_a_shared_error():
    rng = np.random.default_rng(0)
    assert not any(is_refused(with_ordinary_columns(two_stages(rng))) for _ in range(10))


def test_counts_with_a_row_number_are_not_a_shared_error():
    ratings = pd.DataFrame({"arm": np.arange(60) // 3, "value": np.arange(60) % 3, "n": 50})
    assert not is_refused(ratings.assign(row=np.arange(60)), count="n")


def test_a_plan_gives_an_arm_one_row_unless_repeats_are_allowed():
    table = pd.DataFrame({"arm": list("abcd"), "value": [2.5, 0, 0, np.nan]})
    once = analyze(table, next=10, **ASSUMED)
    assert sorted(once.next) == list("abcd")
    assert "4 of the 10 rows" in once.notes[-1]
    thrice = analyze(table, next=10, repeats=3, **ASSUMED)
    assert (len(thrice.next), thrice.next.count("a")) == (10, 3)
    assert "--unit" in thrice.notes[-1]


def test_a_real_screens_replicates_are_not_independent(real_data):
    options = {"arm": "gene", "value": ["rep1", "rep2", "rep3"], "direction": "below"}
    options |= {"threshold": 0, "sigma": 1, "epsilon": 0, "exclude": "control"}
    with pytest.raises(ImplausibleAssumptionsError, match="--row-units"):
        analyze(real_data / "hap1.csv", independent=True, **options)
    result = analyze(real_data / "hap1.csv", **options)
    kinds = pd.read_csv(real_data / "hap1-reference.csv", index_col="gene")["kind"]
    assert set(kinds[kinds.index.isin(result.discoveries)]) == {"essential"}


@pytest.mark.parametrize("assumed", [{"sigma": 1}, {"quantile": 0.5}])
def test_pairs_that_share_a_controls_unit_are_one_unit(rng, assumed):
    options = {"control": "blank", "pair": "day", "margin": 0, "epsilon": 0, **assumed}
    days = np.arange(60)
    drug = pd.DataFrame({"arm": "drug", "day": days, "animal": 100 + days})
    table = pd.concat([drug, drug.assign(arm="blank", animal=days % 3)])
    table["value"] = rng.normal(np.repeat([1.0, 0.0], 60), 0.1)
    result = analyze(table, value="value", unit="animal", **options)
    expected = analyze(table.eval("animal = day % 3"), value="value", unit="animal", **options)
    assert result.log_e_values == pytest.approx(expected.log_e_values)
    assert not result.discoveries
    table["animal"] = np.arange(120)
    assert analyze(table, value="value", unit="animal", **options).discoveries
