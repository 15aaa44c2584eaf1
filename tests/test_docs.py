"""Runs every example in the README and the manual, a page at a time, in an empty folder.

Python blocks share a namespace. In shell blocks, the project's own commands are run. A block with
`title=NAME` is saved under that name.
"""

import importlib
import re
import shlex
import sys
import types
from pathlib import Path

import pytest
from typer.testing import CliRunner

from scripts.manual.commands import PROGRAMS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True) or [""]
        if program in PROGRAMS:
            app = importlib.import_module(PROGRAMS[program]).app
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for language, title, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).write_text(code, encoding="utf-8")
            importlib.invalidate_caches()
        elif language == "python":
            exec(compile(code, page.name, "exec"), vars(module))
        elif language == "sh":
            run_commands(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
