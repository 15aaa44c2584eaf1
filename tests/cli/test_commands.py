import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bmt_gym.cli import app


def invoke(command):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)


def installed(command, cwd):
    program = Path(sys.executable).with_name("bmt-gym")
    return subprocess.run([program, *shlex.split(command)], cwd=cwd, capture_output=True, text=True)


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


def test_starting_up_loads_nothing_heavy():
    heavy = {"matplotlib", "pandas", "scipy.stats", "torch", "duckdb", "bmt_agents", "distributed"}
    script = f"import sys, bmt_gym.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
