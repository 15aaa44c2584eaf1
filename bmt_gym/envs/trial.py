"""Environments that play a whole scenario as `compare` does: batches, delays, controls and all."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from ..core.directions import concede, only, withdraw
from ..core.env_policy import Binned, Queue, Shortlisted
from ..core.ledger import Ledger
from ..core.loop import Loop
from ..core.method import Method
from ..core.observation import Flat
from ..core.policy import CompiledPolicy, PolicyKernel, View, announce, as_compiled
from ..evidence.base import optional
from ..jit import Bools, Ints, Records, apart, bind, records, struct
from ..jit.state import exclusive
from ..scenarios import Scenario, load_scenario
from ..scenarios.bandit import Bandit
from ..scenarios.family import random_task
from ..scenarios.instances import draw_instances
from ..scenarios.loading import Source
from ..simulate.blocks import Bench
from ..simulate.multiple_test import MultipleTest
from ..simulate.play import Trial, tell_scenario
from .encoders import inputs_space
from .episodes import Simulated, drawn_ahead
from .reward import Reward, Weights, shortlist_reward
from .seeded import Step, reset_needed

_STATUS = records(
    place=np.int64,  # in the batch that is being asked for, or −1 before it is announced
    waited=np.float64,  # the sum over pulls of the undiscovered non-null arms
    hits=np.int64,  # the asks for non-null arms that were not yet rejected
    worth=np.float64,  # all the rewards so far, up to a constant
)


class TrialEnv(Simulated, gymnasium.Env[Flat, Any]):
    """A step makes the action's pulls, and then plays on until the agent must choose again."""

    def __init__(
        self,
        reader: Callable[..., Any],
        scenario: Source,
        evidence: Any,
        reward: Reward,
        render_mode: str | None,
        histograms: bool,
        expert: Any,
        changes: Mapping[str, Any],
    ) -> None:
        super().__init__(render_mode, Scenario, changes)
        self._seat = _Seat(reader, histograms, expert)
        named = {} if evidence is None else {"evidence": evidence}
        self._method, self._reward = Method(policy=self._seat.itself, **named), reward
        self._take(load_scenario(scenario, **changes))
        self._draw(np.random.default_rng(0), 1)  # so that a bad argument is refused now
        self._drawn = self._row = 0
        self.observation_space = inputs_space(self._seat.reader.size)

    @exclusive
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Flat, dict[str, Any]]:
        self._seed(seed)
        self._running = False  # and it stays so, if drawing the arms raises an error
        self._row += 1
        if self._row >= self._drawn:
            self._draw_more()
        self._sides.put(0, self._instances.side.take(self._row))
        self._restart(self._row)
        self._running = True
        return self._seat.reader.observe(), self._info(0.0, 0.0, False)

    @exclusive
    def step(self, action: Any) -> Step:
        if not self._running:
            raise reset_needed()
        reader = self._seat.reader
        reader.take(action)
        self._running = False  # an error in mid-step ends the episode
        reward, tpr, fdp, over = self._step(self._row)
        self._running = not over
        return reader.observe(), reward, over, False, self._info(tpr, fdp, over)

    def _take(self, scenario: Scenario) -> None:
        problem = MultipleTest(scenario)
        problem.check(method := problem.complete(self._method))
        self._hold(1, scenario, method.evidence)
        self._playing = method
        if self._seat.expert:
            bench = Bench.of(scenario.only_above("an expert"), method, np.random.SeedSequence(0))
            tell_scenario(self._seat.expert, scenario, bench)

    def _draw_more(self) -> None:
        self._draw(self.np_random, drawn_ahead(self._scenario, self._drawn))

    def _draw(self, rng: np.random.Generator, count: int) -> None:
        task = self._scenario
        self._instances = instances = draw_instances(task, rng, count)
        bandits, seed = Bandit.of(task, instances, rng), rng.spawn(1)[0].bit_generator.seed_seq
        assert isinstance(seed, np.random.SeedSequence)
        trial = Trial.of(task, self._playing, seed, bandits, instances.side)
        effects = np.argsort(~instances.arms["non_null"], kind="stable")
        terms = self._reward.weights(bandits.budget), effects, np.zeros(1, _STATUS)
        self._bind(_Episode(trial, bandits, self._seat.reader.queue, *terms))
        self._drawn, self._row = count, 0

    def _bind(self, episode: "_Episode") -> None:
        self._episode, self._ledgers = episode, episode.trial.loop.ledger
        self._restart, self._step = bind(_Episode.restart, episode), bind(_Episode.step, episode)

    def _follow_generator(self) -> None:
        self._drawn = 0
        if self._running:
            bandits = Bandit.of(self._scenario, self._instances, self.np_random)
            self._bind(self._episode._replace(bandits=bandits))

    def _info(self, tpr: float, fdp: float, over: bool) -> dict[str, Any]:
        info = {**self._listing(), "tpr": tpr, "fdp": fdp}
        if self._seat.expert and not over:
            info["expert"] = self._advice(
                self._episode.trial.loop._replace(policy=self._seat.advisor)
            )
        return info

    def _listing(self) -> dict[str, Any]:
        raise NotImplementedError

    def _advice(self, expert: Loop) -> Any:
        raise NotImplementedError


