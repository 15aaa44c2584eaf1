"""Saving replaces our own files, and nobody else's."""

import subprocess
import sys

import pytest

from bmt_gym import compare, run_study
from bmt_gym.io.files import RECORD, atomically, own_files


@pytest.fixture(scope="module")
def result():
    return compare("paper", "uniform", trials=2, budget=50)


def write(folder, text):
    for path in own_files(folder, ["a.txt", "b.txt"]):
        with atomically(path) as partial:
            partial.write_text(text)


@pytest.mark.parametrize("name", ["summary.csv", "curves.csv", "curves.png"])
def test_a_users_file_stops_the_save_before_anything_is_written(result, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match=name):
        result.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_our_files_are_replaced_until_they_are_edited(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write("~/out", "one")
    write("~/out", "two")
    (tmp_path / "out/b.txt").write_text("edited")
    with pytest.raises(ValueError, match=r"b\.txt"):
        write("~/out", "three")
    assert (tmp_path / "out/a.txt").read_text() == "two"


def test_links_and_files_named_partial_are_left_alone(result, tmp_path):
    mine = tmp_path / "summary.csv.partial"
    mine.write_text("mine")
    summary = result.save(tmp_path)[0]
    assert mine.read_text() == "mine"
    summary.symlink_to(summary.rename(tmp_path / "kept.csv"))
    with pytest.raises(ValueError, match=r"summary\.csv"):
        result.save(tmp_path)


def test_without_a_record_even_a_table_with_our_columns_is_kept(result, tmp_path):
    result.save(tmp_path)
    (tmp_path / RECORD).unlink()
    with pytest.raises(ValueError, match="would overwrite"):
        result.save(tmp_path)


def test_a_kill_half_way_locks_nobody_out(tmp_path):
    write(tmp_path, "one")
    killed = """
import os, sys
from bmt_gym.io.files import atomically, own_files
paths = own_files(sys.argv[1], ["a.txt", "b.txt"])
with atomically(paths[0]) as partial:
    partial.write_text("two")
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", killed, tmp_path], check=True)
    assert (tmp_path / "a.txt").read_text() == "two"
    write(tmp_path, "three")


def test_an_edited_figure_of_a_study_is_kept(tmp_path):
    study = tmp_path / "study.toml"
    study.write_text('scenarios = ["paper"]\nmethods = ["uniform"]\ntrials = 2\n')
    run_study(study, tmp_path / "out", workers=1)
    (figure,) = (tmp_path / "out/figures").glob("*.svg")
    figure.write_text("retouched")
    with pytest.raises(ValueError, match="would overwrite"):
        run_study(study, tmp_path / "out", workers=1)
    assert figure.read_text() == "retouched"
