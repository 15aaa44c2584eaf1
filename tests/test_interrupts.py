"""Each process sends itself Ctrl-C at a chosen place, so that nothing here depends on timing."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bmt_gym import interrupts

ROOT = Path(__file__).parents[1]
PRELUDE = """
import signal, sys, time
def ctrl_c(*_):
    signal.raise_signal(signal.SIGINT)
"""
COMMANDS = {
    "in plain code": "ctrl_c()",
    "turned into another error": """
    try:
        ctrl_c()
    except KeyboardInterrupt:
        raise ValueError("could not load") from None""",
    "in a destructor": """
    type("Doomed", (), {"__del__": ctrl_c})()
    for _ in range(400):
        time.sleep(0.01)""",
    "swallowed": """
    interrupts._GRACE_SECONDS = 0.01
    try:
        ctrl_c()
    except KeyboardInterrupt:
        time.sleep(60)""",
    "in LLVM's callback": """
    from numba.core.codegen import JITCodeLibrary
    from bmt_gym.jit import bind
    bind(lambda value: value, 1)
    JITCodeLibrary._object_caching_enabled = property(ctrl_c, lambda *_: None)
    bind(lambda value: value, 1.0)""",
    "in a compiled loop": """
    from bmt_gym.jit import Callback, bind
    bind(lambda callback: callback.call((1,)), Callback.to(ctrl_c))()""",
}


def outcome(script, *arguments):
    command = [sys.executable, "-c", PRELUDE + script, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def in_a_command(body):
    opening = "from bmt_gym import interrupts\nfrom bmt_gym.cli.console import run\n"
    return outcome(f"{opening}def app():\n    {body}\n    print('went on')\nrun(app)")


@pytest.mark.parametrize("place", COMMANDS)
def test_a_command_stops_in_silence(place):
    assert in_a_command(COMMANDS[place]) == (130, "", "")


def test_a_program_hears_a_ctrl_c_that_llvm_drops():
    status, printed, errors = outcome("if True:" + COMMANDS["in LLVM's callback"] + "\nprint(1)")
    assert (printed, errors.splitlines()[-1]) == ("", "KeyboardInterrupt")
    assert status != 0


def test_a_second_ctrl_c_lets_the_tidying_up_finish():
    body = "try: ctrl_c()\n    finally: ctrl_c(); print('tidy')"
    assert in_a_command(body) == (130, "tidy\n", "")


@pytest.mark.parametrize(
    ("program", "module", "arguments"),
    [
        ("bmt_gym", "bmt_gym", "--help"),
        ("bmt_gym", "typer", "--help"),
        ("bmt_gym", "numpy", "compare paper"),
        ("bmt_train", "pydantic", "--help"),
    ],
)
def test_so_does_one_that_is_importing(program, module, arguments):
    script = f"""
sys.addaudithook(lambda event, details: event == "exec" and is_chosen(details[0]) and ctrl_c())
is_chosen = lambda code: code.co_filename.replace("\\\\", "/").endswith("/{module}/__init__.py")
import bmt_commands
bmt_commands.{program}()
"""
    assert outcome(script, *arguments.split()) == (130, "", "")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no signal masks")
def test_workers_are_deaf_from_their_start_and_their_parent_is_not():
    script = """
from bmt_gym.simulate.workers import run_all
is_deaf = lambda _: signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, [])
print(*(deaf for _, deaf in run_all(is_deaf, range(2), workers=2)), is_deaf(0))
"""
    assert outcome(script) == (0, "True True False\n", "")


def test_a_held_interrupt_comes_after_its_block():
    order, before = [], signal.signal(signal.SIGINT, lambda *_: order.append("heard"))
    with interrupts.held():
        signal.raise_signal(signal.SIGINT)
        order.append("finished")
    signal.signal(signal.SIGINT, before)
    assert order == ["finished", "heard"]
