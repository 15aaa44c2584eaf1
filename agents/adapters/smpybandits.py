"""SMPyBandits' policy protocol, in both directions. Neither needs the package itself."""

import contextlib
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random import mtrand

from bmt_gym import Assumptions, Method, Policy
from bmt_gym.checks import check_whole
from bmt_gym.settings import import_object

from ..ebh import EBHAgent
from .rewards import RewardPolicy


class SMPyBanditsPolicy(RewardPolicy):
    """Any policy with SMPyBandits' `startGame`, `choice` and `getReward`.

    That protocol cannot remove an arm. So after a rejection the policy is made again for the arms
    that are left, and is told their rewards again.

    Args:
        algorithm: Its class, or `package.module:Class`. It is given the number of arms.
        reward_range: The samples that count as rewards of 0 and 1; by default, the assumptions'
            bounds. Leave the algorithm's own `lower` and `amplitude` alone.
        **options: The algorithm's other arguments.
    """

    def __init__(
        self,
        algorithm: Callable[..., Any] | str,
        reward_range: tuple[float, float] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(reward_range)
        self.algorithm = import_object(algorithm) if isinstance(algorithm, str) else algorithm
        if not callable(self.algorithm):
            raise ValueError(f"algorithm must be a policy's class, not {algorithm!r}")
        if options.keys() & {"lower", "amplitude"}:
            raise ValueError("give reward_range in place of lower and amplitude")
        self.options = options

    def start(self, n_arms: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._history: list[tuple[int, float]] = []
        self.keep_only(list(range(n_arms)))

    def learn(self, arm: int, reward: float) -> None:
        self._history.append((arm, reward))

    def keep_only(self, arms: list[int]) -> None:
        self._arms, self._places = arms, {arm: place for place, arm in enumerate(arms)}
        self._history = [(arm, reward) for arm, reward in self._history if arm in self._places]
        self._told = 0
        with _global_randomness_from(self._rng):
            self._policy = self.algorithm(len(arms), **self.options)
            self._policy.startGame()

    def pick(self) -> int:
        with _global_randomness_from(self._rng):
            for arm, reward in self._history[self._told :]:
                self._policy.getReward(self._places[arm], reward)
            self._told = len(self._history)
            place = self._policy.choice()
        return self._arms[check_whole("the policy's choice", place, 0, len(self._arms) - 1)]


@contextlib.contextmanager
def _global_randomness_from(rng: np.random.Generator) -> Iterator[None]:
    """These policies use NumPy's and Python's global generators. Seed both, then put them back."""
    numpy_bits, python_state = mtrand.get_bit_generator(), random.getstate()
    mtrand.set_bit_generator(rng.bit_generator)
    random.seed(rng.bit_generator.random_raw())
    try:
        yield
    finally:
        mtrand.set_bit_generator(numpy_bits)
        random.setstate(python_state)


class AsSMPyBandits:
    """One of our policies under SMPyBandits' protocol, for its `Evaluator` or any loop like it.

    It looks for discoveries, not reward: it leaves an arm once that arm is rejected.

    Args:
        nbArms: The number of arms.
        assumptions: In the rewards' own units.
        policy: A policy, or its name.
        lower, amplitude: Part of the protocol, and unused: the assumptions give the scale.
        seed: By default, each game's seed comes from NumPy's global generator, as is usual there.
        **options: `EBHAgent`'s other arguments.

    Attributes:
        agent: The current game's `EBHAgent`, which has the `discoveries`.
    """

    def __init__(
        self,
        nbArms: int,
        assumptions: Assumptions,
        policy: Policy | str = "adaptive",
        lower: float = 0.0,
        amplitude: float = 1.0,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        self.nbArms, self.lower, self.amplitude = nbArms, lower, amplitude
        self._method, self._assumptions = Method(policy=policy), assumptions
        self._seed, self._options = seed, options
        self.startGame()

    def __str__(self) -> str:
        return f"bmt-gym {self._method.label.rpartition('/')[0]}"

    def startGame(self) -> None:
        """Begin afresh, with a new agent."""
        seed = np.random.randint(2**31) if self._seed is None else self._seed  # noqa: NPY002
        policy = self._method.make_policy()
        self.agent = EBHAgent(policy, self.nbArms, self._assumptions, seed=seed, **self._options)

    def choice(self) -> int:
        """The arm to pull next."""
        return self.agent.ask()

    def getReward(self, arm: int, reward: float) -> None:
        """Count an arm's reward as its sample."""
        self.agent.tell(arm, reward)
