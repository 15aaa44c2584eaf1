import random

import buffalo_gym  # noqa: F401 (registers its environments)
import gymnasium as gym
import numpy as np
import pytest
import scipy.special
from mabwiser.mab import LearningPolicy, NeighborhoodPolicy

import bmt_gym
from bmt_agents import Adaptive, AsSMPyBandits, EBHAgent, MABWiserPolicy, SMPyBanditsPolicy, Uniform

scipy.special.btdtri = scipy.special.betaincinv  # SMPyBandits imports this former name

ASSUMPTIONS = bmt_gym.Assumptions(threshold=0, sigma=1, epsilon=0.1)
RANGE = (-2, 3)
FOREIGN = {
    **{
        name: lambda name=name: SMPyBanditsPolicy(f"SMPyBandits.Policies:{name}", RANGE)
        for name in ("UCB", "klUCB", "Thompson", "EpsilonGreedy", "Exp3")
    },
    **{
        f"mabwiser {name}": lambda name=name: MABWiserPolicy(name, RANGE)
        for name in ("UCB1", "EpsilonGreedy", "Softmax", "ThompsonSampling")
    },
}


def run(policy, means=(3, 0, 3, 0, 1.5), pulls=200):
    """The agent, and the arms that it chose."""
    agent, arms = EBHAgent(policy, len(means), ASSUMPTIONS, seed=1), []
    rng = np.random.default_rng(0)
    for _ in range(pulls):
        arms.append(agent.ask())
        assert arms[-1] not in agent.discoveries
        agent.tell(arms[-1], 1000.0 if rng.random() < 0.1 else rng.normal(means[arms[-1]]))
    return agent, arms


@pytest.mark.parametrize("name", FOREIGN)
def test_foreign_policies_move_on_from_rejected_arms_and_repeat_themselves(name):
    agent, arms = run(FOREIGN[name]())
    assert {0, 2} <= set(agent.discoveries)
    assert run(FOREIGN[name]())[1] == arms


@pytest.mark.parametrize("name", ["UCB", "mabwiser UCB1"])
def test_batches_work_before_any_result_and_after_the_last_rejection(name):
    agent = EBHAgent(FOREIGN[name](), 3, ASSUMPTIONS)
    assert agent.ask(6).tolist() == [0, 1, 2] * 2
    agent.tell([0, 1, 2] * 20, [5.0] * 60)
    assert (agent.discoveries, agent.ask(2).size) == ([0, 1, 2], 2)


def test_a_reward_range_is_mirrored_with_the_values():
    below, rng = ASSUMPTIONS.replace(threshold=10, direction="below"), np.random.default_rng(0)
    agent = EBHAgent(MABWiserPolicy("EpsilonGreedy", (7, 12)), 5, below, seed=1)
    while not agent.discoveries:
        agent.tell(arm := agent.ask(), rng.normal(7 if arm == 3 else 10, 0.2))
    assert agent.discoveries == [3]
    assert agent.view.counts[3] > agent.view.counts[[0, 1, 2, 4]].max()


def test_the_global_generators_are_left_alone():
    policy = FOREIGN["EpsilonGreedy"]()
    before = random.getstate(), str(np.random.get_state())  # noqa: NPY002
    run(policy, pulls=30)
    assert (random.getstate(), str(np.random.get_state())) == before  # noqa: NPY002


def test_rewards_are_scaled_explicitly_and_clipped():
    heard = []

    class Listener:
        def __init__(self, nbArms): ...
        def startGame(self): ...
        def choice(self):
            return 1

        def getReward(self, arm, reward):
            heard.append(reward)

    agent = EBHAgent(SMPyBanditsPolicy(Listener, (-2, 2)), 2, ASSUMPTIONS)
    agent.tell([0, 1, 1], [1, -np.inf, 1000])
    assert (agent.ask(), heard) == (1, [0.75, 0, 1])
    with pytest.raises(ValueError, match="needs reward_range"):
        EBHAgent(SMPyBanditsPolicy(Listener), 2, ASSUMPTIONS).ask()


def test_one_comparison_shows_both_suites_beside_ours():
    methods = [MABWiserPolicy(LearningPolicy.UCB1(0.3), RANGE), FOREIGN["UCB"](), "adaptive"]
    summaries = bmt_gym.compare("paper", methods, trials=4, n_arms=8).summaries
    assert [summary.tpr for summary in summaries] == [1, 1, 1]


def test_our_policies_run_in_the_smpybandits_evaluator(monkeypatch):
    monkeypatch.setattr(np, "in1d", np.isin, raising=False)  # another former name
    from SMPyBandits.Arms import Bernoulli
    from SMPyBandits.Environment import Evaluator

    promises = bmt_gym.Assumptions(threshold=0.5, bounds=(0, 1), epsilon=0)
    evaluator = Evaluator(
        {
            "horizon": 90,
            "repetitions": 2,
            "n_jobs": 1,
            "verbosity": 0,
            "environment": [{"arm_type": Bernoulli, "params": [0.0, 0.0, 1.0]}],
            "policies": [
                {
                    "archtype": AsSMPyBandits,
                    "params": {"assumptions": promises, "policy": Uniform()},
                }
            ],
        }
    )
    evaluator.startOneEnv(0, evaluator.envs[0])
    low, other, rejected_early = evaluator.getPulls(0, 0)
    assert low + other + rejected_early == 90
    assert 0 < rejected_early < 20


BUFFALO = bmt_gym.Assumptions(threshold=5, sigma=1, epsilon=0)


def test_a_gymnasium_bandit_supplies_samples():
    env = gym.make("Buffalo-v0", arms=10, optimal_arms=3)
    agent = EBHAgent(Adaptive(), 10, BUFFALO, fdr=1e-6, budget=400)
    info = agent.play(env, seed=0)
    assert agent.discoveries == np.flatnonzero(info["offsets"] > 5).tolist()
    assert agent.view.pulls == 400


class OnePull(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2, start=7)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, {7: 0, 8: 9}[action], True, False, {}


def test_play_goes_past_a_reset_only_when_told_that_the_arms_stay():
    once, onward = (EBHAgent(Uniform(), 2, BUFFALO, budget=30) for _ in range(2))
    once.play(OnePull())
    onward.play(OnePull(), across_episodes=True)
    assert (once.view.pulls, onward.view.pulls, onward.discoveries) == (1, 30, [1])
    with pytest.raises(ValueError, match="give the agent a budget"):
        EBHAgent(Uniform(), 2, BUFFALO).play(OnePull(), across_episodes=True)


@pytest.mark.parametrize(
    ("algorithm", "neighborhood"),
    [
        ("LinUCB", None),
        ("LinTS", None),
        ("LinGreedy", None),
        ("UCB1", NeighborhoodPolicy.KNearest(5)),
    ],
)
def test_contextual_policies_follow_the_features(algorithm, neighborhood):
    policy, rng = (
        MABWiserPolicy(algorithm, RANGE, neighborhood=neighborhood),
        np.random.default_rng(0),
    )
    means = 3.0 * (np.arange(40) >= 34)
    agent = EBHAgent(policy, 40, ASSUMPTIONS, features=range(40), groups=means > 0, seed=1)
    for _ in range(100):
        agent.tell(arm := agent.ask(), rng.normal(means[arm]))
    assert set(agent.discoveries) == set(range(34, 40))  # even shares would give 2.5 pulls each
    with pytest.raises(ValueError, match="needs arms with features"):
        EBHAgent(policy, 40, ASSUMPTIONS).ask()
