import pickle

import numpy as np
import pandas as pd
import pytest

from bmt_agents import RankAgent
from bmt_gym import ImplausibleAssumptionsError, analyze
from tests.analysis.screens.labs import CASES, read_plate


def names_a_null(rng, case, broken=None):
    """Three controls a plate, and twelve values of the one arm, which is null."""
    agent = RankAgent(1)
    for _ in range(6):
        readings = rng.permutation(read_plate(rng, np.zeros(15), case))
        values, controls = readings[:12], readings[12:]
        if broken == "each value as a block":
            for value in values:
                agent.tell([0], [value], controls)
        else:
            agent.tell([0] * 12, values + 1e-7 * (broken == "ties favour the arm"), controls)
    return bool(agent.discoveries)


@pytest.mark.parametrize("case", CASES)
def test_a_null_is_rarely_found_at_any_stop(case):
    rng = np.random.default_rng(0)
    assert np.mean([names_a_null(rng, case) for _ in range(200)]) <= 0.05


@pytest.mark.parametrize(
    ("case", "broken"),
    [("wild plates", "each value as a block"), ("heavy ties", "ties favour the arm")],
)
def test_that_catches_a_broken_variant(case, broken):
    rng = np.random.default_rng(0)
    assert np.mean([names_a_null(rng, case, broken) for _ in range(200)]) > 0.1


@pytest.mark.parametrize(("direction", "sign"), [("above", 1), ("below", -1)])
def test_it_asks_until_every_arm_is_settled_or_hopeless(direction, sign):
    rng, agent = np.random.default_rng(0), RankAgent(200, direction=direction)
    found, blocks = [], 0
    while (arms := agent.ask(84)).size:
        shift = rng.normal(0, 50)
        agent.tell(arms, rng.normal(shift + 4 * sign * (arms < 10)), rng.normal(shift, 1, 12))
        assert set(found) <= set(found := agent.discoveries)
        agent, blocks = pickle.loads(pickle.dumps(agent)), blocks + 1
    report = agent.report()
    assert report.discoveries == found == list(range(10))
    assert report.estimates[:10].mean() == pytest.approx(4 * sign, abs=0.6)
    assert np.median(report.counts) <= 5


def test_both_directions_name_each_side_at_twice_the_bar():
    rng, effects = np.random.default_rng(0), np.repeat([4, -4, 0], [5, 5, 30])
    both, above = RankAgent(40, direction="both"), RankAgent(40, fdr=0.025)
    for block in range(8):
        told = np.arange(40), rng.normal(effects), rng.normal(size=12)
        for agent in both, above:
            agent.tell(*told)
        if block == 0:
            np.testing.assert_allclose(both.log_e_values[:5], above.log_e_values[:5] - np.log(2))
    report = both.report()
    assert report.directions[:10].tolist() == ["above"] * 5 + ["below"] * 5
    assert both.log_e_values[both.discoveries].min() >= np.log(40 / 0.05 / len(both.discoveries))


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (([0], [1.0], []), "at least one control"),
        (([0], [np.nan], [0.0]), "NaN"),
        (([0], [1.0], [np.nan]), "NaN"),
        (([3], [1.0], [0.0]), "from 0 to 2"),
        (([0, 1], [1.0], [0.0]), "2 arms came with 1"),
    ],
)
def test_a_bad_block_is_refused_whole(block, message):
    agent = RankAgent(3)
    with pytest.raises(ValueError, match=message):
        agent.tell(*block)
    assert not agent.report().counts.any()


@pytest.mark.parametrize(("n_arms", "n_controls", "digits"), [(4, 2, 9), (84, 12, 9), (84, 12, 0)])
def test_a_block_told_again_in_any_order_is_refused(n_arms, n_controls, digits):
    rng, agent, arms = np.random.default_rng(0), RankAgent(n_arms), np.arange(n_arms)
    for _ in range(60):
        values, controls = (rng.normal(50, 10, n).round(digits) for n in (n_arms, n_controls))
        agent.tell(arms, values, controls)
    order, before = rng.permutation(n_arms), agent.log_e_values
    with pytest.raises(ImplausibleAssumptionsError, match="copies"):
        agent.tell(arms[order], values[order], controls[::-1])
    assert (agent.log_e_values == before).all()


def test_controls_or_values_that_are_used_again_are_refused():
    rng, agent, arms = np.random.default_rng(0), RankAgent(8), np.arange(8)
    values, controls, others = rng.normal(size=(3, 8))
    agent.tell(arms, values, controls)
    for again in (others, controls), (values, others):
        with pytest.raises(ImplausibleAssumptionsError, match="8 of these values are copies"):
            agent.tell(arms, *again)


@pytest.mark.parametrize(
    "read",
    [
        lambda rng: np.append(np.arange(30) % 2, np.zeros(8)),
        lambda rng: rng.integers(0, 2, 9),
        lambda rng: rng.integers(0, 10, 9) / 7,
        lambda rng: rng.permutation(9),
    ],
    ids=["always right or wrong", "binary", "scores", "ranks"],
)
def test_coarse_blocks_may_repeat(read):
    rng, agent = np.random.default_rng(0), RankAgent(30)
    for _ in range(800):
        block = read(rng)
        agent.tell(np.arange(block.size - 8), block[:-8], block[-8:])
    assert agent.report().counts[0] == 800


def test_many_weak_blocks_keep_their_hits():
    rng, rates = np.random.default_rng(0), np.repeat([0.7, 0.5], [40, 10])
    right, base = 1.0 * (rng.random((300, 50)) < rates), 1.0 * (rng.random(300) < 0.5)
    agent = RankAgent(50)
    for row, control in zip(right, base, strict=True):
        agent.tell(arms := agent.ask(50), row[arms], [control])
    assert len(set(agent.discoveries) & set(range(40))) >= 38
    table = pd.DataFrame(right).assign(base=base).rename_axis("item").reset_index()
    table = table.melt("item", var_name="arm", value_name="right").astype({"arm": str})
    result = analyze(table, value="right", control="base", ranks=True, block="item", replay=True)
    assert result.replay[-1].shared >= 38
    assert result.replay[-1].measurements < right.size / 2


def test_arms_that_tie_with_the_controls_take_turns():
    agent = RankAgent(200)
    for _ in range(30):
        arms = agent.ask(84)
        agent.tell(arms, arms >= 190, controls=np.zeros(12))
    assert agent.discoveries == list(range(190, 200))


def test_an_infinite_value_is_in_no_estimate():
    agent = RankAgent(3)
    agent.tell([0, 1, 2], [5, -np.inf, np.inf], [0, 1, 2])
    agent.tell([0, 1], [4, 1.5], [0.1, 1, 2.1])
    agent.tell([0, 2], [np.inf, -np.inf], [np.inf, np.inf, 0])
    assert agent.report().estimates == pytest.approx([3.5, 0.5, np.nan], nan_ok=True)
