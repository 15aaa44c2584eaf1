"""Stable-Baselines3's PPO on a shortlist, beside `adaptive` and the policies that need no learning.

Usage: python scripts/train_stock.py POLICY SCENARIO CPU_SECONDS SEED...
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

import bmt_gym
from bmt_agents import Learned
from bmt_agents.sb3 import ScorerPolicy
from bmt_gym.envs import MultipleTestingVectorEnv
from bmt_gym.envs.sb3 import MultipleTestingVecEnv

SLOTS, TRIALS, SEED = 16, 2000, 4096


class Deadline(BaseCallback):
    """Ends learning after so much CPU time, over which `rate` falls to 0."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds, self.end = seconds, time.process_time() + seconds

    def rate(self, _: float) -> float:
        return 1e-3 * max(self.end - time.process_time(), 0) / self.seconds

    def _on_step(self) -> bool:
        return time.process_time() < self.end


def pulls_to_target(scenario: str, act: Callable[..., Any]) -> int | None:
    """As `compare` measures it, with all the trials side by side so that a network is fast."""
    envs = MultipleTestingVectorEnv(TRIALS, scenario, shortlist=SLOTS)
    observations, _ = envs.reset(seed=SEED)
    tprs, running = np.zeros(TRIALS), np.ones(TRIALS, bool)
    for pull in range(1, envs.scenario.budget + 1):
        observations, _, over, _, info = envs.step(act(observations))
        tprs[running] = info["tpr"][running]
        running &= ~over
        if tprs.mean() >= 0.95:
            return pull
    return None


def compared(scenario: str, method: Any) -> int | None:
    return bmt_gym.compare(scenario, method, trials=TRIALS, seed=SEED).summaries[0].pulls_to_target


def train(policy: str, scenario: str, seconds: float, seed: int) -> PPO:
    envs, deadline = MultipleTestingVecEnv(256, scenario, shortlist=SLOTS), Deadline(seconds)
    model = PPO(
        policy,
        envs,
        deadline.rate,
        n_steps=64,
        batch_size=1024,
        n_epochs=2,
        gae_lambda=0.8,
        seed=seed,
    )
    return model.learn(10**10, deadline)


def main(policy: str, scenario: str, seconds: str, *seeds: str) -> None:
    torch.set_num_threads(1)
    rng = np.random.default_rng(SEED)
    print("adaptive", compared(scenario, "adaptive"))
    print("the first slot", pulls_to_target(scenario, lambda _: np.zeros(TRIALS, int)))
    print("a random slot", pulls_to_target(scenario, lambda _: rng.integers(SLOTS, size=TRIALS)))
    for seed in map(int, seeds):
        model = train(policy, scenario, float(seconds), seed)
        drawn = pulls_to_target(scenario, lambda seen, model=model: model.predict(seen)[0])
        print(f"seed {seed}, after {model.num_timesteps:,} steps", drawn)
        if isinstance(model.policy, ScorerPolicy):
            print("exported", compared(scenario, Learned(model.policy.export())))


if __name__ == "__main__":
    main(*sys.argv[1:])
