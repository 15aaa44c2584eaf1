"""The PettingZoo environment, in which several agents work towards one rejection set."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from ..checks import check_arms, check_memory, check_whole
from ..core.ledger import Ledger
from ..core.observation import PER_ARM, Observation, observation_size
from ..evidence.merging import Merge, normalised_weights
from ..evidence.team import MAX_AGENTS, Pool, Team
from ..extras import needs_extra
from ..jit import Bools, Floats, Ints
from ..jit.state import exclusive
from ..scenarios.loading import Source
from .episodes import Dealer, Episodes
from .render import new_metadata
from .reward import Reward
from .seeded import reset_needed

with needs_extra("multi-agent"):
    from pettingzoo import ParallelEnv

ByAgent = dict[str, Any]
_IDLE = -1
_ESTIMATE = Observation._fields.index("estimates")


class CollaborationEnv(Episodes, ParallelEnv):
    """Each round, every agent pulls an arm. Their e-values are merged, and e-BH runs on the result.

    Action: an arm. An agent with `holdings` acts on and observes only those, numbered from 0 in
    the order given.

    Observation: `action_mask`, the agent's unrejected arms; and `observation`, laid out as in
    `MultipleTestingEnv`. Its e-values are the merged ones and its counts are the team's, but its
    estimates come only from samples that this agent saw: agents exchange e-values, not samples.

    Reward: the sum of the round's rewards in `MultipleTestingEnv`, the same for every agent.

    Info: `sample`, the agent's own, if it `pulled`; `rejected`, over all arms; `tpr` and `fdp`.

    An agent terminates once all its arms are rejected, and all do when `MultipleTestingEnv` would,
    even in mid-round. The budget counts the pulls of the whole team.

    Args:
        scenario: A preset's name, a TOML file, a bandit's class or a `Scenario`.
        n_agents: By default, as many as `evidence`, `holdings` or `weights` list; or else 2.
        evidence: One kind for all the agents, or a list with one for each.
        samples: "own", or "shared" for every agent that holds an arm to see all its samples.
        merge: "mean", or "product", which is faster but is refused over shared samples.
        weights: For the mean, one for each agent.
        holdings: The arms of each agent. By default, each holds them all.
        reward, render_mode, **changes: As for `MultipleTestingEnv`.
    """

    metadata = new_metadata(name="bmt_gym_collaboration_v0")

    def __init__(
        self,
        scenario: Source = "paper",
        n_agents: int | None = None,
        *,
        evidence: Any = "auto",
        samples: Literal["own", "shared"] = "own",
        merge: Merge = "mean",
        weights: Sequence[float] | None = None,
        holdings: Sequence[Sequence[int]] | None = None,
        reward: Reward | Mapping[str, float] | None = None,
        render_mode: str | None = None,
        **changes: Any,
    ) -> None:
        listed = evidence if isinstance(evidence, list | tuple) else None
        n_agents = _count_agents(n_agents, evidence=listed, holdings=holdings, weights=weights)
        kinds = tuple(listed or [evidence] * n_agents)
        weights = None if weights is None else tuple(weights)
        team = Team(agents=kinds, samples=samples, merge=merge, weights=weights)
        super().__init__(1, scenario, team, reward, render_mode, changes)
        scenario, pool = self.scenario.only_above("a collaboration"), self._dynamics.evidence
        n_arms = scenario.n_arms
        self._warn_of_batches()
        check_memory(f"the observations of {n_agents} agents", 200 * n_agents * n_arms)
        held, holds = _checked_holdings(holdings, n_agents, n_arms)
        assert isinstance(pool, Pool)
        pool.weights[:] = normalised_weights("mean", pool.weights.T * holds, n_agents, n_arms)
        self._private = Ledger.allocate(n_agents, n_arms, scenario.assumptions, scenario.fdr)
        self.possible_agents = [f"agent_{number}" for number in range(n_agents)]
        self.agents: list[str] = []
        self._numbers = {agent: number for number, agent in enumerate(self.possible_agents)}
        self.holdings = dict(zip(self.possible_agents, held, strict=True))
        self._entries = {
            agent: _entries(arms, n_arms, scenario.shown_width)
            for agent, arms in self.holdings.items()
            if holdings is not None
        }
        self.observation_spaces, self.action_spaces = {}, {}
        for agent, arms in self.holdings.items():
            box, self.action_spaces[agent] = self._encoder.spaces(arms.size)
            mask = spaces.MultiBinary(arms.size)
            self.observation_spaces[agent] = spaces.Dict(observation=box, action_mask=mask)

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Discrete:
        return self.action_spaces[agent]

    @exclusive
    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        self.agents = []
        self._begin(seed)
        self._private.arms.fill(0)
        self.agents = list(self.possible_agents)
        nothing = np.zeros(len(self.agents))
        return self._observe(), self._infos(nothing, nothing > 0, 0.0, 0.0)

    @exclusive
    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        arms = self._checked_arms(actions)
        samples, pulled = np.zeros(arms.size), np.zeros(arms.size, np.bool_)
        agents, self.agents = self.agents, []  # an error in mid-round ends the episode
        reward, tpr, fdp, over = self._dealer.step(arms, samples, pulled)
        self.agents = agents
        observations, infos = self._observe(), self._infos(samples, pulled, tpr, fdp)
        terminated = {
            agent: over or not seen["action_mask"].any() for agent, seen in observations.items()
        }
        self.agents = [agent for agent in self.agents if not terminated[agent]]
        rewards, truncated = dict.fromkeys(terminated, reward), dict.fromkeys(terminated, False)
        return observations, rewards, terminated, truncated, infos

    def _follow_generator(self) -> None:
        self._dealer = Dealer(self, self.np_random, _play_round, self._private)

    def _checked_arms(self, actions: ByAgent) -> Ints:
        if not self.agents:
            raise reset_needed()
        arms = np.full(len(self._numbers), _IDLE)
        for agent in self.agents:
            if agent not in actions:
                raise ValueError(f"{agent} needs an action")
            held = self.holdings[agent]
            action = check_whole(f"{agent}'s action", actions[agent], 0, held.size - 1)
            arms[self._numbers[agent]] = held[action]
        return arms

    def _observe(self) -> ByAgent:
        shared, is_open = self._observations[0], (~self._encoder.rejected[0]).view(np.int8)
        observations, locations = {}, self._private.arms["location"]
        for agent in self.agents:
            flat, mask = shared.copy(), is_open.copy()
            flat[_ESTIMATE : PER_ARM * mask.size : PER_ARM] = locations[self._numbers[agent]]
            if agent in self._entries:
                flat, mask = flat[self._entries[agent]], mask[self.holdings[agent]]
            observations[agent] = {"observation": flat, "action_mask": mask}
        return observations

    def _infos(self, samples: Floats, pulled: Bools, tpr: float, fdp: float) -> ByAgent:
        return {
            agent: {
                "sample": float(samples[self._numbers[agent]]),
                "pulled": bool(pulled[self._numbers[agent]]),
                "rejected": self._encoder.rejected[0].copy(),
                "tpr": tpr,
                "fdp": fdp,
            }
            for agent in self.agents
        }


def _play_round(
    dynamics: Any, private: Ledger, arms: Ints, samples: Floats, pulled: Bools
) -> tuple[float, float, float, bool]:
    """Returns the reward, the TPR, the FDP and whether the episode is over."""
    pool = dynamics.evidence
    total, tpr, fdp, over = 0.0, 0.0, 0.0, False
    for drawer, arm in enumerate(arms):
        if arm == _IDLE or over:
            continue
        if not 0 <= arm < private.arms.shape[1]:
            raise ValueError("an agent holds an arm that is out of range")
        pool.turn[0] = drawer
        value, reward, tpr, fdp, over = dynamics.step(0, arm)
        samples[drawer], pulled[drawer] = value, True
        total += reward
        for agent in range(arms.size):
            if pool.sees(agent, arm, drawer):
                private.inliers.update(private.arms[agent, arm], private.standardise(value))
    return total, tpr, fdp, over


def _count_agents(n_agents: int | None, **lists: Sequence[Any] | None) -> int:
    lengths = {name: len(entries) for name, entries in lists.items() if entries is not None}
    count = next(iter(lengths.values()), 2) if n_agents is None else n_agents
    count = check_whole("n_agents", count, 1, MAX_AGENTS)
    for name, length in lengths.items():
        if length != count:
            raise ValueError(f"{name} has {length} entries, but there are {count} agents")
    return count


def _checked_holdings(
    holdings: Sequence[Sequence[int]] | None, n_agents: int, n_arms: int
) -> tuple[list[Ints], Bools]:
    """Each agent's arms, as numbers and as a row of a mask."""
    listed: Any = [np.arange(n_arms)] * n_agents if holdings is None else holdings
    held = [check_arms(arms, n_arms).copy() for arms in listed]
    holds = np.zeros((n_agents, n_arms), np.bool_)
    for agent, arms in enumerate(held):
        holds[agent, arms] = True
        if not 0 < arms.size == holds[agent].sum():
            raise ValueError(f"agent_{agent} must hold at least one arm, and list each only once")
    if not holds.any(axis=0).all():
        raise ValueError(f"no agent holds arm {holds.any(axis=0).argmin()}")
    return held, holds


def _entries(arms: Ints, n_arms: int, width: int) -> Ints:
    """Where these arms, their side, and the run, are in an observation of all the arms."""
    of_arms = PER_ARM * arms[:, None] + np.arange(PER_ARM)
    of_side = PER_ARM * n_arms + width * arms[:, None] + np.arange(width)
    rest = np.arange((PER_ARM + width) * n_arms, observation_size(n_arms, width))
    return np.concatenate([of_arms.ravel(), of_side.ravel(), rest])
