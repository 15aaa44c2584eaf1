"""Lines up values that carry labels, as Series and dicts do, without importing pandas."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..jit import Floats

RANK = "rank"  # the index of a table of results, whose numbers are not the arms'


def labels_of(values: Any) -> list[Hashable] | None:
    """A Series' index or a dict's keys. None for anything known only by position."""
    if getattr(getattr(values, "index", None), "name", None) == RANK:
        raise ValueError("a report's table is sorted by rank, not by arm: use set_index('arm')")
    return list(values.keys()) if hasattr(values, "keys") else None


def plain(name: str, values: Any) -> Floats:
    """The numbers alone, in their own order."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} have masked entries: fill in what each one stands for")
    return np.asarray(list(values.values()) if isinstance(values, Mapping) else values, np.float64)


def places_by_label(name: str, labels: Sequence[Hashable]) -> dict[Hashable, int]:
    places = {label: place for place, label in enumerate(labels)}
    if len(places) < len(labels):
        raise ValueError(f"{name} repeat a label, so they cannot be matched")
    return places


def in_order(name: str, values: Any, labels: Sequence[Hashable]) -> Floats:
    """The numbers in the order of `labels`. Those with none are labelled 0, 1, 2 and so on."""
    numbers, own = plain(name, values), labels_of(values)
    if numbers.shape != (len(labels),):
        raise ValueError(f"{name} need {len(labels)} entries, unlike shape {numbers.shape}")
    if own is None and isinstance(labels, range):
        return numbers
    places = places_by_label(name, own or range(numbers.size))
    for label in labels:
        if label not in places:
            raise ValueError(
                f"{name} are matched by label, and none is labelled {label!r}: give them all the "
                "same labels, or give plain arrays in one order"
            )
    return numbers[[places[label] for label in labels]]


def labelled_like(model: Any, values: Any) -> Any:
    """`values` as a dict or a Series with the labels of `model`, if it has any."""
    if isinstance(model, Mapping):
        return dict(zip(model, values.tolist(), strict=True))
    if hasattr(model, "keys"):
        return type(model)(values, index=model.index, name=model.name)
    return values
