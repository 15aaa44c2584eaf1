"""Features and groups, from wherever they come to the policy's view and the observation."""

import copy
import pickle

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env

import bmt_gym
from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions, Policy, compare, load_scenario, observe, split_observation
from bmt_gym.envs import MultipleTestingEnv, MultipleTestingVectorEnv
from bmt_gym.envs.parallel import CollaborationEnv
from bmt_gym.scenarios.instances import draw_instances

ASSUMED = Assumptions(threshold=0, sigma=1, epsilon=0)
BOTH = {"n_arms": 12, "non_nulls": 2, "budget": 30, "structure": {"groups": 3, "useless": 2}}


def draw(name, trials=60):
    instances = draw_instances(load_scenario(name), np.random.default_rng(0), trials)
    return instances.side, instances.arms["non_null"]


def view_of(n_arms=3, **side):
    return EBHAgent(Uniform(), n_arms, ASSUMED, **side).view


class FollowsFirstFeature(Policy):
    def choose(self, view):
        return int(np.where(view.rejected, -np.inf, view.features[:, 0]).argmax())


class Telling:
    """A user's bandit, whose first feature gives its one effect away."""

    def __init__(self, rng, growing=False):
        self.means = 3.0 * (rng.permutation(20) == 0)
        self.features = np.tile(self.means[:, None], 1 + growing * rng.integers(5))
        self.groups = ["odd", "even"] * 10

    def sample(self, arm, rng):
        return self.means[arm] + rng.normal()


def test_grouped_has_half_of_each_of_two_groups():
    side, non_null = draw("grouped")
    hot = set()
    for groups, truth in zip(side.groups[..., 0], non_null, strict=True):
        assert np.bincount(groups).tolist() == [20] * 50
        found, counts = np.unique(groups[truth], return_counts=True)
        assert counts.tolist() == [10, 10]
        hot |= set(found)
    assert len(hot) > 35


@pytest.mark.parametrize(
    ("name", "explained"), [("linear", 0.9), ("weak-features", 0.5), ("useless-features", 0)]
)
def test_linear_presets_reveal_what_they_say(name, explained):
    side, non_null = draw(name)
    centres = side.features[non_null].reshape(-1, 20, 8).mean(axis=1)
    top_score = 2.42  # the mean of a normal's top 2%
    expected = explained * top_score**2 + (8 - explained) / 20
    assert (centres**2).sum(axis=1).mean() == pytest.approx(expected, rel=0.07, abs=0.07)
    assert np.abs(centres.mean(axis=0)).max() < 0.4  # the direction is new each time


def test_landscapes_effects_lie_close_together():
    side, non_null = draw("landscape")
    places = side.features[non_null].reshape(-1, 20, 2)
    distances = np.linalg.norm(places[:, :, None] - places[:, None], axis=-1)
    assert (distances < 0.15).mean() > 0.45


@pytest.mark.parametrize("name", ["grouped", "linear", "landscape"])
def test_an_arms_place_says_nothing(name):
    assert np.nonzero(draw(name)[1])[1].mean() == pytest.approx(500, abs=30)
    scenario = load_scenario(name)
    assert bmt_gym.Scenario(**scenario.model_dump(mode="json")) == scenario


def test_a_policy_sees_each_trials_own_features(tmp_path):
    rows = [
        f"a{arm},{3 * (arm == 4) + shift},{arm == 4:d},x" for arm in range(9) for shift in (-1, 0)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["arm,y,f0,kind", *rows]))
    replay = {"file": tmp_path / "t.csv", "value": "y", "features": "f*", "groups": ["kind"]}
    for source in {"replay": replay}, {"bandit": Telling}:
        scenario = bmt_gym.Scenario(**source, assumptions=ASSUMED, budget=15, stop="all-found")
        result = compare(scenario, FollowsFirstFeature, trials=25)
        assert result.summary["tpr"].item() == 1
        assert result.rejections["arm"].nunique() > 4


def test_a_bandit_must_keep_its_number_of_features():
    bandit = {"name": Telling, "growing": True}
    with pytest.raises(ValueError, match="same numbers of features"):
        compare(bmt_gym.Scenario(bandit=bandit, assumptions=ASSUMED, budget=5), "uniform")


