"""A user's arms and items, which may be any objects, and what goes with each of them."""

import dataclasses
import hashlib
import inspect
import itertools
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..checks import MAX_ARMS
from ..io.labels import places_by_label

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class Named(NamedTuple):
    """The arms, or the items. Those that came in no mapping are their own names."""

    kind: str
    names: list[Any]
    objects: list[Any]

    @classmethod
    def of(cls, kind: str, given: Any) -> "Named":
        if hasattr(given, "columns"):
            raise ValueError(f"{kind} cannot be a table: give one column, or a list of its rows")
        if isinstance(given, str | bytes | set | frozenset) or not np.iterable(given):
            raise ValueError(f"{kind} must be a list or a dict, not {type(given).__name__}")
        names = list(itertools.islice(given, MAX_ARMS + 1))
        if not 0 < len(names) <= MAX_ARMS:
            raise ValueError(f"there must be from 1 to {MAX_ARMS:,} {kind}")
        return cls(kind, names, list(given.values()) if isinstance(given, Mapping) else names)

    def position(self, what: str, name: Any) -> int:
        places = [at for at, own in enumerate(self.names) if own is name or _equal(own, name)]
        if len(places) != 1:
            raise ValueError(
                f"{what} must be exactly one of the {self.kind}, or its name if they are a dict, "
                f"and {name!r:.80} matches {len(places)}"
            )
        return places[0]

    def in_order(self, what: str, values: Any) -> Any:
        """A dict, a Series or a DataFrame goes by the names, and anything else by position."""
        is_pandas = hasattr(values, "iloc")
        if not (is_pandas or isinstance(values, Mapping)):
            return values
        labels = list(values.index if is_pandas else values)
        places = places_by_label(what, labels)
        try:
            order = [places[name] for name in self.names]
        except (KeyError, TypeError):
            if labels != list(range(len(self.names))):
                raise ValueError(
                    f"{what} must be labelled with the names of all the {self.kind}, or be a "
                    "plain list or array in their order"
                ) from None
            order = labels
        if is_pandas and labels == list(range(len(self.names))) != order:
            raise ValueError(
                f"{what} could go by their labels or by position, since the {self.kind} are "
                "whole numbers: give a dict, or a plain list or array in their order"
            )
        if is_pandas:
            return values.iloc[order].reset_index(drop=True)
        return [values[labels[place]] for place in order]

    def identity(self) -> dict[str, Any]:
        """What another run must have too. An object that shows nothing of itself needs a name."""
        digest, opaque = hashlib.sha256(), list[Any]()
        for name, thing in zip(self.names, self.objects, strict=True):
            described = [_plain(name, opaque), self.names is self.objects or _plain(thing, [])]
            if opaque:
                raise ValueError(
                    f"a later run could not recognise {opaque[0]!r:.80} among the {self.kind}. "
                    f"With out=, give such {self.kind} as a dict, from names to them"
                )
            digest.update(json.dumps(described).encode())
        return {"count": len(self.names), "contents": digest.hexdigest()}


def _equal(one: Any, other: Any) -> bool:
    return np.array_equal(one, other) if hasattr(one, "shape") else bool(np.all(one == other))


def _plain(thing: Any, opaque: list[Any]) -> Any:
    """JSON that is the same in every process. Parts that it cannot tell apart join `opaque`."""
    if isinstance(thing, str | int | float | None):
        return thing
    if isinstance(thing, np.ndarray | np.generic) or hasattr(thing, "iloc"):  # a repr is cut short
        array = np.asarray(thing)
        if array.ndim == 0 or array.dtype.kind in "OU":
            return _plain(array.tolist(), opaque)
        return [array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        fields = {field.name: getattr(thing, field.name) for field in dataclasses.fields(thing)}
        return [type(thing).__qualname__, _plain(fields, opaque)]
    if inspect.ismethod(thing):
        return [thing.__name__, _plain(thing.__self__, opaque)]
    if isinstance(thing, Mapping | set | frozenset):
        parts = thing.items() if isinstance(thing, Mapping) else thing
        return sorted((_plain(part, opaque) for part in parts), key=json.dumps)
    if isinstance(thing, list | tuple):
        kind = [type(thing).__qualname__] * hasattr(thing, "_fields")
        return kind + [_plain(part, opaque) for part in thing]
    name = getattr(thing, "__qualname__", "<")  # "<lambda>" and "<locals>" tell nothing
    text, addresses = _ADDRESS.subn("", repr(thing) if "<" in name else name)
    opaque += [thing] * bool(addresses and not isinstance(thing, bytes))
    return text


def label(name: Any) -> str:
    """What to call an arm or an item, in a file or on a page."""
    return str(getattr(name, "__name__", name))
