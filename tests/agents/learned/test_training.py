import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from bmt_agents import Learned
from bmt_agents.learned import Training
from bmt_agents.learned.cli import app
from bmt_agents.learned.training import train
from bmt_agents.learned.training.evaluation import mean_wait
from bmt_agents.learned.weights import MIXTURE
from bmt_gym import __version__, compare, load_scenario
from bmt_gym.scenarios.family import random_tasks

RELEASED = Path(__file__).parents[2] / "released" / "shipped.npz"


@pytest.fixture
def tiny(tmp_path):
    path = tmp_path / "tiny.toml"
    path.write_text('base = "paper"\nn_arms = 10\nnon_nulls = 1\neffects = 1.5\nbudget = 600')
    return Training(scenarios=[str(path)], evaluate_on=str(path), evaluations=1, trials=20, envs=64)


def interrupt(point):
    raise KeyboardInterrupt


def test_training_improves_a_random_network(tiny, tmp_path):
    trained = train(tiny.replace(rounds=40, mixture=False), tmp_path / "run")
    after, uniform = (
        compare(tiny.evaluate_on, policy, trials=300).summaries[0].pulls_to_target
        for policy in (Learned(trained.weights), "uniform")
    )
    assert after < 0.5 * uniform
    assert trained.curve[-1].mean_wait < 0.5 * trained.curve[0].mean_wait
    assert list(trained.comparison.methods) == ["uniform", "adaptive", "learned"]


@pytest.mark.parametrize("mixture", [True, False])
def test_it_learns_to_share_out_rounds(tmp_path, mixture):
    task = tmp_path / "task.toml"
    task.write_text(
        'base = "two-rounds"\nn_arms = 30\nnon_nulls = 2\nbudget = 260\nbatch_size = 130'
    )
    settings = Training(scenarios=[str(task)], envs=32, evaluations=1, trials=40, rounds=40)
    trained = train(settings.replace(mixture=mixture), tmp_path / "run")
    uniform, adaptive, learned = trained.comparison.summaries
    assert learned.tpr > uniform.tpr + 0.7 * (adaptive.tpr - uniform.tpr) > uniform.tpr + 0.2


def test_long_trials_with_widely_spread_effects_give_growth_more_weight(tmp_path):
    """At its first weight of 1, the TPR is about 0.06 lower."""
    effects = {"name": "expon", "loc": 0.001, "scale": 0.06}
    nulls = {"name": "triang", "c": 0.5, "loc": -0.8, "scale": 0.8}
    size = {"n_arms": 2000, "non_nulls": 200, "budget": 900_000, "stop": "budget"}
    task = load_scenario("clean", effects=effects, null_effects=nulls, **size)
    trained = train(Training(scenarios=[task], rounds=1, evaluations=1, trials=1), tmp_path / "run")
    direct = Learned(trained.weights).weights.layers.direct
    assert direct[MIXTURE.arm_features.index("log_growth")] > 1.3


def test_it_learns_what_skewed_noise_gives_away_and_says_so(tmp_path):
    trained = train(Training(scenarios=["left-skew"], rounds=3, evaluations=1), tmp_path / "run")
    _, adaptive, learned = trained.comparison.summaries
    assert 0.15 < trained.gain.low < learned.tpr - adaptive.tpr < trained.gain.high
    assert str(trained.gain).startswith("It beats adaptive")


def test_the_command_trains_on_a_table_without_torch(tmp_path):
    rng = np.random.default_rng(0)
    rows = (f"{arm},{rng.normal(arm < 2)}" for arm in range(12) for _ in range(200))
    (tmp_path / "pilot.csv").write_text("\n".join(["drug,effect", *rows]))
    options = "--arm drug --value effect --threshold 0.4 --sigma 1 --epsilon 0 --budget 200"
    arguments = f"--scenario pilot.csv {options} --rounds 2 --set trials=10 --out run".split()
    program = (
        "import sys; sys.modules['torch'] = None; from bmt_agents.learned import cli; cli.main()"
    )
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert "with a 95% interval" in result.stdout, result.stderr
    assert Learned(tmp_path / "run" / "weights.npz").weights.mixture.non_null.any()


