import numpy as np
import pytest

from bmt_gym import load_stream
from bmt_gym.streams.scenario import draw_streams


def draw(**changes):
    scenario = load_stream("stream-gaussian", **changes)
    arms = draw_streams(scenario, np.random.default_rng(0), 1).arms
    return arms["mean"], arms["non_null"]


@pytest.mark.parametrize(
    ("changes", "ranks"),
    [({}, 11), ({"worst_control_rank": 3}, 3), ({"n_arms": 6, "non_null_share": None}, 6)],
)
def test_the_control_is_drawn_from_the_stated_ranks(changes, ranks):
    means, _ = draw(**changes)
    assert set((means >= means[:, :1]).sum(axis=1)) == set(range(1, ranks + 1))
    assert len(set(means.argmax(axis=1))) > 0.9 * means.shape[1]


@pytest.mark.parametrize("margin", [0.0, 0.5])
def test_right_answers_are_near_the_best_and_clear_of_the_control(margin):
    for means, right in zip(*draw(best=5.0, n_arms=8, margin=margin), strict=True):
        worthy = (means >= means.max() - margin) & (means > means[0] + margin)
        assert right.tolist() == [not worthy.any(), *worthy[1:]]
