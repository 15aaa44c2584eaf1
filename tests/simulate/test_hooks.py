"""A plain-Python policy's optional methods are called as the manual says, in every simulation."""

from types import SimpleNamespace

import pytest

from bmt_gym import compare
from bmt_gym.scenarios import load_any

SMALL = {"budget": 48, "batch_size": 24}


def listener(heard):
    """Its hooks are attributes, as a wrapper's may be, and not methods of its class."""
    return SimpleNamespace(
        told=lambda scenario: heard.append(("told", scenario)),
        reset=lambda view, rng: heard.append(("reset", rng.random())),
        expect=lambda view, size, cap: heard.append(("expect", size)),
        choose=lambda view: view.n_arms - 1,
        observe=lambda arm, value: heard.append(("observe", value)),
    )


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("paper", SMALL),
        ("two-sided", SMALL),
        ("control-clicks", SMALL),
        ("few-controls", SMALL),
        ("stream-gaussian", {"n_experiments": 2, "budget": 20}),
    ],
)
def test_every_hook_is_called(name, changes):
    heard, scenario = [], load_any(name, **changes)
    compare(scenario, listener(heard), trials=1)
    assert heard[0] == ("told", scenario)
    batches = ["expect"] * ("batch_size" in changes)
    assert list(dict(heard)) == ["told", "reset", *batches, "observe"]
