"""Our scorer as a Stable-Baselines3 policy. Importing this gives the algorithms its name."""

from pathlib import Path
from typing import Any

from gymnasium import spaces

from bmt_gym import split_inputs
from bmt_gym.checks import check_whole
from bmt_gym.core.inputs import has_histograms, is_rescaled
from bmt_gym.envs.encoders import count_slots
from bmt_gym.extras import needs_extra

with needs_extra("rl"):
    import torch
    from sb3_contrib import TRPO, MaskablePPO
    from sb3_contrib.common.maskable.distributions import MaskableCategoricalDistribution
    from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
    from stable_baselines3 import A2C, PPO
    from stable_baselines3.common.distributions import DiagGaussianDistribution
    from stable_baselines3.common.policies import BasePolicy
    from torch import Tensor, nn

from .learned.models import mean_actions
from .learned.settings import MAX_WIDTH
from .learned.weights import HISTOGRAMS, PLAIN, Choice, FileFormat, Layers, Weights

_MASKED = -1e4
_CRITIC_WIDTH = 64


class _Scorer(nn.Module):
    """`Layers` in torch. Each is kept in units of its `step_scales`."""

    def __init__(self, layout: FileFormat, width: int) -> None:
        super().__init__()
        blank = Weights(layout.zeros(width), "argmax")
        self.layers, self.scales = nn.ParameterDict(), nn.Module()
        for name, scale in blank.with_vector(blank.step_scales()).layers._asdict().items():
            spread = len(scale) ** -0.5 if scale.ndim == 2 else 0.01
            self.layers[name] = nn.Parameter(spread * torch.randn(scale.shape))
            self.scales.register_buffer(name, torch.tensor(scale).float(), persistent=False)

    def scaled(self) -> Any:
        return Layers(*(self.layers[name] * getattr(self.scales, name) for name in Layers._fields))

    def forward(self, arms: Tensor, context: Tensor) -> Tensor:
        """A score for each of a batch's arms."""
        arms, layers = arms.contiguous(), self.scaled()
        shared = context @ layers.context + layers.first_bias
        first = (arms @ layers.arm + shared[:, None]).relu_()
        second = (first @ layers.hidden + layers.second_bias).relu_()
        return second @ layers.output + arms @ layers.direct


class ScorerPolicy(MaskableActorCriticPolicy):
    """One small network scores every slot, so what it learns of one it knows of all.

    With a shortlist, the action is a draw from the softmax of the scores. In `Rounds-v0`, the
    scores are the logarithms of the arms' shares, with normal noise.
    PPO, A2C, MaskablePPO and TRPO know it by name. Give its arguments in `policy_kwargs`.

    Args:
        width: Units in each of the scorer's two hidden layers.
        log_std_init, optimizer_class, optimizer_kwargs: As for `MlpPolicy`.
    """

    share_features_extractor = True
    rescaled: Tensor

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Any,
        use_sde: bool = False,
        width: int = 16,
        log_std_init: float = -2.0,
        optimizer_class: Any = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        BasePolicy.__init__(self, observation_space, action_space)  # the parent's builds an MLP
        self.features_extractor = self.make_features_extractor()
        in_rounds = isinstance(action_space, spaces.Box)
        self.slots = slots = count_slots(observation_space, action_space)
        if not slots or use_sde:
            raise ValueError(
                "ScorerPolicy needs a task's environment, bmt_gym/Rounds-v0, or one with a "
                "shortlist, such as shortlist=16; and it cannot use_sde"
            )
        self.width = check_whole("width", width, 1, MAX_WIDTH)
        layout = HISTOGRAMS if has_histograms(spaces.flatdim(observation_space)) else PLAIN
        self.scorer, self.in_rounds = _Scorer(layout, width), in_rounds
        self.critic = nn.Sequential(
            nn.Linear(3 * len(layout.arm_features) + len(layout.context_features), _CRITIC_WIDTH),
            nn.Tanh(),
            nn.Linear(_CRITIC_WIDTH, _CRITIC_WIDTH),
            nn.Tanh(),
            nn.Linear(_CRITIC_WIDTH, 1),
        )
        if in_rounds:
            self.log_std = nn.Parameter(torch.full((slots,), float(log_std_init)))
        self.register_buffer("rescaled", torch.tensor(False))
        if optimizer_kwargs is None and optimizer_class is torch.optim.Adam:
            optimizer_kwargs = {"eps": 1e-5, "foreach": True}
        self.optimizer_class, self.optimizer_kwargs = optimizer_class, optimizer_kwargs or {}
        self.optimizer = optimizer_class(self.parameters(), lr_schedule(1), **self.optimizer_kwargs)

    def export(self, path: str | Path | None = None, choice: Choice = "sample") -> Weights:
        """The weights for `Learned`, which plays as this model does, without torch.

        Args:
            path: Where to save them, if anywhere.
            choice: "sample" draws its actions, as in training; "argmax" is `deterministic=True`.
        """
        if self.rescaled:
            raise ValueError(
                "this policy was trained on rescaled observations, which `Learned` would not give "
                "it: train with VecNormalize(norm_obs=False), or use SB3Policy(model)"
            )
        noise = tuple(self.log_std.exp().tolist()) if self.in_rounds else ()
        layers = Layers(*(layer.detach().cpu().numpy() for layer in self.scorer.scaled()))
        weights = Weights(layers, choice, self.slots, noise).checked()
        if path is not None:
            weights.save(path)
        return weights

    def forward(self, obs: Any, deterministic: bool = False, action_masks: Any = None) -> Any:
        distribution, values = self._assess(obs, action_masks)
        actions = distribution.get_actions(deterministic)
        return actions, values, distribution.log_prob(actions)

    def evaluate_actions(self, obs: Any, actions: Tensor, action_masks: Any = None) -> Any:
        distribution, values = self._assess(obs, action_masks)
        return values, distribution.log_prob(actions), distribution.entropy()

    def get_distribution(self, obs: Any, action_masks: Any = None) -> Any:
        return self._assess(obs, action_masks)[0]

    def predict_values(self, obs: Any) -> Tensor:
        return self._assess(obs, None)[1]

    def _assess(self, observations: Tensor, masks: Any) -> tuple[Any, Tensor]:
        """The action's distribution, and the value, from the mean slot, the first and the best."""
        arms, filled, context = split_inputs(observations.float())
        if masks is not None:
            filled = filled & torch.as_tensor(masks, device=self.device).bool().view_as(filled)
        scores = self.scorer(arms, context) + _MASKED * ~filled
        favoured = (scores.detach().softmax(1)[:, None] @ arms)[:, 0]
        values = self.critic(torch.cat([arms.mean(1), arms[:, 0], favoured, context], 1))
        if values.requires_grad and is_rescaled(observations):
            values.register_hook(self._note_rescaling)  # called only if it learns from these
        if not self.in_rounds:
            return MaskableCategoricalDistribution(self.slots).proba_distribution(scores), values
        means = mean_actions(scores - scores.amax(1, keepdim=True)) * filled
        return DiagGaussianDistribution(self.slots).proba_distribution(means, self.log_std), values

    def _note_rescaling(self, gradient: Tensor) -> None:
        self.rescaled.fill_(True)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        kept = "observation_space", "action_space", "width", "optimizer_class", "optimizer_kwargs"
        return {name: getattr(self, name) for name in kept} | {"lr_schedule": self._dummy_schedule}


for _algorithm in (PPO, A2C, MaskablePPO, TRPO):
    _algorithm.policy_aliases.update(ScorerPolicy=ScorerPolicy)
