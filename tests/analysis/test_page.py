"""The report of an analysis says what ran, and nothing that did not."""

import re

import numpy as np
import pandas as pd
import pytest

import bmt_gym
from bmt_gym.analysis.page.methods import WORKS
from bmt_gym.fdr.rules import RULES
from tests.pages.reading import HOSTILE, parse, rows, words_in_figures

MEANS = {"value": "value", "threshold": 0, "sigma": 1, "epsilon": 0.01}
MEDIANS = {"value": "value", "threshold": 0, "quantile": 0.5, "epsilon": 0}
RANKS = {"value": "value", "control": "c", "ranks": True, "block": "run"}
GROUPS = {"value": "value", "control": "c", "sigma": 1, "epsilon": 0}


def table(names=("up", "flat", "c"), runs=40):
    rng, size = np.random.default_rng(0), runs * len(names)
    means = np.tile([4.0] + [0] * (len(names) - 1), runs)
    values = {name: means + rng.normal(size=size) for name in ("value", "again")}
    labels = {"arm": np.tile(names, runs), "run": np.arange(size) // len(names)}
    return pd.DataFrame({**labels, **values})


def page_of(data, **options):
    """With no figures, which are slow to draw."""
    result = bmt_gym.analyze(data, **options)
    object.__setattr__(result, "figures", dict)
    return parse(result.to_html())


def outcome(page, subject):
    (row,) = [row for row in rows(page.find(id="checks")) if subject in row[0]]
    return row[1:]


def test_saving_writes_a_page_in_which_names_stay_text(tmp_path):
    names = [*HOSTILE, "bell\a", "薬"]
    data = table(names).drop(columns=["again", "run"]).assign(value=lambda t: t["value"] % 1 + 4)
    data.to_csv(file := tmp_path / "<i>.csv", index=False)
    paths = bmt_gym.analyze(file, **MEANS).save(tmp_path / "out")
    assert {"analysis.csv", "analysis.png", "analysis.html"} <= {path.name for path in paths}
    page = parse((tmp_path / "out" / "analysis.html").read_text(encoding="utf-8"))
    assert page.h1.text == "Analysis of <i>.csv"
    assert str(tmp_path) not in page.text
    header, *hits = rows(page.find(id="discoveries"))
    assert header == ["arm", "count", "estimate", "interval", "e-value"]
    assert {row[0] for row in hits} == {*HOSTILE, "bell\\x07", "薬"}
    assert len(figures := words_in_figures(page)) == 2
    assert all({HOSTILE[0], HOSTILE[2], "薬"} <= set(words) for words in figures)


def test_the_page_stays_small_with_many_arms():
    arms = np.arange(20_000)
    data = pd.DataFrame({"arm": arms.astype(str), "value": (arms < 5000) * (100.0 + arms)})
    html = bmt_gym.analyze(
        pd.concat([data] * 4), **MEANS | {"epsilon": 0}, next=5000, allow_ties=True
    ).to_html()
    assert len(html.encode()) < 700_000
    assert "Rows 21 to 2,000, of 5,000" in html
    assert "The 10 strongest of the 15,000 not found" in html


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        (
            MEANS,
            ["mean of its values is above 0", "deviation of at most 1", "at most 0.01", "e-BY"],
            ["rank"],
        ),
        (
            MEANS | {"epsilon": 0, "sub_gaussian": True},
            ["sub-Gaussian", "no measurement"],
            ["Huber"],
        ),
        (MEANS | {"moment": 1.5, "peeking": False}, ["order 1.5", "regardless"], ["deviation"]),
        (MEANS | {"direction": "below", "threshold": -9}, ["is below −9"], ["e-BY"]),
        (MEANS | {"value": ["value", "again"]}, ["within one row counted once"], []),
        (
            MEANS | {"value": ["value", "again"], "independent": True},
            ["“again”) counted as ind"],
            [],
        ),
        (MEANS | {"unit": "run"}, ["one “run” counted once"], []),
        (MEANS | {"control": "c", "pair": "run"}, ["control “c”", "80 differences"], ["joint"]),
        (MEANS | {"direction": "both"}, ["is above or below 0", "wrong side"], []),
        (MEDIANS, ["median of its values is above 0", "side of the threshold"], ["deviation"]),
        (MEDIANS | {"quantile": 0.25}, ["0.25-quantile"], ["median"]),
        (RANKS, ["ranks above", "same “run”, or reads lower"], ["Huber", "e-BY", "corrupted"]),
        (RANKS | {"direction": "both"}, ["above or below", "wrong side"], ["reads lower"]),
        (RANKS | {"value": ["value", "again"]}, ["ranked as one"], []),
        (
            RANKS | {"value": ["value", "again"], "independent": True},
            ["counted as independent"],
            ["as one"],
        ),
        (GROUPS, ["2 arms", "no pairing", "drifts", "jointly"], ["experiments", "period"]),
        (GROUPS | {"block": "run"}, ["at least one period (“run”)"], ["drifts"]),
        (GROUPS | {"direction": "both", "threshold": 0.5}, ["above 0.5 or below −0.5"], []),
        (MEANS | {"rule": "e-bh"}, ["the e-BH procedure"], ["closed", "Goeman"]),
        (MEANS | {"rule": "e-holm"}, ["any false discovery", "Hartog"], ["discovery rate at"]),
        (MEANS | {"rule": lambda e, fdr: e > 1}, ["our own rule", "no claim"], ["e-BH", "holds"]),
    ],
)
def test_the_methods_are_those_that_ran(options, said, unsaid):
    data = table() if "again" in options["value"] else table().drop(columns="again")
    methods = page_of(data, **options).find(id="methods")
    assert [words for words in said if words not in methods.p.text] == []
    assert [words for words in unsaid if words in methods.text] == []
    cited = re.findall(r"(?:\(|; |after )([A-Z][A-Za-z,. ]+ \d{4})", methods.p.text)
    assert {item.text for item in methods.find_all("li")} == {WORKS[work] for work in cited}


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_of_ours_is_described(rule):
    assert "our own rule" not in page_of(table(), **MEANS, rule=rule).text


