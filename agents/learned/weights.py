"""The scorer's weights, and the `.npz` file that holds them."""

from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from bmt_gym.checks import check_whole
from bmt_gym.core.inputs import ARM_INPUTS, CONTEXT_INPUTS
from bmt_gym.core.shortlist import MAX_SLOTS
from bmt_gym.io.files import read_arrays, write_arrays

from .advice import ADVICE_INPUTS
from .settings import MAX_WIDTH

Choice = Literal["argmax", "sample"]
Matrix = NDArray[np.float32]

SHIPPED = Path(__file__).with_name("shipped.npz")
_MAX_BYTES = 4_000_000
_MAX_WEIGHT = 1e6  # keeps every score finite in single precision


class FileFormat(NamedTuple):
    """What a network reads, under the names that its file gives them."""

    format_version: int
    arm_features: list[str]
    context_features: list[str]

    def shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        arm, context, units = len(self.arm_features), len(self.context_features), (width,)
        shapes = (arm, width), (context, width), units, (width, width), units, units, (arm,)
        return dict(zip(Layers._fields, shapes, strict=True))


PLAIN = FileFormat(2, [*ARM_INPUTS], [*CONTEXT_INPUTS])
ADVISED = PLAIN._replace(arm_features=[*ARM_INPUTS, *ADVICE_INPUTS])
_FIRST = FileFormat(1, [*ARM_INPUTS[:8]], [*CONTEXT_INPUTS[:8]])
_EXPORTED = PLAIN._replace(format_version=3)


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


class Weights(NamedTuple):
    """An allocator: its layers, and whether to pull the best arm or draw one from the softmax.

    Attributes:
        choice: "argmax" or "sample".
        slots: For a model's export, the size of its shortlist or its number of bins. With 0, every
            arm is scored.
        noise: For bins, the standard deviation of each one's action when sampling.
    """

    layers: Layers
    choice: Choice
    slots: int = 0
    noise: tuple[float, ...] = ()

    @property
    def layout(self) -> FileFormat:
        rows = np.shape(self.layers.arm)[:1]
        others = (own for own in (_FIRST, ADVISED) if rows == (len(own.arm_features),))
        return _EXPORTED if self.slots else next(others, PLAIN)

    @property
    def takes_advice(self) -> bool:
        """Whether the network also reads the inputs that come from `adaptive`'s models."""
        return self.layout is ADVISED

    @property
    def version(self) -> int:
        """Version 1 reads only the first inputs, and was never taught to share out a round."""
        return self.layout.format_version

    def checked(self) -> "Weights":
        """A copy that compiled code can safely read."""
        if self.choice not in get_args(Choice):
            raise ValueError(f"the choice must be 'argmax' or 'sample', not {self.choice!r}")
        width = np.size(self.layers.output)
        if not 1 <= width <= MAX_WIDTH:
            raise ValueError(f"the width must be from 1 to {MAX_WIDTH}, not {width}")
        shapes = self.layout.shapes(width)
        for (name, shape), layer in zip(shapes.items(), self.layers, strict=True):
            if layer.shape != shape or layer.dtype.kind != "f":
                raise ValueError(f"{name} must be {shape} floats, not {layer.shape} {layer.dtype}")
            if not (np.abs(layer) <= _MAX_WEIGHT).all():
                raise ValueError(f"{name} holds NaN, or a weight beyond ±{_MAX_WEIGHT:,.0f}")
        slots, noise = check_whole("slots", self.slots, 0, MAX_SLOTS), np.array(self.noise, float)
        if noise.shape not in ((0,), (slots,)) or not all((noise >= 0) & (noise < np.inf)):
            raise ValueError(f"noise must be empty, or {slots} standard deviations")
        copies = (np.array(layer, np.float32, order="C") for layer in self.layers)
        return Weights(Layers(*copies), self.choice, slots, tuple(noise.tolist()))

    def save(self, path: str | Path) -> None:
        """Write a file that `Learned` can read."""
        entries = self.checked()._asdict()
        entries |= entries.pop("layers")._asdict()
        write_arrays(Path(path).expanduser(), **self.layout._asdict(), **entries)

    @classmethod
    def load(cls, path: str | Path) -> "Weights":
        """Read a file that `save` wrote. Nothing in it is unpickled."""
        path = Path(path).expanduser()
        if not path.is_file():
            raise ValueError(f"there is no weights file {path}")
        try:
            entries = read_arrays(path, FileFormat._fields, _MAX_BYTES)
            stored = FileFormat(*(entry.tolist() for entry in entries))
            nearest = PLAIN if stored.arm_features == PLAIN.arm_features else ADVISED
            nearest = next((own for own in (_FIRST, _EXPORTED) if own[0] == stored[0]), nearest)
            for name, theirs, ours in zip(FileFormat._fields, stored, nearest, strict=True):
                if theirs != ours:
                    raise ValueError(
                        f"it has {name} {theirs}, and this version of bmt-gym needs {ours}"
                    )
            rest = read_arrays(path, cls._fields[1:] if nearest is _EXPORTED else ["choice"])
            layers = Layers(*read_arrays(path, Layers._fields))
            return cls(layers, *(entry.tolist() for entry in rest)).checked()
        except ValueError as error:
            raise ValueError(f"cannot use the weights in {path}: {error}") from None
