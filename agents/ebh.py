"""The agent: any policy, wrapped in e-BH."""

from typing import Any, Self

import gymnasium

from bmt_gym import Policy
from bmt_gym.checks import MAX_BUDGET, as_logs
from bmt_gym.core.driver import Driver
from bmt_gym.envs import MultipleTestingEnv
from bmt_gym.envs.episodes import Simulated
from bmt_gym.evidence.merging import Merge, Resumption
from bmt_gym.io.labels import in_order
from bmt_gym.jit.state import exclusive


class EBHAgent(Driver):
    """Plans measurements with a policy, and names discoveries with e-BH.

    `ask` which arm to measure, `tell` the result, and read `discoveries` at any time: under the
    assumptions their false discovery rate is at most `fdr`, whatever the policy and whenever one
    stops. `directions` gives their sides, and `report()` the answer for a stop now, which may hold
    more. `view` shows each arm's counts and estimates. See `Driver` for the arguments.
    """

    _faces_user = True

    @classmethod
    def for_env(cls, policy: Policy, env: gymnasium.Env, seed: int | None = None) -> Self:
        """An agent with the same assumptions, evidence, level and budget as an environment.

        It sees the features, groups and costs of whichever episode is running.
        """
        scenario, evidence = env.get_wrapper_attr("scenario"), env.get_wrapper_attr("evidence")
        agent = cls(
            policy,
            scenario.n_arms,
            scenario.assumptions,
            scenario.fdr,
            evidence=evidence,
            features=env.get_wrapper_attr("sides").take(0),
            budget=scenario.budget,
            seed=seed,
        )
        agent._take_any_values()
        return agent

    @exclusive
    def resume(
        self,
        e_values: Any,
        merge: Merge | None = None,
        weights: tuple[float, float] | None = None,
        *,
        log: bool = False,
    ) -> None:
        """Start from an earlier study's e-values. Tell none of that study's samples again.

        Args:
            e_values: One for each arm; `bmt_gym.calibrate` makes them from p-values. An arm that
                was never studied has 1, and one left out of the report for its result has 0.
                They must test this agent's null, on its side of the threshold and on no other.
                A Series or a dict is labelled with the arms' numbers.
            merge: "product" carries the earlier evidence forward in full, and so keeps every
                discovery. It is the default unless there are `weights`. Under "mean", an arm
                that came with 0 can still be found.
            weights: For the mean: the earlier study's, and this one's.
            log: Whether these are log e-values.
        """
        if self.control is not None:
            raise ValueError("an agent with a control cannot resume: tell it the earlier results")
        if self.view.assumptions.direction == "both":
            raise ValueError(
                "an agent for both directions cannot resume, since an e-value does not say which "
                "side it supports: tell it the earlier results"
            )
        if self._started:
            raise ValueError("resume comes once, before the first ask or tell")
        earlier = as_logs(in_order("e-values", e_values, range(self.n_arms)), log)
        merge = merge or ("product" if weights is None else "mean")
        earlier += self._log_weights * (merge != "product")  # a mean needs it in both its terms
        evidence = Resumption.of(self.loop.evidence, earlier, merge, weights)
        evidence.logs[:, 1] = self._log_weights
        self._use(self.loop._replace(evidence=evidence))
        self._intervals.by_own_bets = False
        self._start()

    def play(
        self, env: gymnasium.Env, seed: int | None = None, *, across_episodes: bool = False
    ) -> dict[str, Any]:
        """Reset `env` and measure its arms until its episode or the agent's budget ends.

        `env` is one of ours, or any Gymnasium bandit, whose rewards are then the samples. Many
        bandits draw new arms on every reset. If this one keeps them, `across_episodes` carries on
        through resets until the budget is spent. Returns the last info.
        """
        is_ours = isinstance(env.unwrapped, MultipleTestingEnv)
        actions, budget = env.action_space, self.view.budget
        if self.view.pulls:
            raise ValueError("this agent already holds results: make a new one for each episode")
        if not isinstance(actions, gymnasium.spaces.Discrete) or actions.n != self.n_arms:
            raise ValueError(f"the agent has {self.n_arms} arms, unlike {actions}")
        if isinstance(env.unwrapped, Simulated) and not env.unwrapped.actions_are_arms:
            raise ValueError(
                "an action here is not an arm: use MultipleTesting-v0, with no shortlist"
            )
        if across_episodes and is_ours:
            raise ValueError("this environment draws new arms on every reset")
        will_end = is_ours or (env.spec and env.spec.max_episode_steps and not across_episodes)
        if budget is None and not will_end:
            raise ValueError("play might never end: give the agent a budget")
        if is_ours:
            self._take_any_values()
        _, info = env.reset(seed=seed)
        first_action, over = int(actions.start), False
        for _ in range(MAX_BUDGET):
            if over:
                env.reset()
            arm = self.ask()
            _, reward, terminated, truncated, info = env.step(first_action + arm)
            self.tell(arm, info["sample"] if is_ours else float(reward))
            over = terminated or truncated
            if (over and not across_episodes) or self.view.remaining == 0:
                break
        return info
