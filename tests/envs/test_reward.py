import math

import gymnasium as gym
import numpy as np
import pytest

import bmt_gym

NOTHING = {"tpr": 0, "fdp": 0, "pull": 0}
SMALL = {"n_arms": 6, "non_nulls": 3, "effects": 1.5, "contamination": {}}
BAR = math.log(6 / 0.05)


def play(reward, seed, **changes):
    """Each step of a random episode: the observation's parts, the reward and the info."""
    env = gym.make("bmt_gym/MultipleTesting-v0", reward=NOTHING | reward, **SMALL | changes)
    env.reset(seed=seed)
    rng, steps, over = np.random.default_rng(seed), [], False
    while not over:
        observation, earned, over, _, info = env.step(rng.integers(6))
        steps.append((bmt_gym.split_observation(observation), earned, info))
    return steps


def test_each_pull_costs_the_effects_that_were_undiscovered():
    steps = play({"undiscovered": 0.5}, seed=0)
    found_before = [0] + [3 * info["tpr"] for _, _, info in steps[:-1]]
    assert [earned for _, earned, _ in steps] == pytest.approx([(n - 3) / 2 for n in found_before])


def test_shaping_is_the_rise_in_the_potential():
    steps = play({"shaping": 2.0}, seed=1)
    non_null = steps[-1][2]["rejected"]
    assert non_null.sum() == 3
    lacking = [(BAR - seen.log_e_values)[non_null & ~seen.rejected].sum() for seen, _, _ in steps]
    rises = -np.diff([3 * BAR, *lacking])
    assert [earned for _, earned, _ in steps] == pytest.approx(2 * rises, abs=1e-4)


@pytest.mark.parametrize("ending", [{}, {"budget": 25}, {"budget": 400, "stop": "budget"}])
def test_shaping_sums_to_the_same_however_an_episode_goes(ending):
    totals = [sum(step[1] for step in play({"shaping": 1}, seed, **ending)) for seed in range(5)]
    assert totals == pytest.approx([3 * BAR] * 5)


@pytest.mark.parametrize("name", ["MultipleTesting", "Shortlist"])
def test_a_hit_pays_only_until_its_arm_is_found(name):
    reward = {"tpr": 0, "fdp": 0, "pull": 0, "hit": 1}
    task = {"n_arms": 2, "non_nulls": 2, "stop": "budget"}
    env = gym.make(f"bmt_gym/{name}-v0", shortlist=4, reward=reward, budget=500, **task)
    env.reset(seed=0)
    steps = [env.step(0) for _ in range(500)]
    pulls = 1 + [info["tpr"] for *_, info in steps].index(1)
    assert sum(step[1] for step in steps) == pulls < 500
