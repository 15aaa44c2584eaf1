"""Time `analyze` beside pandas and SciPy: `python scripts/time_analysis.py [ROWS]...`

The peer is the quickest way that we know to run t-tests with BH: Arrow's reader, one `groupby`, and
every test in one call. It checks nothing, and gives no intervals.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bmt_gym
from bmt_gym.cli.console import show, table

ROUNDS = 7
MEANS = {"value": "value", "threshold": 0, "sigma": 1, "epsilon": 0.01}
TESTS = {
    "means": MEANS,
    "means, and a plan": MEANS | {"next": 96},
    "medians": {"value": "value", "threshold": 0, "quantile": 0.5, "epsilon": 0.01},
    "ranks": {"value": "value", "control": "arm-0", "ranks": True},
    "A/B/n": MEANS | {"control": "arm-0"},
}
PEER = """
import pandas as pd
from scipy import stats

def t_tests(data):
    rows = data if isinstance(data, pd.DataFrame) else pd.read_csv(data, engine="pyarrow")
    arms = rows.groupby("arm")["value"].agg(["mean", "std", "count"])
    p = stats.t.sf(arms["mean"] / arms["std"] * arms["count"] ** 0.5, arms["count"] - 1)
    return arms.index[stats.false_discovery_control(p) <= 0.05]
"""


def measurements(n_rows):
    """100 rows an arm, and a tenth of the arms 1σ up. Arm 0 has a tenth of the rows."""
    rng, n_arms = np.random.default_rng(n_rows), n_rows // 100
    arms = rng.integers(n_arms, size=n_rows) * (rng.random(n_rows) > 0.1)
    names = np.array([f"arm-{arm}" for arm in range(n_arms)])
    values = rng.normal(size=n_rows) + (arms % 10 == 1)
    return pd.DataFrame({"arm": names[arms], "value": values.round(6)})


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def race(ours, theirs):
    ours(), theirs()
    rounds = [(seconds(ours), seconds(theirs)) for _ in range(ROUNDS)]
    own, peer = map(statistics.median, zip(*rounds, strict=True))
    return f"{own:.3g} ({own / peer:.2f}×)"


def cells(frame, file, options):
    exec(PEER, peer := {})
    flags = [f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items()]
    command = [Path(sys.executable).with_name("bmt-gym"), "analyze", file, *flags]
    script = [sys.executable, "-c", f"{PEER}\nprint(t_tests({str(file)!r}))"]
    return (
        race(lambda: subprocess.check_output(command), lambda: subprocess.check_output(script)),
        race(lambda: bmt_gym.analyze(file, **options).table, lambda: peer["t_tests"](file)),
        race(lambda: bmt_gym.analyze(frame, **options).table, lambda: peer["t_tests"](frame)),
    )


def main(*sizes):
    rows = table("seconds (times the peer's)", "rows", "command", "a file", "a DataFrame")
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in map(int, sizes or (1_000, 1_000_000)):
            frame, file = measurements(n_rows), Path(folder, "rows.csv")
            frame.to_csv(file, index=False)
            for name, options in TESTS.items():
                rows.add_row(name, f"{n_rows:,}", *cells(frame, file, options))
    show(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
