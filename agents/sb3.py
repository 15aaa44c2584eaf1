"""Our scorer as a Stable-Baselines3 policy. Importing this gives PPO and MaskablePPO its name."""

from pathlib import Path
from typing import Any

from gymnasium import spaces

from bmt_gym import split_inputs
from bmt_gym.checks import check_whole
from bmt_gym.core.bins import NATS_A_UNIT
from bmt_gym.core.inputs import ARM_INPUTS, PER_CONTEXT
from bmt_gym.envs.screens import count_slots
from bmt_gym.extras import needs_extra

with needs_extra("rl"):
    import torch
    from sb3_contrib import MaskablePPO
    from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
    from stable_baselines3 import PPO
    from stable_baselines3.common.policies import BasePolicy
    from torch import Tensor, nn
    from torch.distributions import Categorical, Distribution, Independent, Normal

from .learned.network import Scorer
from .learned.settings import MAX_WIDTH
from .learned.weights import Choice, Weights

_MASKED = -1e4
_CRITIC_WIDTH = 64
_TOP_ACTION = 0.8  # the best bin's, which leaves room for noise
_FIRST_LOG_STD = -2.0


class ScorerPolicy(MaskableActorCriticPolicy):
    """One small network scores every slot, so what it learns of one it knows of all.

    With a shortlist, the action is a draw from the softmax of the scores. In `Rounds-v0`, the
    scores are the logarithms of the arms' shares, with normal noise. `Learned` reads them alike.

    Args:
        width: Units in each of the scorer's two hidden layers. Give it in `policy_kwargs`.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Any,
        use_sde: bool = False,
        width: int = 16,
    ) -> None:
        BasePolicy.__init__(self, observation_space, action_space)  # the parent's builds an MLP
        in_rounds = isinstance(action_space, spaces.Box)
        slots = count_slots(observation_space, action_space)
        if not slots or use_sde:
            raise ValueError(
                "ScorerPolicy needs bmt_gym/MultipleTesting-v0 with a shortlist, such as "
                "shortlist=16, or bmt_gym/Rounds-v0; and it cannot use_sde"
            )
        self.width = check_whole("width", width, 1, MAX_WIDTH)
        self.scorer, self.in_rounds = Scorer(width), in_rounds
        self.critic = nn.Sequential(
            nn.Linear(3 * len(ARM_INPUTS) + PER_CONTEXT, _CRITIC_WIDTH),
            nn.Tanh(),
            nn.Linear(_CRITIC_WIDTH, _CRITIC_WIDTH),
            nn.Tanh(),
            nn.Linear(_CRITIC_WIDTH, 1),
        )
        if in_rounds:
            self.log_std = nn.Parameter(torch.full((slots,), _FIRST_LOG_STD))
        self.register_buffer("rescaled", torch.tensor(False))
        self.optimizer = torch.optim.Adam(self.parameters(), lr_schedule(1), eps=1e-5, foreach=True)

    def export(self, path: str | Path | None = None, choice: Choice = "argmax") -> Weights:
        """The weights for `Learned`, which runs them without torch. With a path, it saves them."""
        if self.rescaled:
            raise ValueError(
                "this policy was trained on rescaled observations, which `Learned` would not give "
                "it: train with VecNormalize(norm_obs=False), or use SB3Policy(model)"
            )
        weights = self.scorer.export(choice)
        if path is not None:
            weights.save(path)
        return weights

    def forward(self, obs: Any, deterministic: bool = False, action_masks: Any = None) -> Any:
        law, values = self._assess(obs, action_masks)
        actions = law.mode if deterministic else law.sample()
        return actions, values, law.log_prob(actions)

    def evaluate_actions(self, obs: Any, actions: Tensor, action_masks: Any = None) -> Any:
        flags = obs[:, len(ARM_INPUTS)]  # of the first slot: 0 or 1, unless a wrapper changed them
        self.rescaled |= ((flags != 0) & (flags != 1)).any()
        law, values = self._assess(obs, action_masks)
        return values, law.log_prob(actions), law.entropy()

    def predict_values(self, obs: Any) -> Tensor:
        return self._assess(obs, None)[1]

    def _predict(
        self, observation: Any, deterministic: bool = False, action_masks: Any = None
    ) -> Any:
        return self.forward(observation, deterministic, action_masks)[0]

    def _assess(self, observations: Tensor, masks: Any) -> tuple[Distribution, Tensor]:
        """The law of the action, and the value, from the mean slot, the first and the best."""
        arms, filled, context = split_inputs(observations.float())
        if masks is not None:
            filled = filled & torch.as_tensor(masks, device=self.device).bool().view_as(filled)
        scores = self.scorer(arms, context) + _MASKED * ~filled
        favoured = (scores.detach().softmax(1)[:, None] @ arms)[:, 0]
        values = self.critic(torch.cat([arms.mean(1), arms[:, 0], favoured, context], 1))
        if not self.in_rounds:
            return Categorical(logits=scores, validate_args=False), values
        means = (scores - scores.amax(1, keepdim=True)) / NATS_A_UNIT + _TOP_ACTION
        return Independent(Normal(means * filled, self.log_std.exp(), False), 1, False), values

    def _get_constructor_parameters(self) -> dict[str, Any]:
        spaces = {"observation_space": self.observation_space, "action_space": self.action_space}
        return spaces | {"lr_schedule": self._dummy_schedule, "width": self.width}


for _algorithm in (PPO, MaskablePPO):
    _algorithm.policy_aliases.update(ScorerPolicy=ScorerPolicy)
