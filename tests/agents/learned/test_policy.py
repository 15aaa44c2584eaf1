import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from bmt_agents import EBHAgent, Learned
from bmt_agents.learned.weights import PLAIN, Layers, Weights
from bmt_gym import compare
from tests.reference import PAPER


def reading_the_wild_flag(choice):
    layers = Layers(*map(np.zeros, PLAIN.shapes(1).values()))
    layers.direct[PLAIN.arm_features.index("wild_estimate")] = 1
    return Learned(Weights(layers, choice))


@pytest.mark.parametrize("scenario", ["paper", "suppress", "heavy", "clean"])
def test_the_shipped_allocator_beats_e_process_and_nears_adaptive(scenario):
    summaries = compare(scenario, ["learned", "e-process", "adaptive"], trials=8000).summaries
    learned, e_process, adaptive = (summary.pulls_to_target for summary in summaries)
    assert learned < min(e_process, 1.05 * adaptive)


def test_the_same_weights_serve_ten_thousand_arms():
    large = {"n_arms": 10_000, "non_nulls": 400, "budget": 200_000}
    learned, adaptive = compare("paper", ["learned", "adaptive"], trials=3, **large).summaries
    assert learned.pulls_to_target < 1.1 * adaptive.pulls_to_target


def test_a_method_file_names_a_users_weights(tmp_path):
    shipped = Learned().weights
    upside_down = shipped.layers._replace(
        output=-shipped.layers.output, direct=-shipped.layers.direct
    )
    shipped._replace(layers=upside_down).save(tmp_path / "mine.npz")
    method = tmp_path / "mine.toml"
    method.write_text(f"policy = {{name = 'learned', weights = '{tmp_path / 'mine.npz'}'}}")
    ours, theirs = compare("paper", ["learned", method], trials=20, budget=2000).summaries
    assert theirs.tpr < 0.5 < 0.9 < ours.tpr


@pytest.mark.parametrize("choice", ["argmax", "sample"])
@pytest.mark.parametrize(("budget", "batch"), [(None, 1), (50, 1), (5000, 25)])
def test_an_agent_finds_the_effects(choice, budget, batch):
    policy = Learned(Learned().weights._replace(choice=choice))
    agent, rng = EBHAgent(policy, 20, PAPER, budget=budget, seed=0), np.random.default_rng(0)
    for _ in range(600 // batch):
        arms = agent.ask(batch)
        assert not set(arms.tolist()) & set(agent.discoveries)
        agent.tell(arms, rng.normal(1.5 * (arms % 10 == 7)))
    assert agent.discoveries == [7, 17]
    assert pickle.loads(pickle.dumps(agent)).ask(30).tolist() == agent.ask(30).tolist()


def test_a_first_batch_is_spread_over_the_arms():
    assert len(set(EBHAgent(Learned(), 40, PAPER).ask(40).tolist())) == 40


@pytest.mark.parametrize("choice", ["argmax", "sample"])
def test_extreme_values_and_a_lone_rejected_arm_do_no_harm(choice):
    policy = Learned(Learned().weights._replace(choice=choice))
    agent = EBHAgent(policy, 3, PAPER)
    agent.tell([0, 1, 1, 2], [np.inf, -np.inf, -np.inf, 1e300])
    assert np.isfinite(reading_the_wild_flag(choice).scores(agent.view)).all()
    assert set(agent.ask(20).tolist()) >= {0, 2}
    lone = EBHAgent(policy, 1, PAPER)
    lone.tell(0, [9.0] * 30)
    assert (lone.discoveries, lone.ask(3).tolist()) == ([0], [0, 0, 0])


def test_sampling_follows_the_softmax():
    """A network that reads only the wild flag keeps its scores, so the draws are independent."""
    policy = reading_the_wild_flag("sample")
    agent = EBHAgent(policy, 4, PAPER, seed=0)
    agent.tell([0, 3], [100.0, -100.0])
    chances = np.exp(policy.scores(agent.view))
    assert chances == pytest.approx(np.exp([1, 0, 0, -1]))
    arms = np.array([agent.ask() for _ in range(20_000)])
    pairs = np.bincount(4 * arms[::2] + arms[1::2])
    expected = np.outer(chances, chances).ravel()
    assert stats.chisquare(pairs, pairs.sum() * expected / expected.sum()).pvalue > 0.001


def test_a_batch_is_shared_in_proportion_to_the_softmax():
    agent = EBHAgent(reading_the_wild_flag("argmax"), 3, PAPER)
    agent.tell(2, -100.0)
    shares = np.exp([0, 0, -1]) / np.exp([0, 0, -1]).sum()
    assert np.bincount(agent.ask(1000)) == pytest.approx(1000 * shares, abs=1)


def test_the_shipped_allocator_plans_rounds():
    learned, adaptive = compare("two-rounds", ["learned", "adaptive"], trials=100).summaries
    assert learned.tpr > 0.9 * adaptive.tpr


@pytest.mark.parametrize("batch_size", [1, 50])
def test_the_released_weights_play_as_well_as_they_did(batch_size):
    old = Learned(Path(__file__).parents[2] / "released" / "shipped.npz")
    assert old.weights.version == 1
    result = compare("paper", [old, "e-process"], trials=1000, batch_size=batch_size)
    learned, e_process = (summary.pulls_to_target for summary in result.summaries)
    assert learned <= e_process


def test_it_does_not_load_torch():
    script = "import sys, bmt_agents; bmt_agents.Learned(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
