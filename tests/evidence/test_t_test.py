import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import bmt_gym
from bmt_agents import EBHAgent, Uniform

CLEAN = bmt_gym.Assumptions(threshold=0.5, sigma=3, epsilon=0)


def told(samples):
    agent = EBHAgent(
        Uniform(), len(samples), CLEAN, evidence="t-test", rule="final-bh", allow_invalid=True
    )
    agent.tell(np.repeat(np.arange(len(samples)), samples.shape[1]), samples.ravel())
    return agent


@given(st.sampled_from([2, 3, 10, 300, 20_000]), st.floats(-8, 8), st.integers(0, 99))
def test_p_values_and_discoveries_are_scipys(size, signal, seed):
    samples = np.random.default_rng(seed).normal(0.5 + signal / size**0.5, 1, (6, size))
    p_values = scipy.stats.ttest_1samp(samples, 0.5, axis=1, alternative="greater").pvalue
    agent = told(samples)
    assert np.exp(-agent.log_e_values) == pytest.approx(p_values, rel=1e-6, abs=0)
    assert agent.discoveries == []
    assert (
        agent.report().rejected == (scipy.stats.false_discovery_control(p_values) <= 0.05)
    ).all()


def test_equal_samples_show_nothing_and_wild_ones_give_no_nan():
    agent = told(np.array([[9.0, 9, 9], [np.inf, -np.inf, 0], [1e300, 1e300, 0]]))
    assert agent.log_e_values[0] == 0
    assert np.isfinite(agent.log_e_values).all()


def test_it_is_marked_as_having_no_guarantee():
    with pytest.raises(ValueError, match="would not control the FDR"):
        EBHAgent(Uniform(), 2, CLEAN, evidence="t-test", rule="final-bh")
    with pytest.raises(ValueError, match="holds p-values"):
        told(np.eye(2)).report("closed-e-bh")
    result = bmt_gym.compare("dense-rounds", "t-test", trials=30)
    assert result.summary["tpr"][0] == pytest.approx(0.91, abs=0.02)
    assert set(result.rejections["pull"]) == {8000}
    assert "t-test has no FDR guarantee" in result.cautions[0]
