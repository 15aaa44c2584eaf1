"""The networks in torch. Neither depends on the number or the order of the arms."""

import torch
from torch import Tensor, nn

from ..features import ARM_FEATURES, CONTEXT_FEATURES
from ..weights import Choice, Layers, Weights, layer_shapes
from .feature_env import split_features

_GAIN = 3.0  # a good policy is sharp, and small weights would take long to make it so
_MASKED = -1e4
_CRITIC_WIDTH = 64


class Scorer(nn.Module):
    """The trainable twin of `Layers`. It maps a batch of `FeatureEnv` observations to logits."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.ParameterDict()
        for name, shape in layer_shapes(width).items():
            spread = shape[0] ** -0.5 if len(shape) == 2 else 0.01
            self.layers[name] = nn.Parameter(spread * torch.randn(shape))

    def forward(self, observations: Tensor) -> Tensor:
        features, rejected, context = split_features(observations)
        features, layers = features.contiguous(), self.layers
        shared = context @ layers["context"] + layers["first_bias"]
        first = (features @ layers["arm"] + shared[:, None]).relu_()
        second = (first @ layers["hidden"] + layers["second_bias"]).relu_()
        scores = second @ layers["output"] + features @ layers["direct"]
        return _GAIN * scores + _MASKED * rejected

    def export(self, choice: Choice) -> Weights:
        arrays = {name: layer.detach().cpu().numpy() for name, layer in self.layers.items()}
        gained = {name: _GAIN * arrays[name] for name in ("output", "direct")}
        return Weights(Layers(**arrays | gained), choice).checked()


class Critic(nn.Module):
    """PPO's value of a state, from the arms as a whole and those that the scorer favours."""

    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Sequential(
            nn.Linear(3 * len(ARM_FEATURES) + len(CONTEXT_FEATURES) + 1, _CRITIC_WIDTH),
            nn.Tanh(),
            nn.Linear(_CRITIC_WIDTH, _CRITIC_WIDTH),
            nn.Tanh(),
            nn.Linear(_CRITIC_WIDTH, 1),
        )

    def forward(self, observations: Tensor, logits: Tensor) -> Tensor:
        features, rejected, context = split_features(observations)
        with torch.no_grad():
            evidence = features[..., ARM_FEATURES.index("log_evidence")]
            attention = torch.stack([logits, 2 * evidence, torch.zeros_like(logits)], 1)
            pooled = (attention + _MASKED * rejected[:, None]).softmax(2) @ features
            size = torch.full_like(context[:, :1], features.shape[1]).log() - 3
        return self.head(torch.cat([pooled.flatten(1), context, size], 1))


def draw(logits: Tensor) -> Tensor:
    """An arm from each row's softmax."""
    return torch.multinomial(logits.softmax(1), 1)[:, 0]
