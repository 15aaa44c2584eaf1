import pytest

from bmt_gym import Assumptions, Scenario, compare

CLICKS = {"noise": "bernoulli", "effects": 0.08}
NORMAL = {"effects": 1.0}
RARE = {"threshold": 0.03, "epsilon": 0, "bounds": (0, 1)}
UNIT = {"threshold": 0, "epsilon": 0, "sigma": 1}


@pytest.mark.parametrize(
    ("world", "assumed", "further"),
    [
        (CLICKS, RARE, {"sigma": 0.32}),
        (CLICKS, RARE, {"sigma": 2}),
        (CLICKS, RARE | {"epsilon": 0.005}, {"sigma": 0.32}),
        (NORMAL, UNIT, {"bounds": (-7, 8)}),
        (NORMAL, UNIT, {"bounds": (-500, 500)}),
        (NORMAL, UNIT, {"sub_gaussian": True}),
        (NORMAL, UNIT | {"epsilon": 0.05}, {"bounds": (-7, 8)}),
        (NORMAL, UNIT | {"epsilon": 0.05}, {"peeking": False}),
    ],
)
def test_a_further_true_assumption_costs_almost_nothing(world, assumed, further):
    def pulls(assumed):
        fields = {"n_arms": 10, "non_nulls": 3, "budget": 100_000, "stop": "all-found", **world}
        scenario = Scenario(assumptions=Assumptions(**assumed), **fields)
        return compare(scenario, "adaptive", trials=10_000).summaries[0].total_pulls

    assert pulls(assumed | further) < 1.05 * pulls(assumed)
