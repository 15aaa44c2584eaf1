"""Time every interface, policy and kind of evidence beside its peers, in one run on one core.

Usage: python scripts/benchmark.py [targets | grid]...

The default is `targets`, which takes a few minutes. Peers and extras are timed where installed.
"""

import itertools
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import workloads as w
from workloads import ENV, STREAM_ENV, Work

import bmt_gym
from bmt_gym.cli.console import run, show, table
from bmt_gym.core.method import installed_policies
from bmt_gym.settings import unknown

ROUNDS = 5
MILLION_ARMS = {"n_arms": 10**6, "non_nulls": 40_000, "budget": 10**7}
SIZES = (10, 1_000, 100_000)
EPISODES = {"short": 2, "long": 40}  # pulls an arm
SIGNALS = {"sparse": 0.01, "dense": 0.5}
EVIDENCE = ["catoni", "hoeffding", "jamieson-jain/bh", {"name": "team", "agents": ["auto"] * 2}]

Maker = Callable[[], Work]


def rate(work: Work, seconds: float = 0.4) -> float:
    done, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        done += work()
    return done / elapsed


def warmed(make: Maker) -> Work | None:
    """The work, compiled and ready, or None if what it needs is not installed."""
    try:
        work = make()
        work()
        rate(work, 0.2)  # large arrays are slow the first time that each page is touched
    except ImportError:
        return None
    return work


def targets() -> None:
    """At K = 50, resets included: medians over rounds in which the two sides alternate."""
    paper = bmt_gym.load_scenario("paper")
    small = partial(partial, w.compared_pulls, paper, trials=2000)
    cartpole = "CartPole-v1", partial(w.single_steps, "CartPole-v1")
    vector_cartpole = "vector CartPole-v1", partial(w.vector_steps, "CartPole-v1", 1024)
    dummy = "DummyVecEnv", partial(w.sb3_cartpole_steps, 8)
    races = [
        ("gym.make", partial(w.single_steps, ENV), *cartpole, 4.5),
        ("gym.make", partial(w.single_steps, ENV), "buffalo-gym", partial(w.buffalo_steps, 50), 2),
        ("gym.make_vec, 1,024", partial(w.vector_steps, ENV, 1024), *vector_cartpole, 1),
        *(
            (
                f"gym.make_vec, {copies}",
                partial(w.vector_steps, ENV, copies),
                vector_cartpole[0],
                partial(w.vector_steps, "CartPole-v1", copies),
                1,
            )
            for copies in (16, 256)
        ),
        (
            "1,024, copy=False",
            partial(w.vector_steps, ENV, 1024, copy=False),
            *vector_cartpole,
            1,
        ),
        (
            "shortlist, K = 10⁵",
            partial(w.single_steps, ENV, n_arms=10**5, shortlist=16),
            *cartpole,
            3,
        ),
        ("shortlist, 1,024", partial(w.vector_steps, ENV, 1024, shortlist=16), *vector_cartpole, 1),
        (
            "SB3 VecEnv, 256",
            partial(w.sb3_steps, 256),
            "DummyVecEnv",
            partial(w.sb3_cartpole_steps, 256),
            10,
        ),
        ("SB3 VecEnv, 8", partial(w.sb3_steps, 8), *dummy, 2),
        (
            "SB3 shortlist, 8, K = 10⁵",
            partial(w.sb3_steps, 8, n_arms=10**5, shortlist=16),
            *dummy,
            2,
        ),
        *(
            (f"Rounds-v0, pulls, K = {k:,}", partial(w.round_pulls, k, 2 * k), *cartpole, 3)
            for k in (50, 100_000)
        ),
        ("EBHAgent", partial(w.asks_and_tells, paper), *cartpole, 4.3),
        (
            "EBHAgent",
            partial(w.asks_and_tells, paper),
            "SMPyBandits",
            partial(w.smpybandits_pulls, 50),
            2,
        ),
        (
            "EBHAgent",
            partial(w.asks_and_tells, paper),
            "MABWiser",
            partial(w.mabwiser_pulls, 50),
            2,
        ),
        (
            "compare, Python policy",
            small(w.Greedy, trials=250),
            "SMPyBandits",
            partial(w.smpybandits_pulls, 50),
            2,
        ),
        *((f"compare, {m}", small(m), *cartpole, 30) for m in ("uniform", "e-process")),
        ("compare, adaptive", small("adaptive"), *cartpole, 30),
        ("compare, features", partial(w.compared_pulls, "linear", "adaptive", 100), *cartpole, 1.5),
        ("compare, mean-based", small("mean-based"), *cartpole, 10),
        ("compare, learned", small("learned"), "adaptive", small("adaptive"), 0.1),
        *(
            (f"compare, {m}, K = 10⁶", small(m, trials=1, **MILLION_ARMS), "K = 50", small(m), 0.2)
            for m in ("uniform", "adaptive")
        ),
        ("stream environment", partial(w.single_steps, STREAM_ENV), *cartpole, 5),
        (
            "stream, lil",
            partial(w.compared_pulls, "stream-gaussian", "lucb/lil", 20),
            *cartpole,
            20,
        ),
        (
            "stream, bounds",
            partial(w.compared_pulls, "stream-bernoulli", "lucb", 10),
            *cartpole,
            5,
        ),
        ("stream, sigma", partial(w.compared_pulls, "stream-outliers", "lucb", 2), *cartpole, 5),
    ]
    rows = table("path", "a second", "beside", "a second", "ratio", "at least")
    for name, make_ours, beside, make_theirs, target in races:
        if (ours := warmed(make_ours)) and (theirs := warmed(make_theirs)):
            rounds = [(rate(ours), rate(theirs)) for _ in range(ROUNDS)]
            medians = (f"{statistics.median(side):,.0f}" for side in zip(*rounds, strict=True))
            ratio = statistics.median(a / b for a, b in rounds)
            rows.add_row(name, next(medians), beside, next(medians), f"{ratio:.2f}", f"{target:g}")
    tracemalloc.start()
    small("adaptive", trials=1, **MILLION_ARMS)()()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    show(rows, f"Peak memory at K = 10⁶: {peak / 10**6:.0f} bytes an arm (at most 300).")


