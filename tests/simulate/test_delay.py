import pytest

import bmt_gym


@pytest.mark.parametrize(
    ("batch_size", "delay", "budget"), [(1, 0, 7), (1, 3, 9), (4, 1, 18), (4, 2, 12), (4, 10**9, 9)]
)
def test_each_batch_is_planned_before_the_results_of_the_last_few(batch_size, delay, budget):
    known, heard = [], []

    class Counting:
        def choose(self, view):
            known.append((view.pulls, view.pending.sum()))
            return len(known) - 1

        def observe(self, arm, value):
            heard.append(arm)

    changes = {"batch_size": batch_size, "delay": delay, "budget": budget, "stop": "budget"}
    bmt_gym.compare("paper", Counting, trials=1, **changes)
    due = [max(pull // batch_size - delay, 0) * batch_size for pull in range(budget)]
    assert known == [(told, pull - told) for pull, told in enumerate(due)]
    assert heard == list(range(budget))
