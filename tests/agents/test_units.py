import numpy as np
import pytest

from bmt_agents import LUCB, EBHAgent, StreamAgent, Uniform
from bmt_gym import Assumptions, NoiseAssumptions
from bmt_gym.core.loop import Loop
from bmt_gym.evidence.auto import log_e_values
from bmt_gym.jit import bind

ASSUMED = Assumptions(threshold=0, sigma=1, epsilon=0.05)
TEAM = {"name": "team", "agents": ["auto", "catoni"]}


def make(evidence="auto", resumed=False, n_arms=3):
    agent = EBHAgent(Uniform(), n_arms, ASSUMED, evidence=evidence)
    if resumed:
        agent.resume(np.full(n_arms, 2.0), "product")
    return agent


@pytest.mark.parametrize(
    ("evidence", "resumed"), [("auto", False), ("catoni", False), (TEAM, False), ("auto", True)]
)
def test_a_unit_is_worth_the_mean_of_its_rows(evidence, resumed):
    apart, together = make(evidence, resumed), make(evidence, resumed)
    apart.tell([0, 1, 2], [2.0, -1.0, 0.7])
    together.tell([1, 0, 1, 1], [2.0, 0.7, -1.0, 0.7], unit=True)
    alone = np.exp(apart.log_e_values)
    assert np.exp(together.log_e_values[:2]) == pytest.approx([alone[2], alone.mean()])
    assert together.view.counts.tolist() == [1, 3, 0]


@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize(
    ("direction", "terms"),
    [
        *(("above", {"evidence": kind}) for kind in ("auto", "catoni", TEAM)),
        *((direction, {}) for direction in ("below", "both")),
        ("above", {"control": 2}),
    ],
)
def test_a_new_trial_keeps_none_of_the_last_ones_evidence(direction, terms, unit):
    assumed, rng = ASSUMED.replace(direction=direction), np.random.default_rng(0)
    used, new = (EBHAgent(Uniform(), 3, assumed, **terms) for _ in range(2))
    arms = np.tile(np.arange(3), 10)
    used.reserve(2 * arms.size)
    used.tell(arms, rng.normal(arms - 1.0), unit=unit)
    bind(Loop.restart, used.loop)()  # as simulations and environments do
    values = rng.normal(1.0 - arms)
    for agent in used, new:
        agent.tell(arms, values, unit=unit)
    assert used.log_e_values == pytest.approx(new.log_e_values)
    assert new.log_e_values.any()


def test_units_multiply_as_in_a_table():
    values, agent = np.random.default_rng(0).normal(size=(4, 3)), make()
    for unit in values:
        agent.tell(1, unit, unit=True)
    table = np.ones(12, int), values.ravel(), np.ones(12), np.arange(12) // 3
    assert agent.log_e_values == pytest.approx(log_e_values(ASSUMED, 3, *table))


@pytest.mark.parametrize("fault", ["plate effect", "failed plates"])
def test_plates_keep_the_fdr_only_as_units(fault):
    rng, arms, false = np.random.default_rng(1), np.repeat(np.arange(4), 12), {True: 0, False: 0}
    for unit in [True, False] * 150:
        agent = make(n_arms=4)
        for _ in range(10):
            if fault == "plate effect":
                values = rng.normal(0, 0.9) + rng.normal(0, 0.4, arms.size)
            else:
                values = rng.normal(size=arms.size) + 5 * (rng.random() < 0.05)
            agent.tell(arms, values, unit=unit)
        false[unit] += bool(agent.discoveries)
    assert false[True] <= 0.05 * 150
    assert false[False] > 2 * 0.05 * 150


def test_what_cannot_take_a_unit_counts_nothing():
    clean = Assumptions(threshold=0, bounds=(-1, 1), epsilon=0)
    stream = StreamAgent(LUCB(), NoiseAssumptions(bounds=(-1, 1), epsilon=0))
    stream.start(2)
    kinds = "hoeffding", {"name": "team", "agents": ["auto", "hoeffding"]}
    for agent in [stream, *(EBHAgent(Uniform(), 2, clean, evidence=kind) for kind in kinds)]:
        with pytest.raises(ValueError, match="cannot take a unit"):
            agent.tell([0, 0], [1.0, 1.0], unit=True)
        assert agent.view.pulls == 0
