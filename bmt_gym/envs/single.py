"""The Gymnasium environments of one episode, in which a step is one pull or a whole round."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from ..core.bins import Bins
from ..core.inputs import GlobalInputs
from ..core.observation import Flat
from ..jit import Bools, Ints
from ..jit.state import exclusive
from ..scenarios.loading import Source
from .encoders import inputs_space
from .episodes import Dealer, Dynamics, Episodes
from .reward import Reward
from .seeded import OneChoice, Step, reset_needed


class MultipleTestingEnv(Episodes, OneChoice, gymnasium.Env[Flat, Any]):
    """Choose which arm to measure, so that e-BH finds the non-null arms in few pulls.

    Action: an arm. Pulling a rejected arm costs a pull and changes no evidence.

    Observation: 4K + 4 float32 numbers, which `bmt_gym.split_observation` names. For each arm, its
    log e-value, pull count, robust estimate and rejected flag; then the distance to the next
    rejection, the log e-value needed for it, the remaining budget and ε. A scenario's features and
    groups, if it has any, lie between the two.

    Reward: the gain in TPR, less the gain in false discovery proportion, less a cost per pull.
    `Reward` has two more terms, which are easier to learn from.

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
        **changes: Fields of the scenario to change.
    """

    def __init__(
        self,
        scenario: Source = "paper",
        evidence: Any = "auto",
        reward: Reward | Mapping[str, float] | None = None,
        render_mode: str | None = None,
        shortlist: int | None = None,
        **changes: Any,
    ) -> None:
        super().__init__(1, scenario, evidence, reward, render_mode, changes, shortlist)
        self._warn_of_batches()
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


class RoundsEnv(Episodes, gymnasium.Env[Flat, Any]):
    """Share out each batch of the scenario's `batch_size` pulls before seeing any of its results.

    The open arms are ranked by their t statistic and cut into `bins` bins, narrowest at the top.

    Action: a number from −1 to 1 for each bin. An arm's pulls are in proportion to exp(4 × its
    bin's number), so equal numbers spread the batch evenly.

    Observation: each bin's mean inputs, then the run's, which `bmt_gym.split_inputs` names.

    Reward: the sum of the pulls' rewards in `MultipleTestingEnv`, with one look at the end.

    Info: `counts`, each arm's pulls in the round; `rejected`, a mask; `tpr` and `fdp`.

    Args:
        scenario, evidence, reward, render_mode, **changes: As for `MultipleTestingEnv`.
        bins: How many bins.
    """

    def __init__(
        self,
        scenario: Source = "two-rounds",
        evidence: Any = "auto",
        reward: Reward | Mapping[str, float] | None = None,
        render_mode: str | None = None,
        bins: int = 16,
        **changes: Any,
    ) -> None:
        super().__init__(1, scenario, evidence, reward, render_mode, changes)
        task = self._scenario
        if task.batch_size == 1:
            raise ValueError(
                "this scenario has no rounds: give a batch_size above 1, "
                "or use bmt_gym/MultipleTesting-v0"
            )
        if task.delay:
            raise ValueError("each round's results are seen before the next here: give delay=0")
        ledgers = self._dynamics.ledgers
        overall = GlobalInputs.allocate(ledgers, self.sides, task.assumptions.epsilon, task.budget)
        self._bins = Bins(ledgers, overall, bins)
        self.observation_space = inputs_space(bins)
        self.action_space = gymnasium.spaces.Box(-1, 1, (bins,), np.float32)

    @exclusive
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Flat, dict[str, Any]]:
        self._begin(seed)
        return self._bins.observe(self._batch()), self._info(np.zeros(0, np.int64), 0.0, 0.0)

    @exclusive
    def step(self, action: Any) -> tuple[Flat, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise reset_needed()
        arms = self._bins.share(action, self._batch())
        if (costs := self.sides.costs[0]).size:  # the round stops at the pull that ends the budget
            left = self._scenario.budget - self._dynamics.ledgers.tally["spent"].item()
            arms = arms[: np.searchsorted(costs[arms, 0].cumsum(), left) + 1]
        self._running = False  # an error in mid-round ends the episode
        reward, tpr, fdp, over = self._dealer.step(arms)
        self._running = not over
        return self._bins.observe(self._batch()), reward, over, False, self._info(arms, tpr, fdp)

    def _batch(self) -> int:
        pulls = self._dynamics.ledgers.tally["pulls"].item()
        return min(self._scenario.batch_size, self._scenario.budget - pulls or 1)

    def _info(self, arms: Ints, tpr: float, fdp: float) -> dict[str, Any]:
        rejected = self._dynamics.ledgers.arms["rejected"][0].copy()
        counts = np.bincount(arms, minlength=rejected.size)
        return {"counts": counts, "rejected": rejected, "tpr": tpr, "fdp": fdp}

    def _follow_generator(self) -> None:
        self._dealer = Dealer(self, self.np_random, _play_round)


def _play_round(dynamics: Dynamics, arms: Ints) -> tuple[float, float, float, bool]:
    """Returns the reward, the TPR, the FDP and whether the episode is over."""
    bandit, ledger, total = dynamics.bandits.row(0), dynamics.ledgers.row(0), 0.0
    for place, arm in enumerate(arms):
        total += dynamics.pull(bandit, ledger, arm, place == arms.size - 1)[1]
    return total, bandit.tpr(), bandit.fdp(), bandit.finished(ledger.tally[0].spent)
