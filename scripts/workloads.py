"""The work that scripts/benchmark.py times: ours through each interface, and our peers'."""

import contextlib
import io
import itertools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

import bmt_gym
from bmt_agents import Adaptive, EBHAgent

ENV = "bmt_gym/MultipleTesting-v0"
STREAM_ENV = "bmt_gym/ExperimentStream-v0"

Work = Callable[[], int]  # does a little work, and returns the number of steps or pulls in it


class Greedy:
    """A user's own policy, in plain Python."""

    def choose(self, view: bmt_gym.View) -> int:
        return int(np.where(view.rejected, -np.inf, view.log_e_values).argmax())


def _actions(n_actions: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(n_actions, size=shape)


def single_steps(name: str, **options: Any) -> Work:
    env = gym.make(name, **options)
    env.reset(seed=0)
    batches = itertools.cycle(_actions(env.action_space.n, 500, 200).tolist())

    def work() -> int:
        for action in next(batches):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return 200

    return work


def _batch_steps(envs: Any, n_actions: int) -> Work:
    batches = itertools.cycle(_actions(n_actions, 500, envs.num_envs))

    def work() -> int:
        envs.step(next(batches))
        return envs.num_envs

    return work


def vector_steps(name: str, num_envs: int, **options: Any) -> Work:
    envs = gym.make_vec(name, num_envs, vectorization_mode="vector_entry_point", **options)
    envs.reset(seed=0)
    return _batch_steps(envs, envs.single_action_space.n)


def sb3_steps(num_envs: int, scenario: Any = "paper", **options: Any) -> Work:
    from bmt_gym.envs.sb3 import MultipleTestingVecEnv

    envs = MultipleTestingVecEnv(num_envs, scenario, **options)
    envs.reset()
    return _batch_steps(envs, envs.action_space.n)


def sb3_cartpole_steps(num_envs: int) -> Work:
    from stable_baselines3.common.vec_env import DummyVecEnv

    envs = DummyVecEnv([lambda: gym.make("CartPole-v1")] * num_envs)
    envs.reset()
    return _batch_steps(envs, 2)


def round_pulls(n_arms: int, batch: int) -> Work:
    """Episodes of two rounds, each of which leans towards the top bins."""
    task = {"n_arms": n_arms, "non_nulls": n_arms // 20, "batch_size": batch, "budget": 2 * batch}
    env, action = gym.make("bmt_gym/Rounds-v0", **task), np.linspace(0.3, -0.3, 16, dtype="f4")
    env.reset(seed=0)

    def work() -> int:
        if env.step(action)[2]:
            env.reset()
        return batch

    return work


def pettingzoo_pulls(scenario: bmt_gym.Scenario, n_agents: int = 5) -> Work:
    env = bmt_gym.parallel_env(scenario, n_agents)
    env.reset(seed=0)
    rounds = itertools.cycle(_actions(scenario.n_arms, 20_000, n_agents).tolist())

    def work() -> int:
        if not env.agents:
            env.reset()
        env.step(dict(zip(env.agents, next(rounds), strict=True)))
        return n_agents

    return work


def compared_pulls(scenario: Any, method: Any, trials: int, **changes: Any) -> Work:
    def work() -> int:
        return bmt_gym.compare(scenario, method, trials=trials, **changes).summaries[0].total_pulls

    return work


def asks_and_tells(scenario: bmt_gym.Scenario) -> Work:
    """A new agent for each episode, which ends as the scenario says."""
    noise = itertools.cycle(np.random.default_rng(0).normal(size=100_003).tolist())
    non_nulls, agent, pulls = scenario.non_null_count.mean(), None, scenario.budget
    stride = scenario.n_arms // int(non_nulls)

    def work() -> int:
        nonlocal agent, pulls
        if pulls >= scenario.budget or agent.view.rejected[::stride].all():
            agent, pulls = EBHAgent(Adaptive(), scenario.n_arms, scenario.assumptions), 0
        size = min(100, scenario.budget - pulls)
        for draw in itertools.islice(noise, size):
            arm = agent.ask()
            agent.tell(arm, draw + (arm % stride == 0))
        pulls += size
        return size

    return work


def buffalo_steps(n_arms: int) -> Work:
    import buffalo_gym  # noqa: F401

    return single_steps("Buffalo-v0", arms=n_arms, disable_env_checker=True)


def mabwiser_pulls(n_arms: int) -> Work:
    from mabwiser.mab import MAB, LearningPolicy

    if n_arms > 10_000:
        raise ImportError("fitting takes time in proportion to the square of the arms")
    rng, bandit = np.random.default_rng(0), MAB(list(range(n_arms)), LearningPolicy.UCB1())
    bandit.fit(list(range(n_arms)), rng.random(n_arms))

    def work() -> int:
        bandit.partial_fit([bandit.predict()], [rng.random()])
        return 1

    return work


def smpybandits_pulls(n_arms: int) -> Work:
    import scipy.special

    scipy.special.btdtri = scipy.special.betaincinv  # SMPyBandits imports a name that SciPy dropped
    with contextlib.redirect_stdout(io.StringIO()):
        from SMPyBandits.Policies import UCB

    rng, policy = np.random.default_rng(0), UCB(n_arms)
    policy.startGame()

    def work() -> int:
        for reward in rng.random(20):
            policy.getReward(policy.choice(), reward)
        return 20

    return work
