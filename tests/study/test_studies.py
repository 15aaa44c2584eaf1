"""Studies, through the real command where a process must be killed or limited."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import psutil
import pytest

import bmt_agents
from bmt_gym import __version__, compare, open_study, run_study
from bmt_gym.study.report import standings

TABLES = ("summary", "trials", "rejections", "curves")
MANY_PIECES = 'scenarios = ["paper"]\nmethods = ["uniform", "adaptive"]\ntrials = 3500\n'
TINY = 'scenarios = ["paper"]\nmethods = ["uniform"]\ntrials = 2\n'
GRID = """
title = "<script>alert(1)</script>"
trials = 30
seed = 4
format = "csv"
methods = ["uniform", {policy = "adaptive", label = "=ours <b>"}]

[[scenarios]]
base = "paper"
sweep = {n_arms = [10, 20]}
along = {contamination.rate = [0.1, 0.4]}

[[scenarios]]
base = "table.toml"
trials = 1
"""


def write(folder, text, name="study.toml"):
    (folder / name).write_text(text)
    return folder / name


def start(study, out, *options, **settings):
    command = [Path(sys.executable).with_name("bmt-gym"), "run", study, "--out", out, *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, start_new_session=True, **pipes, **settings)


def wait_for_pieces(out, count, running=lambda: True):
    while len(list(out.glob("pieces/*.npz"))) < count:
        assert running()
        time.sleep(0.005)


def assert_same(folder, expected):
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(open_study(folder), name), getattr(expected, name))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    study = write(folder, MANY_PIECES)
    return study, run_study(study, folder / "out", workers=1)


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    write(folder, "arm,y\n007,1\n007,0.9\nNA,0\n", "t.csv")
    table = 'budget = 99\nreplay = {file = "t.csv", value = "y"}\n'
    write(folder, table + "assumptions = {threshold = 0.3, epsilon = 0, sigma = 0.2}", "table.toml")
    return run_study(write(folder, GRID), folder / "out", workers=1)


def test_the_tables_are_those_of_compare(whole):
    expected = compare("paper", ["uniform", "adaptive"], trials=3500)
    for name in ("trials", "rejections"):
        table = getattr(whole[1], name).drop(columns="scenario")
        pd.testing.assert_frame_equal(table, getattr(expected, name))


def test_a_grid_and_its_manifest(grid):
    summary = grid.summary
    assert summary["scenario"].unique().tolist() == [
        "paper, n_arms=10",
        "paper, n_arms=20",
        "table.toml",
    ]
    assert summary["fdr_exceeded"].tolist() == [False, False, True, True, False, False]
    assert set(summary["method"]) == {"uniform", "=ours <b>"}
    assert "'=ours <b>" in (grid.folder / "summary.csv").read_text()
    assert set(grid.rejections["name"].dropna()) == {"007"}
    settings = grid.manifest["settings"]
    assert settings["seed"] == 4
    assert settings["scenarios"]["paper, n_arms=20"]["scenario"]["contamination"]["rate"] == 0.4
    assert grid.manifest["versions"]["numpy"] == np.__version__
    assert grid.manifest["versions"]["bmt-gym"] == __version__


def test_the_report_is_self_contained_and_keeps_text_as_text(grid):
    tags, page = [], (grid.folder / "report.html").read_text()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not {"script", "link", "b"} & {tag for tag, _ in tags}
    images = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert len(images) == 4 == len(list(grid.folder.glob("figures/*.pdf")))
    assert all(source.startswith("data:image/svg+xml") for source in images)
    assert "FDR above its level" in page
    assert "bmt-gym run " in page


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("study.toml", "seed = 4", "seed = 5", "seed: was 4, is now 5"),
        ("study.toml", "0.4]", "0.3]", "rate: was 0.4"),
        ("t.csv", "0.9", "0.8", "sha256"),
    ],
)
def test_other_settings_are_refused(grid, name, old, new, cause):
    before = {path: path.read_bytes() for path in grid.folder.rglob("*") if path.is_file()}
    changed = grid.folder.parent / name
    original = changed.read_text()
    changed.write_text(original.replace(old, new))
    with pytest.raises(ValueError, match=cause):
        run_study(grid.folder.parent / "study.toml", grid.folder)
    changed.write_text(original)
    assert before == {path: path.read_bytes() for path in before}


class Listing:
    def __init__(self, arms):
        self.arm = int(Path(arms).read_text())

    def choose(self, view):
        return self.arm


def test_a_file_that_any_option_names_must_not_change(tmp_path):
    policy = f'{{name = "{__name__}:Listing", arms = "{write(tmp_path, "0", "arms.txt")}"}}'
    study = write(tmp_path, TINY.replace('"uniform"', f"{{policy = {policy}}}"))
    run_study(study, tmp_path / "out", workers=1)
    write(tmp_path, "1", "arms.txt")
    with pytest.raises(ValueError, match="sha256"):
        run_study(study, tmp_path / "out", workers=1)


def test_a_swept_table_is_found_beside_the_study(grid, tmp_path):
    for name in "table.toml", "t.csv":
        shutil.copy(grid.folder.parent / name, tmp_path)
    write(tmp_path, "arm,y\nswept,1\nswept,0.9\nnull,0\n", "other.csv")
    family = '[[scenarios]]\nbase = "table.toml"\nsweep = {replay.file = ["other.csv"]}'
    study = write(tmp_path, f'methods = ["uniform"]\ntrials = 2\n{family}')
    assert set(run_study(study, tmp_path / "out", workers=1).rejections["name"]) == {"swept"}


def test_foreign_folders_and_other_software_are_refused(whole, tmp_path):
    write(tmp_path, "mine", "summary.parquet")
    with pytest.raises(ValueError, match="holds other files"):
        run_study(whole[0], tmp_path)
    manifest = json.loads((whole[1].folder / "manifest.json").read_text())
    manifest["versions"]["numpy"] = "1.0"
    write(tmp_path, json.dumps(manifest), "manifest.json")
    with pytest.raises(ValueError, match=r"other software \(numpy: was 1.0"):
        run_study(whole[0], tmp_path)
    shutil.copytree(whole[1].folder / "pieces", tmp_path / "pieces")  # then nothing is mixed
    with pytest.raises(ValueError, match=r"overwrite .*summary\.parquet"):
        run_study(whole[0], tmp_path)


def test_an_unfinished_study_of_another_version_is_read_as_its_error_says(whole, tmp_path):
    out = tmp_path / "out"
    shutil.copytree(whole[1].folder / "pieces", out / "pieces")
    (out / "pieces" / "0-1-250-500.npz").unlink()
    manifest = whole[1].manifest | {"versions": {"bmt-gym": "0.1.0"}}
    write(out, json.dumps(manifest), "manifest.json")
    with pytest.raises(ValueError, match=rf"was 0.1.0, is now {__version__}.*partial=True"):
        run_study(whole[0], out)
    with pytest.raises(ValueError, match="unfinished"):
        open_study(out).summary  # noqa: B018
    done = open_study(out, partial=True)
    assert done.summary["trials"].tolist() == [3500, 3250]
    for name in ("trials", "rejections"):
        expected = getattr(whole[1], name).query("method == 'uniform' or not 250 <= trial < 500")
        pd.testing.assert_frame_equal(getattr(done, name), expected.reset_index(drop=True))


@pytest.mark.parametrize(
    ("edited", "cause"),
    [
        ("bmt_agents/policies/adaptive.py", "other software (bmt-gym source: it has been edited"),
        ("lab/tuning.py", "imports: lab.tuning: it has been edited"),
    ],
)
def test_two_versions_of_the_code_are_never_mixed(tmp_path, edited, cause):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(bmt_agents.__file__).parent, tmp_path / "bmt_agents", ignore=ignored)
    (tmp_path / "lab").mkdir()
    write(tmp_path, "RATE = 1", "lab/tuning.py")
    write(tmp_path, "from bmt_agents import Uniform\nfrom .tuning import RATE", "lab/mine.py")
    write(tmp_path, TINY.replace("uniform", "lab.mine:Uniform"))
    script = """
