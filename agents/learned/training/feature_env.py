"""Training environments that show what `Learned` will see in use."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn, VecEnvWrapper

from bmt_gym.core.ledger import Ledger
from bmt_gym.envs.sb3 import MultipleTestingVecEnv
from bmt_gym.jit import Ints, bind
from bmt_gym.jit.state import Stateful

from ..features import ARM_FEATURES, CONTEXT_FEATURES, Snapshot

_PER_ARM = len(ARM_FEATURES)
_CONTEXT = len(CONTEXT_FEATURES)


class FeatureEnv(Stateful, VecEnvWrapper):
    """Observations are each arm's features, then each arm's rejected flag, then the context."""

    venv: MultipleTestingVecEnv

    def __init__(self, *arguments: Any, **options: Any) -> None:
        venv = MultipleTestingVecEnv(*arguments, **options)
        self.scenario = scenario = venv.envs.scenario
        size = (_PER_ARM + 1) * scenario.n_arms + _CONTEXT
        super().__init__(venv, spaces.Box(-np.inf, np.inf, (size,), np.float32))
        self._observations = np.zeros((self.num_envs, size), np.float32)
        snapshots = Snapshot.allocate(self.num_envs, scenario.assumptions.epsilon, scenario.budget)
        self._update = bind(_update, snapshots, venv.envs.ledgers, self._observations)

    def reset(self) -> np.ndarray:
        self.venv.reset()
        self._update(np.zeros(self.num_envs, np.int64))
        return self._observations.copy()

    def step_async(self, actions: np.ndarray) -> None:
        self._arms = np.array(actions, np.int64)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        _, rewards, over, infos = self.venv.step_wait()  # which checks the arms
        for row in np.flatnonzero(over):
            del infos[row]["terminal_observation"]  # in the other layout, and never bootstrapped
        self._update(self._arms)
        return self._observations.copy(), rewards, over, infos


def split_features(observations: Any) -> tuple[Any, Any, Any]:
    """A batch of observations, as arms' features, rejected flags and contexts."""
    n_arms = (observations.shape[1] - _CONTEXT) // (_PER_ARM + 1)
    end = n_arms * _PER_ARM
    features = observations[:, :end].reshape(-1, n_arms, _PER_ARM)
    return features, observations[:, end:-_CONTEXT], observations[:, -_CONTEXT:]


def _update(snapshots: Snapshot, ledgers: Ledger, observations: Any, pulled: Ints) -> None:
    for row in range(pulled.size):
        snapshot, ledger, flat = snapshots.row(row), ledgers.row(row), observations[row]
        n_arms, first, last = ledger.arms.size, pulled[row], pulled[row] + 1
        if ledger.tally[0].pulls == 0 or snapshot.is_stale(ledger):
            snapshot.take(ledger)
            first, last = 0, n_arms
            for feature in range(_CONTEXT):
                flat[feature - _CONTEXT] = snapshot.context[feature]
        for arm in range(first, last):
            snapshot.describe(ledger, arm, flat[_PER_ARM * arm :])
        for arm in range(n_arms):
            flat[_PER_ARM * n_arms + arm] = ledger.arms[arm].rejected
