"""What version 0.1.0 read and wrote still opens whole.

That version made the folders in `released/`, from the files in `released/files/`. Their figures,
reports and checkpoint are left out for size. `tables.json` holds what its own `open_study` gave:
each column's type and values. Release 0.2.0 made `suite/`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bmt_agents import Learned
from bmt_gym import compare, open_study, run_study

RELEASED = Path(__file__).with_name("released")
TABLES = json.loads((RELEASED / "tables.json").read_text(encoding="utf-8"))
STUDIES = ("grid", "streams")
# An unstated decimal mark is still a point, unless the column is ambiguous.
SAME_MEANING = {"/scenarios/votes.toml/scenario/replay/decimal was ., and is None"}


@pytest.mark.parametrize("name", ["summary", "trials", "rejections", "curves"])
@pytest.mark.parametrize("study", STUDIES)
def test_a_study_opens_with_the_same_tables(study, name):
    then = {
        column: pd.Series(values, dtype=kind)
        for column, (kind, values) in TABLES[study][name].items()
    }
    now = getattr(open_study(RELEASED / study), name)
    pd.testing.assert_frame_equal(now, pd.DataFrame(then), check_exact=True)


def changes(then, now, path=""):
    """The settings of then that have another value now. There may be new ones."""
    if not isinstance(then, dict):
        return [] if then == now else [f"{path} was {then}, and is {now}"]
    return [c for name in then for c in changes(then[name], now[name], f"{path}/{name}")]


@pytest.mark.parametrize("study", STUDIES)
def test_study_scenario_and_method_files_mean_the_same(study, tmp_path):
    then = open_study(RELEASED / study)
    now = run_study(RELEASED / "files" / f"{study}.toml", tmp_path, workers=1)
    assert set(changes(then.manifest["settings"], now.manifest["settings"])) <= SAME_MEANING
    for name, columns in TABLES[study].items():
        assert set(columns) <= set(getattr(now, name))


def test_running_a_study_again_harms_nothing(tmp_path):
    folder = shutil.copytree(RELEASED / "grid", tmp_path / "grid")
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    with pytest.raises(ValueError, match="choose another folder"):
        run_study(RELEASED / "files" / "grid.toml", folder, workers=1)
    assert before == {path: path.read_bytes() for path in before}


def test_weights_load_whole_and_play():
    path = RELEASED / "training" / "weights.npz"
    weights = Learned(path).weights
    with np.load(path) as stored:
        assert weights.choice == stored["choice"]
        for name, layer in weights.layers._asdict().items():
            assert np.array_equal(layer, stored[name])
    files = RELEASED / "files"
    assert compare(files / "votes.toml", files / "mine.toml", trials=5).summaries[0].tpr > 0.5


def test_a_run_of_the_suite_opens_whole():
    opened = open_study(RELEASED / "suite")
    saved = pd.read_csv(RELEASED / "suite" / "tasks.csv")
    plain = saved.columns.drop(["tags", "objection"])
    pd.testing.assert_frame_equal(opened.tasks[plain], saved[plain], rtol=1e-12)
    assert opened.tasks["tags"][0] == ["screens", "rounds"]
    assert opened.scores["score"].round(3).tolist() == [0.604, 0.188]  # as it printed them
    assert (opened.seed, opened.quick) == (0, True)
    assert opened.summary["tpr"].tolist() == opened.tasks["tpr"].tolist()
    assert len(opened.trials) == saved["trials"].sum()
    assert opened.rejections["truth"].sum() == opened.trials["true_discoveries"].sum()


@pytest.mark.parametrize("study", STUDIES)
def test_pieces_alone_give_the_same_trials(study, tmp_path):
    shutil.copytree(RELEASED / study / "pieces", tmp_path / "pieces")
    shutil.copy(RELEASED / study / "manifest.json", tmp_path)
    whole, pieces = open_study(RELEASED / study), open_study(tmp_path, partial=True)
    for name in ("trials", "rejections", "curves"):
        then = getattr(whole, name).select_dtypes("number")
        pd.testing.assert_frame_equal(getattr(pieces, name)[then.columns], then, check_dtype=False)
    assert pieces.summary["fdr"].tolist() == whole.summary["fdr"].tolist()
