import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from bmt_agents import LUCB, StreamAgent
from bmt_gym import split_stream_observation


def make(**arguments):
    return gym.make("bmt_gym/ExperimentStream-v0", **arguments)


@pytest.mark.filterwarnings("error")
def test_both_checkers_pass_without_warnings():
    check_env(make())
    pytest.importorskip("stable_baselines3.common.env_checker").check_env(
        make(), skip_render_check=False
    )


def test_an_agent_that_hears_only_samples_agrees_with_the_environment():
    env = make(n_experiments=10, n_arms=6, reward={"pull": 0.001})
    agent = StreamAgent(LUCB(), env.scenario.assumptions)
    env.reset(seed=0)
    total = 0
    for left in range(10, 0, -1):
        agent.start(6)
        while not agent.done:
            arm = agent.ask()
            observation, reward, _, _, info = env.step(arm)
            agent.tell(arm, info["sample"])
            total += reward
        state, view = split_stream_observation(observation), agent.view
        assert observation in env.observation_space
        assert np.allclose(state[:4], [view.lower, view.upper, view.estimates, view.counts])
        assert state[4:] == pytest.approx([view.p_value, view.level, 300 - view.pulls, left, 6, 1])
        _, reward, terminated, _, info = env.step(6)
        total += reward
        assert (info["rejected"], terminated) == (agent.stop().rejected, left == 1)
    assert (info["bdr"], info["fdp"]) == (1, 0)
    assert total == pytest.approx(1 - 0.001 * sum(end.pulls for end in agent.decisions))
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_an_attack_forges_a_win_which_is_charged_when_the_budget_ends():
    attack = {"rate": 0.2, "attack": "inflate"}
    env = make(n_arms=2, budget=100, non_null_share=0, contamination=attack, reward={"pull": 0})
    env.reset(seed=0)
    steps = [env.step(pull % 2) for pull in range(100)]
    assert max(info["sample"] for *_, info in steps[::2]) < 20
    assert max(info["sample"] for *_, info in steps[1::2]) > 1000
    assert [info["ended"] for *_, info in steps] == [False] * 99 + [True]
    assert (steps[-1][1], steps[-1][4]["fdp"]) == (-1, 1)


def test_missing_arms_are_masked_and_safe(tmp_path):
    (tmp_path / "t.csv").write_text("test,arm,x\na,p,1\na,q,2\nb,p,1\nb,q,2\nb,r,3\n")
    (tmp_path / "s.toml").write_text(
        "budget = 9\nassumptions = {sigma = 1, epsilon = 0, sub_gaussian = true}\n"
        'replay = {file = "t.csv", experiment = "test", value = "x", control = "q"}'
    )
    env = make(scenario=str(tmp_path / "s.toml"), render_mode="ansi")
    env.reset(seed=0)
    assert env.action_masks().tolist() == [True, True, False, True]
    assert env.step(2)[4]["sample"] == 2
    assert "control        1" in env.render()
    with pytest.raises(ValueError, match="from 0 to 3"):
        env.step(4)


def test_a_pickle_keeps_a_running_episode():
    env = make(budget=5000)
    env.reset(seed=0)
    env.step(1)
    twin = pickle.loads(pickle.dumps(env))
    for action in [1, 50, *[3] * 1500]:
        assert np.array_equal(env.step(action)[0], twin.step(action)[0])
