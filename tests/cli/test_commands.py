import importlib.metadata
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import bmt_gym
from bmt_agents.learned.cli import app as train_app
from bmt_gym.cli import app
from bmt_gym.cli.console import parse_changes, safe_text, show

COMMANDS = [
    (app, [name], command) for name, command in typer.main.get_command(app).commands.items()
]
COMMANDS.append((train_app, [], typer.main.get_command(train_app)))
every_command = pytest.mark.parametrize(
    ("program", "words", "command"), COMMANDS, ids=[command.name for *_, command in COMMANDS]
)


def invoke(command):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)


def installed(command, cwd):
    program = Path(sys.executable).with_name("bmt-gym")
    return subprocess.run([program, *shlex.split(command)], cwd=cwd, capture_output=True, text=True)


def test_an_error_sends_no_codes_to_the_terminal(tmp_path):
    (tmp_path / "a\x1b[2J.csv").write_text("arm,value\n")
    run = installed(
        "compare a\x1b[2J.csv --value value --threshold 0 --sigma 1 --epsilon 0", tmp_path
    )
    assert run.stderr == "error: a\\x1b[2J.csv has no rows under its header\n"


def test_safe_text_keeps_its_layout(capsys):
    text = "2 findings:\n  - σ of 对照\x1b]0;x\x07\r\n\n    \x9b1m\u202e"
    show(text)
    expected = "2 findings:\n  - σ of 对照\\x1b]0;x\\x07\\r\n\n    \\x9b1m\\u202e"
    assert safe_text(text) == capsys.readouterr().out.removesuffix("\n") == expected


def test_the_default_comparison(tmp_path):
    output = invoke(f"compare paper --trials 20 --out {tmp_path}").stdout
    for part in ("uniform/catoni", "mean-based/catoni", "e-process/catoni", "adaptive", "stopped"):
        assert part in output
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_a_missed_target_is_said_aloud():
    output = invoke("compare paper --method uniform --set stop=budget --budget 99").stdout
    assert "never reached the target" in output
    assert "ran to its budget of 99" in output


def test_a_method_file_and_a_table(tmp_path):
    (tmp_path / "m.toml").write_text(
        'label = "[mine]"\npolicy = {name = "e-process", burn_in = 2}\n'
        'evidence = {name = "catoni", lam = 0.5}'
    )
    (tmp_path / "t.csv").write_text("page,clicks,views\na,90,100\nb,10,100\nc,,100\nc,1,9\n")
    output = invoke(
        f"compare {tmp_path}/t.csv --arm page --successes clicks --out-of views --threshold 0.3 "
        f"--epsilon 0.05 --contamination 0.05 --outliers 1 --method {tmp_path}/m.toml"
    ).stdout
    assert "[mine]" in output
    assert "skipped for an empty cell: 1" in output


def test_json_is_alone_on_standard_output_with_a_policy_from_the_folder(tmp_path):
    (tmp_path / "mine.py").write_text((Path(__file__).parents[1] / "plain.py").read_text())
    run = installed("compare paper --method mine:Chatty --trials 2 --budget 9 --json", tmp_path)
    (summary,) = json.loads(run.stdout)
    assert summary["method"] == "mine:Chatty"
    assert (summary["pulls_to_target"], summary["total_pulls"]) == (None, 18)


def test_bad_input_is_one_line_and_no_traceback(tmp_path):
    run = installed("compare paper --epsilon 0.7", tmp_path)
    assert (run.returncode, run.stdout) == (2, "")
    assert run.stderr == "error: assumptions: epsilon: input should be less than 0.5, not 0.7\n"


def test_a_table_has_no_silent_assumptions(tmp_path):
    with pytest.raises(ValueError, match="--epsilon"):
        invoke(f"compare {tmp_path}/t.csv --value y --threshold 0 --sigma 1")


def test_list_and_plan():
    listing = invoke("list").stdout
    assert all(name in listing for name in ("clean-weak", "thompson", "hoeffding", "mimic"))
    assert "is not detectable" in invoke("plan --effect 0.5 --sigma 1 --epsilon 0.1").stdout
    assert json.loads(invoke("plan --effect 2 --sigma 1 --epsilon 0.1 --json").stdout)["pulls"] > 1


@every_command
def test_help_is_shown_as_written(program, words, command):
    shown = CliRunner().invoke(program, [*words, "--help"], catch_exceptions=False).stdout
    for option in command.params:
        for word in (option.help or "").replace("\\[", "[").split():
            assert word[:18] in shown  # a longer word may be cut at the column's edge


@every_command
def test_no_repeated_option_is_dropped(program, words, command):
    for option in command.params:
        if option.param_type_name == "option" and not option.multiple:
            once = [option.opts[0], *["1"] * (0 if option.is_flag else option.nargs)]
            run = CliRunner().invoke(program, [*words, *once, *once])
            assert run.exit_code == 2
            assert "was given 2 times" in run.output


@pytest.mark.parametrize(
    "assignments", [["a=1", " a =2"], ["a.b=1", "a={b=2}"], ["a={b=1}", "a=2"], ["a=2", "a.b=1"]]
)
def test_a_field_is_set_once(assignments):
    with pytest.raises(ValueError, match="give it once"):
        parse_changes(assignments)


def test_different_parts_of_a_field_are_all_kept():
    assert parse_changes(["a={b=1}", "a={c=2}", "a.d=3"]) == {"a": {"b": 1, "c": 2}, "a.d": 3}


def test_the_version():
    assert bmt_gym.__version__ == importlib.metadata.version("bmt-gym")
    for program in (app, train_app):
        assert CliRunner().invoke(program, "--version").stdout == f"bmt-gym {bmt_gym.__version__}\n"


def test_text_that_the_terminal_cannot_show_is_escaped(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "data.csv").write_text("arm,value\nTNF-α,1\nDMSO,0\n", encoding="utf-8")
    analysis = installed("analyze data.csv --value value --control DMSO --ranks", tmp_path)
    assert analysis.returncode == 0
    assert "TNF-\\u03b1" in analysis.stdout
    assert installed("plan --help", tmp_path).returncode == 0


def test_a_direction_reaches_tables_presets_and_plans(tmp_path):
    (table := tmp_path / "t.csv").write_text("arm,y\na,2\na,3\nb,-3\nb,-2\nc,1\nc,-1\n")
    promises = "--threshold 0 --sigma 1 --epsilon 0 --direction both"
    runs = "--method uniform --trials 5 --budget 200"
    invoke(f"compare {table} --value y {promises} {runs} --out {tmp_path / 'out'}")
    found = pd.read_csv(tmp_path / "out" / "rejections.csv").query("truth")
    assert found.value_counts(["name", "direction"]).to_dict() == {
        ("a", "above"): 5,
        ("b", "below"): 5,
    }
    assert "both sides" in invoke(f"compare paper --set assumptions.direction=both {runs}").stdout
    for question in "--effect 1 --sigma 1 --epsilon 0", "--base-rate 0.1 --lift 0.5":
        both = invoke(f"plan {question} --direction both --json").stdout
        assert json.loads(both) == json.loads(invoke(f"plan {question} --arms 2 --json").stdout)
