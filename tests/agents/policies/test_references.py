import numpy as np
import pytest

from bmt_agents import EBHAgent, Halving, Informed
from bmt_gym import Assumptions, compare

CLEAN = Assumptions(threshold=0, sigma=1, epsilon=0)


@pytest.mark.parametrize("batch", [1, 20, 500])
def test_halving_spreads_each_stage_over_fewer_of_the_best(batch):
    rng, means = np.random.default_rng(0), np.where(np.arange(50) < 3, 0, -1.0)
    agent, pulled = EBHAgent(Halving(), 50, CLEAN, budget=2000), []
    for _ in range(2000 // batch):
        pulled += (arms := agent.ask(batch)).tolist()
        agent.tell(arms, rng.normal(means[arms]))
    assert sorted(pulled[:50]) == list(range(50))
    last = np.bincount(pulled[-100:], minlength=50)
    assert np.count_nonzero(last) < 25
    assert last[:3].min() >= last.max() - 1


def test_halving_in_two_stages_keeps_its_share_and_skips_outliers():
    means = np.append(np.linspace(0, 0.4, 49), 7)
    assumed = CLEAN.replace(epsilon=0.1)
    agent = EBHAgent(Halving(stages=2, last_share=0.2, outlier=6), 50, assumed, budget=100)
    agent.tell(arms := agent.ask(50), means[arms])
    assert set(agent.ask(50)) == set(range(39, 49))


@pytest.mark.parametrize("options", [{"stages": 0}, {"last_share": 1.5}, {"outlier": np.nan}])
def test_halving_refuses_an_impossible_schedule(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Halving(**options)


def test_halving_finds_effects_with_no_budget():
    rng, means = np.random.default_rng(0), np.where(np.arange(20) < 2, 0.4, 0)
    agent = EBHAgent(Halving(), 20, CLEAN)
    for _ in range(6000):
        agent.tell(arm := agent.ask(), rng.normal(means[arm]))
    assert {0, 1} <= set(agent.discoveries)


def test_informed_refuses_real_measurements():
    with pytest.raises(ValueError, match="runs only in compare"):
        EBHAgent(Informed(), 5, CLEAN)


@pytest.mark.parametrize("batch_size", [1, 200])
def test_informed_finds_effects_under_attack(batch_size):
    changes = {"contamination": {"attack": "both"}, "budget": 600, "batch_size": batch_size}
    informed, uniform = compare("paper", ["informed", "uniform"], trials=60, **changes).summaries
    assert informed.tpr > uniform.tpr + 0.5


def test_informed_does_not_know_which_arm_is_which():
    """With as many pulls as one arm needs, it must first guess that arm."""
    changes = {"n_arms": 50, "non_nulls": 1, "budget": 20, "batch_size": 20}
    assert compare("clean", "informed", trials=100, **changes).summaries[0].tpr < 0.1


def test_informed_learns_a_replayed_table(tmp_path):
    rng, arms = np.random.default_rng(0), np.repeat(np.arange(30), 50)
    ratings = 1 + rng.binomial(2, np.where(arms < 4, 0.7, 0.3))
    rows = "".join(f"{arm},{rating}\n" for arm, rating in zip(arms, ratings, strict=True))
    (tmp_path / "ratings.csv").write_text(f"arm,value\n{rows}")
    (tmp_path / "task.toml").write_text(
        'budget = 450\nbatch_size = 150\nreplay = {file = "ratings.csv", value = "value"}\n'
        "assumptions = {threshold = 2, bounds = [1, 3], epsilon = 0}"
    )
    results = compare(tmp_path / "task.toml", ["informed", "uniform"], trials=30)
    informed, uniform = results.summaries
    assert informed.tpr > uniform.tpr + 0.3