@pytest.mark.parametrize(
    ("rule", "said"), [(None, "e-LOND"), ("bonferroni", "online Bonferroni"), ("e-bh", "e-BY")]
)
def test_a_history_names_its_rule(rule, said):
    data = pd.DataFrame({"test": [1, 1, 2, 2], "arm": ["c", "v"] * 2, "won": [100, 300, 100, 90]})
    options = {"successes": "won", "trials": "n", "control": "c", "epsilon": 0, "rule": rule}
    page = page_of(data.assign(n=1000), experiment="test", **options)
    assert "2 arms in 2 experiments" in page.text
    assert said in page.find(id="methods").p.text
    assert ("order of the rows" in page.find(id="assumptions").text) == (rule != "e-bh")
    assert ("probability of its level" in page.text) == (rule != "e-bh")


def test_a_check_sees_no_sign_only_if_it_could_see():
    page = page_of(table()[["arm", "value", "run"]], **MEANS, id=["arm", "run"])
    assert outcome(page, "differ by more")[0] == "No sign of it"
    assert outcome(page, "agree in a column") == ["No sign of it", "in “run”"]
    assert outcome(page, "appears twice")[0] == "No sign of it"
    page = page_of(table()[["arm", "value", "run"]], **MEDIANS, ignore="run")
    for fault in "differ by more", "agree in a column", "appears twice":
        assert outcome(page, fault)[0] == "Could not be checked"
    assert "“run”, which the checks passed over" in page.find(id="assumptions").text


def test_a_column_that_never_differs_within_an_arm_could_not_be_checked():
    data = table()[["arm", "value"]].assign(animal=lambda t: t["arm"] + "'s mouse")
    page = page_of(data, **MEANS)
    assert outcome(page, "agree in a column")[0] == "Could not be checked"
    assert "Passed" not in page.text


def test_a_fixed_layout_reaches_the_headline_the_checks_and_the_methods():
    wells = [f"{row}{column:02}" for row in "ABCDEFGH" for column in range(1, 13)]
    plate = pd.DataFrame({"well": wells, "arm": ["c" if n % 2 else f"d{n}" for n in range(96)]})
    data = pd.concat(plate.assign(run=run) for run in range(4))
    noise = np.random.default_rng(0).normal(size=len(data))
    page = page_of(
        data.assign(value=noise + 9 * (data["well"] < "E")), **RANKS, next=96, fixed_layout=True
    )
    assert "each in its own well" in page.find(class_="lead").text
    assert outcome(page, "keep their wells")[0] == "Could not be checked"
    assert "does not hold for the arms alone" in page.find(id="methods").text
    assert rows(page.find(id="plan"))[0] == ["arm", "plate", "well"]


def test_a_table_with_nothing_measured_has_a_plan_and_a_later_one_is_checked_against_it(tmp_path):
    def saved(data):
        result = bmt_gym.analyze(data, **MEANS, next=2)
        object.__setattr__(result, "figures", dict)
        result.save(tmp_path)
        return parse((tmp_path / "analysis.html").read_text(encoding="utf-8"))

    data = table()[["arm", "value"]]
    page = saved(data[:3].assign(value=np.nan))
    assert "next-1.csv" in page.find(id="plan").text
    assert outcome(page, "agree in a column") == ["Could not be checked", "nothing is measured yet"]
    assert outcome(saved(data[:6]), "last run")[0] == "Could not be checked"
    assert outcome(saved(data[:9]), "last run")[0] == "No sign of it"


def test_the_call_that_it_prints_repeats_the_analysis():
    data = table()
    options = MEANS | {"value": ["value", "again"], "fdr": np.float64(0.1), "exclude": ["c"]}
    call = page_of(data, **options).find(id="call").pre.text
    again = eval(call, {"bmt_gym": bmt_gym, "table": data})
    pd.testing.assert_frame_equal(again.table, bmt_gym.analyze(data, **options).table)
