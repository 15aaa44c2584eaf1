import io
import sys

import pytest

from bmt_gym import progress
from bmt_gym.jit import bind


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(monkeypatch, stream, is_command):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "is_command", is_command)
    monkeypatch.setenv("TERM", "xterm")
    bind(lambda value: value, 1)  # a lambda is never cached
    return stream.getvalue()


def test_a_command_says_on_a_terminal_that_it_is_compiling(monkeypatch, capsys):
    assert "Compiling" in shown(monkeypatch, Terminal(), True)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(("stream", "is_command"), [(io.StringIO, True), (Terminal, False)])
def test_pipes_and_programs_hear_nothing(monkeypatch, stream, is_command):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert shown(monkeypatch, stream(), is_command) == ""


def test_compiling_shows_beside_a_bar(monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    for _ in progress.with_progress(range(1), "Simulating", 1):
        bind(lambda value: value, 1)
    assert "Simulating" in terminal.getvalue()
    assert "Compiling" in terminal.getvalue()
    assert sys.stderr is terminal