import bmt_gym
from bmt_gym.study import pieces
pieces.run_all = lambda *arguments: exit()  # stops once the folder is claimed
bmt_gym.run_study("study.toml", "out")
"""
    command = [sys.executable, "-Bc", script]
    for _ in range(2):
        subprocess.run(command, cwd=tmp_path, check=True)
    with (tmp_path / edited).open("a") as file:
        file.write("\nRATE = 2\n")
    assert cause in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr


def test_a_module_edited_since_its_import_is_refused(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    module = write(tmp_path, "from bmt_agents import Uniform as Mine", "edited_policy.py")
    __import__(module.stem)
    time.sleep(0.05)  # files' clocks tick coarsely
    module.write_text("from bmt_agents import Adaptive as Mine")
    with pytest.raises(ValueError, match="changed since it was imported"):
        run_study(write(tmp_path, TINY.replace("uniform", "edited_policy:Mine")), tmp_path / "out")


def test_weights_that_change_during_a_run_are_refused(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write(tmp_path, "", "w.npz")
    policy = """
import bmt_agents

class Touchy(bmt_agents.Uniform):
    def __init__(self, weights):
        with open(weights, "ab") as file:
            file.write(b"0")
"""
    write(tmp_path, policy, "touchy_policy.py")
    method = '{policy = {name = "touchy_policy:Touchy", weights = "w.npz"}}'
    with pytest.raises(ValueError, match=r"began with .*weights: sha256"):
        run_study(write(tmp_path, TINY.replace('"uniform"', method)), tmp_path / "out", workers=1)
    assert not list(tmp_path.glob("out/pieces/*"))


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir(tmp_path / "deep")
    write(tmp_path, 'policy = "uniform"', "method.toml")
    write(tmp_path, 'base = "paper"\nbudget = 50', "task.toml")
    text = 'scenarios = ["~/task.toml"]\nmethods = ["~/method.toml"]\ntrials = 2'
    write(tmp_path / "deep", text)
    assert run_study("~/deep/study.toml", "~/out", workers=1).folder == tmp_path / "out"
    assert len(open_study("~/out").trials) == 2
    assert os.listdir() == ["study.toml"]


@pytest.mark.parametrize("name", ["film.partial", ".lock", "manifest.json"])
def test_a_folder_with_any_other_file_is_left_alone(tmp_path, name):
    study, out = write(tmp_path, TINY), tmp_path / "out"
    out.mkdir()
    theirs = write(out, '{"format_version": 1}', name)
    with pytest.raises(ValueError, match=r"holds other files|other settings"):
        run_study(study, out)
    with pytest.raises(ValueError, match="cannot make the folder"):
        run_study(study, theirs / "below")
    assert list(out.iterdir()) == [theirs]
    assert theirs.read_text() == '{"format_version": 1}'


def test_files_added_to_a_study_are_kept(tmp_path):
    out = run_study(write(tmp_path, TINY), tmp_path / "out", workers=1).folder
    theirs = [write(out, "mine", n) for n in ("summary.csv", "a.partial", "figures/b.partial")]
    run_study(write(tmp_path, TINY + 'title = "New"'), out, workers=1)
    with pytest.raises(ValueError, match=r"overwrite .*summary\.csv"):
        run_study(write(tmp_path, TINY + 'format = "csv"'), out, workers=1)
    assert [path.read_text() for path in theirs] == ["mine"] * 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('scenarios = ["paper"]\ntrails = 3', "did you mean 'trials'"),
        ('scenarios = ["paper", "paper"]', "two scenarios"),
        ('scenarios = ["paper"]\nsweep = {n_arms = [5, 1]}', "paper, n_arms=1: non_nulls"),
        ('scenarios = ["paper"]\nsweep = {n_arms = 5}', "list of values"),
        (f'scenarios = ["paper"]\nsweep = {{n_arms = {[5] * 99}, budget = {[5] * 99}}}', "at most"),
    ],
    ids=["field", "twice", "cell", "list", "size"],
)
def test_a_bad_study_is_refused_before_anything_is_written(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        run_study(write(tmp_path, text), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_study_survives_a_full_disk_an_interrupt_and_a_kill(whole, tmp_path):
    study, expected = whole
    out, limit = tmp_path / "out", (resource.RLIMIT_FSIZE, (10_000, 10_000))
    # Under the limit, Python would leave half-written bytecode for every later process.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    run = start(study, out, "--workers=1", preexec_fn=lambda: resource.setrlimit(*limit), env=env)
    assert "File too large. Finished pieces are kept" in run.communicate()[1]
    assert not list(out.rglob("*.partial"))

    run = start(study, out, "--workers=2")
    wait_for_pieces(out, 2, lambda: run.poll() is None)
    os.killpg(run.pid, signal.SIGINT)
    assert run.communicate()[1].splitlines() == [
        "Stopped. Finished pieces are kept: run the same command to resume."
    ]

    done = len(list(out.glob("pieces/*.npz")))
    run = start(study, out, "--workers=2")
    wait_for_pieces(out, done + random.Random(0).randint(1, 10), lambda: run.poll() is None)
    run.kill()
    run.communicate(timeout=60)  # returns only once the orphaned workers have gone too
    kept = {path: path.stat().st_mtime_ns for path in out.glob("pieces/*.npz")}
    run_study(study, out, workers=1)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert_same(out, expected)


def test_a_cluster_that_loses_a_worker_gives_the_same_results(whole, tmp_path):
    study, expected = whole
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        victim = psutil.Process(next(iter(cluster.workers.values())).pid)
        run = start(study, tmp_path / "out", "--scheduler", cluster.scheduler_address)
        wait_for_pieces(tmp_path / "out", 4, lambda: run.poll() is None)
        victim.kill()
        assert len(list(tmp_path.glob("out/pieces/*.npz"))) < 28
        assert run.wait() == 0, run.stderr.read()
    assert_same(tmp_path / "out", expected)


def test_paired_gaps_cover_the_truth_and_vanish_between_twins():
    methods = ["adaptive", "uniform", {"policy": "adaptive", "label": "twin"}]
    small = {"n_arms": 10, "effects": 2}
    long_run = compare("paper", methods[:2], trials=20_000, seed=99, **small).summaries
    truth, covered = long_run[1].pulls_to_target - long_run[0].pulls_to_target, 0
    for seed in range(12):
        table = standings(compare("paper", methods, trials=150, seed=seed, **small))
        covered += table["pulls_gap_low"][1] <= truth <= table["pulls_gap_high"][1]
        assert table["rank"].tolist() == [1, 3, 2]
        assert table["pulls_gap_low"][2] == table["pulls_gap_high"][2] == 0
    assert covered >= 10


def test_a_sweep_reaches_the_fields_of_a_structure_and_of_blocks(tmp_path):
    text = """
        methods = ["uniform"]
        trials = 1
        set = {budget = 200}
        [[scenarios]]
        base = "linear"
        sweep = {structure.explained = [0.2, 0.8]}
        [[scenarios]]
        base = "plates"
        set = {budget = 960, batch_size = 96, blocks.size = 96}
        sweep = {blocks.controls = [8, 16]}
    """
    summary = run_study(write(tmp_path, text), tmp_path / "out", workers=1).summary
    assert summary["structure.explained"].dropna().tolist() == [0.2, 0.8]
    assert summary["blocks.controls"].dropna().tolist() == [8, 16]
