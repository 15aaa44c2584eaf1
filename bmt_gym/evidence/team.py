"""Collaborating agents: Algorithm 4 of Zhou and Liu (2026)."""

from collections import Counter
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from ..assumptions import Assumptions
from ..checks import check_memory
from ..jit import Floats, Ints, struct
from .base import Evidence, EvidenceKernel
from .merging import Merge, merged_log, normalised_weights

MAX_AGENTS = 1000
_MAX_KINDS = 32  # each is compiled in
_BYTES_PER_PROCESS = 250


class Team(Evidence):
    """Several agents, each with its own e-process for every arm, merged arm by arm.

    Validity: each agent's e-process is a supermartingale given everything that any agent has seen.
    So is a mean of them with fixed weights, whoever saw which samples. When agents have their own
    samples, a sample changes just one factor of their product, by a ratio whose conditional mean
    is at most 1, so the product is a supermartingale too. A shared sample would change all the
    factors at once, and that product is refused.

    Attributes:
        agents: Each agent's evidence. For a product, a user's own must be a supermartingale.
        samples: "shared" if every agent sees every sample, or "own" if each sample has one owner.
            In `compare`, the agents take turns to own them.
        merge: "mean" or "product".
        weights: For the mean, one for each agent; equal by default.
    """

    agents: Annotated[tuple[Any, ...], Field(min_length=1, max_length=MAX_AGENTS)]
    samples: Literal["shared", "own"] = "shared"
    merge: Merge = "mean"
    weights: tuple[float, ...] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.merge == "product" and self.samples == "shared":
            raise ValueError(
                "a product over shared samples counts each sample once for every agent, which "
                "loses FDR control: merge by the mean, or give the agents their own samples"
            )
        if normalised_weights(self.merge, self.weights, len(self.agents), 1).min() == 0:
            raise ValueError("every agent's weight must be above 0")
        if any(kind.sees_all_arms() for kind in self._kinds()[0]):
            raise ValueError("a team's agents need one object for each arm, with update(value)")
        if len(self._kinds()[0]) > _MAX_KINDS:
            raise ValueError(f"a team can use at most {_MAX_KINDS} different kinds of evidence")
        return self

    def _kinds(self) -> tuple[list[Evidence], list[int]]:
        """The distinct kinds of evidence, and each agent's place among them."""
        from . import make_evidence

        chosen = [make_evidence(source) for source in self.agents]
        kinds = [kind for agent, kind in enumerate(chosen) if chosen.index(kind) == agent]
        return kinds, [kinds.index(kind) for kind in chosen]

    def why_only_simulated(self) -> str | None:
        if self.samples == "own":
            return "one agent cannot know whose sample it is told; use `merge_e_values`"
        return None

    def objection(self, assumptions: Assumptions) -> str | None:
        return next(filter(None, (kind.objection(assumptions) for kind in self._kinds()[0])), None)

    def depends_on_order(self) -> bool:
        return any(kind.depends_on_order() for kind in self._kinds()[0])

    def takes_units(self) -> bool:
        return self.samples == "shared" and all(kind.takes_units() for kind in self._kinds()[0])

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> "Pool":
        n_agents, (kinds, places) = len(self.agents), self._kinds()
        check_memory(f"the evidence of {n_agents} agents", slots * n_agents * _BYTES_PER_PROCESS)
        sizes = [slots * users for users in Counter(places).values()]
        kernels = [kind.build(assumptions, fdr, n) for kind, n in zip(kinds, sizes, strict=True)]
        return Pool(
            _end_to_end(kernels, sizes),
            slots * np.argsort(np.argsort(places, kind="stable")),
            np.zeros((slots, n_agents)),
            np.zeros((slots, n_agents), np.int64),
            normalised_weights(self.merge, self.weights, n_agents, slots),
            np.zeros(1, np.int64),
            self.samples == "shared",
            self.merge == "product",
        )


@struct
class Pool(NamedTuple):
    """The agents' evidence. The tables have a row for each slot and a column for each agent."""

    processes: Any  # an `EvidenceKernel`, which may also take units
    first_slots: Ints  # where each agent's slots begin among `processes`
    logs: Floats
    seen: Ints
    weights: Floats  # 0 where an agent does not hold an arm
    turn: Ints  # the agent who draws the next sample
    shared: bool
    product: bool

    def reset(self, ledger: Any) -> None:
        self.turn[0] = 0

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        logs, counts = self.logs[slot], self.seen[slot]
        for agent in range(logs.size):
            if self.is_due(agent, slot, seen):
                own_slot = self.first_slots[agent] + slot
                logs[agent] = self.processes.update(own_slot, counts[agent], logs[agent], value)
                counts[agent] += 1
        self.turn[0] = (self.turn[0] + 1) % logs.size
        return merged_log(logs, self.weights[slot], self.product)

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        """For shared samples only."""
        logs, counts = self.logs[slot], self.seen[slot]
        for agent in range(logs.size):
            if self.is_due(agent, slot, seen):
                own_slot = self.first_slots[agent] + slot
                logs[agent] = self.processes.update_unit(
                    own_slot, counts[agent], logs[agent], values
                )
                counts[agent] += values.size
        return merged_log(logs, self.weights[slot], self.product)

    def is_due(self, agent: int, slot: int, seen: int) -> bool:
        """Whether an agent is to count what comes after `seen` samples. At 0 it starts afresh."""
        if seen == 0:
            self.logs[slot, agent], self.seen[slot, agent] = 0.0, 0
        # An agent is ahead only if a later one raised an error on this sample.
        return self.sees(agent, slot, self.turn[0]) and self.seen[slot, agent] <= seen

    def sees(self, agent: int, slot: int, drawer: int) -> bool:
        return agent == drawer or (self.shared and self.weights[slot, agent] > 0)


@struct
class _Joined(NamedTuple):
    """Two kernels as one, with the slots of the second after those of the first."""

    first: Any
    second: Any
    boundary: int

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        if slot < self.boundary:
            return self.first.update(slot, seen, log_e, value)
        return self.second.update(slot - self.boundary, seen, log_e, value)

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        if slot < self.boundary:
            return self.first.update_unit(slot, seen, log_e, values)
        return self.second.update_unit(slot - self.boundary, seen, log_e, values)


def _end_to_end(kernels: list[EvidenceKernel], sizes: list[int]) -> EvidenceKernel:
    if len(kernels) == 1:
        return kernels[0]
    half = len(kernels) // 2
    first, second = (_end_to_end(kernels[s], sizes[s]) for s in (slice(half), slice(half, None)))
    return _Joined(first, second, sum(sizes[:half]))
