import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

import bmt_gym  # noqa: F401

PULLS, ROUNDS = "bmt_gym/MultipleTesting-v0", "bmt_gym/Rounds-v0"
BATCHES = {"scenario": "clean", "n_arms": 100, "non_nulls": 5, "budget": 750, "batch_size": 400}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        (PULLS, {}),
        (PULLS, {"shortlist": 8}),
        (PULLS, {"shortlist": 8, "n_arms": 3}),
        (PULLS, {"shortlist": 8, "scenario": "landscape", "n_arms": 60}),
        (ROUNDS, BATCHES),
        (ROUNDS, BATCHES | {"n_arms": 5}),
        (ROUNDS, BATCHES | {"structure": {"name": "linear"}}),
    ],
)
def test_both_checkers_pass_without_a_warning(name, options):
    check_env(gym.make(name, **options).unwrapped)
    checker = pytest.importorskip("stable_baselines3.common.env_checker")
    checker.check_env(gym.make(name, **options), skip_render_check=False)


@pytest.mark.parametrize("name", [PULLS, ROUNDS, "bmt_gym/ExperimentStream-v0"])
def test_an_unknown_keyword_is_refused_as_python_would(name):
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'"):
        gym.make(name, frameskip=1)
    with pytest.raises(TypeError, match="did you mean 'budget'"):
        gym.make_vec(name, 2, budgt=5)
    assert gym.make(name, **{"assumptions.epsilon": 0.2}).scenario.assumptions.epsilon == 0.2
