import pickle

import numpy as np
import pytest
from scipy import stats

from bmt_agents import EBHAgent, EProcess
from bmt_gym import Assumptions, calibrate, ebh, merge_e_values

COINS = Assumptions(threshold=0.5, bounds=(0, 1), epsilon=0)


@pytest.mark.parametrize(
    ("merge", "weights"), [("mean", None), ("mean", (3, 1)), ("product", None)]
)
def test_resuming_merges_earlier_e_values_with_the_new_evidence(merge, weights):
    earlier, arms, values = [4, 0, 1, 0.5], [0, 0, 1, 2, 2], [1.0, 1, 1, 0, 1]
    fresh, resumed = (EBHAgent(EProcess(), 4, COINS) for _ in range(2))
    resumed.resume(earlier, merge, weights)
    resumed = pickle.loads(pickle.dumps(resumed))
    for agent in (fresh, resumed):
        agent.tell(arms, values)
    expected = merge_e_values([earlier, np.exp(fresh.log_e_values)], merge, weights)
    assert np.exp(resumed.log_e_values) == pytest.approx(expected)


def test_earlier_evidence_counts_before_any_new_sample():
    agent = EBHAgent(EProcess(), 4, COINS)
    agent.resume([1, 500, 0, 20], "product")
    assert (agent.discoveries, agent.ask()) == ([1], 3)
    with pytest.raises(ValueError, match="before the first ask or tell"):
        agent.resume([1, 1, 1, 1])


@pytest.mark.parametrize("merge", ["mean", "product"])
def test_resuming_from_p_values_holds_the_fdr_on_tight_nulls(merge):
    rng, trials, false = np.random.default_rng(0), 400, 0
    for _ in range(trials):
        agent = EBHAgent(EProcess(), 2, COINS, fdr=0.2)
        agent.resume(calibrate(1 - rng.random(2)), merge)
        for coin in rng.integers(2, size=200).astype(float).tolist():
            agent.tell(agent.ask(), coin)
        false += bool(agent.discoveries)
    assert 0 < false <= stats.binom.ppf(0.999, trials, 0.2)


def test_resuming_from_ones_own_e_values_keeps_every_discovery():
    rng = np.random.default_rng(0)
    first, second = (EBHAgent(EProcess(), 60, COINS) for _ in range(2))
    for _ in range(2000):
        arm = first.ask()
        first.tell(arm, float(rng.random() < (0.8 if arm % 2 else 0.5)))
    second.resume(np.exp(first.log_e_values))
    assert len(first.discoveries) > 15
    assert second.discoveries == first.discoveries


def test_a_reports_ranks_are_not_taken_for_arms():
    assumed = Assumptions(threshold=0, sigma=1, epsilon=0)
    first, second = (EBHAgent(EProcess(), 3, assumed) for _ in range(2))
    first.tell([2] * 30, np.linspace(1, 3, 30))
    table = first.report().table
    with pytest.raises(ValueError, match="set_index"):
        second.resume(table["e_value"])
    for rows in [table["e_value"]] * 2, table[["e_value", "e_value"]].T:
        with pytest.raises(ValueError, match="set_index"):
            merge_e_values(rows)
    with pytest.raises(ValueError, match="set_index"):
        ebh(table["e_value"], weights=[9, 1, 1])
    second.resume(table.set_index("arm")["e_value"])
    assert second.discoveries == [2]
