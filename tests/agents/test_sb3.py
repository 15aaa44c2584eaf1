import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

pytest.importorskip("sb3_contrib")

import torch
from sb3_contrib import TRPO, MaskablePPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.vec_env import VecNormalize

from bmt_agents import EBHAgent, Learned, SB3Policy
from bmt_agents.sb3 import ScorerPolicy
from bmt_gym import compare, load_scenario
from bmt_gym.envs.sb3 import MultipleTestingVecEnv

SMALL = load_scenario("paper", n_arms=20, effects=1.5, budget=600)
ROUNDS = SMALL.replace(budget=160, batch_size=80, stop="budget")
BRIEF = {"n_steps": 32, "batch_size": 32, "n_epochs": 1}


@pytest.mark.parametrize("algorithm", [PPO, MaskablePPO])
def test_the_scorer_learns_by_name_and_its_export_needs_no_model(algorithm, tmp_path):
    envs = MultipleTestingVecEnv(64, SMALL, shortlist=8)
    model = algorithm("ScorerPolicy", envs, 0.005, n_steps=32, batch_size=512, n_epochs=2, seed=0)
    before = Learned(model.policy.export(choice="sample"))
    model.learn(80_000).save(tmp_path / "model")
    algorithm.load(tmp_path / "model").policy.export(tmp_path / "mine.npz")
    untrained, trained = (
        compare(SMALL, policy, trials=200, budget=3000).summaries[0].pulls_to_target
        for policy in (before, Learned(tmp_path / "mine.npz"))
    )
    assert trained < 0.5 * untrained


@pytest.mark.parametrize(
    ("algorithm", "network"), [(PPO, "MlpPolicy"), (MaskablePPO, ScorerPolicy)]
)
def test_a_shortlists_model_plays_as_it_predicts_at_any_k(algorithm, network):
    model = algorithm(network, gym.make("bmt_gym/MultipleTesting-v0", shortlist=8), seed=0, **BRIEF)
    policy = SB3Policy(model.learn(32), deterministic=True)
    env = gym.make(
        "bmt_gym/MultipleTesting-v0", scenario=SMALL, non_nulls=15, effects=3, shortlist=8
    )
    agent, (seen, info), over = EBHAgent.for_env(policy, env), env.reset(seed=1), False
    while not over:
        slot, _ = model.predict(seen, deterministic=True)
        if agent.view.pulls == 40:
            agent = copy.deepcopy(agent)
        arm = agent.ask()
        assert arm == info["candidates"][slot if info["candidates"][slot] >= 0 else 0]
        seen, _, over, _, info = env.step(slot)
        agent.tell(arm, info["sample"])
    assert agent.discoveries
    result = compare(SMALL, SB3Policy(model), n_arms=500, budget=60, batch_size=20, trials=2)
    assert result.trials["pulls"].tolist() == [60, 60]


@pytest.mark.parametrize("network", ["MlpPolicy", "ScorerPolicy"])
def test_a_model_of_rounds_shares_a_batch_as_in_its_environment(network):
    env = gym.make("bmt_gym/Rounds-v0", scenario=ROUNDS)
    model = PPO(network, env, seed=0, **BRIEF).learn(64)
    agent = EBHAgent.for_env(SB3Policy(model, deterministic=True), env)
    action, _ = model.predict(env.reset(seed=0)[0], deterministic=True)
    assert np.array_equal(np.bincount(agent.ask(80), minlength=20), env.step(action)[-1]["counts"])
    assert compare(ROUNDS, SB3Policy(model), n_arms=7, trials=2).trials["pulls"].sum() == 320


def test_what_cannot_work_is_refused():
    with pytest.raises(ValueError, match="shortlist=16"):
        PPO("ScorerPolicy", gym.make("bmt_gym/MultipleTesting-v0"))
    envs = VecNormalize(MultipleTestingVecEnv(2, SMALL, shortlist=8))
    model = PPO("ScorerPolicy", envs, **BRIEF).learn(64)
    with pytest.raises(ValueError, match="norm_obs=False"):
        model.policy.export()
    model._vec_normalize_env = None  # as after `load`
    with pytest.raises(ValueError, match="trained under VecNormalize"):
        SB3Policy(model)


@pytest.mark.parametrize("n_arms", [5, 60])
def test_exported_weights_give_the_torch_scores(n_arms):
    env = gym.make("bmt_gym/MultipleTesting-v0", n_arms=n_arms, effects=0.1, shortlist=8)
    network = PPO("ScorerPolicy", env, seed=0, policy_kwargs={"width": 11}).policy
    for layer in network.scorer.parameters():
        layer.data.normal_(0, 0.2)
    policy, info = Learned(network.export()), env.reset(seed=0)[1]
    agent, checked = EBHAgent.for_env(policy, env), 0
    context = None
    for slot in np.random.default_rng(0).integers(5, size=300):
        arm = int(info["candidates"][slot])
        seen, *_, info = env.step(slot)
        agent.tell(arm, info["sample"])
        if context is not None and (seen[-16:] != context).any():  # the snapshot was just taken
            listed = np.flatnonzero(info["candidates"] >= 0)
            _, logs, _ = network.evaluate_actions(torch.tensor(seen[None]), torch.tensor(listed))
            scores = policy.scores(agent.view)[info["candidates"][listed]]
            assert np.ptp(logs.detach().numpy() - scores) < 1e-3
            checked += 1
        context = seen[-16:]
    assert checked > 4