def grid_column(n_arms: int, pulls_an_arm: int, share: float) -> dict[str, Maker]:
    budget, non_nulls = n_arms * pulls_an_arm, max(round(n_arms * share), 1)
    scenario = bmt_gym.load_scenario("paper", n_arms=n_arms, non_nulls=non_nulls, budget=budget)
    stream = bmt_gym.load_stream(
        "stream-gaussian", n_arms=n_arms, budget=budget, non_null_share=share, n_experiments=5
    )
    copies = max(min(1024, 10**6 // n_arms), 1)

    def compared(method: object, pulls: int = 500_000) -> Maker:
        """Policies that cost O(K) a pull get few pulls, or they would take hours at large K."""
        trials = max(pulls // budget, 1)
        capped = budget if pulls == 500_000 else min(budget, pulls)
        return partial(w.compared_pulls, scenario, method, trials, budget=capped)

    few = min(20_000, 5 * 10**7 // n_arms)
    return {
        "gym.make": partial(w.single_steps, ENV, scenario=scenario),
        "gym.make_vec": partial(w.vector_steps, ENV, copies, scenario=scenario),
        "SB3 VecEnv": partial(w.sb3_steps, copies, scenario),
        "PettingZoo": partial(w.pettingzoo_pulls, scenario),
        "stream environment": partial(w.single_steps, STREAM_ENV, scenario=stream),
        "EBHAgent": partial(w.asks_and_tells, scenario),
        "Python policy": compared(w.Greedy, few),
        **{name: compared({"policy": name}) for name in installed_policies() if name != "thompson"},
        "thompson": compared("thompson", few),
        **{f"adaptive/{kind}": compared(f"adaptive/{kind}") for kind in EVIDENCE[:-1]},
        "adaptive/team of 2": compared({"policy": "adaptive", "evidence": EVIDENCE[-1]}),
        **{
            f"lucb/{kind}": partial(
                w.compared_pulls,
                stream,
                f"lucb/{kind}",
                max(40_000 // budget, 1),
                budget=min(budget, 200_000),
            )
            for kind in ("lil", "robust")
        },
        "peer: buffalo-gym": partial(w.buffalo_steps, n_arms),
        "peer: SMPyBandits": partial(w.smpybandits_pulls, n_arms),
        "peer: MABWiser": partial(w.mabwiser_pulls, n_arms),
    }


def grid() -> None:
    """Thousands of pulls a second. Policies and evidence run through `compare`."""
    settings = list(itertools.product(SIZES, EPISODES, SIGNALS))
    cells: dict[str, list[str]] = {}
    for n_arms, episode, signal in settings:
        for name, make in grid_column(n_arms, EPISODES[episode], SIGNALS[signal]).items():
            work = warmed(make)
            cells.setdefault(name, []).append(_thousands(rate(work, 0.15)) if work else "")
    rows = table("thousand pulls a second", *(f"{k:,}\n{e}\n{s}" for k, e, s in settings))
    for name, row in cells.items():
        rows.add_row(name, *row)
    show(rows)


def _thousands(rate: float) -> str:
    return f"{rate / 1000:,.{0 if rate > 20_000 else 1}f}"


def main() -> None:
    parts = {part.__name__: part for part in (targets, grid)}
    for name in sys.argv[1:] or ["targets"]:
        if name not in parts:
            raise unknown("part", name, parts)
        parts[name]()


if __name__ == "__main__":
    run(main)
