import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import bmt_gym
from bmt_agents import ALTT, EBHAgent
from bmt_gym.cli import app
from bmt_gym.core.method import installed_policies
from tests.discovery.tables import table

SCORES = {"threshold": 0.5, "bounds": (0, 1), "epsilon": 0}
SMALL = bmt_gym.Scenario(
    n_arms=12,
    non_nulls=4,
    effects={"low": 0.02, "high": 0.2},
    null_effects={"low": -0.3, "high": 0},
    noise="bernoulli",
    assumptions=SCORES,
    items={"size": 150, "difficulty": 3},
    budget=1800,
    stop="all-found",
)


@pytest.fixture
def file(tmp_path):
    cells = pd.DataFrame(table([0.52, 0.7, 0.5, 0.3], 50)).rename_axis(index="arm", columns="item")
    cells.stack().rename("score").sample(frac=1, random_state=0).to_csv(tmp_path / "scores.csv")
    return tmp_path / "scores.csv"


def command(file, *more):
    options = "--value score --threshold 0.5 --bounds 0 1 --epsilon 0 --trials 20 --method adaptive"
    result = CliRunner().invoke(app, ["compare", str(file), *options.split(), *more])
    return " ".join(f"{result.output} {result.exception}".split())


def test_a_table_is_replayed_with_or_without_replacement(file):
    output = command(file, "--item", "item")
    assert "1.000 ± 0.000" in output
    assert "No cell was measured twice" in output
    assert "drawn with replacement" in command(file)
    assert "with replacement for altt" in command(file, "--item", "item", "--method", "altt")


def test_a_table_needs_each_cell_once(file):
    header, first, *rest = file.read_text().splitlines(keepends=True)
    file.write_text("".join([header, *rest]))
    arm, item, _ = first.split(",")
    assert f"'{arm}' has no score on '{item}'" in command(file, "--item", "item")
    file.write_text("".join([header, first, first, *rest]))
    assert "line 3" in command(file, "--item", "item")


@pytest.mark.parametrize("policy", sorted(installed_policies()))
def test_every_policy_finds_all_with_every_cell(policy):
    method = bmt_gym.Method(policy=policy)
    assert bmt_gym.compare(SMALL, method, trials=3, batch_size=8, delay=1).summaries[0].tpr == 1


def test_the_other_arms_results_save_calls():
    def calls(**items):
        changes = {"items": {"size": 300} | items, "n_arms": 30, "non_nulls": 10, "budget": 9000}
        return bmt_gym.compare(SMALL, "adaptive", trials=30, **changes).trials["pulls"].mean()

    assert calls(difficulty=5) < 0.75 * calls(difficulty=0)


def test_adaptive_is_ahead_of_altt_and_of_uniform():
    ours, *others = bmt_gym.compare(
        SMALL, ["adaptive", "altt", "uniform"], trials=60, budget=500
    ).summaries
    assert ours.tpr > 0.2 + max(other.tpr for other in others)


@pytest.mark.parametrize("marks", [1, 4])
def test_the_fdr_holds_with_every_null_on_the_threshold(marks):
    nulls = {"n_arms": 2, "non_nulls": 0, "null_effects": 0, "items": {"size": 60, "marks": marks}}
    result = bmt_gym.compare(SMALL, ["adaptive", "altt"], trials=2000, fdr=0.2, budget=120, **nulls)
    assert 0.05 < result.summaries[0].fdr <= 0.22
    assert 0.01 < result.summaries[1].fdr <= 0.22


@pytest.mark.parametrize("epsilon", [0, 0.05])
def test_online_newton_bets_are_valid(epsilon):
    stated = bmt_gym.Assumptions(**SCORES | {"epsilon": epsilon})
    assert bmt_gym.check_evidence("ons", stated, trials=100, pulls=200)


def test_altt_explores_a_quarter_of_the_time():
    agent = EBHAgent(ALTT(), 50, bmt_gym.Assumptions(**SCORES), fdr=1e-300, seed=0)
    agent.tell(np.zeros(20, int), np.ones(20))
    arms = []
    for _ in range(2000):
        arms.append(agent.ask())
        agent.tell(arms[-1], 0.55 if arms[-1] == 0 else 0.0)
    assert np.mean(np.array(arms) != 0) == pytest.approx(0.245, abs=0.03)
