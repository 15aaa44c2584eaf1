import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bmt_gym import analyze, plan_traffic
from bmt_gym.cli import app


@pytest.mark.parametrize(("lift", "direction"), [(0.1, "above"), (-0.3, "below")])
def test_the_planned_users_give_the_planned_power(lift, direction):
    rng, traffic = np.random.default_rng(0), plan_traffic(0.1, lift)
    for users, power in ((traffic.users, 0.8), (traffic.median_users, 0.5)):
        clicks = rng.binomial(users, [0.1, 0.1 * (1 + lift)] * 1500)
        table = pd.DataFrame({"test": np.arange(3000) // 2, "arm": ["a", "b"] * 1500, "x": clicks})
        options = {"control": "a", "successes": "x", "trials": "n", "epsilon": 0, "rule": "e-bh"}
        result = analyze(table.assign(n=users), experiment="test", direction=direction, **options)
        assert np.mean(result.log_e_values >= np.log(20)) == pytest.approx(power, abs=0.04)


def test_the_command():
    def run(options):
        return CliRunner().invoke(app, ["plan", *options.split()], catch_exceptions=False).stdout

    answer = json.loads(run("--base-rate 0.1 --lift 10% --json"))
    assert answer["fixed_horizon_users"] == pytest.approx(11_620, abs=2)  # the textbook's formula
    assert answer["users"] <= 40_000
    assert "no number is enough" in run("--base-rate 0.1 --lift 0.1 --epsilon 0.01")
    for options, message in (
        ("--base-rate 10 --lift 0.1", "between 0 and 1"),
        ("--base-rate 0.2 --lift 10", "relative"),
        ("--base-rate 0.2", "--lift"),
        ("--base-rate 0.2 --lift 0.1 --sigma 1", "--sigma"),
    ):
        with pytest.raises(ValueError, match=message):
            run(options)
