"""Under NUMBA_DISABLE_JIT=1 every kernel runs as Python, checks its indices, and gives the same."""

import math
import os
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import bmt_gym
from bmt_agents import Adaptive, EBHAgent
from bmt_gym.jit import bind, records
from bmt_gym.jit.intrinsics import clamp
from tests.plain import Greedy, OneBet

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
POLICIES = [f"{name}/auto" for name in PROJECT["entry-points"]["bmt_gym.policies"]]
ASSUMED = {"threshold": 0.0, "sigma": 1.0, "epsilon": 0.05}
SMALL = {"n_arms": 5, "non_nulls": 2, "effects": 2.5, "budget": 80}
FEW_ITEMS = {"n_arms": 4, "non_nulls": 2, "items": {"size": 12}, "budget": 48, "delay": 2}
STREAM = {"n_experiments": 2, "n_arms": 3, "budget": 150}


def agent():
    agent = EBHAgent(Adaptive(), 4, bmt_gym.Assumptions(**ASSUMED), budget=100, seed=0)
    noise = np.random.default_rng(0).normal(size=(20, 3))
    noise[5] = np.inf, -np.inf, 1e300
    for row in noise:
        arms = agent.ask(3)
        agent.tell(arms, row + 2 * (arms == 1))
    return [*agent.log_e_values, *agent.view.estimates, *agent.view.counts, *agent.discoveries]


def comparison(scenario, methods, **changes):
    tables = bmt_gym.compare(scenario, methods, trials=2, **changes)
    return np.concatenate([t.select_dtypes("number").to_numpy(float).ravel() for t in tables])


def environments():
    envs = gym.make_vec("bmt_gym/MultipleTesting-v0", 8, **SMALL | {"budget": 15})
    envs.reset(seed=0)
    steps = (envs.step(np.arange(step, step + 8) % 5) for step in range(20))
    return np.concatenate([np.ravel(part) for step in steps for part in step[:4]])


def analysis():
    arms = np.repeat(np.arange(4), 10)
    values = np.random.default_rng(0).normal(arms)
    table = pd.DataFrame({"arm": arms, "value": values})
    result = bmt_gym.analyze(table, value="value", **ASSUMED)
    return [*result.log_e_values, *result.estimates]


def discovery():
    stated = bmt_gym.Assumptions(threshold=0, bounds=(0, 1), epsilon=0, direction="both")
    options = {"items": range(12), "control": 6, "budget": 40, "workers": 2, "progress": False}
    result = bmt_gym.discover(np.greater, [1, 6, 7, 11], stated, **options)
    return [*result.log_e_values, *result.estimates, *result.counts]


def awkward(rows, zero: float):
    rows[0].mean += 2.0
    return rows[0].mean, 1.0 / zero, math.log(zero), math.exp(1e4 + zero), clamp(zero / zero, 1, 2)


def read(values, index: int):
    return values[index]


CASES = {
    "agent": agent,
    "policies": lambda: comparison("paper", POLICIES, **SMALL),
    "callbacks": lambda: comparison("paper", {"policy": Greedy, "evidence": OneBet}, **SMALL),
    "items": lambda: comparison("graded-items", ["adaptive", "altt"], **FEW_ITEMS),
    "discover": discovery,
    "environments": environments,
    "bounded stream": lambda: comparison("stream-bernoulli", "lucb", **STREAM),
    "robust stream": lambda: comparison("stream-outliers", "lucb", **STREAM),
    "analyze": analysis,
    "arithmetic": lambda: bind(awkward, np.zeros(1, records(mean=np.float64)))(0),
}


def run_plainly(code):
    command = [sys.executable, "-c", f"from tests.jit.test_plain import *; {code}"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True)


def test_the_results_are_those_of_compiled_code():
    run = run_plainly("pickle.dump({n: case() for n, case in CASES.items()}, sys.stdout.buffer)")
    assert run.returncode == 0, run.stderr.decode()
    for name, plain in pickle.loads(run.stdout).items():
        assert plain == pytest.approx(CASES[name](), rel=1e-9, nan_ok=True), name


def test_an_index_out_of_bounds_is_an_error_at_its_line():
    run = run_plainly("bind(read, np.zeros(3))(3)")
    assert b"return values[index]" in run.stderr
    assert b"IndexError" in run.stderr