class ShortlistEnv(TrialEnv):
    """Choose each pull from a `Shortlist`, in any scenario.

    The action, the observation and the reward are those of `MultipleTestingEnv` with a shortlist.
    A result arrives when its batch is full and its delay is over. The environment itself pulls any
    shared control, fills in the controls of blocks, and draws any items.

    Info: `candidates`, each slot's arm; `tpr` and `fdp`; and any `expert`'s action.

    Args:
        scenario, reward, render_mode, shortlist, histograms, **changes: As for that class.
        evidence: By default `auto`, or `ranks` if there are blocks with controls.
        expert: Any policy, or its name. It hears every result, and chooses among the candidates.
    """

    def __init__(
        self,
        scenario: Source = "paper",
        evidence: Any = None,
        reward: Reward | Mapping[str, float] | None = None,
        render_mode: str | None = None,
        shortlist: int = 16,
        histograms: bool = True,
        expert: Any = None,
        **changes: Any,
    ) -> None:
        reader, terms = functools.partial(Shortlisted, shortlist), (histograms, expert, changes)
        reward = Reward.of(reward, shortlist_reward(histograms))
        super().__init__(reader, scenario, evidence, reward, render_mode, *terms)
        self.action_space = gymnasium.spaces.Discrete(shortlist)

    def action_masks(self) -> Bools:
        """The slots that are filled, or all of them if none is."""
        return self._seat.reader.masks()

    def _listing(self) -> dict[str, Any]:
        return {"candidates": self._seat.reader.shortlists.candidates[0].copy()}

    def _advice(self, expert: Loop) -> int:
        candidates = self._seat.reader.shortlists.candidates[0]
        with only(expert, np.isin(np.arange(self._scenario.n_arms), candidates)):
            chosen = _asked(expert, 1)
        return int((candidates == chosen).argmax())


class RandomTaskEnv(ShortlistEnv):
    """A `ShortlistEnv` that draws a new scenario for each episode. None is a task of the suite."""

    def __init__(self, max_arms: int = 300, **options: Any) -> None:
        self.max_arms = max_arms
        super().__init__(random_task(np.random.default_rng(0), max_arms), **options)

    def _draw_more(self) -> None:
        self._take(random_task(self.np_random, self.max_arms))
        self._draw(self.np_random, 1)


class RoundsEnv(TrialEnv):
    """Share out each batch of the scenario's `batch_size` pulls before seeing any of its results.

    The open arms are ranked by their t statistic and cut into `bins` bins, narrowest at the top.

    Action: a number from −1 to 1 for each bin. An arm's pulls are in proportion to exp(4 × its
    bin's number), so equal numbers spread the batch evenly.

    Observation: each bin's mean inputs, then the run's, which `bmt_gym.split_inputs` names.

    Reward: the sum of the pulls' rewards in `MultipleTestingEnv`, with one look at the end.

    Info: `counts`, each arm's results in the step; `rejected`, a mask; `tpr` and `fdp`; and the
    action that is nearest to any `expert`'s plan.

    Args:
        scenario, evidence, reward, render_mode, histograms, expert, **changes: As for
            `ShortlistEnv`, but the reward is the plain one by default.
        bins: How many bins.
    """

    def __init__(
        self,
        scenario: Source = "two-rounds",
        evidence: Any = None,
        reward: Reward | Mapping[str, float] | None = None,
        render_mode: str | None = None,
        bins: int = 16,
        histograms: bool = False,
        expert: Any = None,
        **changes: Any,
    ) -> None:
        reader, terms = functools.partial(Binned, bins), (histograms, expert, changes)
        super().__init__(reader, scenario, evidence, Reward.of(reward), render_mode, *terms)
        if self._scenario.batch_size == 1:
            raise ValueError(
                "this scenario has no rounds: give a batch_size above 1, "
                "or use bmt_gym/MultipleTesting-v0"
            )
        self.action_space = gymnasium.spaces.Box(-1, 1, (bins,), np.float32)

    def _bind(self, episode: "_Episode") -> None:
        super()._bind(episode)
        ledger = episode.trial.loop.ledger
        self._list = bind(_list_results, (ledger, ledger.arms["pulls"].copy()))

    def _listing(self) -> dict[str, Any]:
        n_arms = self._scenario.n_arms
        self._list(counts := np.empty(n_arms, np.int64), rejected := np.zeros(n_arms, np.bool_))
        return {"counts": counts, "rejected": rejected}

    def _advice(self, expert: Loop) -> Flat:
        reader = self._seat.reader
        return reader.nearest_action(_asked(expert, reader.queue.status["batch"].item()))


