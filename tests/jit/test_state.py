import contextlib
import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import gymnasium as gym
import joblib
import numpy as np
import pytest

import bmt_gym
from bmt_agents import LUCB, EBHAgent, MeanBased, StreamAgent, Thompson, Uniform

ASSUMED = bmt_gym.Assumptions(threshold=0, sigma=1, epsilon=0.05)
SINGLE, STREAM = "bmt_gym/MultipleTesting-v0", "bmt_gym/ExperimentStream-v0"


def stream_agent():
    agent = StreamAgent(LUCB(), bmt_gym.NoiseAssumptions(sigma=1, epsilon=0.05))
    agent.start(3)
    return agent


def started(env):
    env.reset(seed=0)
    return env


def sb3_env():
    env = pytest.importorskip("bmt_gym.envs.sb3").MultipleTestingVecEnv(2)
    env.seed(0)
    env.reset()
    return env


def lone_policy():
    policy = Thompson()
    policy.reset(EBHAgent(Uniform(), 4, ASSUMED).view, np.random.default_rng(0))
    return policy


def measure(agent):
    agent.tell(arm := agent.ask(), np.sin(agent.view.pulls))
    return arm, *agent.view.counts


def choose(policy):
    policy.observe(arm := policy.choose(None), 0.0)
    return arm


def play_round(env):
    return env.step(dict.fromkeys(env.agents, 0))[0]["agent_0"]["observation"]


ENVS = {
    "single": (lambda: started(gym.make(SINGLE)), lambda env: env.step(0)[0]),
    "vector": (lambda: started(gym.make_vec(SINGLE, 2)), lambda env: env.step([0, 1])[0]),
    "stream": (lambda: started(gym.make(STREAM)), lambda env: env.step(0)[0]),
    "parallel": (lambda: started(bmt_gym.parallel_env()), play_round),
}
OBJECTS = {
    **ENVS,
    "sb3": (sb3_env, lambda env: env.step(np.array([0, 1]))[0]),
    "thompson": (lambda: EBHAgent(Thompson(), 4, ASSUMED, seed=0), measure),
    "mean-based": (lambda: EBHAgent(MeanBased(), 4, ASSUMED, seed=0), measure),
    "stream agent": (stream_agent, measure),
    "policy": (lone_policy, choose),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_every_copy_carries_on_alone_as_the_original_does(name, tmp_path):
    make, step = OBJECTS[name]
    step(original := make())
    joblib.dump(original, tmp_path / "saved")
    copies = [joblib.load(tmp_path / "saved", mmap_mode=mode) for mode in (None, "r", "r+", "c")]
    copies += [pickle.loads(module.dumps(original)) for module in (pickle, cloudpickle)]
    copies += [copy.copy(original), copy.deepcopy(original)]
    runs = [[step(each) for _ in range(1100)] for each in [*copies, original]]
    for run in runs:
        np.testing.assert_array_equal(run, runs[-1])


def test_a_view_saved_with_its_agent_stays_live_and_a_copy_does_not(tmp_path):
    agent = EBHAgent(Uniform(), 4, ASSUMED)
    joblib.dump((agent.view, agent), tmp_path / "saved")
    view, agent = joblib.load(tmp_path / "saved")
    snapshot = copy.copy(view)
    agent.tell(1, 0.5)
    assert (view.counts[1], snapshot.counts[1]) == (1, 0)


@pytest.mark.parametrize("name", ENVS)
def test_copies_with_new_generators_draw_their_own_samples(name):
    make, step = ENVS[name]
    step(env := make())
    seen = []
    for seed in (1, 2, 1):
        twin = copy.deepcopy(env)
        twin.np_random = np.random.default_rng(seed)
        seen.append([step(twin) for _ in range(5)])
    assert np.array_equal(seen[0], seen[2])
    assert not np.array_equal(seen[0], seen[1])


@pytest.mark.parametrize("name", ENVS)
def test_metadata_is_not_shared(name):
    ENVS[name][0]().metadata["render_modes"].append("human")
    assert ENVS[name][0]().metadata["render_modes"] == ["ansi", "rgb_array"]


@pytest.mark.parametrize("make", [OBJECTS["mean-based"][0], stream_agent])
def test_threads_are_counted_or_refused(make):
    agent, interval = make(), sys.getswitchinterval()

    def tell(arm):
        told = 0
        for pull in range(5000):
            with contextlib.suppress(RuntimeError):
                agent.tell(*((arm, 0.0) if pull % 2 else ([arm], [0.0])))
                told += 1
        return told

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(tell, range(3))) == agent.view.counts[:3].tolist()
    finally:
        sys.setswitchinterval(interval)


