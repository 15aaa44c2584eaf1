"""What the test by periods costs. Run `python -m scripts.period_figures` with one of these.

`users` gives the users that it needs for a power of 0.8 at level 0.05, over those that the pooled
test needs, when nothing drifts. Each user's period and group are drawn at random. `times` gives CPU
times. `looks` gives how often equal groups win when pooled, but not when counted as one period.
"""

import itertools
import math
import sys
import time
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from bmt_gym import NoiseAssumptions
from bmt_gym.evidence.joint import JointTest
from bmt_gym.evidence.joint.tables import loaded, loaded_by_periods, log_e_values, lower_bounds
from bmt_gym.io.measurements import Measurements
from bmt_gym.jit import Floats

CRITICAL = math.log(20)
TRIALS = {1: 1000, 14: 600, 100: 200, 365: 100}  # by the number of periods
MIXING_COST = 7  # the log e-value plus this grows about in proportion to the users
UNIT = {"bounds": (0, 1)}
Z = np.linspace(-4.5, 4.5, 37)
MASSES = stats.norm.pdf(Z) / stats.norm.pdf(Z).sum()
SKEWED = np.exp(Z) - MASSES @ np.exp(Z)
SKEWED /= math.sqrt(MASSES @ SKEWED**2)

Shape = tuple[int, int]


class Task(NamedTuple):
    """`values` and `masses` broadcast to a row for the variant and one for the control."""

    assumptions: dict[str, Any]
    values: Any
    masses: Any
    margin: float = 0.0


def rates(variant: float, control: float, epsilon: float = 0, margin: float = 0) -> Task:
    masses = [[1 - variant, variant], [1 - control, control]]
    return Task(UNIT | {"epsilon": epsilon}, [0.0, 1], masses, margin)


def shifted(noise: Floats, effect: float, margin: float = 0, **assumptions: Any) -> Task:
    return Task(assumptions, [noise + effect + margin, noise], MASSES, margin)


def tasks() -> dict[str, Task]:
    spend = np.append(0, np.minimum(50 * np.exp(0.6 * Z), 500))
    buyers = [np.append(1 - rate, rate * MASSES) for rate in (0.06, 0.05)]
    named = {
        "11% against 10%": rates(0.11, 0.1),
        "1.2% against 1%": rates(0.012, 0.01),
        "12% against 10%, margin 1%": rates(0.12, 0.1, margin=0.01),
        "11% against 10%, ε 0.001": rates(0.11, 0.1, 0.001),
        "14% against 10%, ε 0.01": rates(0.14, 0.1, 0.01),
        "bounded, mostly zero": Task({"bounds": (0, 500)}, spend, buyers),
        "bounded, narrow": shifted(0.3 + 0.03 * Z, 0.005, **UNIT),
        "sub-Gaussian": shifted(Z, 0.1, sigma=1, sub_gaussian=True),
        "normal, margin -0.2": shifted(Z, 0.1, -0.2, sigma=1),
        "normal, moment 1.5": shifted(Z, 0.3, sigma=1, moment=1.5),
    }
    for name, noise in (("normal", Z), ("lognormal", SKEWED)):
        for sigma in (1, 2):
            for epsilon, effect in ((0, 0.1), (0.001, 0.3), (0.01, 0.5 * sigma)):
                task = shifted(noise, effect, sigma=sigma, epsilon=epsilon)
                named[f"{name}, σ {sigma}, ε {epsilon}"] = task
    return named


def by_periods(table: Measurements, n_periods: int, assumptions: NoiseAssumptions) -> JointTest:
    groups, periods = np.divmod(np.arange(len(table.names)), n_periods)
    return loaded_by_periods(table, groups, periods, groups[-1] + 1, assumptions)


def pooled(table: Measurements, n_periods: int, assumptions: NoiseAssumptions) -> JointTest:
    """For sub-Gaussian noise, its exponential bets alone, which are the harder to match."""
    entries = table.arms // n_periods, table.values, table.counts
    test: Any = loaded(Measurements.of(table.names[::n_periods], *entries), assumptions)
    return test.first if assumptions.sub_gaussian else test


