"""The Gymnasium environment for a stream of experiments, and its pictures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from ..core.observation import Flat
from ..envs.render import blank_axes, new_metadata, pixels
from ..envs.reward import Reward
from ..envs.seeded import OneChoice, Step, warn_of
from ..evidence.sequences import make_sequence
from ..fdr import online_rule
from ..jit import Bools, bind
from ..jit.state import exclusive
from ..scenarios.attacks import extremes
from ..scenarios.bandit import Bandit
from ..settings import NonNegative, Settings
from .experiment import CONTROL
from .observation import Observer, StreamObservation, split_stream_observation
from .race import AnyExperiment, experiment_kind
from .scenario import StreamScenario, arm_counts, draw_streams, load_stream

_FIRST_ROOM = 1024
_VARIANTS_SHOWN = 14


class StreamReward(Settings):
    """The reward is `bdr` × the gain in BDR, less `fdp` × the gain in FDP, less `pull` for a pull.

    By default `pull` is such that spending every experiment's budget cancels a BDR of 1.
    """

    bdr: NonNegative = 1.0
    fdp: NonNegative = 1.0
    pull: NonNegative | None = None


class ExperimentStreamEnv(OneChoice, gymnasium.Env[Flat, Any]):
    """Run one A/B/n experiment after another, and find each one's best variant in few pulls.

    Action: an arm of the current experiment, 0 being its control; or `n_arms`, which ends the
    experiment. It also ends when its budget is spent. It is then decided as by `StreamAgent.stop`.
    Where a replayed experiment has fewer than `n_arms` arms, asking for a missing one pulls the
    control.

    Observation: 4·`n_arms` + 6 float32 numbers, which `bmt_gym.split_stream_observation` names.
    For each arm, its lower and upper bound, estimate and count; then the p-value, the level, this
    experiment's remaining pulls, the experiments left, its number of arms, and whether LUCB's
    stopping rule is met.

    Reward: the gain in BDR, less the gain in false discovery proportion, less a cost per pull.

    Info: `sample` (0 if nothing was pulled), `ended` and `rejected` (whether this step ended an
    experiment, and with a discovery), `bdr` and `fdp`. The last two and the reward come from the
    truth: they are for training and scoring, not for choosing arms.

    The episode terminates after the last experiment. It is never truncated.

    Args:
        scenario: A stream preset's name, a TOML file or a `StreamScenario`.
        evidence: "auto" for the joint test; or "lil", "bounded" or "robust" for separate bounds.
        rule: The online rule's name, or `{"name": ..., **options}`.
        reward: A `StreamReward`, or its fields.
        render_mode: "ansi" or "rgb_array", which show each arm's bounds.
        **changes: Fields of the scenario to change.
    """

    metadata = new_metadata()

    def __init__(
        self,
        scenario: str | Path | StreamScenario = "stream-gaussian",
        evidence: str = "auto",
        rule: Any = "lond",
        reward: StreamReward | Mapping[str, float] | None = None,
        render_mode: str | None = None,
        **changes: Any,
    ) -> None:
        super().__init__(render_mode, StreamScenario, changes)
        self.scenario = self._scenario = scenario = load_stream(scenario, **changes)
        self.evidence, self.rule = evidence, rule
        self._sequence, self._room = make_sequence(evidence, scenario.assumptions), 0
        warn_of(self._sequence.objection())
        kind = experiment_kind(evidence)
        self._experiment = kind.allocate(scenario.n_arms, self._sequence, scenario.margin)
        self._rule = online_rule(rule, scenario.fdr)
        self._last_action = scenario.n_arms
        self._observer = Observer.of(scenario.n_arms, scenario.budget, *_value_range(scenario))
        limits = self._observer.limits(scenario.n_experiments)
        self.observation_space = gymnasium.spaces.Box(*limits, dtype=np.float32)
        self.action_space = gymnasium.spaces.Discrete(scenario.n_arms + 1)
        reward = reward if isinstance(reward, StreamReward) else StreamReward(**reward or {})
        by_rate = Reward(tpr=reward.bdr, fdp=reward.fdp, pull=reward.pull)
        self._weights = by_rate.weights(scenario.budget * scenario.n_experiments)
        self._running = False

    @exclusive
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Flat, dict[str, Any]]:
        super().reset(seed=seed)
        self._running, scenario = False, self._scenario
        self._instances = instances = draw_streams(scenario, self.np_random, 1)
        self._sizes = arm_counts(instances.arms)
        self._bandits = Bandit.of(scenario, instances, self.np_random)
        self._right = instances.arms["non_null"].copy()
        self._non_nulls = max(int(np.count_nonzero(~self._right[:, CONTROL])), 1)
        self._rule = online_rule(self.rule, scenario.fdr)
        self._row = self._best = self._false = 0
        self._bdr = self._fdp = 0.0
        self._bind(max(self._room, _FIRST_ROOM))
        self._begin_next()
        self._running = True
        return self._observer.flat.copy(), self._info(0.0, False, False)

    def action_masks(self) -> Bools:
        """The current experiment's arms, and the action that ends it."""
        actions = np.arange(self._last_action + 1)
        return (actions < self._experiment.status["n_arms"][0]) | (actions == self._last_action)

    def render(self) -> Any:
        return render_stream(self.render_mode, self._observer.flat)

    def _step(self, action: int) -> Step:
        sample, reward, ended, rejected = 0.0, 0.0, True, False
        if action != self._last_action:
            sample, pulls = self._pull(self._row, action)
            reward, ended = -self._weights.per_pull, pulls == self._observer.budget
            if pulls == self._room:
                self._bind(2 * pulls)
        if ended:
            rejected, earned = self._end()
            reward += earned
        over, info = self._row == self._sizes.size, self._info(sample, ended, rejected)
        return self._observer.flat.copy(), reward, over, False, info

    def _follow_generator(self) -> None:
        if self._running:
            rng = self.np_random
            self._bandits = Bandit.of(self._scenario, self._instances, rng)
            self._bind(self._room)

    def _end(self) -> tuple[bool, float]:
        """Decide and score the experiment, and begin the next if there is one."""
        arm, _, rejected, _ = self._decide()
        self._rule.record(rejected)
        old_bdr, old_fdp = self._bdr, self._fdp
        if rejected:
            self._best += bool(self._right[self._row, arm])
            self._false += bool(self._right[self._row, CONTROL])
            self._bdr, self._fdp = self._best / self._non_nulls, self._false / self._rule.rejections
        self._row += 1
        self._begin_next()
        return rejected, self._weights.earned(self._bdr - old_bdr, self._fdp - old_fdp, 0.0)

    def _begin_next(self) -> None:
        """After the last experiment this shows an empty one, with no experiments left."""
        left = self._sizes.size - self._row
        self._begin(self._sizes[self._row - (left == 0)], self._rule.level, left)

    def _bind(self, room: int) -> None:
        self._experiment, self._room = self._experiment.with_room(self._sequence, room), room
        self._pull = bind(_pull, self._bandits, self._experiment, self._observer)
        self._begin = bind(_begin, self._experiment, self._observer)
        self._decide = bind(type(self._experiment).decide, self._experiment)

    def _info(self, sample: float, ended: bool, rejected: bool) -> dict[str, Any]:
        bdr, fdp = self._bdr, self._fdp
        return {"sample": sample, "ended": ended, "rejected": rejected, "bdr": bdr, "fdp": fdp}


