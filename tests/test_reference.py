"""The site's reference is whole. `make docs` checks that its links and references resolve."""

import re
import tomllib
from pathlib import Path

import pytest
import yaml

import bmt_agents
import bmt_gym
from scripts.manual.commands import PROGRAMS, commands, commands_page
from scripts.manual.names import PAGES, Docstring, members, public_names

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


@pytest.fixture(scope="module")
def entries():
    sources = [source for page in PAGES.values() for source in page]
    return {f"{path}.{entry.name}": entry for s in sources for path, entry in public_names(s)}


def test_every_exported_name_is_there(entries):
    exported = {f"{p.__name__}.{name}" for p in (bmt_gym, bmt_agents) for name in p.__all__}
    assert exported - set(entries) == set()


def test_all_that_the_manual_imports_is_there(entries):
    text = "\n".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/**/*.md"))
    imports = re.findall(r"^from (bmt_\S+) import (.*)", text, re.MULTILINE)
    paths = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    assert len(paths) > 15
    assert paths - set(entries) == set()


def test_every_name_and_member_is_described(entries):
    """Give it a docstring, a line under `Attributes:`, or else a place in `INTERNAL`."""
    bare = [path for path, entry in entries.items() if not entry.doc.prose]
    for path, entry in entries.items():
        inner = members(entry.thing) if entry.kind == "class" else []
        bare += [f"{path}.{member.name}" for member in inner if not member.doc.prose]
    assert bare == []


def test_results_list_their_inherited_members(entries):
    comparison = {member.name: member for member in members(entries["bmt_gym.Comparison"].thing)}
    assert comparison["figure"].kind == "method"
    assert comparison["cautions"].kind == "property"
    assert "pull_gaps" not in comparison
    assert "epsilon" in [member.name for member in members(bmt_gym.Assumptions)]


def test_every_option_of_every_command_is_described():
    page, options = commands_page(), [one for _, each in commands() for one in each.params]
    assert set(PROGRAMS) == set(PROJECT["scripts"])
    assert [option.name for option in options if not option.help] == []
    flags = {flag for option in options for flag in option.opts if flag.startswith("-")}
    assert [flag for flag in flags if f"`{flag}`" not in page] == []


def test_a_docstring_may_describe_several_names_at_once():
    doc = Docstring.parse("Adds.\n\nArgs:\n    a, b: Two\n        numbers.\n    **c: More.\n\nEnd.")
    assert doc == ("Adds.\n\nEnd.", {"Args": {"a, b": "Two numbers.", "**c": "More."}})


def test_the_citation_agrees_with_the_package():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert citation["version"] == bmt_gym.__version__
    assert (citation["title"], citation["license"]) == (PROJECT["name"], PROJECT["license"])
