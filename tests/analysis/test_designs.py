"""What every design does alike."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from bmt_gym import ImplausibleAssumptionsError, analyze
from bmt_gym.cli import app

MEANS = {"value": "y", "sigma": 1, "epsilon": 0.01}
DESIGNS = {
    "means": MEANS | {"threshold": 0},
    "medians": {"value": "y", "threshold": 0, "quantile": 0.5, "epsilon": 0},
    "pairs": MEANS | {"control": "c", "pair": "run", "margin": 0},
    "two samples": MEANS | {"control": "c"},
    "periods": MEANS | {"control": "c", "block": "day"},
    "ranks": {"value": "y", "control": "c", "ranks": True, "block": "day"},
}


@pytest.fixture(params=DESIGNS)
def options(request):
    return DESIGNS[request.param]


def study(seed=0, effects=(3, 0, 0), runs=60):
    """Every arm once in each run, and ten runs a day. Arm a0 is up, unless the effects differ."""
    rng, names = np.random.default_rng(seed), ["c", *(f"a{n}" for n in range(len(effects)))]
    run, arm = np.indices((runs, len(names))).reshape(2, -1)
    values = np.array([0, *effects])[arm] + rng.normal(0, 0.9, arm.size)
    return pd.DataFrame({"arm": np.array(names)[arm], "y": values, "run": run, "day": run // 10})


def with_animals(table, seed=1):
    """Five rows an animal, whose own level is most of their noise."""
    animals = table["arm"] + "-" + (table["run"] // 5).astype(str)
    levels = np.random.default_rng(seed).normal(0, 0.9, len(table))[pd.factorize(animals)[0]]
    return table.assign(animal=animals, y=levels + table["y"] / 3)


def outcome(table, **options):
    try:
        return analyze(table, **options).log_e_values.tolist()
    except ImplausibleAssumptionsError as error:
        return len(re.findall(r"\n\n", str(error)))


def test_it_finds_the_effect_whatever_the_order_of_the_rows(options):
    result = analyze(study(), **options)
    assert result.discoveries == ["a0"]
    assert result.estimates[0] == pytest.approx(3, abs=0.5)
    shuffled = analyze(study().sample(frac=1, random_state=0), **options)
    assert shuffled.log_e_values == pytest.approx(result.log_e_values)


def test_below_mirrors_above_and_both_halves_the_stronger(options):
    table = study(effects=(3, -3, 0))
    above, below, both = (
        analyze(table, **options, direction=d) for d in ("above", "below", "both")
    )
    mirrored = analyze(table.assign(y=-table["y"]), **options, direction="below")
    assert mirrored.log_e_values == pytest.approx(above.log_e_values, abs=0.5)
    assert both.directions[:2].tolist() == ["above", "below"]
    assert both.log_e_values == pytest.approx(
        np.fmax(above.log_e_values, below.log_e_values) - np.log(2)
    )


def test_null_tables_seldom_have_a_discovery(options):
    results = (analyze(study(seed, [0] * 4, 30), **options, fdr=0.2) for seed in range(30))
    assert np.mean([bool(result.discoveries) for result in results]) <= 0.2


@pytest.mark.parametrize("rule", ["closed-e-bh", "lond"])
def test_each_experiment_is_tested_as_if_alone(options, rule):
    tables = {"x": study(1), "z": study(2, (0, 3))}
    both = pd.concat(table.assign(test=name) for name, table in tables.items())
    result = analyze(both, **options, experiment="test", rule=rule)
    alone = np.concatenate([analyze(table, **options).log_e_values for table in tables.values()])
    assert result.log_e_values == pytest.approx(alone)
    assert result.discoveries == ["x: a0", "z: a1"]
    assert set(result.table["experiment"]) == {"x", "z"}


def test_weights_can_tip_the_balance(options):
    table = study(effects=(3, 3, 0))
    table["prior"] = np.where(table["arm"] == "a1", 1e-200, 1)
    assert analyze(table, **options, weights="prior", rule="e-bh").discoveries == ["a0"]


def test_a_failed_reading_can_only_lower_the_evidence(options):
    table = study()
    failed = table.assign(y=table["y"].astype(object).mask(table.index.isin([0, 5]), "failed"))
    result = analyze(failed, **options)
    assert (result.log_e_values <= analyze(table, **options).log_e_values + 0.01).all()
    assert any("Censored or failed" in note for note in result.notes)


def test_the_values_of_a_row_are_one_unit(options):
    table = study()
    twice = analyze(table.assign(z=table["y"]), **options | {"value": ["y", "z"]})
    assert twice.log_e_values == pytest.approx(analyze(table, **options).log_e_values, abs=0.5)


FAULTS = {
    "animals": (lambda: with_animals(study()), "--unit animal"),
    "case": (lambda: study().replace({"arm": {"a2": "A 1"}}), "--distinct-names"),
    "copies": (
        lambda: pd.concat([study(), study().eval("run = run + 60\nday = day + 6")]),
        "copies",
    ),
    "totals": (lambda: study().replace({"arm": {"a2": "Total"}}), "--exclude Total"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(options, fault):
    make, words = FAULTS[fault]
    with pytest.raises(ImplausibleAssumptionsError, match=words):
        analyze(make(), **options)


def test_one_error_lists_every_finding_and_its_first_choices_work(options, tmp_path):
    table = (
        with_animals(study())
        .replace({"arm": {"a2": "A1"}})
        .rename(columns={"animal": "it's a rat"})
    )
    table.to_csv(file := tmp_path / "table.csv", index=False)
    command = [
        "analyze",
        str(file),
        *(f"--{k}" + f"={v}" * (v is not True) for k, v in options.items()),
    ]
    error = CliRunner().invoke(app, command).exception
    choices = re.findall(r"^\d\. .*\n    (--.*?)   ", str(error), re.MULTILINE)
    assert {"--distinct-names", shlex.join(["--unit", "it's a rat"])} <= set(choices)
    assert CliRunner().invoke(app, command + shlex.split(" ".join(choices))).exit_code == 0


EXTRAS = {
    "ordinary": lambda table: table.assign(extra=table["run"] % 3),
    "shared error": lambda table: with_animals(table).rename(columns={"animal": "extra"}),
    "wells": lambda table: table.assign(
        extra=table["arm"].map(lambda arm: f"B{hash(arm[-1] == 'c') + len(arm)}")
    ),
    "drift": lambda table: table.query("arm != 'a1' or run > 40").eval(
        "y = y + (run > 40)\nextra = day"
    ),
}
NAMES = st.sampled_from(["date", "well", "Plate", "row", "round", "日付", "", "Total"]) | st.text()


@settings(max_examples=120)
@given(st.sampled_from(list(DESIGNS)), st.sampled_from(list(EXTRAS)), NAMES)
def test_renaming_an_unused_column_changes_nothing(design, extra, name):
    table, options = EXTRAS[extra](study()), DESIGNS[design]
    if name.strip().casefold() not in table:
        assert outcome(table.rename(columns={"extra": name}), **options) == outcome(
            table, **options
        )


def with_ordinary_columns(rng, table):
    size, arms = len(table), pd.factorize(table["arm"])[0]
    return table.assign(
        date=pd.Timestamp("2026-03-01") + pd.to_timedelta(table["day"], unit="D"),
        seen=1.7e9 + 600 * table["run"] + rng.integers(600, size=size),
        operator=np.array(["Ann", "Bo"])[table["day"] % 2],
        country=rng.choice(["de", "fr", "jp", "us"], size, p=[0.1, 0.1, 0.2, 0.6]),
        device=rng.choice(["phone", "desk"], size),
        number=np.arange(size),
        family=arms % 2,
    )


def test_ordinary_columns_change_nothing(options):
    for seed in range(10):
        table = with_ordinary_columns(np.random.default_rng(seed), study(seed, runs=120))
        assert outcome(table, **options) == outcome(study(seed, runs=120), **options)


def test_a_saved_plan_can_be_filled_in_and_appended(options, tmp_path):
    table, options = (
        study(effects=(0.3, 0, 0), runs=20),
        options | {"block": options.get("block", ())},
    )
    result = analyze(table, **options, next=24)
    object.__setattr__(result, "figures", dict)
    plan = pd.read_csv(result.save(tmp_path)[-1])
    assert plan["arm"].tolist() == result.next
    grown = pd.concat([table, plan.assign(y=np.random.default_rng(0).normal(size=len(plan)))])
    if "period" in plan:
        grown, options = grown.fillna({"period": 1}), options | {"block": "period"}
    again = analyze(grown, **options)
    object.__setattr__(again, "figures", dict)
    assert again.save(tmp_path)
    assert again.counts.sum() > result.counts.sum()
