"""The scorer's weights, and the `.npz` file that holds them."""

from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from bmt_gym.core.inputs import ARM_INPUTS, CONTEXT_INPUTS
from bmt_gym.io.files import read_arrays, write_arrays

from .settings import MAX_WIDTH

Choice = Literal["argmax", "sample"]
Matrix = NDArray[np.float32]

FORMAT_VERSION = 2
SHIPPED = Path(__file__).with_name("shipped.npz")
_INPUTS = {1: (ARM_INPUTS[:8], CONTEXT_INPUTS[:8]), 2: (ARM_INPUTS, CONTEXT_INPUTS)}
_MAX_BYTES = 4_000_000
_MAX_WEIGHT = 1e6  # keeps every score finite in single precision


class Layers(NamedTuple):
    """For an arm's inputs x and the context c, the score is

    relu(relu(x·arm + c·context + first_bias)·hidden + second_bias)·output + x·direct
    """

    arm: Matrix
    context: Matrix
    first_bias: Matrix
    hidden: Matrix
    second_bias: Matrix
    output: Matrix
    direct: Matrix


def layer_shapes(width: int, version: int = FORMAT_VERSION) -> dict[str, tuple[int, ...]]:
    arm, context = map(len, _INPUTS[version])
    shapes = (arm, width), (context, width), (width,), (width, width), (width,), (width,), (arm,)
    return dict(zip(Layers._fields, shapes, strict=True))


def _layout(version: int) -> dict[str, Any]:
    arm, context = map(list, _INPUTS[version])
    return {"format_version": version, "arm_features": arm, "context_features": context}


class Weights(NamedTuple):
    """An allocator: its layers, and whether to pull the best arm or draw one from the softmax.

    Attributes:
        choice: "argmax" or "sample".
    """

    layers: Layers
    choice: Choice

    @property
    def version(self) -> int:
        """Version 1 reads only the first inputs, and was never taught to share out a round."""
        return 1 if np.shape(self.layers.arm)[:1] == (len(_INPUTS[1][0]),) else FORMAT_VERSION

    def checked(self) -> "Weights":
        """A copy that compiled code can safely read."""
        if self.choice not in get_args(Choice):
            raise ValueError(f"the choice must be 'argmax' or 'sample', not {self.choice!r}")
        width = np.size(self.layers.output)
        if not 1 <= width <= MAX_WIDTH:
            raise ValueError(f"the width must be from 1 to {MAX_WIDTH}, not {width}")
        shapes = layer_shapes(width, self.version)
        for (name, shape), layer in zip(shapes.items(), self.layers, strict=True):
            if layer.shape != shape or layer.dtype.kind != "f":
                raise ValueError(f"{name} must be {shape} floats, not {layer.shape} {layer.dtype}")
            if not (np.abs(layer) <= _MAX_WEIGHT).all():
                raise ValueError(f"{name} holds NaN, or a weight beyond ±{_MAX_WEIGHT:,.0f}")
        copies = (np.array(layer, np.float32, order="C") for layer in self.layers)
        return Weights(Layers(*copies), self.choice)

    def save(self, path: str | Path) -> None:
        """Write a file that `Learned` can read."""
        layers = self.checked().layers._asdict()
        write_arrays(Path(path).expanduser(), **_layout(self.version), choice=self.choice, **layers)

    @classmethod
    def load(cls, path: str | Path) -> "Weights":
        """Read a file that `save` wrote. Nothing in it is unpickled."""
        path = Path(path).expanduser()
        if not path.is_file():
            raise ValueError(f"there is no weights file {path}")
        try:
            stored = read_arrays(path, _layout(FORMAT_VERSION), _MAX_BYTES)
            version = 1 if stored[0].tolist() == 1 else FORMAT_VERSION
            for (name, ours), entry in zip(_layout(version).items(), stored, strict=True):
                if (theirs := entry.tolist()) != ours:
                    raise ValueError(
                        f"it has {name} {theirs}, and this version of bmt-gym needs {ours}"
                    )
            choice, *layers = read_arrays(path, ("choice", *Layers._fields))
            return cls(Layers(*layers), choice.tolist()).checked()
        except ValueError as error:
            raise ValueError(f"cannot use the weights in {path}: {error}") from None
