"""The agent: any policy, wrapped in e-BH."""

from typing import Any, Self

import gymnasium

from bmt_gym import Policy
from bmt_gym.driver import Driver


class EBHAgent(Driver):
    """Plans measurements with a policy, and names discoveries with e-BH.

    `ask` which arm to measure, `tell` the result, and read `discoveries` at any time: under the
    assumptions their false discovery rate is at most `fdr`, whatever the policy and whenever one
    stops. `view` shows each arm's counts and estimates. See `Driver` for the arguments.
    """

    @classmethod
    def for_env(cls, policy: Policy, env: gymnasium.Env, seed: int | None = None) -> Self:
        """An agent with the same assumptions, evidence, level and budget as an environment."""
        scenario, evidence = env.get_wrapper_attr("scenario"), env.get_wrapper_attr("evidence")
        return cls(
            policy,
            scenario.n_arms,
            scenario.assumptions,
            scenario.fdr,
            evidence=evidence,
            budget=scenario.budget,
            seed=seed,
        )

    def play(self, env: gymnasium.Env, seed: int | None = None) -> dict[str, Any]:
        """Reset `env` and play one episode, from its samples alone. Returns the last info."""
        if self.view.pulls:
            raise ValueError("this agent already holds results: make a new one for each episode")
        if getattr(env.action_space, "n", None) != self.n_arms:
            raise ValueError(f"the agent has {self.n_arms} arms, unlike {env.action_space}")
        env.reset(seed=seed)
        while True:
            arm = self.ask()
            _, _, terminated, truncated, info = env.step(arm)
            self.tell(arm, info["sample"])
            if terminated or truncated:
                return info
