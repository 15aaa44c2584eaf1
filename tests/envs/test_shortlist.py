import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bmt_gym import split_inputs, split_observation
from bmt_gym.core.inputs import ARM_INPUTS

ENV = "bmt_gym/MultipleTesting-v0"


def make(**options):
    return gym.make(ENV, **{"shortlist": 8, **options})


@settings(max_examples=25, deadline=None, derandomize=True)
@given(n_arms=st.integers(1, 30), slots=st.integers(2, 12), seed=st.integers(0, 1000))
def test_it_lists_the_leaders_and_the_least_measured_of_the_same_episode(n_arms, slots, seed):
    task = {"n_arms": n_arms, "non_nulls": n_arms // 2 + 1, "effects": 2.5, "budget": 250}
    short = make(shortlist=slots, stop="budget", reward={}, **task)
    full, rng = gym.make(ENV, stop="budget", **task), np.random.default_rng(seed)
    (seen, info), whole, over = short.reset(seed=seed), full.reset(seed=seed)[0], False
    while not over:
        state, inputs, listed = split_observation(whole), split_inputs(seen), info["candidates"]
        leaders, explorers = (a[a >= 0] for a in np.split(listed, [slots - max(slots // 4, 1)]))
        is_open = np.flatnonzero(~state.rejected)
        best = -np.sort(-state.log_e_values[is_open])[: leaders.size]
        rest = np.sort(state.counts[np.setdiff1d(is_open, leaders)])
        assert np.array_equal(state.log_e_values[leaders], best)
        assert np.array_equal(state.counts[explorers], rest[: explorers.size])
        assert len({*leaders, *explorers} & {*is_open}) == min(slots, is_open.size)
        assert np.array_equal(inputs.filled, listed >= 0)
        assert np.array_equal(short.action_masks(), inputs.filled | (is_open.size == 0))
        shown = inputs.arms[inputs.filled, ARM_INPUTS.index("log_pulls")]
        assert np.allclose(shown, np.log1p(state.counts[listed[listed >= 0]]) - 1.5, atol=1e-5)
        assert seen in short.observation_space
        slot = rng.integers(slots)
        seen, reward, over, _, info = short.step(slot)
        whole, same, _, _, other = full.step(
            listed[slot] if listed[slot] >= 0 else max(listed[0], 0)
        )
        assert (reward, info["sample"], info["tpr"]) == (same, other["sample"], other["tpr"])


def test_nothing_that_a_step_returns_grows_with_k():
    small, large = make(), make(n_arms=100_000, render_mode="ansi")
    assert small.observation_space == large.observation_space
    large.reset(seed=0)
    assert max(np.size(entry) for entry in large.step(7)[-1].values()) == 8
    assert "0 of 100000 rejected" in large.render()


def test_vector_copies_and_pickles_are_the_single_environment():
    envs, env = gym.make_vec(ENV, 3, shortlist=8), make()
    envs.reset(seed=[4, 5, 6])
    env.reset(seed=5)
    for step in range(60):
        if step == 30:
            env, envs = pickle.loads(pickle.dumps(env)), copy.deepcopy(envs)
        seen, rewards, _, _, infos = envs.step([0, step % 8, 3])
        own, reward, _, _, info = env.step(step % 8)
        assert np.array_equal(seen[1], own)
        assert np.array_equal(infos["candidates"][1], info["candidates"])
        assert rewards[1] == reward


@pytest.mark.parametrize("slots", [0, 1, 2.5, True, 10**6])
def test_a_bad_length_is_refused(slots):
    with pytest.raises(ValueError, match="shortlist"):
        make(shortlist=slots)


def test_an_action_is_a_slot():
    env = make()
    env.reset()
    with pytest.raises(ValueError, match="the action"):
        env.step(8)
