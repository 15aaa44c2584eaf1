import pickle

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import bmt_gym
from bmt_agents import EBHAgent, Uniform
from tests.evidence.test_team import TIGHT_NULLS

GROUPS = [range(4), range(2, 6), [5]]
SMALL = {"n_arms": 6, "budget": 300}


def largest_e_value(seen):
    log_e = bmt_gym.split_observation(seen["observation"]).log_e_values
    return np.where(seen["action_mask"], log_e, -np.inf).argmax()


def play(env, seed):
    """The number of rounds, and the last info."""
    observations, _ = env.reset(seed=seed)
    rounds = 0
    while env.agents:
        actions = {agent: largest_e_value(observations[agent]) for agent in env.agents}
        observations, *_, infos = env.step(actions)
        rounds += 1
    return rounds, infos.popitem()[1]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"n_agents": 5},
        {"samples": "shared", **SMALL},
        {"holdings": GROUPS, "merge": "product", **SMALL},
    ],
)
def test_pettingzoo_accepts_it(options):
    parallel_api_test(bmt_gym.parallel_env(**options), num_cycles=300)
    parallel_seed_test(lambda: bmt_gym.parallel_env(**options), num_cycles=20)


@pytest.mark.parametrize(
    ("samples", "merge"), [("own", "mean"), ("own", "product"), ("shared", "mean")]
)
def test_agents_see_merged_e_values_but_only_their_own_estimates(samples, merge):
    env = bmt_gym.parallel_env(holdings=GROUPS, samples=samples, merge=merge, fdr=1e-12, **SMALL)
    alone = [EBHAgent(Uniform(), 6, env.scenario.assumptions, 1e-12) for _ in GROUPS]
    env.reset(seed=0)
    rng = np.random.default_rng(0)
    for _ in range(20):
        actions = {agent: rng.integers(env.action_space(agent).n) for agent in env.agents}
        observations, *_, infos = env.step(actions)
        for drawer, (agent, action) in enumerate(actions.items()):
            arm = GROUPS[drawer][action]
            for hearer, arms in enumerate(GROUPS):
                if hearer == drawer or (samples == "shared" and arm in arms):
                    alone[hearer].tell(arm, infos[agent]["sample"])
    holds = [np.isin(range(6), arms) for arms in GROUPS] if merge == "mean" else None
    merged = bmt_gym.merge_e_values([own.log_e_values for own in alone], merge, holds, log=True)
    for agent, own, arms in zip(env.agents, alone, GROUPS, strict=True):
        assert env.observation_space(agent).contains(observations[agent])
        seen = bmt_gym.split_observation(observations[agent]["observation"])
        assert seen.log_e_values == pytest.approx(merged[arms], abs=1e-5)
        assert seen.estimates == pytest.approx(own.view.estimates[arms], rel=1e-5)


def test_five_agents_by_product_need_at_most_a_third_of_the_rounds():
    def rounds(n_agents):
        env = bmt_gym.parallel_env("paper", n_agents, merge="product")
        return sum(play(env, seed)[0] for seed in range(200))

    assert rounds(5) <= rounds(1) / 3


@pytest.mark.parametrize("merge", ["mean", "product"])
def test_overlapping_groups_hold_the_fdr_on_tight_nulls(merge):
    env = bmt_gym.parallel_env(TIGHT_NULLS, holdings=[[0], [0, 1], [1]], merge=merge, budget=150)
    assert 0 < np.mean([play(env, seed)[1]["fdp"] for seed in range(300)]) <= TIGHT_NULLS.fdr


def test_the_budget_counts_the_whole_team_and_a_pickle_keeps_the_episode():
    env = bmt_gym.parallel_env(n_agents=3, budget=4)
    env.reset(seed=0)
    env.step(dict.fromkeys(env.agents, 0))
    copy = pickle.loads(pickle.dumps(env))
    (*_, terminated, _, infos), (*_, again) = (
        e.step(dict.fromkeys(e.agents, 1)) for e in (env, copy)
    )
    assert [info["pulled"] for info in infos.values()] == [True, False, False]
    assert all(terminated.values())
    assert again["agent_0"]["sample"] == infos["agent_0"]["sample"]


def test_a_bad_action_changes_nothing():
    env = bmt_gym.parallel_env(holdings=GROUPS, **SMALL)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="agent_2's action must be from 0 to 0"):
        env.step(dict.fromkeys(env.agents, 2))
    observations, *_ = env.step({"agent_0": 0, "agent_1": 3, "agent_2": 0})
    counts = bmt_gym.split_observation(observations["agent_1"]["observation"]).counts
    assert counts.tolist() == [0, 0, 0, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": "shared", "merge": "product"}, "product over shared samples"),
        ({"holdings": GROUPS}, "no agent holds arm 6"),
        ({"n_agents": 2, "holdings": GROUPS}, "3 entries, but there are 2 agents"),
        ({"n_agents": 0}, "n_agents"),
    ],
)
def test_bad_teams_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bmt_gym.parallel_env(**options)
