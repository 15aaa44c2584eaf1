"""Every test gives the e-values and decisions of version 0.2.0, and recorded ends and plans."""

import json

import pytest

from tests.analysis.recorded import FIELDS, FILE, cases, outcome

THEN, CASES = json.loads(FILE.read_text()), cases()


@pytest.mark.parametrize("name", THEN)
def test_the_results_are_those_recorded(name):
    now, then = outcome(*CASES[name]), THEN[name]
    assert (now["names"], now["next"]) == (then["names"], then["next"])
    for field in FIELDS:
        assert now[field] == pytest.approx(then[field], rel=1e-7, nan_ok=True), field
