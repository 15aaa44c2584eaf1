"""Importing is late, and nothing but the time shows it."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

from bmt_gym.study.suite.tasks import our_tasks


def printed(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1]


def test_help_loads_nothing_heavy():
    heavy = {"matplotlib", "numba", "pandas", "pyarrow", "scipy", "torch"}
    script = f"""
import sys, bmt_gym.cli, bmt_agents.learned.cli
for command in bmt_gym.cli.app.registered_commands:
    bmt_gym.cli.app([command.name, "--help"], standalone_mode=False)
bmt_agents.learned.cli.app(["--help"], standalone_mode=False)
print({heavy} & set(sys.modules))
"""
    assert printed(script) == "set()"


def test_an_analysis_that_saves_nothing_loads_no_plotting(tmp_path):
    (table := tmp_path / "rows.csv").write_text("arm,value\na,1\na,2\nb,0\nb,-1\n")
    terms = ["analyze", str(table), "--value=value", "--threshold=0", "--sigma=1", "--epsilon=0"]
    script = f"import sys, bmt_gym.cli\nbmt_gym.cli.app({terms}, standalone_mode=False)\n"
    assert printed(f"{script}print('matplotlib' in sys.modules)") == "False"


def test_the_public_names_load_no_extra():
    heavy = {"distributed", "matplotlib", "pandas", "pettingzoo", "pyarrow", "scipy.stats", "torch"}
    script = "import sys\nfrom bmt_gym import *\nfrom bmt_agents import *\n"
    assert printed(f"{script}print({heavy} & set(sys.modules))") == "set()"


@pytest.mark.parametrize("imports", ["import gymnasium, bmt_gym", "import bmt_agents, gymnasium"])
def test_the_environments_are_registered_in_any_order(imports):
    ours = "[name for name in gymnasium.registry if name.startswith('bmt_gym/')]"
    assert printed(f"{imports}; print(len({ours}))") == str(5 + len(our_tasks()))


def test_importing_changes_how_no_other_module_is_found():
    script = """
import sys
before = list(sys.meta_path)
import bmt_gym
print([finder.find_spec("gymnasium") for finder in sys.meta_path if finder not in before])
"""
    assert printed(script) == "[None]"


@pytest.mark.parametrize("name", ["bmt_gym", "bmt_agents", "bmt_agents.learned"])
def test_type_checkers_see_the_names_that_programs_do(name):
    package = importlib.import_module(name)
    stub = ast.parse(Path(package.__file__).with_suffix(".pyi").read_text("utf-8"))
    (listed,) = (node.value for node in stub.body if isinstance(node, ast.Assign))
    assert sorted(ast.literal_eval(listed)) == package.__all__ == dir(package)
    assert all(callable(getattr(package, public)) for public in package.__all__)
