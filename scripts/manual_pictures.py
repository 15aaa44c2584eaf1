"""Draws the manual's pictures of analyses: `python scripts/manual_pictures.py`."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bmt_gym
from bmt_gym.io.files import write_png

DOCS = Path(__file__).resolve().parents[1] / "docs"


def draw_plates() -> None:
    """Ten of 384 arms are at 2σ. Each is measured once, and then 96 a round, as the plans say."""
    rng, names = np.random.default_rng(0), [f"drug-{number}" for number in range(1, 385)]
    means = pd.Series(rng.permutation([2.0] * 10 + [0.0] * 374), names)
    options = {"value": "value", "threshold": 0, "sigma": 1, "epsilon": 0.05, "next": 96}
    rounds = []
    for _ in range(12):
        values = np.where(rng.random(len(names)) < 0.05, 1000, rng.normal(means[names]))
        rounds.append(pd.DataFrame({"arm": names, "value": values}))
        result = bmt_gym.analyze(pd.concat(rounds), **options)
        names = result.next
    write_png(result.figures()["analysis.png"](), DOCS / "images" / "analysis.png")


def draw_screen() -> None:
    """Run the tutorial of screens.md, with a call in place of its command, and keep its picture."""
    page = (DOCS / "screens.md").read_text(encoding="utf-8")
    first, second, *_ = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    options = {"value": "cells", "control": "DMSO", "block": "plate", "direction": "below"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec(first, names := {})
        bmt_gym.analyze("screen.csv", ranks=True, next=96, **options).save("results")
        exec(second, names)
        shutil.copy("results/analysis.png", DOCS / "images" / "screen-hits.png")


if __name__ == "__main__":
    draw_plates()
    draw_screen()