def simulate(test: Any, task: Task, share: float, users: float, shape: Shape, seed: int) -> Floats:
    """Each trial's log e-value. `share` is the variant's, and `shape` the trials and periods."""
    rng, (trials, n_periods) = np.random.default_rng(seed), shape
    cells = np.repeat([share, 1 - share], n_periods) / n_periods
    sizes = rng.multinomial(round(users), cells, trials).reshape(trials, 2, n_periods)
    counts = rng.multinomial(sizes, np.atleast_2d(task.masses)[:, None]).astype(float)
    values = np.broadcast_to(np.atleast_2d(task.values)[:, None], counts.shape).ravel()
    owners, arms = np.repeat(np.arange(sizes.size), counts.shape[-1]), np.arange(0, 2 * trials, 2)
    table = Measurements.of([""] * sizes.size, owners, values, counts.ravel())
    assumptions = NoiseAssumptions(**{"epsilon": 0} | task.assumptions)
    return log_e_values(test(table, n_periods, assumptions), arms, arms + 1, task.margin)


def users_needed(test: Any, task: Task, share: float, n_periods: int, users: float) -> float:
    """The search starts from `users`. Its last three steps are averaged."""
    steps: list[float] = []
    for seed in itertools.count():
        logs = simulate(test, task, share, users, (TRIALS[n_periods], n_periods), seed)
        step = (CRITICAL + MIXING_COST) / (np.quantile(logs, 0.2) + MIXING_COST)
        users *= min(step, 2) ** (1 if n_periods < 100 else 0.6)  # tiny periods gain faster
        if steps or abs(step - 1) < 0.15:
            steps.append(users)
        if len(steps) == 4:
            break
    return float(np.mean(steps[1:]))


def report_users() -> None:
    print("task | variant's share | pooled users | ratio, by the number of periods")
    for (name, task), share in itertools.product(tasks().items(), (0.5, 0.1)):
        needed = users_needed(pooled, task, share, 1, 500)
        ratios = (
            f"{n_periods}: {users_needed(by_periods, task, share, n_periods, needed) / needed:.2f}"
            for n_periods in (TRIALS if share == 0.5 else (1, 14))
        )
        print(name, share, f"{needed:,.0f}", *ratios, sep=" | ", flush=True)


def report_times() -> None:
    clicks, sigma = NoiseAssumptions(epsilon=0, bounds=(0, 1)), NoiseAssumptions(epsilon=0, sigma=1)
    rng = np.random.default_rng(0)
    for n_groups, n_periods in ((11, 365), (1001, 14), (2, 14)):
        cells = rng.integers(n_groups * n_periods, size=10**6)
        arms, names = np.arange(1, n_groups), [""] * (n_groups * n_periods)
        for label, assumptions, values in (
            ("successes", clicks, 1.0 * (rng.random(cells.size) < 0.1)),
            ("sigma", sigma, rng.normal(size=cells.size)),
        ):
            table = Measurements.of(names, cells, values, np.ones(cells.size))
            terms = np.bincount(cells // n_periods), np.array([arms, 0 * arms]), 0.0 * arms
            for test in (pooled, by_periods):
                log_e_values(test(table, n_periods, assumptions), [1], 0, 0.0)  # compiles
                start = time.process_time()
                log_e_values(ready := test(table, n_periods, assumptions), arms, 0, 0.0)
                middle = time.process_time()
                lower_bounds(ready, assumptions, *terms, np.full(arms.size, CRITICAL))
                print(
                    f"a million rows, {n_groups - 1} variants by {n_periods} periods, {label}, "
                    f"{test.__name__}: {middle - start:.2f} s, "
                    f"and {time.process_time() - middle:.2f} s for the lower bounds"
                )


def report_looks() -> None:
    nulls = {"successes": rates(0.1, 0.1), "sigma": shifted(Z, 0, sigma=1)}
    for (name, task), share, users in itertools.product(nulls.items(), (0.5, 0.1), (400, 40_000)):
        first, second = (
            simulate(test, task, share, users, (100_000, 1), 0) >= CRITICAL
            for test in (pooled, by_periods)
        )
        print(
            f"{name}, share {share}, {users:,} users: of 100,000, {first.sum()} win when pooled, "
            f"{second.sum()} as one period, and {np.sum(first & ~second)} only when pooled"
        )


if __name__ == "__main__":
    {"users": report_users, "times": report_times, "looks": report_looks}[sys.argv[1]]()