def _value_range(scenario: StreamScenario) -> tuple[float, float]:
    """Where observations are cut off: at the bounds, or else as far out as attacks go."""
    low, high = extremes(scenario.anchored)
    if scenario.replay is None or scenario.assumptions.bounds is not None:
        return low, high
    spread = float(np.ptp(scenario.replay.means))
    return low - spread, high + spread


def _begin(
    experiment: AnyExperiment, observer: Observer, n_arms: int, level: float, left: int
) -> None:
    experiment.begin(n_arms, level)
    observer.write_all(experiment, left)


def _pull(
    bandits: Bandit, experiment: AnyExperiment, observer: Observer, row: int, arm: int
) -> tuple[float, int]:
    arm = arm if arm < experiment.status[0].n_arms else CONTROL
    value = bandits.row(row).pull(arm)
    experiment.record(arm, value)
    experiment.settle()
    observer.write_arm(experiment, arm)
    observer.write_standing(experiment)
    return value, experiment.status[0].pulls


def render_stream(mode: str | None, observation: Flat) -> Any:
    if mode is None:
        return None
    state = split_stream_observation(observation)
    heard = np.where(state.counts > 0, state.estimates, -np.inf)[1 : int(state.n_arms)]
    shown = np.append(0, 1 + np.argsort(-heard, kind="stable")[:_VARIANTS_SHOWN])
    return (_as_text if mode == "ansi" else _as_image)(state, shown)


def _title(state: StreamObservation) -> str:
    return (
        f"p = {state.p_value:.2g} at level {state.level:.2g}; {state.remaining:,.0f} pulls "
        f"and {state.experiments_left:,.0f} experiments left"
    )


def _names(shown: Any) -> list[str]:
    return ["control", *map(str, shown[1:])]


def _as_text(state: StreamObservation, shown: Any) -> str:
    rows = [_title(state), f"{'arm':>8} {'pulls':>8} {'lower':>10} {'estimate':>10} {'upper':>10}"]
    for name, arm in zip(_names(shown), shown, strict=True):
        values = (f"{part[arm]:>10.4g}" for part in (state.lower, state.estimates, state.upper))
        rows.append(f"{name:>8} {state.counts[arm]:>8.0f} {' '.join(values)}")
    return "\n".join(rows) + "\n"


def _as_image(state: StreamObservation, shown: Any) -> NDArray[np.uint8]:
    axes, places = blank_axes(), np.arange(shown.size)
    colours = ["#D55E00"] + ["#0072B2"] * (shown.size - 1)
    axes.vlines(places, state.lower[shown], state.upper[shown], colors=colours, linewidth=3)
    axes.plot(places, np.where(state.counts > 0, state.estimates, np.nan)[shown], "k.")
    axes.set(xlabel="arms, by estimate", ylabel="mean", title=_title(state))
    axes.set_xticks(places, _names(shown), fontsize="small")
    if (heard := shown[state.counts[shown] > 0]).size:  # an infinite bound must not set the scale
        estimates, narrowest = state.estimates[heard], (state.upper - state.lower)[heard].min()
        if narrowest > 0:
            axes.set_ylim(estimates.min() - narrowest, estimates.max() + narrowest)
    return pixels(axes)