def scrambled(env, seed=0):
    """A model with firm and arbitrary tastes."""
    model = PPO("ScorerPolicy", env, seed=seed)
    for layer in model.policy.scorer.parameters():
        layer.data.normal_(0, 0.2)
    return model


def reloaded(model, folder, **options):
    model.policy.export(folder / "scorer.npz", **options)
    return Learned(folder / "scorer.npz")


@pytest.mark.parametrize(
    "changes",
    [{}, {"n_arms": 5, "effects": 8}, {"scenario": "landscape", "n_arms": 60, "budget": 200}],
)
def test_an_export_takes_its_models_best_slot(changes, tmp_path):
    env = gym.make("bmt_gym/MultipleTesting-v0", shortlist=8, **{"scenario": SMALL} | changes)
    model, (seen, info), over = scrambled(env), env.reset(seed=0), False
    agent = EBHAgent.for_env(reloaded(model, tmp_path, choice="argmax"), env)
    while not over:
        if agent.view.pulls == 3:
            agent = pickle.loads(pickle.dumps(agent))
        arm = agent.ask()
        slot = info["candidates"].tolist().index(arm)
        logits = model.policy.get_distribution(torch.tensor(seen[None])).distribution.logits[0]
        assert logits[slot] > logits.max() - 1e-4
        seen, _, over, _, info = env.step(slot)
        agent.tell(arm, info["sample"])


def test_an_export_draws_from_its_models_distribution_by_default(tmp_path):
    env = gym.make("bmt_gym/MultipleTesting-v0", scenario=SMALL, shortlist=4)
    model, (seen, info) = scrambled(env), env.reset(seed=0)
    agent = EBHAgent.for_env(reloaded(model, tmp_path), env, seed=0)
    observed, expected = np.zeros((2, 4))
    for _ in range(SMALL.budget - 1):
        with torch.no_grad():
            drawn = model.policy.get_distribution(torch.tensor(seen[None])).distribution
        order, arm = drawn.probs[0].numpy().argsort(), agent.ask()
        slot = info["candidates"].tolist().index(arm)
        observed += order == slot
        expected += drawn.probs[0].numpy()[order]
        seen, _, over, _, info = env.step(slot)
        agent.tell(arm, info["sample"])
        if over:
            break
    assert expected.min() > 5
    assert stats.chisquare(observed, expected * observed.sum() / expected.sum()).pvalue > 0.001


def test_an_export_of_rounds_shares_them_as_its_model_does(tmp_path):
    env = gym.make("bmt_gym/Rounds-v0", scenario=ROUNDS, n_arms=60, bins=6)
    model, seen = scrambled(env), env.reset(seed=0)[0]
    exported, played = reloaded(model, tmp_path, choice="argmax"), SB3Policy(model, True)
    ours, theirs = (
        compare(env.scenario, {"policy": policy, "label": "it"}, trials=3).replay("it", 2)
        for policy in (exported, played)
    )
    assert ours.equals(theirs)
    sampling = reloaded(model, tmp_path)
    counts = [np.bincount(EBHAgent.for_env(sampling, env, seed=s).ask(80))[0] for s in range(150)]
    expected = []
    for _ in range(150):
        env.reset(seed=0)
        expected.append(env.step(model.predict(seen)[0])[-1]["counts"][0])
    assert np.std(counts) > 0
    assert stats.ks_2samp(counts, expected, method="asymp").pvalue > 0.001


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        (A2C, {}),
        (TRPO, {"n_steps": 32, "batch_size": 32}),
        (PPO, BRIEF | {"policy_kwargs": {"optimizer_kwargs": {"weight_decay": 0.01}}}),
        (PPO, BRIEF | {"policy_kwargs": {"optimizer_class": torch.optim.SGD, "log_std_init": -1}}),
    ],
)
@pytest.mark.parametrize("in_rounds", [False, True])
def test_it_is_a_whole_actor_critic_policy(algorithm, options, in_rounds, tmp_path):
    shortlist = {"id": "bmt_gym/MultipleTesting-v0", "scenario": SMALL, "shortlist": 8}
    env = gym.make(**{"id": "bmt_gym/Rounds-v0", "scenario": ROUNDS} if in_rounds else shortlist)
    model = algorithm("ScorerPolicy", env, seed=0, **options)
    before, policy = model.policy.parameters_to_vector(), model.learn(64).policy
    assert (policy.parameters_to_vector() != before).any()
    asked = model.policy_kwargs
    assert type(policy.optimizer) is asked.get("optimizer_class", torch.optim.Adam)
    assert policy.optimizer.defaults.items() >= asked.get("optimizer_kwargs", {}).items()
    seen, _ = policy.obs_to_tensor(env.observation_space.sample())
    actions, values, logs = policy(seen)
    assert torch.equal(policy.get_distribution(seen).log_prob(actions), logs)
    assert torch.equal(policy.evaluate_actions(seen, actions)[1], logs)
    assert torch.equal(policy.predict_values(seen), values)
    assert torch.equal(policy.extract_features(seen), seen)
    model.save(tmp_path / "model")
    policy.save(tmp_path / "policy")
    for twin in algorithm.load(tmp_path / "model").policy, ScorerPolicy.load(tmp_path / "policy"):
        assert type(twin.optimizer) is type(policy.optimizer)
        assert all(map(np.array_equal, twin.export().layers, policy.export().layers))
    rescaled = algorithm("ScorerPolicy", VecNormalize(model.env), seed=0, **options).learn(32)
    with pytest.raises(ValueError, match="norm_obs=False"):
        rescaled.policy.export()