def _list_results(state: tuple[Ledger, Ints], counts: Ints, rejected: Bools) -> None:
    ledger, before = state
    for arm, entry in enumerate(ledger.arms):
        counts[arm], before[arm] = max(entry.pulls - before[arm], 0), entry.pulls
    for arm in ledger.order[: ledger.tally[0].n_rejected]:
        rejected[arm] = True


def _asked(expert: Loop, count: int) -> Ints:
    """The arms that it would pull next. They are not left outstanding."""
    bind(_ask, expert)(arms := np.zeros(count, np.int64))
    withdraw(expert.policy, expert.ledger, *np.unique(arms, return_counts=True))
    return arms


def _ask(loop: Loop, arms: Ints) -> None:
    for place in range(arms.size):
        arms[place] = loop.ask()


class _Seat(CompiledPolicy):
    """The policy whose choices are the agent's."""

    reads_both_sides = True

    def __init__(self, reader: Callable[..., Any], histograms: bool, expert: Any) -> None:
        self._reader, self._histograms = reader, histograms
        self.expert = None if expert is None else Method(policy=expert).make_policy()

    def itself(self) -> "_Seat":
        """For a `Method`, which would copy an instance."""
        return self

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        self.reader = self._reader(view, self._histograms, reset_needed)  # it is never left empty
        if not self.expert:
            return self.reader.queue
        expert = as_compiled(self.expert)
        self.advisor = expert.reserve(expert.build(view, rng), int(view.budget or 0))
        return _Overheard(self.reader.queue, self.advisor)


@struct
class _Overheard(NamedTuple):
    queue: Queue
    expert: Any

    def start(self, ledger: Ledger) -> None:
        self.queue.start(ledger)
        self.expert.start(ledger)

    def expect(self, ledger: Ledger, size: int, cap: int) -> None:
        self.queue.expect(ledger, size, cap)
        announce(self.expert, ledger, size, cap)

    def choose(self, ledger: Ledger) -> int:
        arm = self.queue.choose(ledger)
        concede(self.expert, ledger, arm)
        return arm

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        self.queue.observe(ledger, arm, value)
        self.expert.observe(ledger, arm, value)


@struct
class _Episode(NamedTuple):
    trial: Trial
    bandits: Bandit
    queue: Queue
    weights: Weights
    effects: Ints  # each trial's arms, with the non-null ones first
    status: Records

    def restart(self, row: int) -> None:
        self.trial.restart(row)
        self.status[0].place, self.status[0].waited, self.status[0].hits = -1, 0.0, 0
        self.step(row)

    @apart
    def step(self, row: int) -> tuple[float, float, float, bool]:
        """Returns the reward, the TPR, the FDP and whether the episode is over."""
        bandit, ledger, status = self.bandits.row(row), self.trial.loop.ledger, self.status[0]
        over = not self.play(bandit)
        before, tpr, fdp = status.worth, bandit.tpr(), bandit.fdp()
        status.worth = self.weights.earned(tpr, fdp, ledger.tally[0].spent)
        if self.weights.guides:
            effects = self.effects[row, : bandit.classes[1].size]
            status.worth += self.weights.all_guidance(ledger, effects, status, over)
        return status.worth - before, tpr, fdp, over

    def play(self, bandit: Bandit) -> bool:
        """Returns whether it stopped for an action."""
        trial, loop, status = self.trial, self.trial.loop, self.status[0]
        tally, effects = loop.ledger.tally[0], bandit.classes[1]
        while trial.goes_on(bandit):
            batch = trial.batches[trial.next_batch(bandit)]
            if status.place < 0 and batch.size > 1:
                loop.expect(batch.size, batch.size)
            for place in range(max(status.place, 0), batch.size):
                status.place = place
                if self.queue.is_empty() and not _control_is_due(loop.policy, loop.ledger):
                    return True
                batch[place] = arm = loop.ask()
                status.hits += bandit.arms[arm].non_null and not loop.ledger.arms[arm].rejected
            status.place, pulls, undiscovered = -1, tally.pulls, effects.size - effects.rejected
            trial.advance(bandit, batch, bandit)
            status.waited += undiscovered * (tally.pulls - pulls)
        return False


@optional("is_due", lambda policy, ledger: False)
def _control_is_due(policy: Any, ledger: Ledger) -> bool:
    return policy.is_due(ledger)
