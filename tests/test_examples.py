import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_ppo_trains_a_network_that_compare_can_score(capsys):
    pytest.importorskip("torch")
    runpy.run_path(str(EXAMPLES / "ppo.py"))["main"]("five-arms", "20000")
    assert "ppo" in capsys.readouterr().out


def test_each_rewrite_gives_the_same_value_and_can_be_timed():
    example = runpy.run_path(str(EXAMPLES / "slower_functions.py"))
    for name, bodies in example["REWRITES"].items():
        old, new = (eval(body, example["NAMESPACE"]) for body in bodies)
        assert old == new, name
    result = example["slower"](example["REWRITES"], budget=60)
    assert (len(result.names), result.spent) == (30, 60)
    assert (result.calls["value"] > 0).all()