@pytest.mark.parametrize(
    ("text", "features", "problem"),
    [
        ("a,1,2\nb,1,", "f", "line 3: arm 'b' is missing its value in column 'f'"),
        ("a,1,2\na,1,3", "f", "line 3: '3' in column 'f' differs"),
        ("a,1,2\nb,1,inf", "f", "censored or infinite"),
        ("a,1,2\nb,1,3", "g*", "matches no column"),
        ("a,1,2\nb,1,3", "f..h", "unknown column 'h'"),
    ],
)
def test_a_tables_bad_feature_is_named(tmp_path, text, features, problem):
    (tmp_path / "t.csv").write_text(f"arm,y,f\n{text}")
    with pytest.raises(ValueError, match=problem):
        _ = bmt_gym.Replay(file=tmp_path / "t.csv", value="y", features=features).side


def test_an_agent_takes_arrays_frames_and_labels():
    assert (view_of().features, view_of().groups) == (None, None)
    frame = pd.DataFrame({"dose": [1e9, 2e9, 3e9], "new": [True, False, True]}, index=[2, 0, 1])
    view = view_of(features=frame, groups=pd.Series(["x", "y", "x"], dtype="category"))
    assert view.features.tolist() == [[2e9, 0], [3e9, 1], [1e9, 1]]
    assert view.groups.tolist() == [0, 1, 0]
    assert not view.features.flags.writeable
    assert pickle.loads(pickle.dumps(view)).features.tolist() == view.features.tolist()
    assert view_of(features=pd.Series([4, 5, 6], list("cab"))).features.tolist() == [[4], [5], [6]]
    assert view_of(groups=[("a", 1), ("b", 1), ("a", 2)]).groups.tolist() == [
        [0, 0],
        [1, 0],
        [0, 1],
    ]


@pytest.mark.parametrize(
    ("side", "problem"),
    [
        ({"features": [1, np.nan, 2]}, "arm 1 is missing"),
        ({"features": [1, 2, None]}, "arm 2 is missing"),
        ({"features": pd.DataFrame({"x": [1, None, 2], "y": 1}, dtype="Int64")}, "'x'.*missing"),
        ({"features": [1, np.inf, 2]}, "must be finite"),
        ({"features": ["a", "b", "c"]}, "Give labels as groups"),
        ({"features": np.ones(3, complex)}, "no number"),
        ({"features": np.ma.masked_equal([1, 2, 3], 2)}, "masked"),
        ({"features": np.ones((2, 3))}, "a row for each of 3 arms"),
        ({"features": np.ones((3, 1001))}, "up to 1,000 columns"),
        ({"groups": ["a", None, "b"]}, "arm 1 is missing"),
        ({"groups": pd.Series(["a", "b", None], dtype="string")}, "arm 2 is missing"),
        ({"groups": [["a"], ["a", "b"], []]}, "one label"),
    ],
)
def test_bad_side_information_is_named(side, problem):
    with pytest.raises(ValueError, match=problem):
        view_of(**side)


def test_an_observation_holds_the_side_and_the_usual_parts():
    env = gymnasium.make("bmt_gym/MultipleTesting-v0", scenario="grouped", **BOTH)
    check_env(env.unwrapped, skip_render_check=True)
    agent = EBHAgent.for_env(Uniform(), env)
    first, _ = env.reset(seed=1)
    for _ in range(5):
        observation, *_, info = env.step(arm := agent.ask())
        agent.tell(arm, info["sample"])
    assert observe(agent.view) == pytest.approx(observation)
    parts, raw = split_observation(observation), agent.view.features
    assert (len(parts), parts.counts.sum(), parts.remaining) == (8, 5, 25)
    assert parts.features == pytest.approx((raw - raw.mean(axis=0)) / raw.std(axis=0), abs=1e-6)
    assert parts.groups[:, 0].tolist() == agent.view.groups.tolist()
    twin = copy.deepcopy(env)
    assert (twin.reset()[0] == env.reset()[0]).all()
    assert (split_observation(env.reset()[0]).features != split_observation(first).features).all()


def test_each_copy_and_each_agent_has_its_own_side():
    envs = MultipleTestingVectorEnv(3, "grouped", **BOTH)
    batch = split_observation(envs.reset(seed=[4, 5, 6])[0])
    alone = split_observation(MultipleTestingEnv("grouped", **BOTH).reset(seed=5)[0])
    assert batch.features.shape == (3, 12, 2)
    assert (batch.features[1] == alone.features).all()
    team = CollaborationEnv("grouped", holdings=[range(12), [7, 2]], **BOTH)
    seen = team.reset(seed=5)[0]["agent_1"]
    assert seen in team.observation_space("agent_1")
    assert (split_observation(seen["observation"]).features == alone.features[[7, 2]]).all()
