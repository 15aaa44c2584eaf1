"""The scorer in torch. It depends on neither the number nor the order of the arms."""

import torch
from torch import Tensor, nn

from .advice import FIRST_WEIGHTS
from .weights import ADVISED, PLAIN, Choice, Layers, Weights

# A good policy is sharp, and small weights would take long to make it so.
GAINS = dict.fromkeys(Layers._fields, 1.0) | {"output": 3.0, "direct": 3.0}


class Scorer(nn.Module):
    """`Layers`, to be trained. It begins at random, but with `FIRST_WEIGHTS` on any advice."""

    def __init__(self, width: int, advice: bool = False) -> None:
        super().__init__()
        self.layers = nn.ParameterDict()
        for name, shape in (ADVISED if advice else PLAIN).shapes(width).items():
            spread = shape[0] ** -0.5 if len(shape) == 2 else 0.01
            self.layers[name] = nn.Parameter(spread * torch.randn(shape))
        for name, weight in FIRST_WEIGHTS.items() if advice else ():
            self.layers["direct"].data[ADVISED.arm_features.index(name)] = weight / GAINS["direct"]

    @classmethod
    def of(cls, weights: Weights) -> "Scorer":
        """Inputs that older weights never read start with no say."""
        scorer = cls(weights.layers.output.size, weights.takes_advice)
        for name, layer in weights.layers._asdict().items():
            scorer.layers[name].data.zero_()[: len(layer)] = torch.as_tensor(layer) / GAINS[name]
        return scorer

    def forward(self, arms: Tensor, context: Tensor) -> Tensor:
        """A score for each of a batch's arms."""
        arms, layers = arms.contiguous(), self.layers
        shared = context @ layers["context"] + layers["first_bias"]
        first = (arms @ layers["arm"] + shared[:, None]).relu_()
        second = (first @ layers["hidden"] + layers["second_bias"]).relu_()
        return GAINS["output"] * (second @ layers["output"] + arms @ layers["direct"])

    def export(self, choice: Choice = "argmax") -> Weights:
        arrays = {name: GAINS[name] * self.layers[name].detach().cpu().numpy() for name in GAINS}
        return Weights(Layers(**arrays), choice).checked()
