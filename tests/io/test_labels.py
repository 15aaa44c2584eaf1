import numpy as np
import pandas as pd
import pytest

from bmt_agents import EBHAgent, Uniform
from bmt_gym import calibrate, ebh, merge_e_values
from tests.reference import PAPER

NORTH = pd.Series({"a": 100.0, "b": 1.0, "c": 4.0}, name="north")
SOUTH = pd.Series({"c": 2.0, "b": 3.0, "a": 60.0}, name="south")
TABLES = [
    [NORTH, SOUTH],
    pd.DataFrame([NORTH, SOUTH]),
    {"north": NORTH.to_dict(), "south": SOUTH},
]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        (None, [80, 2, 3]),
        ([3, 1], [90, 1.5, 3.5]),
        (pd.Series({"south": 1, "north": 3}), [90, 1.5, 3.5]),
        (pd.DataFrame({"c": [0, 1], "a": [1, 0], "b": [1, 1]}, ["south", "north"]), [60, 2, 4]),
    ],
)
def test_arms_and_parties_are_matched_by_label(table, weights, expected):
    merged = merge_e_values(table, weights=weights)
    assert dict(merged) == pytest.approx(dict(zip("abc", expected, strict=True)))


@pytest.mark.parametrize(
    ("rows", "weights", "message"),
    [
        ([NORTH, SOUTH.rename({"c": "d"})], None, "none is labelled 'c'"),
        ([NORTH, SOUTH.drop("c")], None, "need 3 entries"),
        ([NORTH, SOUTH.rename({"c": "a"})], None, "repeat a label"),
        ([NORTH, SOUTH.to_numpy()], None, "matched by label"),
        ([NORTH.to_numpy(), SOUTH], None, "matched by label"),
        ([NORTH, SOUTH], {"north": 1, "east": 1}, "none is labelled 'south'"),
        (np.ma.masked_less([[1, 2], [3, 4]], 2), None, "masked"),
        ([[1, 2], [3, 4]], np.ma.masked_less([1, 2], 2), "masked"),
    ],
)
def test_what_cannot_be_matched_is_refused(rows, weights, message):
    with pytest.raises(ValueError, match=message):
        merge_e_values(rows, weights=weights)


def test_labels_last_from_p_values_to_discoveries():
    first, second = pd.Series({"a": 1e-4, "b": 0.9}), {"b": 0.8, "a": 1e-4}
    found = ebh(merge_e_values([calibrate(first), calibrate(second)], "product"))
    assert found.to_dict() == {"a": True, "b": False}


def test_resuming_matches_labels_to_the_arms_numbers():
    agent = EBHAgent(Uniform(), 3, PAPER)
    with pytest.raises(ValueError, match="none is labelled 0"):
        agent.resume(NORTH)
    agent.resume(pd.Series([1, 2, 100.0]).sort_values(ascending=False))
    assert agent.discoveries == [2]


@pytest.mark.parametrize("function", [ebh, calibrate, EBHAgent(Uniform(), 2, PAPER).resume])
def test_masked_entries_never_count(function):
    with pytest.raises(ValueError, match="masked"):
        function(np.ma.masked_less([0.001, 0.5], 0.1))
