import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from typer.testing import CliRunner

import bmt_gym
from bmt_gym.cli import app
from bmt_gym.fingerprint import digest
from bmt_gym.plotting.curves import COLOURS
from bmt_gym.settings import read_toml
from bmt_gym.study.suite.tasks import REFERENCES, our_tasks

TASKS = our_tasks()
STORED = json.loads(REFERENCES.read_bytes())
QUICK = {"quick": True, "workers": 1}


class Forger:
    def __init__(self, assumptions):
        self.log_e = 0.0

    def update(self, value):
        self.log_e += 5
        return self.log_e


@pytest.mark.parametrize("name", TASKS)
def test_a_task_keeps_its_assumptions_and_has_a_reference_of_its_own_version(name):
    task, stored = TASKS[name], STORED[name]
    assert stored["version"] == task.version
    assert stored["digest"] == digest(read_toml(task.file) | {"task": None})
    assert stored["tpr"] >= 0.6
    assert stored["tpr"] <= 0.95 or name == "dense-rounds"  # whose budget suits the t-test
    if not task.table:
        assert bmt_gym.load_scenario(name) == task.scenario()
        assert task.scenario().stop == "budget"
        cautions = bmt_gym.Comparison(task.scenario(), 0, []).cautions
        assert not any("breaks the assumptions" in caution for caution in cautions)


def test_scores_are_compares_tprs_over_the_references_and_zero_for_a_lost_fdr():
    forger = bmt_gym.Method(policy="uniform", evidence=Forger, label="forger")
    methods = ["uniform", "uniform/auto/e-bh", forger, "t-test"]
    results = bmt_gym.run_suite(methods, tasks=["five-arms", "dense-rounds"], **QUICK)
    rows = results.tasks.set_index(["method", "task"])
    closed = bmt_gym.compare("dense-rounds", "uniform/auto/closed-e-bh", trials=25).summary
    dense = rows.loc["uniform", "dense-rounds"]
    assert dense["tpr_low"] < dense["tpr"] == closed["tpr"][0] < dense["tpr_high"]
    assert dense["tpr"] > rows["tpr"]["uniform/auto/e-bh", "dense-rounds"]
    assert dense["score"] == dense["tpr"] / STORED["dense-rounds"]["tpr"]
    assert (rows["tpr"]["forger"] == 1).all()
    assert (rows["score"]["forger"] == 0).all()
    scores = results.scores.set_index("method")
    assert scores["score"]["uniform"] == pytest.approx(rows["score"]["uniform"].mean())
    assert scores["worst_task"]["uniform"] == rows["score"]["uniform"].idxmin()
    assert results.by_tag["uniform"]["dense"] == dense["score"]
    assert (
        f"covers 2 of the suite's {len(TASKS)} tasks: dense-rounds, five-arms" in results.notes[0]
    )
    assert "t-test has no FDR guarantee: a t-test needs" in results.notes[-1]


def test_the_command_prints_json_writes_a_report_and_resumes(tmp_path):
    method = tmp_path / "method.toml"
    method.write_text('policy = "uniform"\nlabel = "=<b>mine</b>"')
    out = tmp_path / "out"
    command = f"suite --quick --json --workers 1 --task delay --skip rounds --out {out} --method"
    first = CliRunner().invoke(app, [*command.split(), str(method)], catch_exceptions=False)
    [record] = json.loads(first.stdout)
    assert list(record["tasks"]) == [record["worst_task"]] == ["delayed-pulls"]
    assert record["tasks"]["delayed-pulls"].keys() >= {"tpr", "fdr", "version", "reference"}
    assert "=&lt;b&gt;mine" in (out / "report.html").read_text(encoding="utf-8")
    assert "'=<b>mine" in (out / "tasks.csv").read_text(encoding="utf-8")
    written = {piece: piece.stat().st_mtime_ns for piece in out.glob("pieces/*")}
    assert CliRunner().invoke(app, [*command.split(), str(method)]).stdout == first.stdout
    assert written == {piece: piece.stat().st_mtime_ns for piece in out.glob("pieces/*")}


