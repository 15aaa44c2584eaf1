import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("sb3_contrib")

from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.vec_env import VecMonitor

from bmt_gym import split_observation
from bmt_gym.envs.sb3 import MultipleTestingVecEnv

SMALL = {"n_arms": 4, "effects": 3.0, "budget": 40}


def test_it_steps_as_the_gymnasium_environment_does():
    ours = MultipleTestingVecEnv(3, **SMALL)
    theirs = gym.make_vec("bmt_gym/MultipleTesting-v0", 3, autoreset_mode="SameStep", **SMALL)
    ours.seed(5)
    assert np.array_equal(ours.reset(), theirs.reset(seed=5)[0])
    endings = masked = 0
    for arms in np.random.default_rng(0).integers(4, size=(100, 3)):
        observations, rewards, over, infos = ours.step(arms)
        expected, earned, terminated, _, info = theirs.step(arms)
        assert np.array_equal(observations, expected)
        assert rewards == pytest.approx(earned)
        assert over.tolist() == terminated.tolist() == [bool(own) for own in infos]
        assert np.array_equal(get_action_masks(ours), ~split_observation(observations).rejected)
        masked += not get_action_masks(ours).all()
        for row in np.flatnonzero(over):
            assert np.array_equal(infos[row]["terminal_observation"], info["final_obs"][row])
            assert infos[row]["tpr"] == info["final_info"]["tpr"][row]
            endings += 1
    assert endings >= 6
    assert masked > 0


def test_a_seed_serves_one_reset():
    envs = MultipleTestingVecEnv(2, **SMALL)

    def first_pull():
        envs.reset()
        return envs.step(np.zeros(2, int))[0].tolist()

    envs.seed(1)
    seeded, later = first_pull(), first_pull()
    envs.seed(1)
    assert first_pull() == seeded != later


def test_maskable_ppo_trains_on_it():
    envs = VecMonitor(MultipleTestingVecEnv(4, **SMALL))
    model = MaskablePPO("MlpPolicy", envs, n_steps=48, n_epochs=1, seed=0).learn(192)
    assert len(model.ep_info_buffer) >= 4
    buffer = model.rollout_buffer
    rejected = split_observation(buffer.observations).rejected
    assert rejected.any()
    assert not np.take_along_axis(rejected, buffer.actions.astype(int), axis=-1).any()


def test_it_answers_for_its_copies():
    envs = MultipleTestingVecEnv(3, render_mode="ansi", **SMALL)
    envs.reset()
    assert envs.get_attr("action_space", 1) == [gym.spaces.Discrete(4)]
    assert [type(text) for text in envs.env_method("render", indices=[0, 2])] == [str, str]
    assert not envs.has_attr("nothing")
    with pytest.raises(ValueError, match="not step"):
        envs.env_method("step", 0)
    with pytest.raises(ValueError, match="cannot set scenario"):
        envs.set_attr("scenario", "clean")
    with pytest.raises(ValueError, match="an arm must be from 0 to 3"):
        envs.step(np.array([0, 1, 4]))


def test_an_attribute_is_one_copys_own():
    envs = MultipleTestingVecEnv(3, render_mode="ansi", **SMALL | {"effects": 30.0})
    envs.seed(0)
    envs.reset()
    masks = envs.get_attr("action_masks")
    for _ in range(15):
        envs.step(np.arange(3))
    assert np.array_equal([own() for own in masks], get_action_masks(envs))
    assert len({own().tobytes() for own in masks}) > 1
    [second] = envs.env_method("get_wrapper_attr", "action_masks", indices=1)
    assert np.array_equal(second(), masks[1]())
    assert envs.get_attr("render", 2)[0]() == envs.env_method("render")[2]
    assert envs.get_attr("below")[0].shape == (1, 4)
    assert envs.get_attr("sides")[0].features.shape == (1, 4, 0)
    assert not envs.has_attr("step")
