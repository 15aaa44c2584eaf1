import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

pytest.importorskip("stable_baselines3")

import torch

from bmt_agents import Learned
from bmt_agents.learned import Training
from bmt_agents.learned.cli import app
from bmt_agents.learned.network import Scorer
from bmt_agents.learned.training import train
from bmt_agents.learned.training.evaluation import mean_wait
from bmt_agents.learned.training.tasks import draw_tasks
from bmt_gym import __version__, compare

RELEASED = Path(__file__).parents[2] / "released" / "shipped.npz"


@pytest.fixture
def tiny(tmp_path):
    path = tmp_path / "tiny.toml"
    path.write_text('base = "paper"\nn_arms = 10\nnon_nulls = 1\neffects = 1.5\nbudget = 600')
    return Training(scenarios=[str(path)], evaluate_on=str(path), evaluations=1, trials=20, envs=64)


def interrupt(point):
    raise KeyboardInterrupt


@pytest.mark.parametrize("stage", [{"rounds": 40}, {"rounds": 0, "imitation_rounds": 4}])
def test_training_improves_a_random_network(tiny, tmp_path, stage):
    trained = train(tiny.replace(**stage), tmp_path / "run")
    torch.manual_seed(tiny.seed)
    untrained = Learned(Scorer(tiny.width).export("sample"))
    before, after, uniform = (
        compare(tiny.evaluate_on, policy, trials=300).summaries[0].pulls_to_target
        for policy in (untrained, Learned(trained.weights), "uniform")
    )
    assert after < 0.5 * min(before, uniform)
    assert list(trained.comparison.methods) == ["uniform", "adaptive", "learned"]


@pytest.mark.parametrize("stage", [{"rounds": 40}, {"rounds": 0, "imitation_rounds": 3}])
def test_it_learns_to_share_out_rounds(tmp_path, stage):
    task = tmp_path / "task.toml"
    task.write_text(
        'base = "two-rounds"\nn_arms = 30\nnon_nulls = 2\nbudget = 260\nbatch_size = 130'
    )
    settings = Training(scenarios=[str(task)], envs=32, evaluations=1, trials=40, **stage)
    uniform, adaptive, learned = train(settings, tmp_path / "run").comparison.summaries
    assert learned.tpr > uniform.tpr + 0.7 * (adaptive.tpr - uniform.tpr) > uniform.tpr + 0.2


def test_it_can_begin_from_weights_of_either_version(tiny, tmp_path):
    for name, start in {"old": str(RELEASED), "new": "shipped"}.items():
        trained = train(tiny.replace(start=start, rounds=1, envs=2), tmp_path / name)
        assert trained.curve[0].mean_wait < 0.5 * mean_wait(trained.comparison, "uniform")
        assert Learned(trained.weights).weights.version == 2


def test_a_network_with_advice_begins_well_and_can_imitate(tiny, tmp_path):
    settings = tiny.replace(advice=True, imitation_rounds=1, rounds=1, envs=16)
    trained = train(settings, tmp_path / "run")
    uniform = mean_wait(trained.comparison, "uniform")
    assert max(point.mean_wait for point in trained.curve) < 0.5 * uniform
    assert Learned(trained.weights).weights.takes_advice


def test_an_interrupted_run_resumes_from_its_checkpoint(tiny, tmp_path):
    """Episodes start afresh with each stage, so a stop between two changes nothing at all."""
    settings, out = tiny.replace(imitation_rounds=3, rounds=2), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train(settings, out, on_checkpoint=interrupt)
    with pytest.raises(ValueError, match="seed: was 0, is now 1"):
        train(settings.replace(seed=1), out)
    new_points = []
    resumed = train(settings, out, on_checkpoint=new_points.append)
    whole = train(settings, tmp_path / "whole")
    assert [(point.round, point.stage) for point in new_points] == [(5, "reinforcement")]
    assert resumed.curve == whole.curve
    ours, theirs = (Learned(run.weights).weights.layers for run in (resumed, whole))
    assert all(map(np.array_equal, ours, theirs))


def test_a_stop_within_a_stage_loses_only_the_rounds_since_the_checkpoint(tiny, tmp_path):
    settings, out = tiny.replace(rounds=5, evaluations=2), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train(settings, out, on_checkpoint=interrupt)
    whole = (out / "checkpoint.pt").read_bytes()
    (out / "checkpoint.pt").write_bytes(whole[:1000])
    with pytest.raises(ValueError, match=r"checkpoint\.pt is damaged"):
        train(settings, out)
    (out / "checkpoint.pt").write_bytes(whole)
    curve = train(settings, out).curve
    assert [point.round for point in curve] == [0, 3, 5]
    assert 0 == curve[0].pulls < curve[1].pulls < curve[2].pulls