def test_a_task_of_your_own_is_scored_against_yardsticks_run_beside_it(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text('base = "five-arms"\nbudget = 100\ntask = { trials = 60, tags = ["mine"] }')
    [row] = bmt_gym.run_suite("uniform", tasks=file, workers=1).tasks.itertuples()
    assert (row.trials, row.tags) == (60, ["mine"])
    assert row.tpr < row.reference < 1
    assert row.score == row.tpr / row.reference


def test_real_tables_are_run_only_when_pointed_to(real_data, tmp_path):
    results = bmt_gym.run_suite("uniform", tasks="captions-559", data=real_data, **QUICK)
    assert results.tasks["task"].tolist() == ["captions-559"]
    lines = (real_data / "captions-559-ratings.csv").read_text().splitlines()
    (tmp_path / "captions-559-ratings.csv").write_text("\n".join(lines[:-1]))
    with pytest.raises(ValueError, match="is not the suite's"):
        bmt_gym.run_suite(tasks="real", data=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tasks": "two-round"}, "did you mean 'two-rounds'"),
        ({"tasks": "captions-540"}, "name its folder with --data"),
        ({"tasks": "real"}, "no task is left"),
        ({"data": "nowhere"}, "has none of captions-540.csv"),
        ({"methods": "uniform/catoni", "tasks": "five-arms"}, "cannot take five-arms"),
        ({"methods": []}, "at least one method"),
        ({"tasks": [bmt_gym.load_scenario("paper")]}, "for a Scenario, use compare"),
    ],
)
def test_mistakes_are_named_before_anything_runs(options, message):
    with pytest.raises(ValueError, match=message):
        bmt_gym.run_suite(**options)


def test_a_run_of_python_objects_is_never_resumed(tmp_path):
    forger = bmt_gym.Method(policy="uniform", evidence=Forger)
    bmt_gym.run_suite(forger, tasks="five-arms", out=tmp_path, **QUICK)
    with pytest.raises(ValueError, match="given as objects, not by name"):
        bmt_gym.run_suite(forger, tasks="five-arms", out=tmp_path, **QUICK)


def test_a_policys_option_may_be_a_dict_with_any_keys():
    class First:
        def __init__(self, table):
            self.arm = table["rest"]

        def choose(self, view):
            return self.arm

    method = bmt_gym.Method(policy={"name": First, "table": {(0, 1): 1, "rest": 2}})
    assert len(bmt_gym.run_suite(method, tasks="five-arms", **QUICK).tasks) == 1


def test_benjamini_hochberg_is_marked_as_having_no_guarantee():
    result = bmt_gym.run_suite(["uniform", "uniform/bh"], tasks="five-arms", **QUICK)
    assert result.tasks["objection"].notna().tolist() == [False, True]


class NeedsFeatures:
    def reset(self, view, rng):
        if view.features is None:
            raise ValueError("there are no features")

    def choose(self, view):
        return view.pulls % view.n_arms


def test_a_rule_named_alone_keeps_a_screens_ranks():
    methods = ["halving", "halving/closed-e-bh", "halving//closed-e-bh"]
    results = bmt_gym.run_suite(methods, tasks="few-controls", **QUICK)
    assert results.tasks["tpr"].nunique() == 1
    assert results.tasks["tpr"][0] > 0.6


