"""The scorer's weights, and the `.npz` file that holds them."""

from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from bmt_gym.io.files import read_arrays, write_arrays

from .features import ARM_FEATURES, CONTEXT_FEATURES

Choice = Literal["argmax", "sample"]
Matrix = NDArray[np.float32]

FORMAT_VERSION = 1
MAX_WIDTH = 512
SHIPPED = Path(__file__).with_name("shipped.npz")
_LAYOUT = {
    "format_version": FORMAT_VERSION,
    "arm_features": list(ARM_FEATURES),
    "context_features": list(CONTEXT_FEATURES),
}
_MAX_BYTES = 4_000_000
_MAX_WEIGHT = 1e6  # keeps every score finite in single precision


class Layers(NamedTuple):
    """For an arm's features x and the context c, the score is

    relu(relu(x·arm + c·context + first_bias)·hidden + second_bias)·output + x·direct
    """

    arm: Matrix
    context: Matrix
    first_bias: Matrix
    hidden: Matrix
    second_bias: Matrix
    output: Matrix
    direct: Matrix


def layer_shapes(width: int) -> dict[str, tuple[int, ...]]:
    arm, context = len(ARM_FEATURES), len(CONTEXT_FEATURES)
    shapes = (arm, width), (context, width), (width,), (width, width), (width,), (width,), (arm,)
    return dict(zip(Layers._fields, shapes, strict=True))


class Weights(NamedTuple):
    """An allocator: its layers, and whether to pull the best arm or draw one from the softmax."""

    layers: Layers
    choice: Choice

    def checked(self) -> "Weights":
        """A copy that compiled code can safely read."""
        if self.choice not in get_args(Choice):
            raise ValueError(f"the choice must be 'argmax' or 'sample', not {self.choice!r}")
        width = np.size(self.layers.output)
        if not 1 <= width <= MAX_WIDTH:
            raise ValueError(f"the width must be from 1 to {MAX_WIDTH}, not {width}")
        for (name, shape), layer in zip(layer_shapes(width).items(), self.layers, strict=True):
            if layer.shape != shape or layer.dtype.kind != "f":
                raise ValueError(f"{name} must be {shape} floats, not {layer.shape} {layer.dtype}")
            if not (np.abs(layer) <= _MAX_WEIGHT).all():
                raise ValueError(f"{name} holds NaN, or a weight beyond ±{_MAX_WEIGHT:,.0f}")
        copies = (np.array(layer, np.float32, order="C") for layer in self.layers)
        return Weights(Layers(*copies), self.choice)

    def save(self, path: str | Path) -> None:
        layers = self.checked().layers._asdict()
        write_arrays(Path(path).expanduser(), **_LAYOUT, choice=self.choice, **layers)

    @classmethod
    def load(cls, path: str | Path) -> "Weights":
        """Read a file that `save` wrote. Nothing in it is unpickled."""
        path = Path(path).expanduser()
        if not path.is_file():
            raise ValueError(f"there is no weights file {path}")
        try:
            stored = read_arrays(path, _LAYOUT, _MAX_BYTES)
            for (name, ours), entry in zip(_LAYOUT.items(), stored, strict=True):
                if (theirs := entry.tolist()) != ours:
                    raise ValueError(
                        f"it has {name} {theirs}, and this version of bmt-gym needs {ours}"
                    )
            choice, *layers = read_arrays(path, ("choice", *Layers._fields))
            return cls(Layers(*layers), choice.tolist()).checked()
        except ValueError as error:
            raise ValueError(f"cannot use the weights in {path}: {error}") from None