def test_the_command_writes_a_run_and_never_overwrites_it(tiny, tmp_path):
    pytest.importorskip("tensorboard")
    out, file = tmp_path / "run", tmp_path / "settings.toml"
    file.write_text(f"evaluate_on = '{tiny.evaluate_on}'\ntrials = 10\nrounds = 7")
    arguments = ["--out", out, "--settings", file, "--rounds", 1, "--scenario", tiny.evaluate_on]
    arguments = [*map(str, arguments), "--set", "nudge=0.5", "--tensorboard"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "in 50 fresh trials" in result.stdout
    assert {"weights.npz", "curve.png", "curve.csv"} < {path.name for path in out.iterdir()}
    assert b"mean_wait" in next((out / "tensorboard").iterdir()).read_bytes()
    saved = json.loads((out / "settings.json").read_text())
    assert saved["rounds"] == 1
    assert saved["nudge"] == 0.5
    with pytest.raises(ValueError, match="already holds finished weights"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
    with pytest.raises(ValueError, match="holds other files"):
        train(tiny, tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set round=3", "did you mean 'rounds'"),
        ("--set learning_rate=nan", "learning_rate"),
        ("--rounds 0", "nothing would be learned"),
        ("--scenario papr", "did you mean 'paper'"),
        ("--set evaluate_on=papr", "did you mean 'paper'"),
        ("--device abacus", "cannot use the device 'abacus'"),
        ("--device cuda:99", "cannot use the device 'cuda:99'"),
        ("--set envs=1000000 --set width=512", "GB of memory"),
        ("--start none.npz", "there is no weights file"),
    ],
)
def test_bad_settings_are_named_before_anything_is_written(tmp_path, arguments, message):
    out = tmp_path / "run"
    with pytest.raises(ValueError, match=message):
        CliRunner().invoke(app, ["--out", str(out), *arguments.split()], catch_exceptions=False)
    assert not out.exists()


@pytest.mark.parametrize("seed", range(3))
def test_tasks_vary_in_size_and_corruption(seed):
    tasks = draw_tasks(Training(tasks=60, max_arms=70), np.random.default_rng(seed))
    assert min(task.n_arms for task in tasks) < 25 < 50 < max(task.n_arms for task in tasks) <= 70
    assert {0.0, 0.05, 0.1} < {task.assumptions.epsilon for task in tasks}
    assert {2, 3, 4} < {-(-task.budget // task.batch_size) for task in tasks}
    for task in (task for task in tasks if task.assumptions.epsilon):
        assert {None, "suppress", "mimic"} < {kind.attack for kind in task.contaminations}


def test_a_task_is_evaluated_on_itself_even_if_the_target_is_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    task = tmp_path / "task.toml"
    task.write_text('base = "paper"\nn_arms = 6\nnon_nulls = 3\neffects = 2.0\nbudget = 25')
    trained = train(Training(scenarios=[str(task)], rounds=1, trials=20), "~/run")
    assert trained.weights == tmp_path / "run" / "weights.npz"
    assert trained.comparison.scenario.n_arms == 6
    for point in trained.curve:
        assert point.pulls_to_target is None
        assert 1 < point.mean_wait <= 25
    found = trained.comparison.rejections.query("method == 'adaptive' and truth")
    expected = (found["pull"].sum() + 25 * (300 - len(found))) / 300
    assert mean_wait(trained.comparison, "adaptive") == pytest.approx(expected)


def test_resuming_notices_an_edited_scenario_and_a_users_own_curve(tiny, tmp_path):
    settings, out = tiny.replace(rounds=2, evaluations=2), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train(settings, out, on_checkpoint=interrupt)
    (out / "curve.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"curve\.csv"):
        train(settings, out)
    assert (out / "curve.csv").read_text() == "mine"
    task = tmp_path / "tiny.toml"
    task.write_text(task.read_text().replace("600", "700"))
    with pytest.raises(ValueError, match="budget: was 600, is now 700"):
        train(settings, out)


def test_help():
    assert "--scenario" in CliRunner().invoke(app, ["--help"], catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bmt-gym source": "0" * 16}, "bmt-gym source: it has been edited"),
        ({"torch": "1.0"}, "torch: was 1.0"),
        (None, "bmt-gym: was an earlier version"),
    ],
)
def test_other_software_starts_from_a_checkpoint_but_never_resumes(tiny, tmp_path, change, cause):
    settings, out = tiny.replace(rounds=2, evaluations=2, width=5), tmp_path / "run"
    points = []
    with pytest.raises(KeyboardInterrupt):
        train(settings, out, on_checkpoint=lambda point: interrupt(points.append(point)))
    stored = json.loads((out / "settings.json").read_text())
    versions = stored.pop("versions")
    assert versions["bmt-gym"] == __version__
    stored |= {"versions": versions | change} if change else {}
    (out / "settings.json").write_text(json.dumps(stored))
    with pytest.raises(ValueError, match=rf"{cause}.*--start .*checkpoint\.pt"):
        train(settings, out)
    again = train(tiny.replace(rounds=1, start=str(out / "checkpoint.pt")), tmp_path / "new")
    assert again.curve[0].mean_wait == points[0].mean_wait
