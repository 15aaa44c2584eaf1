import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmt_gym
from bmt_agents import RankAgent
from bmt_gym.pages import cell_text, view
from bmt_gym.simulate.validity import Case, EvidenceCheck
from tests.pages.reading import HOSTILE, parse, rows

RELEASED = Path(__file__).parents[1] / "released"
ASSUMED = {"threshold": 0, "sigma": 1, "epsilon": 0}


def shown(result):
    return parse(result._repr_html_())


def test_an_analysis_shows_its_leaders_as_text_however_many_arms_it_has():
    names = [*HOSTILE, *(f"arm {number}" for number in range(5000))]
    table = pd.DataFrame({"arm": names, "value": [1e4] * 3 + [0] * 5000})
    result = bmt_gym.analyze(pd.concat([table] * 3), value="value", **ASSUMED)
    page = shown(result)
    assert {row[0] for row in rows(page)[1:4]} == set(HOSTILE)
    assert len(page.select("tr[style*=bold]")) == 3
    assert result.headline in page.text
    assert "The first 20 of 5,003 rows" in page.text
    assert len(str(page)) < 20_000


def test_a_history_shows_its_discoveries_first_and_narrow_intervals_keep_their_digits():
    table = pd.DataFrame({"test": np.arange(60) // 2, "arm": ["c", "v"] * 30, "n": 10**9})
    table["won"] = [10**8] * 59 + [9 * 10**8]
    options = {"successes": "won", "trials": "n", "control": "c", "epsilon": 0}
    header, first, *_ = rows(shown(bmt_gym.analyze(table, experiment="test", **options)))
    low, high = map(float, first[header.index("interval")].split(" to "))
    assert first[0] == "29: v"
    assert low < 0.8 < high


def test_an_agents_report_says_why_it_has_no_intervals():
    page = shown(RankAgent(3).report())
    assert rows(page)[0] == ["arm", "count", "e-value", "discovery"]
    assert "There are no intervals" in page.text


def test_a_comparison_shows_its_figures_and_cautions():
    method = bmt_gym.Method(policy="uniform", label=HOSTILE[0])
    result = bmt_gym.compare("paper", [method], trials=3, budget=60, workers=1)
    page = shown(result)
    assert rows(page)[1][:2] == [HOSTILE[0], "never"]
    assert f"{HOSTILE[0]} never reached the target" in page.text
    assert result.figure()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(("name", "measure"), [("grid", "TPR"), ("streams", "BDR")])
def test_a_study_shows_its_summary(name, measure):
    study = bmt_gym.open_study(RELEASED / name)
    header, *body = rows(shown(study))
    assert measure in header
    assert [row[1] for row in body] == list(study.summary["method"])


def test_an_unfinished_study_says_so(tmp_path):
    shutil.copy(RELEASED / "grid" / "manifest.json", tmp_path)
    assert "unfinished" in shown(bmt_gym.open_study(tmp_path)).text


def test_plans_show_their_numbers():
    plan = bmt_gym.plan(bmt_gym.Assumptions(**ASSUMED | {"epsilon": 0.1}), effect=0.8)
    assert [row[1] for row in rows(shown(plan))[1:]] == ["never", f"{plan.typical_pulls:,}"]
    assert "is not detectable" in shown(plan).text
    traffic = bmt_gym.plan_traffic(0.1, 0.5)
    assert [row[1] for row in rows(shown(traffic))[1:]] == [f"{users:,}" for users in traffic]


def test_a_failed_check_marks_its_case():
    page = shown(EvidenceCheck(1.0, (Case("a", 0.01, 0.01, True), Case("b", 0.9, 0.01, False))))
    assert "NOT VALID" in page.text
    assert [row.td.text for row in page.select("tr[style*=bold]")] == ["b"]


@given(st.text(max_size=15))
def test_any_text_stays_text(text):
    page = parse(view(text, {f"{text}.": [text]}, [text]))
    assert {tag.name for tag in page.find_all()} == {"div", "p", "b", "table"} | {
        *("thead", "tbody", "tr", "th", "td")
    }
    assert page.td.text == text or not text.isprintable() or text.isspace()


def test_a_view_is_bounded_in_every_direction():
    table = {f"{'c' * 999}{number}": ["x" * 999] * 99 for number in range(99)}
    html = view("t" * 10**5, table, ["n" * 10**4] * 99)
    assert len(html) < 70_000
    assert "Notes not shown: 89" in html


@pytest.mark.parametrize(
    ("cell", "text"),
    [(12345.678, "12,346"), (-0.012345, "−0.01235"), (-0.0, "0"), (-np.inf, "−∞"), ("007", "007")],
)
def test_cells(cell, text):
    assert cell_text(cell) == text
