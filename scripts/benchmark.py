"""Time each interface beside Gymnasium's CartPole, in the same run and on one core.

Usage: python scripts/benchmark.py
"""

import statistics
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np

import bmt_gym
from bmt_agents import Adaptive, EBHAgent
from bmt_gym.cli.console import show, table

ENV = "bmt_gym/MultipleTesting-v0"
ROUNDS = 5
MILLION_ARMS = {"n_arms": 10**6, "non_nulls": 40_000, "budget": 10**7}

Work = Callable[[], int]  # does some work, and returns the number of steps or pulls in it


def single_steps(name: str, steps: int) -> Work:
    env = gym.make(name)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()

    def work() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return steps

    return work


def vector_steps(name: str, steps: int = 2000, num_envs: int = 1024) -> Work:
    envs = gym.make_vec(name, num_envs, vectorization_mode="vector_entry_point")
    envs.reset(seed=0)
    actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=(steps, num_envs))

    def work() -> int:
        for batch in actions:
            envs.step(batch)
        return actions.size

    return work


def compared_pulls(method: str, trials: int, **changes: int) -> int:
    return bmt_gym.compare("paper", method, trials=trials, **changes).summaries[0].total_pulls


def asks_and_tells(episodes: int = 100, pulls: int = 500) -> Work:
    assumptions = bmt_gym.load_scenario("paper").assumptions
    noise = np.random.default_rng(0).normal(size=(episodes, pulls)).tolist()

    def work() -> int:
        for episode in noise:
            agent = EBHAgent(Adaptive(), 50, assumptions)
            for draw in episode:
                arm = agent.ask()
                agent.tell(arm, draw + (arm < 2))
        return episodes * pulls

    return work


def rate(work: Work) -> float:
    started = time.perf_counter()
    return work() / (time.perf_counter() - started)


def race(ours: Work, reference: Work) -> tuple[float, float, float]:
    """Both rates and their ratio: medians over alternating rounds, after one to warm up."""
    rounds = [(rate(ours), rate(reference)) for _ in range(ROUNDS + 1)][1:]
    medians = map(statistics.median, zip(*((a, b, a / b) for a, b in rounds), strict=True))
    return tuple(medians)


def peak_bytes(work: Work) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    cartpole = single_steps("CartPole-v1", 20_000)
    races = [
        ("gym.make", single_steps(ENV, 100_000), "CartPole", cartpole, 3),
        ("gym.make_vec", vector_steps(ENV), "vector CartPole", vector_steps("CartPole-v1"), 0.6),
        ("EBHAgent", asks_and_tells(), "CartPole", cartpole, 1.5),
    ]
    for method, target in {
        "uniform": 30,
        "e-process": 30,
        "adaptive": 30,
        "mean-based": 10,
    }.items():
        small = partial(compared_pulls, method, 2000)
        races.append((f"compare, {method}", small, "CartPole", cartpole, target))
    for method in ("uniform", "e-process", "adaptive"):
        large = partial(compared_pulls, method, 1, **MILLION_ARMS)
        small = partial(compared_pulls, method, 2000)
        races.append((f"compare, {method}, K = 10⁶", large, "K = 50", small, 0.2))
    rows = table("path", "a second", "beside", "a second", "ratio", "at least")
    for name, ours, beside, reference, target in races:
        our_rate, their_rate, ratio = race(ours, reference)
        rates = f"{our_rate:,.0f}", beside, f"{their_rate:,.0f}"
        rows.add_row(name, *rates, f"{ratio:.2f}", f"{target:g}")
    peak = peak_bytes(partial(compared_pulls, "adaptive", 1, **MILLION_ARMS))
    show(rows, f"Peak memory at K = 10⁶: {peak / 10**6:.0f} bytes an arm (at most 300).")


if __name__ == "__main__":
    main()
