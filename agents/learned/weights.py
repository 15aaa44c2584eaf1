"""The scorer's weights, and the `.npz` file that holds them."""

import operator
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from bmt_gym.checks import check_whole
from bmt_gym.core.histograms import TAILS
from bmt_gym.core.inputs import ALL_ARM_INPUTS, ALL_CONTEXT_INPUTS, ARM_INPUTS, CONTEXT_INPUTS
from bmt_gym.core.shortlist import MAX_SLOTS
from bmt_gym.io.files import read_arrays, write_arrays

from ..policies.informed import SampledMixture
from .advice import ADVICE_INPUTS
from .mixture import MIXTURE_INPUTS
from .settings import MAX_WIDTH

Choice = Literal["argmax", "sample"]
Matrix = NDArray[np.float32]

SHIPPED = Path(__file__).with_name("shipped.npz")
_MAX_BYTES = 7_000_000
_MAX_WEIGHT = 1e6  # keeps every score finite in single precision


class FileFormat(NamedTuple):
    """What a network reads, under the names that its file gives them."""

    format_version: int
    arm_features: list[str]
    context_features: list[str]

    def zeros(self, width: int) -> "Layers":
        return Layers(*(np.zeros(shape, np.float32) for shape in self.shapes(width).values()))

    def shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        arm, context, units = len(self.arm_features), len(self.context_features), (width,)
        shapes = (arm, width), (context, width), units, (width, width), units, units, (arm,)
        return dict(zip(Layers._fields, shapes, strict=True))


PLAIN = FileFormat(2, [*ARM_INPUTS], [*CONTEXT_INPUTS])
ADVISED = PLAIN._replace(arm_features=[*ARM_INPUTS, *ADVICE_INPUTS])
_FIRST = FileFormat(1, [*ARM_INPUTS[:8]], [*CONTEXT_INPUTS[:8]])
_EXPORTED = PLAIN._replace(format_version=3)
HISTOGRAMS = FileFormat(4, [*ALL_ARM_INPUTS], [*ALL_CONTEXT_INPUTS])
MIXTURE = FileFormat(4, [*ARM_INPUTS, *MIXTURE_INPUTS], [*CONTEXT_INPUTS])
_LAYOUTS = PLAIN, ADVISED, _FIRST, _EXPORTED, HISTOGRAMS, MIXTURE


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
        mixture: What was fitted to the training task's samples, for a network that reads it.
    """

    layers: Layers
    choice: Choice
    slots: int = 0
    noise: tuple[float, ...] = ()
    mixture: SampledMixture | None = None

    @property
    def layout(self) -> FileFormat:
        rows = np.shape(self.layers.arm)[:1]
        kinds = (_EXPORTED, HISTOGRAMS) if self.slots else (PLAIN, _FIRST, ADVISED, HISTOGRAMS)
        own = next((kind for kind in kinds if rows == (len(kind.arm_features),)), kinds[0])
        return own if self.mixture is None or self.slots else MIXTURE

    @property
    def reads_histograms(self) -> bool:
        return self.layout is HISTOGRAMS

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
        if width > MAX_WIDTH:
            raise ValueError(f"the width must be at most {MAX_WIDTH}, not {width}")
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
        mixture = self.mixture.checked() if self.mixture and not slots else None
        return Weights(Layers(*copies), self.choice, slots, tuple(noise.tolist()), mixture)

    def vector(self) -> Matrix:
        return np.concatenate([layer.ravel() for layer in self.layers])

    def with_vector(self, vector: Any) -> "Weights":
        """Its layers are views of `vector`."""
        parts = np.split(vector, np.cumsum([layer.size for layer in self.layers[:-1]]))
        shaped = (part.reshape(old.shape) for part, old in zip(parts, self.layers, strict=True))
        return self._replace(layers=Layers(*shaped))

    def step_scales(self) -> Matrix:
        """For each entry of the `vector`, how large a learner's steps should be.

        A good policy is sharp, and small steps would take long to make it so. But a mixture's
        inputs are sharp already, and a histogram's are large and move together.
        """
        scales = self.with_vector(np.ones_like(self.vector()))
        arm, context, *_, output, direct = scales.layers
        if self.mixture is None:
            output[:] = direct[:] = 3.0
        for layer in (arm, context, direct) if self.reads_histograms else ():
            layer[-len(TAILS) :] /= 2
        return scales.vector()

    def trainable(self) -> "Weights":
        """As a network of every arm. Inputs that version 1 never read start with no say."""
        layers = (PLAIN if self.layout is _FIRST else self.layout).zeros(self.layers.output.size)
        for new, old in zip(layers, self.layers, strict=True):
            new[: len(old)] = old
        return Weights(layers, "argmax", mixture=self.mixture)

    def save(self, path: str | Path, **more: Any) -> None:
        """Write a file that `Learned` can read, with any `more` arrays."""
        entries = self.checked()._asdict()
        for parts in filter(None, [entries.pop("layers"), entries.pop("mixture")]):
            entries |= parts._asdict()
        write_arrays(Path(path).expanduser(), **self.layout._asdict(), **entries, **more)

    @classmethod
    def load(cls, path: str | Path) -> "Weights":
        """Read a file that `save` wrote. Nothing in it is unpickled."""
        path = Path(path).expanduser()
        if not path.is_file():
            raise ValueError(f"there is no weights file {path}")
        try:
            entries = read_arrays(path, FileFormat._fields, _MAX_BYTES)
            stored = FileFormat(*(entry.tolist() for entry in entries))
            nearest = max(_LAYOUTS, key=lambda own: sum(map(operator.eq, own, stored)))
            for name, theirs, ours in zip(FileFormat._fields, stored, nearest, strict=True):
                if theirs != ours:
                    raise ValueError(
                        f"it has {name} {theirs}, and this version of bmt-gym needs {ours}"
                    )
            names = cls._fields[1 : 4 if nearest.format_version > 2 else 2]
            rest: Any = (entry.tolist() for entry in read_arrays(path, names))
            weights = cls(Layers(*read_arrays(path, Layers._fields)), *rest)
            if nearest is MIXTURE:
                weights = weights._replace(
                    mixture=SampledMixture(*read_arrays(path, SampledMixture._fields))
                )
            return weights.checked()
        except ValueError as error:
            raise ValueError(f"cannot use the weights in {path}: {error}") from None
