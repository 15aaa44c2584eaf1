"""The figures on intervals in docs/guarantees.md: `python -m scripts.interval_figures [PART]...`

The parts are `stops`, `attacks`, `widths` and `times`; by default, all of them.
"""

import functools
import itertools
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
from scipy import stats

import bmt_gym
from bmt_agents import Adaptive, EBHAgent
from bmt_gym.scenarios.attacks import ATTACKS
from tests.analysis.coverage import ASSUMED, as_table, missed, missed_at_the_worst_stop, two_points

TRIALS, LOOKS = 150, 8
SHARES = 0.5, 0.1, 0.9  # of two-point noise that lies on its upper point


def stops(rng):
    """The share that miss of 1,000 arms, each stopped when it is worst, on the worst noise."""
    for name, stated in ASSUMED.items():
        shares = SHARES[:1] if {"sub_gaussian", "quantile"} & {*stated} else SHARES
        run = functools.partial(missed_at_the_worst_stop, rng, stated, shape=(1000, 400))
        clean = max(run(share, 0, 0) for share in shares)
        attacked = max(run(s, 0.05, far) for s, far in itertools.product(shares, (-1000, 1000)))
        print(f"{name}: {clean:.3f} when clean, {attacked:.3f} under a peeking attack")


class TwoPoints:
    means = np.repeat([0, 1.5], [7, 3])

    def __init__(self, rng):
        self.share = rng.choice(SHARES)

    def sample(self, arm, rng):
        return self.means[arm] + two_points(rng, None, self.share)


def attacks(rng):
    """An agent that also measures its discoveries again, and stops when any interval misses."""
    for attack in None, *ATTACKS:
        rate = 0.05 if attack else 0.0
        scenario = bmt_gym.Scenario(
            assumptions={"threshold": 0, "sigma": 1, "epsilon": rate},
            bandit=TwoPoints,
            contamination={"rate": rate, "attack": attack},
            budget=10_000,
        )
        env = gymnasium.make("bmt_gym/MultipleTesting-v0", scenario=scenario).unwrapped
        shares = [until_a_miss(env, int(seed)) for seed in rng.integers(2**31, size=TRIALS)]
        print(f"{attack}: {np.mean(shares):.3f} ± {stats.sem(shares):.3f}")


def until_a_miss(env, seed):
    agent = EBHAgent.for_env(Adaptive(), env, seed)
    env.reset(seed=seed)
    for _ in range(LOOKS):
        arms = [*agent.ask(60), *10 * agent.discoveries]
        agent.tell(arms, [env.step(arm)[-1]["sample"] for arm in arms])
        if share := missed(agent.report(), TwoPoints.means):
            return share
    return 0.0


def normal_rows(rng, n_arms, share, effect):
    return rng.normal(effect * (np.arange(n_arms) < share * n_arms)[:, None], 1, (n_arms, 100))


def widths(rng):
    """Beside t-intervals at the same adjusted level."""
    assumed = {name: ASSUMED[name] for name in ("sigma", "sub-Gaussian", "median")}
    for (name, stated), effect in itertools.product(assumed.items(), (0.7, 2, 50)):
        values = normal_rows(rng, 2000, 0.1, effect)
        result = bmt_gym.analyze(as_table(values), value="value", threshold=0, epsilon=0, **stated)
        found = result.rejected
        usual = 2 * stats.t.isf(0.05 * found.mean() / 2, 99) * stats.sem(values[found], axis=1)
        ratio = np.mean((result.upper - result.lower)[found] / usual)
        print(f"{name}, {effect}σ: {found.mean():.1%} reported, {ratio:.2f}× as wide")


def times(rng):
    """CPU seconds of `analyze` on a shuffled CSV file, with and without the search for bounds."""
    tests = {
        "means": {"sigma": 1},
        "medians": {"quantile": 0.5},
        "A/B/n": {"sigma": 1, "control": 9999},
    }
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "rows.csv"
        for share in 0.1, 0.9:
            rows = as_table(normal_rows(rng, 10_000, share, 2).round(6))
            rows.sample(frac=1, random_state=0).to_csv(file, index=False)
            for name, test in tests.items():
                options = {"value": "value", "threshold": 0, "epsilon": 0.01, **test}
                whole, rest = np.min([cpu_seconds(file, options) for _ in range(3)], axis=0)
                print(
                    f"{name}, {share:.0%} reported: {whole:.2f} s, {whole / rest:.2f}× {rest:.2f}"
                )


def cpu_seconds(file, options):
    """In all, and outside `intervals`."""
    inside = []

    def timed(*terms):
        started = time.process_time()
        ends = bmt_gym.fdr.intervals.intervals(*terms)
        inside.append(time.process_time() - started)
        return ends

    with mock.patch("bmt_gym.analysis.pipeline.intervals", timed):
        started = time.process_time()
        bmt_gym.analyze(file, **options)
        whole = time.process_time() - started
    return whole, whole - sum(inside)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (stops, attacks, widths, times)}
    for name in sys.argv[1:] or parts:
        parts[name](np.random.default_rng(2027))
