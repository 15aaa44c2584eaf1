import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

from bmt_agents import EBHAgent, Uniform
from bmt_gym import observe, split_observation


def make(**arguments):
    return gym.make("bmt_gym/MultipleTesting-v0", **arguments)


def episode(env, seed=0):
    steps = [env.reset(seed=seed)]
    while len(steps) == 1 or not steps[-1][2]:
        steps.append(env.step((len(steps) - 1) % env.action_space.n))
    return steps


def test_an_episode_keeps_the_contract():
    env = make(n_arms=6, effects=2, reward={"tpr": 3, "pull": 0.01})
    (first, start), *steps = episode(env)
    for observation, reward, terminated, truncated, info in steps:
        assert observation in env.observation_space
        assert not np.shares_memory(observation, first)
        assert not np.shares_memory(info["rejected"], start["rejected"])
        assert (type(reward), type(terminated), truncated) == (float, bool, False)
        assert {k: type(v) for k, v in info.items()} == {k: type(v) for k, v in start.items()}
        state = split_observation(observation)
        assert (state.rejected == info["rejected"]).all()
        gap = state.bar - state.log_e_values[~state.rejected].max()
        assert state.distance == pytest.approx(gap, abs=1e-5)
    assert (info["tpr"], info["fdp"]) == (1, 0)
    assert sum(step[1] for step in steps) == pytest.approx(3 - 0.01 * len(steps))
    assert (state.counts.sum(), state.remaining) == (len(steps), 20_000 - len(steps))
    assert state.bar == pytest.approx(np.log(6 / 0.05 / 3))
    assert (env.action_masks() == ~state.rejected).all()


def test_false_discoveries_are_penalised():
    env = make(n_arms=2, non_nulls=0, contamination={"rate": 1}, budget=50, reward={"fdp": 2})
    steps = episode(env)[1:]
    assert len(steps) == 50, "with no non-nulls an episode runs to its budget"
    assert sum(step[1] for step in steps) == pytest.approx(-2 - 1)
    assert env.action_masks().all()


def test_pulling_a_rejected_arm_costs_a_pull_and_changes_no_evidence():
    steps = episode(make(n_arms=1, non_nulls=1, effects=5, stop="budget", budget=40))[1:]
    states = [split_observation(step[0]) for step in steps if step[4]["rejected"][0]]
    assert len(states) > 20
    assert len({float(state.log_e_values[0]) for state in states}) == 1
    assert states[-1].remaining == 0


def test_the_observation_is_a_function_of_the_samples_alone():
    env = make(n_arms=5)
    agent = EBHAgent.for_env(Uniform(), env)
    (observation, _), *steps = episode(env)
    assert (observe(agent.view) == observation).all()
    for pull, (observation, *_, info) in enumerate(steps):
        agent.tell(pull % 5, info["sample"])
        assert (observe(agent.view) == observation).all()


@pytest.mark.parametrize("outliers", [np.inf, -np.inf, 1e308])
def test_wild_samples_stay_within_the_space(outliers):
    env = make(n_arms=3, budget=200, contamination={"rate": 0.3, "outliers": outliers})
    assert all(step[0] in env.observation_space for step in episode(env))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_carries_on_the_same_episode(clone):
    env = make(budget=700)
    env.reset(seed=3)
    env.step(0)
    twin = clone(env)
    for pull in range(2000):
        ours, theirs = env.step(pull % 50), twin.step(pull % 50)
        assert (ours[0] == theirs[0]).all()
        assert (ours[4]["rejected"] == theirs[4]["rejected"]).all()
        if ours[2]:
            assert (env.reset()[0] == twin.reset()[0]).all()


@pytest.mark.parametrize("action", [-1, 50, 2**70, 1.5, np.nan, None, np.array([1, 2])])
def test_a_bad_action_changes_nothing(action):
    env, twin = make(), make()
    env.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(ValueError, match="action"):
        env.step(action)
    assert (env.step(1)[0] == twin.step(np.array(1))[0]).all()


def test_stepping_needs_a_running_episode():
    env = make(budget=1)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    episode(env)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_pictures_show_the_rejections():
    text, image = make(render_mode="ansi", n_arms=6), make(render_mode="rgb_array", n_arms=6)
    image.reset(seed=0)
    before = image.render()
    episode(text), episode(image)
    assert text.render().count(" rejected\n") == 2
    assert (before.shape, before.dtype) == ((400, 640, 3), np.uint8)
    orange = [(frame == (213, 94, 0)).all(axis=2).sum() for frame in (before, image.render())]
    assert orange[1] > orange[0] + 5000


@pytest.mark.parametrize("name", ["MultipleTesting", "Shortlist"])
def test_evidence_with_no_guarantee_gives_a_warning(name):
    with pytest.warns(UserWarning, match="no FDR guarantee"):
        gym.make(f"bmt_gym/{name}-v0", scenario="paper", evidence="hoeffding")


@pytest.mark.parametrize(
    "terms",
    [
        {"scenario": "two-sided"},
        {"evidence": {"name": "team", "agents": ["auto", "catoni"], "samples": "own"}},
    ],
)
def test_a_seed_gives_the_same_episode_whatever_came_before(terms):
    env = gym.make("bmt_gym/MultipleTesting-v0", **terms)

    def play():
        env.reset(seed=0)
        return [env.unwrapped.below.tolist(), *(env.step(arm)[0].tolist() for arm in range(21))]

    assert play() == play()
