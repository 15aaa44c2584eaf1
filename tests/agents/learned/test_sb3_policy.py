import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("sb3_contrib")

from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import VecNormalize

from bmt_agents import EBHAgent, SB3Policy
from bmt_gym import compare, load_scenario, observe
from bmt_gym.envs.sb3 import MultipleTestingVecEnv
from tests.reference import PAPER

SMALL = load_scenario("paper", n_arms=4, effects=3.0, budget=30)
BRIEF = {"n_steps": 32, "batch_size": 32, "n_epochs": 1}


def make_env():
    return gym.make("bmt_gym/MultipleTesting-v0", scenario=SMALL)


@pytest.mark.parametrize(
    ("algorithm", "network", "options"),
    [
        (PPO, "MlpPolicy", BRIEF),
        (A2C, "MlpPolicy", {}),
        (DQN, "MlpPolicy", {"buffer_size": 100, "learning_starts": 8}),
        (MaskablePPO, "MlpPolicy", BRIEF),
        (RecurrentPPO, "MlpLstmPolicy", {**BRIEF, "policy_kwargs": {"lstm_hidden_size": 8}}),
    ],
)
def test_stock_models_train_unwrapped_and_play_as_they_predict(algorithm, network, options):
    env = make_env()
    model = algorithm(network, env, seed=0, **options).learn(64)
    once, again = (compare(SMALL, SB3Policy(model), trials=2).trials for _ in range(2))
    assert once.equals(again)
    agent = EBHAgent.for_env(SB3Policy(model, deterministic=True), env)
    (observation, _), state, over = env.reset(seed=1), None, False
    while not over:
        masks = {"action_masks": env.action_masks()} if algorithm is MaskablePPO else {}
        arm, state = model.predict(observation, state, deterministic=True, **masks)
        assert agent.ask() == arm
        observation, _, over, _, info = env.step(arm)
        agent.tell(int(arm), info["sample"])


def test_masks_keep_it_off_rejected_arms():
    model = MaskablePPO("MlpPolicy", make_env(), seed=0)
    agent = EBHAgent(SB3Policy(model), 4, PAPER, budget=100, seed=0)
    agent.tell(2, [9.0] * 30)
    assert set(agent.ask(40).tolist()) == {0, 1, 3}


def test_observations_are_normalised_as_in_training():
    envs = VecNormalize(MultipleTestingVecEnv(2, SMALL))
    model = PPO("MlpPolicy", envs, seed=0, **BRIEF).learn(64)
    agent = EBHAgent(SB3Policy(model, deterministic=True), 4, PAPER, budget=30)
    for value in np.random.default_rng(0).normal(size=20):
        arm, _ = model.predict(envs.normalize_obs(observe(agent.view)), deterministic=True)
        assert agent.ask() == arm
        agent.tell(int(arm), value)


def test_a_model_for_another_problem_is_refused():
    policy = SB3Policy(PPO("MlpPolicy", make_env()))
    with pytest.raises(ValueError, match="not trained on MultipleTesting-v0 with 50 arms"):
        compare("paper", policy, trials=1)
    with pytest.raises(ValueError, match="give a budget"):
        EBHAgent(policy, 4, PAPER).ask()
    with pytest.raises(ValueError, match="expected a Stable-Baselines3 model"):
        SB3Policy("model.zip")


@pytest.mark.parametrize(("algorithm", "options"), [(PPO, BRIEF), (DQN, {"buffer_size": 100})])
def test_a_loaded_model_needs_the_statistics_that_it_was_trained_with(tmp_path, algorithm, options):
    raw, envs = MultipleTestingVecEnv(1, SMALL), VecNormalize(MultipleTestingVecEnv(1, SMALL))
    trained = algorithm("MlpPolicy", envs, seed=0, **options).learn(64)
    trained.save(tmp_path / "model")
    loaded = algorithm.load(tmp_path / "model")
    for normaliser in (None, VecNormalize(raw)):
        with pytest.raises(ValueError, match="trained under VecNormalize"):
            SB3Policy(loaded, normaliser=normaliser)
    policies = SB3Policy(trained), SB3Policy(loaded, normaliser=envs)
    before, after = (compare(SMALL, policy, trials=2).rejections for policy in policies)
    assert before.equals(after)
    algorithm("MlpPolicy", raw, seed=0, **options).learn(64).save(tmp_path / "plain")
    assert SB3Policy(algorithm.load(tmp_path / "plain")).normaliser is None
