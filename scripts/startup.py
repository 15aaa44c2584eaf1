"""Time whole commands, from an empty cache of compiled code and then with it.

Usage: python scripts/startup.py [--suite]

It takes half a minute, or several with `--suite`. Later runs are the median of five.
"""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bmt_agents
import bmt_gym
from bmt_gym.cli.console import run, show, table

COMMANDS = {
    "bmt-gym --version": "0.4",
    "bmt-gym --help": "0.4",
    "bmt-gym analyze --help": "0.4",
    "bmt-gym compare --help": "0.4",
    "bmt-train --help": "0.4",
    "bmt-gym compare paper": "22, 1.3",
    "bmt-gym analyze small.csv --value y --threshold 0 --sigma 1 --epsilon 0.05": "",
}


def seconds(command: str, folder: str, cache: str) -> tuple[float, float]:
    """On the clock, and on the processors."""
    program, *arguments = command.split()
    started, before = time.perf_counter(), os.times()
    subprocess.run(
        [Path(sys.executable).with_name(program), *arguments],
        cwd=folder,
        env=os.environ | {"NUMBA_CACHE_DIR": cache},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])


def main() -> None:
    for package in (bmt_gym, bmt_agents):  # as pip does, for any install but an editable one
        compileall.compile_dir(package.__path__[0], quiet=1)
    suite = {"bmt-gym suite --quick": ""} if "--suite" in sys.argv else {}
    rows = table("seconds", "first", "its CPU", "later", "their CPU", "at most")
    with tempfile.TemporaryDirectory() as folder:
        values = np.random.default_rng(0).normal(np.arange(400) % 20 < 2)
        lines = (f"arm-{row % 20},{value:.3f}\n" for row, value in enumerate(values))
        Path(folder, "small.csv").write_text("arm,y\n" + "".join(lines))
        for command, target in (COMMANDS | suite).items():
            cache, repeats = tempfile.mkdtemp(dir=folder), 1 if command in suite else 5
            first, *later = (seconds(command, folder, cache) for _ in range(1 + repeats))
            figures = *first, *map(statistics.median, zip(*later, strict=True))
            name = command.partition(" --value")[0]
            rows.add_row(name, *(f"{figure:.2f}" for figure in figures), target)
    show(rows)


if __name__ == "__main__":
    run(main)