class Trap:
    """Raises once, on its third call."""

    def __init__(self, error):
        self.error, self.calls = error, 0

    def __call__(self):
        self.calls += 1
        if self.calls == 3:
            raise self.error


class Listener(bmt_gym.Policy):
    def __init__(self, callback):
        self.callback = callback

    def choose(self, view):
        self.callback()
        return 0

    def observe(self, arm, value):
        self.callback()


class Total:
    def __init__(self, assumptions, callback):
        self.total, self.callback = 0.0, callback

    def update(self, value):
        self.total += value
        self.callback()
        return self.total


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("culprit", ["policy", "unit", "evidence", "team"])
@pytest.mark.parametrize("finish", [False, True])
def test_an_interrupted_batch_counts_once(error, culprit, finish):
    def make(callback):
        if culprit in ("policy", "unit"):
            return EBHAgent(Listener(callback), 2, ASSUMED)
        own = {"name": Total, "callback": callback}
        team = {"name": "team", "agents": ["auto", own]}
        return EBHAgent(Uniform(), 2, ASSUMED, evidence=team if culprit == "team" else own)

    agent, untroubled = make(Trap(error)), make(int)
    batch = [0, 1, 0, 1, 0, 0], [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], culprit == "unit"
    untroubled.tell(*batch)
    with pytest.raises(error):
        agent.tell(*batch)
    for other in (agent.ask, lambda: agent.tell(0, 0.1)):
        with pytest.raises(ValueError, match="interrupted"):
            other()
    agent.finish() if finish else agent.tell(batch[0][::-1], batch[1][::-1], batch[2])
    assert agent.view.counts.tolist() == [4, 2]
    assert agent.log_e_values == pytest.approx(untroubled.log_e_values)


def test_single_calls_that_fail_leave_no_double_count_and_nothing_outstanding():
    agent = EBHAgent(Listener(trap := Trap(KeyError)), 2, ASSUMED)
    with pytest.raises(KeyError):
        agent.ask(5)
    assert not agent.view.pending.any()
    trap.calls = 2
    with pytest.raises(KeyError):
        agent.tell(1, 0.5)
    agent.tell(1, 0.5)
    assert agent.view.pulls == 1
    agent.tell(1, 0.5)
    assert agent.view.pulls == 2


@pytest.mark.parametrize("call", [EBHAgent.ask, copy.copy, lambda agent: agent.tell(0, 1.0)])
def test_a_callback_cannot_call_its_own_agent(call):
    agent = EBHAgent(Listener(lambda: call(agent)), 2, ASSUMED)
    with pytest.raises(RuntimeError, match="middle of another call"):
        agent.ask()


def test_an_error_in_mid_step_ends_the_episodes():
    evidence = {"name": Total, "callback": Trap(KeyError)}
    envs = started(gym.make_vec(SINGLE, 4, evidence=evidence))
    with pytest.raises(KeyError):
        envs.step([0] * 4)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0] * 4)
    envs.reset()
    assert (bmt_gym.split_observation(envs.step([0] * 4)[0]).counts.sum(axis=1) == 1).all()


def test_the_number_of_arms_cannot_be_changed():
    agent = EBHAgent(Uniform(), 2, ASSUMED)
    for owner in (agent, agent.view, stream_agent()):
        with pytest.raises(AttributeError):
            owner.n_arms = 10**6
