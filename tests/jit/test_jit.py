import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bmt_gym

CALLEE = """
from bmt_gym.jit import kernel
from constants import AMOUNT

@kernel
def amount():
    return AMOUNT + {}
"""
CALLER = """
from numba.core import event
from bmt_gym.jit import bind
from callee import amount

def add(value: int):
    return value + amount()

def main():
    with event.install_recorder("numba:compile") as compilations:
        print(bind(add)(100), "compiled" if compilations.buffer else "loaded")
"""


@pytest.fixture
def run(tmp_path):
    """Runs a user's kernel in a new process, and says what it gave and whether it was compiled."""
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(10))
    (tmp_path / "constants.py").write_text("AMOUNT = 1")

    def run(after_import="pass", **variables):
        command = [sys.executable, "-Bc", f"import caller; {after_import}; caller.main()"]
        environment = os.environ | {"NUMBA_CACHE_DIR": ""} | variables
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    return run


def test_no_edit_is_missed_and_the_cache_does_not_grow(run, tmp_path):
    assert [run(), run()] == ["111 compiled", "111 loaded"]
    (tmp_path / "callee.py").write_text(CALLEE.format(20))
    assert run() == "121 compiled"
    (tmp_path / "constants.py").write_text("import os; AMOUNT = int(os.environ['AMOUNT'])")
    assert [run(AMOUNT="2"), run(AMOUNT="3")] == ["122 compiled", "123 compiled"]
    assert len(list(tmp_path.glob("__pycache__/*"))) == 1


def test_an_edit_between_import_and_first_use(run):
    assert run(f"open('callee.py', 'w').write({CALLEE.format(20)!r})") == "111 compiled"
    assert run() == "121 compiled"


def test_an_edit_to_our_own_constants(run, tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(bmt_gym.__file__).parent, tmp_path / "bmt_gym", ignore=ignored)
    (tmp_path / "bmt_gym" / "amounts.py").write_text("AMOUNT = 1")
    callee = CALLEE.replace("from constants import AMOUNT", "from bmt_gym import amounts")
    (tmp_path / "callee.py").write_text(callee.format(10).replace("AMOUNT", "amounts.AMOUNT"))
    assert run("open('bmt_gym/amounts.py', 'w').write('AMOUNT = 2')") == "111 compiled"
    assert run() == "112 compiled"
    (tmp_path / "bmt_gym" / "amounts.py").write_text("AMOUNT = 3")
    assert run() == "113 compiled"


def test_a_damaged_cache_is_replaced(run, tmp_path):
    run()
    (file,) = tmp_path.glob("__pycache__/*")
    whole = file.read_bytes()
    for damaged in (whole[:20], whole[:2000] + bytes([whole[2000] ^ 1]) + whole[2001:]):
        file.write_bytes(damaged)
        assert run() == "111 compiled"
    assert run() == "111 loaded"


def test_no_folder_can_hold_a_cache(run, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even the superuser
    assert run(HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "111 compiled"
