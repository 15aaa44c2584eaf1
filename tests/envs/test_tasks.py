"""The environments of the suite's tasks, and the policies that are made from their agents."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from bmt_agents import EBHAgent, EnvPolicy
from bmt_gym import Assumptions, compare, discover, split_inputs
from bmt_gym.core.histograms import EDGES, TAILS
from bmt_gym.core.inputs import ALL_ARM_INPUTS
from bmt_gym.study.suite.tasks import our_tasks

TASKS = [name for name, task in our_tasks().items() if not task.table]
TOP_BINS = np.linspace(1, -1, 16)


def make(task, **options):
    return gym.make(f"bmt_gym/{task}-v{our_tasks()[task].version}", **options)


def best_slot(observation):
    """It reads the histograms too, so that they must agree between the interfaces."""
    arms, filled, _ = split_inputs(observation)
    named = dict(zip(ALL_ARM_INPUTS, arms.T, strict=True))
    scores = named["log_evidence"] + 0.2 * named["novelty"] + 0.02 * named["above_0.5"]
    return int(np.where(filled, scores, -99).argmax())


def top_bins(observation):
    return TOP_BINS * (split_inputs(observation).context[3] > 0)  # evenly, until a pull is spent


def final_tprs(env, act, episodes):
    tprs = []
    for episode in range(episodes):
        (seen, info), over = env.reset(seed=None if episode else 0), False
        while not over:
            seen, _, over, _, info = env.step(act(seen, info))
        tprs.append(info["tpr"])
    return np.array(tprs)


def trial_tprs(scenario, policy, trials):
    result = compare(scenario, policy, trials=trials, seed=1)
    totals = next(iter(result.outcomes.values())).trials
    return totals["true"] / totals["non_nulls"]


def assert_same_mean(ours, theirs):
    error = np.hypot(*(tprs.std(ddof=1) / tprs.size**0.5 for tprs in (ours, theirs)))
    assert abs(ours.mean() - theirs.mean()) <= 4 * error + 1e-9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("task", [*TASKS, "RandomTask-v1", "Shortlist-v0"])
def test_every_id_passes_both_checkers(task):
    env = make(task) if task in TASKS else gym.make(f"bmt_gym/{task}")
    check_env(env.unwrapped, skip_render_check=True)
    pytest.importorskip("stable_baselines3.common.env_checker").check_env(env)


@pytest.mark.parametrize("task", TASKS)
def test_a_policy_finds_as_much_in_the_environment_as_in_compare(task):
    env = make(task)
    scenario = env.unwrapped.scenario
    act, slots = (top_bins, "bins") if scenario.batch_size > 1 else (best_slot, "shortlist")
    steps = scenario.budget / scenario.batch_size + scenario.budget / 100
    episodes = int(np.clip(25_000 // steps, 5, 60))
    played = final_tprs(env, lambda seen, info: act(seen), episodes)
    assert_same_mean(played, trial_tprs(scenario, EnvPolicy(act, **{slots: 16}), episodes))


@pytest.mark.parametrize("task", ["peeked", "rare-clicks", "costs"])
def test_an_agent_is_shown_just_what_the_environment_shows(task):
    env, shown = make(task), []
    scenario, (seen, info) = env.unwrapped.scenario, env.reset(seed=0)
    policy = EnvPolicy(lambda seen: best_slot(shown.append(seen) or seen), shortlist=16)
    costs = {"costs": env.unwrapped.sides.costs[0].ravel()} if task == "costs" else {}
    agent = EBHAgent(policy, scenario.n_arms, scenario.assumptions, budget=scenario.budget, **costs)
    for _ in range(250):
        arm = agent.ask()
        assert arm == info["candidates"][best_slot(seen)]
        assert shown[-1] == pytest.approx(seen, abs=1e-5)
        seen, *_, info = env.step(best_slot(seen))
        agent.tell(arm, info["sample"])


def test_a_histogram_counts_the_samples_beyond_each_edge():
    env, samples = make("right-skew"), [[] for _ in range(100)]
    seen, info = env.reset(seed=0)
    for slot in np.random.default_rng(0).integers(4, size=200):
        arm = info["candidates"][slot]
        seen, *_, info = env.step(slot)
        samples[arm].append(info["sample"])
    arms, filled, _ = split_inputs(seen)
    for arm, inputs in zip(info["candidates"][filled], arms[filled], strict=True):
        z = np.array(samples[arm])
        counts = [(sign * z > edge).sum() for sign in (1, -1) for edge in EDGES]
        assert inputs[-len(TAILS) :] == pytest.approx(12 * np.array(counts) / (z.size + 16))


def test_any_function_serves_discover():
    rng, policy = np.random.default_rng(0), EnvPolicy(best_slot, shortlist=16)
    assumed = Assumptions(threshold=0, sigma=1, epsilon=0)
    found = discover(
        lambda arm: rng.normal(2 * (arm == 7)), range(30), assumed, budget=200, policy=policy
    )
    assert list(found.discoveries) == [7]


@pytest.mark.parametrize("task", ["peeked", "two-rounds", "delayed-pulls", "control-bots"])
def test_an_expert_finds_nearly_what_it_does_in_compare(task):
    env = make(task, expert="adaptive")
    played = final_tprs(env, lambda seen, info: info["expert"], 40)
    assert played.mean() > 0.8 * trial_tprs(env.unwrapped.scenario, "adaptive", 100).mean()


@pytest.mark.parametrize(
    "task", ["delayed-pulls", "delayed-rounds", "items", "plates", "final-round"]
)
def test_a_pickled_episode_goes_on_as_the_original_does(task):
    env = make(task)
    env.reset(seed=0)
    env.action_space.seed(0)
    env.step(env.action_space.sample())
    twin, action = pickle.loads(pickle.dumps(env)), env.action_space.sample()
    assert np.array_equal(twin.step(action)[0], env.step(action)[0])


def test_each_episode_of_the_random_family_is_a_new_task():
    env, sizes = gym.make("bmt_gym/RandomTask-v1", max_arms=40), set()
    for seed in range(6):
        assert env.reset(seed=seed)[0] in env.observation_space
        assert env.step(0)[0] in env.observation_space
        sizes.add(env.unwrapped.scenario.n_arms)
    assert len(sizes) > 3
    assert max(sizes) <= 40


@pytest.mark.parametrize("task", ["peeked", "two-rounds"])
def test_copies_step_together(task):
    envs = gym.make_vec(f"bmt_gym/{task}-v1", 3)
    envs.reset(seed=0)
    assert envs.step(envs.action_space.sample())[0] in envs.observation_space


def test_a_real_task_asks_for_its_table():
    with pytest.raises(ValueError, match=r"replays captions-559-ratings\.csv: give its folder"):
        make("captions-559")