def test_it_can_begin_from_weights_of_either_version(tiny, tmp_path):
    for name, start in {"old": str(RELEASED), "new": "shipped"}.items():
        trained = train(tiny.replace(start=start, rounds=1, envs=2), tmp_path / name)
        assert trained.curve[0].mean_wait < 0.5 * mean_wait(trained.comparison, "uniform")
        assert Learned(trained.weights).weights.version == 2


def test_a_network_with_advice_begins_well(tiny, tmp_path):
    settings = tiny.replace(advice=True, rounds=1, envs=16)
    trained = train(settings, tmp_path / "run")
    uniform = mean_wait(trained.comparison, "uniform")
    assert max(point.mean_wait for point in trained.curve) < 0.5 * uniform
    assert Learned(trained.weights).weights.takes_advice


def test_an_interrupted_run_resumes_from_its_checkpoint(tiny, tmp_path):
    settings, out = tiny.replace(rounds=5, evaluations=2), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train(settings, out, on_checkpoint=interrupt)
    with pytest.raises(ValueError, match="seed: was 0, is now 1"):
        train(settings.replace(seed=1), out)
    new_points = []
    resumed = train(settings, out, on_checkpoint=new_points.append)
    whole = train(settings, tmp_path / "whole")
    assert [point.round for point in new_points] == [5]
    assert resumed.curve == whole.curve
    ours, theirs = (Learned(run.weights).weights.layers for run in (resumed, whole))
    assert all(map(np.array_equal, ours, theirs))


def test_a_stop_loses_only_the_rounds_since_the_checkpoint(tiny, tmp_path):
    settings, out = tiny.replace(rounds=5, evaluations=2), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train(settings, out, on_checkpoint=interrupt)
    whole = (out / "checkpoint.npz").read_bytes()
    (out / "checkpoint.npz").write_bytes(whole[:1000])
    with pytest.raises(ValueError, match=r"checkpoint\.npz is damaged"):
        train(settings, out)
    (out / "checkpoint.npz").write_bytes(whole)
    curve = train(settings, out).curve
    assert [point.round for point in curve] == [0, 3, 5]
    assert 0 == curve[0].pulls < curve[1].pulls < curve[2].pulls


def test_the_command_writes_a_run_and_never_overwrites_it(tiny, tmp_path):
    out, file = tmp_path / "run", tmp_path / "settings.toml"
    file.write_text(f"evaluate_on = '{tiny.evaluate_on}'\ntrials = 10\nrounds = 7")
    arguments = ["--out", out, "--settings", file, "--rounds", 1, "--scenario", tiny.evaluate_on]
    arguments = [*map(str, arguments), "--set", "nudge=0.5"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "In 50 fresh trials" in result.stdout
    assert {"weights.npz", "curve.png", "curve.csv"} < {path.name for path in out.iterdir()}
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
        ("--rounds 0", "rounds"),
        ("--scenario papr", "did you mean 'paper'"),
        ("--set evaluate_on=papr", "did you mean 'paper'"),
        ("--budget 50", "name it, or a table, with --scenario"),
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
    tasks = random_tasks(np.random.default_rng(seed), 60, 70)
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


def test_no_gain_is_claimed_where_the_fdr_was_lost(tiny, tmp_path):
    lying = load_scenario(tiny.evaluate_on, **{"contamination.rate": 0.45, "stop": "budget"})
    trained = train(tiny.replace(scenarios=[lying], evaluate_on=None, rounds=1), tmp_path / "run")
    assert "did not keep the FDR" in str(trained.gain)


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
        ({"numpy": "1.0"}, "numpy: was 1.0"),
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
    with pytest.raises(ValueError, match=rf"{cause}.*--start .*checkpoint\.npz"):
        train(settings, out)
    again = train(tiny.replace(rounds=1, start=str(out / "checkpoint.npz")), tmp_path / "new")
    assert again.curve[0].mean_wait == points[0].mean_wait
