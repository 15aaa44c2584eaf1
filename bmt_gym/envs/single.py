"""The Gymnasium environment of one episode, in which a step is one pull."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from ..core.observation import Flat
from ..jit import Bools
from ..jit.state import exclusive
from ..scenarios.loading import Source
from .episodes import Dealer, Dynamics, Episodes
from .reward import Reward
from .seeded import OneChoice, Step


class MultipleTestingEnv(Episodes, OneChoice, gymnasium.Env[Flat, Any]):
    """Choose which arm to measure, so that e-BH finds the non-null arms in few pulls.

    Action: an arm. Pulling a rejected arm costs a pull and changes no evidence.

    Observation: 4K + 4 float32 numbers, which `bmt_gym.split_observation` names. For each arm, its
    log e-value, pull count, robust estimate and rejected flag; then the distance to the next
    rejection, the log e-value needed for it, the remaining budget and ε. A scenario's features and
    groups, if it has any, lie between the two.

    Reward: the gain in TPR, less the gain in false discovery proportion, less a cost per pull.
    `Reward` has three more terms, which are easier to learn from.

    Info: `sample` (0 on reset), `rejected` (a mask), `tpr` and `fdp`. The last two and the reward
    come from the truth: they are for training and scoring, not for choosing arms.

    The episode terminates when the budget is spent or, if the scenario's `stop` is "all-found",
    when there are non-null arms and all are rejected. It is never truncated.

    Args:
        scenario: A preset's name, a TOML file, a bandit's class or a `Scenario`.
        evidence: A name, `{"name": ..., **options}`, or a user's own e-process class.
        reward: A `Reward`, or its fields.
        render_mode: "ansi" or "rgb_array", which show the e-values against the e-BH line.
        shortlist: Show only this many candidate arms, whatever K is: see `Shortlist`. An action is
            then a slot, `bmt_gym.split_inputs` names the observation's parts, info has each slot's
            arm as `candidates` in place of `rejected`, and the reward is dense by default.
        histograms: Whether a shortlist also shows the distributions of the samples, and any costs.
        **changes: Fields of the scenario to change.
    """

    def __init__(
        self,
        scenario: Source = "paper",
        evidence: Any = "auto",
        reward: Reward | Mapping[str, float] | None = None,
        render_mode: str | None = None,
        shortlist: int | None = None,
        histograms: bool = False,
        **changes: Any,
    ) -> None:
        super().__init__(1, scenario, evidence, reward, render_mode, changes, shortlist, histograms)
        self._warn_of_batches()
        self.actions_are_arms = shortlist is None
        self.observation_space, self.action_space = self._encoder.spaces(self.scenario.n_arms)
        self._last_action = self._listed.shape[1] - 1
        self._take_rows()

    @exclusive
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Flat, dict[str, Any]]:
        self._begin(seed)
        info = {"sample": 0.0, self._listing: self._list.copy(), "tpr": 0.0, "fdp": 0.0}
        return self._observation.copy(), info

    def action_masks(self) -> Bools:
        """The actions that pull an unrejected arm, or all of them if none is left."""
        return self._encoder.masks()[0]

    def _step(self, action: int) -> Step:
        sample, reward, tpr, fdp, terminated = self._dealer.step(action)
        info = {"sample": sample, self._listing: self._list.copy(), "tpr": tpr, "fdp": fdp}
        return self._observation.copy(), reward, terminated, False, info

    def _follow_generator(self) -> None:
        self._dealer = Dealer(self, self.np_random, Dynamics.step, 0)

    def _take_rows(self) -> None:
        self._observation, self._list = self._observations[0], self._listed[0]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._take_rows()  # views come back from a pickle as copies
