"""The tests run from the checkout, so only this shows what an installed copy would lack."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = {"bmt_gym": "bmt_gym", "agents": "bmt_agents"}


def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    expected = {"bmt_commands.py"}
    for folder, package in FOLDERS.items():
        litter = shutil.ignore_patterns("__pycache__", ".*")
        copy = shutil.copytree(ROOT / folder, tmp_path / folder, ignore=litter)
        files = (path.relative_to(copy) for path in copy.rglob("*") if path.is_file())
        expected |= {f"{package}/{file.as_posix()}" for file in files}
    for name in ("bmt_commands.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
