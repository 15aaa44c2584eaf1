import pickle

import gymnasium as gym
import numpy as np
import pytest

from bmt_gym import split_inputs
from bmt_gym.core.inputs import CONTEXT_INPUTS

TASK = {"scenario": "clean", "n_arms": 100, "non_nulls": 5, "effects": 1.0, "stop": "budget"}
EVEN = np.zeros(16)


def make(**options):
    return gym.make("bmt_gym/Rounds-v0", **{**TASK, "budget": 750, "batch_size": 400, **options})


def test_a_step_is_a_batch_and_the_last_one_is_what_is_left():
    env, last = make(), CONTEXT_INPUTS.index("last_round")
    assert split_inputs(env.reset(seed=0)[0]).context[last] == 0
    seen, first, over, _, info = env.step(EVEN)
    assert (info["counts"].tolist(), over, split_inputs(seen).context[last]) == (
        [4] * 100,
        False,
        1,
    )
    twin = pickle.loads(pickle.dumps(env))
    seen, second, over, _, info = env.step(np.linspace(1, -1, 16))
    assert (info["counts"].sum(), over) == (350, True)
    assert first + second == pytest.approx(info["tpr"] - info["fdp"] - 1)
    assert np.array_equal(twin.step(np.linspace(1, -1, 16))[0], seen)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(EVEN)


def test_favouring_the_top_bins_finds_more_than_an_even_spread():
    def tpr(action, seed):
        env.reset(seed=seed)
        env.step(EVEN)
        return env.step(action)[-1]["tpr"]

    env, top = make(), np.where(np.arange(16) < 6, 1.0, -1.0)
    focused, even = (np.mean([tpr(action, seed) for seed in range(30)]) for action in (top, EVEN))
    assert focused > even + 0.3


def test_rejected_arms_get_nothing_and_the_spaces_do_not_grow():
    env = make(n_arms=20_000, non_nulls=500, effects=3.0, budget=400_000, batch_size=200_000)
    assert (env.action_space, env.observation_space) == (
        make().action_space,
        make().observation_space,
    )
    env.reset(seed=0)
    found = env.step(EVEN)[-1]["rejected"]
    assert found.sum() > 400
    assert not env.step(EVEN)[-1]["counts"][found].any()


@pytest.mark.parametrize("action", [3, np.zeros(15), np.full(16, np.nan), ["a"] * 16])
def test_a_bad_action_is_refused_and_costs_nothing(action):
    env = make()
    env.reset(seed=0)
    with pytest.raises(ValueError, match="must be 16 numbers"):
        env.step(action)
    assert not env.step(EVEN)[2]


def test_each_environment_points_to_the_other():
    with pytest.raises(ValueError, match="MultipleTesting-v0"):
        make(batch_size=1)
    with pytest.warns(UserWarning, match="Rounds-v0"):
        gym.make("bmt_gym/MultipleTesting-v0", batch_size=10)


@pytest.mark.parametrize("n_arms", [5, 100])
def test_a_bin_shows_its_arms_mean_and_they_share_by_its_action(n_arms):
    env, action = make(n_arms=n_arms, budget=1200, effects=0.05), np.linspace(0.5, -0.5, 16)
    env.reset(seed=0)
    first = env.step(EVEN)[4]
    seen, *_, second = env.step(action)
    assert second["counts"].sum() == 400
    edges = np.minimum(
        np.arange(17) + (max(n_arms - 16, 0) * (np.arange(17) / 16) ** 3).round(), n_arms
    )
    weights = np.repeat(np.exp(4 * action), np.diff(edges).astype(int))
    assert np.sort(second["counts"]) == pytest.approx(np.sort(400 * weights / weights.sum()), abs=1)
    inputs, counts = split_inputs(seen), first["counts"] + second["counts"]
    assert inputs.filled.tolist() == (np.diff(edges) > 0).tolist()
    assert inputs.arms[:, 0] @ np.diff(edges) == pytest.approx((np.log1p(counts) - 1.5).sum())
