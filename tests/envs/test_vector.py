import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector

from bmt_gym import split_observation

ZEROS = np.zeros(3, int)


def make(mode=AutoresetMode.NEXT_STEP, **arguments):
    arguments = {"budget": 2, "autoreset_mode": mode, **arguments}
    envs = gym.make_vec("bmt_gym/MultipleTesting-v0", 3, **arguments)
    envs.reset(seed=0)
    return envs


def remaining(observations):
    return split_observation(observations).remaining.tolist()


def test_next_step_autoreset():
    envs = vector.RecordEpisodeStatistics(make())
    envs.reset(seed=0)
    envs.step(ZEROS)
    observations, _, terminated, _, info = envs.step(ZEROS)
    assert terminated.all()
    assert remaining(observations) == [0] * 3
    assert (info["episode"]["l"] == 2).all()
    observations, rewards, terminated, _, info = envs.step(ZEROS)
    assert remaining(observations) == [2] * 3
    assert not np.any([rewards, terminated, info["sample"]])
    assert observations in envs.observation_space


def test_same_step_autoreset():
    envs = make("SameStep")
    envs.step(ZEROS)
    observations, _, terminated, _, info = envs.step(ZEROS)
    assert terminated.all()
    assert remaining(observations) == [2] * 3
    assert remaining(np.stack(info["final_obs"])) == [0] * 3
    assert info["final_info"]["sample"].all()
    assert make().metadata["autoreset_mode"] != envs.metadata["autoreset_mode"]


def test_disabled_autoreset_and_partial_resets():
    envs = make(AutoresetMode.DISABLED)
    envs.step(ZEROS)
    observations, _ = envs.reset(options={"reset_mask": np.array([True, False, False])})
    assert remaining(observations) == [2, 1, 1]
    assert envs.step(ZEROS)[2].tolist() == [False, True, True]
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(ZEROS)


@pytest.mark.parametrize("actions", [[0, 0, 50], [0, -1, 0], [0, 0], [0.5, 0, 0], [[0, 0, 0]]])
def test_bad_actions_change_nothing(actions):
    envs = make()
    twin = pickle.loads(pickle.dumps(envs))
    with pytest.raises(ValueError, match=r"arm|actions"):
        envs.step(actions)
    assert (envs.step(ZEROS)[0] == twin.step(ZEROS.astype(np.uint8))[0]).all()


def test_masks_pictures_and_limits():
    envs = make(render_mode="ansi")
    assert envs.action_masks().shape == (3, 50)
    assert len(envs.render()) == 3
    with pytest.raises(ValueError, match="GB of memory"):
        gym.make_vec("bmt_gym/MultipleTesting-v0", 10**6, n_arms=10**6)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_seed_lists_and_step_limits_are_as_in_gymnasiums_own(mode):
    name, options = "bmt_gym/MultipleTesting-v0", {"num_envs": 2, "max_episode_steps": 3}
    ours = gym.make_vec(name, autoreset_mode=mode, **options)
    theirs = gym.make_vec(
        name, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **options
    )
    for seeds in ([1, 2], [None, 5]):
        np.testing.assert_array_equal(ours.reset(seed=seeds)[0], theirs.reset(seed=seeds)[0])
        for arm in range(9):
            results = ours.step([arm, 0])[:4], theirs.step([arm, 0])[:4]
            for one, other in zip(*results, strict=True):
                np.testing.assert_array_equal(one, other)
    ours.reset(seed=0)
    assert [ours.step([0, 1])[3].all() for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_observations_are_safe_to_keep_unless_copy_is_false(mode):
    task = {"n_arms": 4, "budget": 5, "autoreset_mode": mode}
    safe, shared = (
        gym.make_vec("bmt_gym/MultipleTesting-v0", 3, copy=c, **task) for c in (True, False)
    )
    kept, live, history = [safe.reset(seed=0)[0]], shared.reset(seed=0)[0], []
    for step in range(12):
        history.append(live.copy())
        kept.append(safe.step(np.arange(step, step + 3) % 4)[0])
        assert np.shares_memory(live, shared.step(np.arange(step, step + 3) % 4)[0])
    assert np.array_equal(kept, [*history, live])
    assert (kept[-1].flags.writeable, live.flags.writeable) == (True, False)


@pytest.mark.parametrize(
    "wrap",
    [
        vector.FlattenObservation,
        vector.NormalizeObservation,
        vector.DictInfoToList,
        lambda envs: vector.ReshapeObservation(envs, (204,)),
        lambda envs: vector.DtypeObservation(envs, np.float32),
        lambda envs: vector.RescaleObservation(envs, np.float32(-1), np.float32(1)),
        lambda envs: vector.VectorizeTransformObservation(
            envs, gym.wrappers.TransformObservation, func=np.tanh, observation_space=None
        ),
    ],
)
def test_gymnasiums_wrappers_give_the_same_without_copies(wrap):
    safe, shared = (wrap(make(budget=5, copy=copy)) for copy in (True, False))
    assert np.array_equal(safe.reset(seed=0)[0], shared.reset(seed=0)[0])
    for arm in range(12):
        seen = shared.step(ZEROS + arm)[0]
        assert np.array_equal(safe.step(ZEROS + arm)[0], seen)
    assert (type(2 * seen), np.isscalar(seen.sum())) == (np.ndarray, True)