def test_a_task_that_a_method_cannot_take_is_listed_and_kept_for_the_others(tmp_path):
    methods = ["uniform", "uniform/auto/e-bh", "t-test", NeedsFeatures]
    tasks = ["few-controls", "control-clicks"]
    results = bmt_gym.run_suite(methods, tasks=tasks, out=tmp_path, **QUICK)
    assert {method: list(tasks) for method, tasks in results.left_out.items()} == {
        "uniform/auto/e-bh": ["few-controls"],
        "t-test": ["control-clicks"],
        "NeedsFeatures": ["control-clicks", "few-controls"],
    }
    scores = results.scores.set_index("method")
    assert scores["tasks_scored"].to_dict() == {"uniform": 2, "uniform/auto/e-bh": 1, "t-test": 1}
    assert scores.index[0] == "uniform" != scores["score"].idxmax()
    assert scores["worst_task"]["uniform/auto/e-bh"] == "control-clicks"
    note = "NeedsFeatures cannot take control-clicks, few-controls: there are no features."
    assert note in results.notes
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<td>left out") == 2
    json.dumps(results.to_records(), allow_nan=False)
    assert bmt_gym.open_study(tmp_path).notes == results.notes
    command = "suite --quick --workers 1 --task few-controls --method uniform --method uniform/auto"
    shown = CliRunner().invoke(app, [*command.split(), "--task", "five-arms"]).stdout
    assert "left out" in shown
    assert "uniform/auto cannot take few-controls" in shown


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"tasks": "scarce"}, ["scarce"]),
        ({"tasks": "tag:scarce"}, ["scarce", "scarce-rounds"]),
        ({"tasks": "tag:dense", "skip": "dense"}, ["dense-rounds"]),
    ],
)
def test_a_name_means_its_task_before_a_tag(options, expected):
    assert sorted(bmt_gym.run_suite("uniform", **options, **QUICK).tasks["task"]) == expected


def test_a_finished_run_opens_as_a_suite_and_as_a_study(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text('base = "five-arms"\nbudget = 2')
    method = {"policy": "uniform", "label": "=NA"}
    results = bmt_gym.run_suite(method, tasks=["five-arms", file], out=tmp_path / "out", **QUICK)
    file.unlink()
    opened = bmt_gym.open_study(tmp_path / "out")
    pd.testing.assert_frame_equal(opened.tasks, results.tasks)
    assert opened.to_records() == results.to_records()
    assert opened._repr_html_() == results._repr_html_()
    assert opened.tasks["score"][1] == opened.tasks["reference"][1] == 0
    expected = bmt_gym.compare("five-arms", method | {"rule": "closed-e-bh"}, trials=250)
    for name in ("trials", "rejections", "curves"):
        table = getattr(opened, name).query("scenario == 'five-arms'").drop(columns="scenario")
        pd.testing.assert_frame_equal(table, getattr(expected, name), check_dtype=False)


@pytest.mark.parametrize("tags", ["abcd", "ab"])
def test_the_picture_shows_a_method_that_left_tasks_out(tags):
    """Its scores equal the first method's, and no two of its tags are neighbours."""
    rows = [
        {"method": method, "task": tag, "tags": [tag], "score": 0.8, "fdr_exceeded": False}
        for method, taken in {"all": tags, "some": tags[::2]}.items()
        for tag in taken
    ]
    figure = bmt_gym.SuiteResults(rows, 0, False).figure()
    figure.legends.clear()
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[..., :3] / 255
    for colour in COLOURS[:2]:
        assert (np.abs(pixels - to_rgb(colour)).max(axis=2) < 0.2).sum() > 150


def test_the_errors_of_scores_and_of_differences_match_their_spread_over_seeds():
    terms = {"tasks": ["five-arms", "outliers"], "quick": True, "workers": 1}
    runs = [bmt_gym.run_suite(["e-process", "ucb"], seed=seed, **terms) for seed in range(40)]
    own = pd.concat([run.scores for run in runs]).query("method == 'ucb'")
    assert own["score"].std() == pytest.approx(own["score_error"].mean(), rel=0.35)
    pairs = pd.concat([run.differences for run in runs])
    leads = pairs["difference"].where(pairs["method"] == "ucb", -pairs["difference"])
    assert leads.std() == pytest.approx(pairs["error"].mean(), rel=0.35)


def test_a_method_can_pass_the_reference_and_its_label_stays_text_in_latex(tmp_path):
    mine = bmt_gym.Method(policy="adaptive", label=r"[50%_\input ε<1")
    result = bmt_gym.run_suite(mine, tasks="graded-items", quick=True, out=tmp_path, workers=1)
    (row,) = result.tasks.itertuples()
    assert row.score == row.tpr / row.reference > 1
    table = (tmp_path / "scores.tex").read_text()
    assert r"{[}50\%\_\textbackslash input $\varepsilon$\textless 1" in table
    assert "FDR lost in" in table
    assert (tmp_path / "radar.pdf").read_bytes().startswith(b"%PDF")
    assert bmt_gym.open_study(tmp_path).scores.equals(result.scores)
