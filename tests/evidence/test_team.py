from pathlib import Path

import numpy as np
import pytest

import bmt_gym
from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions, Method
from bmt_gym.evidence.team import Team
from bmt_gym.study.study_file import load_study

ASSUMPTIONS = Assumptions(threshold=0, sigma=1, epsilon=0.1)
# Fair coins make every bounded bet an exact martingale, so there is no slack to hide a fault.
TIGHT_NULLS = bmt_gym.Scenario(
    n_arms=2,
    non_nulls=0,
    noise="bernoulli",
    effects=0.1,
    assumptions=Assumptions(threshold=0.5, bounds=(0, 1), epsilon=0),
    budget=400,
    fdr=0.2,
)


def log_e_values(evidence, arms, values):
    agent = EBHAgent(Uniform(), 3, ASSUMPTIONS, evidence=evidence)
    agent.tell(arms, values)
    return agent.log_e_values


def test_shared_samples_give_the_weighted_mean_of_the_agents_alone():
    rng = np.random.default_rng(0)
    arms, values = rng.integers(3, size=60), rng.normal(0.5, size=60)
    agents, weights = ["auto", "catoni", "auto", {"name": "catoni", "lam": 0.4}], [1, 2, 3, 4]
    alone = np.exp([log_e_values(evidence, arms, values) for evidence in agents])
    merged = log_e_values(Team(agents=agents, weights=weights), arms, values)
    assert np.exp(merged) == pytest.approx(np.average(alone, axis=0, weights=weights))


@pytest.mark.parametrize(
    ("samples", "merge"), [("shared", "mean"), ("own", "mean"), ("own", "product")]
)
def test_each_kind_of_merging_holds_the_fdr_on_tight_nulls(samples, merge):
    team = Team(agents=["auto"] * 5, samples=samples, merge=merge)
    (summary,) = bmt_gym.compare(
        TIGHT_NULLS, Method(policy="e-process", evidence=team), trials=4000
    ).summaries
    assert 0.02 < summary.fdr <= TIGHT_NULLS.fdr


def test_a_product_over_shared_samples_is_refused():
    with pytest.raises(ValueError, match="product over shared samples"):
        Method(
            policy="e-process",
            evidence={"name": "team", "agents": ["auto"] * 2, "merge": "product"},
        )


def test_with_blocks_a_team_of_twins_finds_in_every_trial_what_one_of_them_does():
    task = bmt_gym.Scenario(
        assumptions=ASSUMPTIONS, n_arms=20, non_nulls=4, effects=2, budget=400, blocks={"size": 20}
    )
    alone, twins = (
        bmt_gym.compare(task, Method(policy="uniform", evidence=evidence), trials=20).rejections
        for evidence in ("auto", Team(agents=["auto"] * 2))
    )
    assert twins.drop(columns="method").equals(alone.drop(columns="method"))
    assert alone["trial"].nunique() == 20


def test_the_tight_nulls_would_expose_that_product():
    unchecked = Team.model_construct(agents=("auto",) * 5, samples="shared", merge="product")
    method = Method(policy="e-process", evidence=unchecked)
    assert bmt_gym.compare(TIGHT_NULLS, method, trials=500).summaries[0].fdr > 2 * TIGHT_NULLS.fdr


@pytest.mark.parametrize(
    "team", [Team(agents=["auto", "hoeffding"]), Team(agents=["auto"] * 2, samples="own")]
)
def test_an_agent_refuses_a_team_that_is_valid_only_in_simulation(team):
    with pytest.raises(ValueError, match="would not control the FDR"):
        EBHAgent(Uniform(), 3, ASSUMPTIONS, evidence=team)


def test_a_simulated_team_with_its_own_samples_has_the_guarantee():
    method = Method(policy="uniform", evidence=Team(agents=["auto"] * 2, samples="own"))
    assert "guarantee" not in " ".join(bmt_gym.compare(TIGHT_NULLS, method, trials=2).cautions)


def test_in_figure_4_the_largest_bet_leads_and_the_mean_is_next():
    _, (cell,) = load_study(Path(__file__).parents[2] / "studies" / "collaboration.toml")
    summaries = bmt_gym.compare(cell.scenario, cell.methods[:3], trials=200).summaries
    merged, largest, second = (summary.pulls_to_target for summary in summaries)
    assert largest < merged < min(second, 1.5 * largest)
