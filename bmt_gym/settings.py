"""Frozen, validated settings, as Python objects or TOML tables."""

import difflib
import pkgutil
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_serializer,
    model_validator,
)

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Level = Annotated[float, Field(gt=0, lt=1)]

_MOST_LISTED = 40


class Settings(BaseModel):
    """Refuses unknown fields, NaN and infinity, with a `ValueError` that names the field."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    # Fields that a dump leaves out while they have their defaults, as format 1's manifests do.
    stored_if_changed: ClassVar[tuple[str, ...]] = ()

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise ValueError("; ".join(map(_describe, error.errors()))) from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, fields: Any) -> Any:
        for name in fields if isinstance(fields, Mapping) else ():
            if name not in cls.model_fields:
                raise unknown("field", name, cls.model_fields)
        return fields

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: Any) -> dict[str, Any]:
        fields = type(self).model_fields
        usual = [key for key in self.stored_if_changed if getattr(self, key) == fields[key].default]
        return {key: value for key, value in dump(self).items() if key not in usual}

    def replace(self, /, **changes: Any) -> Self:
        """A validated copy. A table, or a dotted name, changes only part of nested settings."""
        fields = {name: getattr(self, name) for name in self.model_fields_set}
        for path, change in changes.items():
            name, _, inner = path.partition(".")
            change = {inner: change} if inner else change
            current = fields.get(name)
            if isinstance(change, Mapping) and isinstance(current, Settings):
                change = {**{k: getattr(current, k) for k in current.model_fields_set}, **change}
            elif inner and isinstance(current, Mapping):
                change = {**current, **change}
            fields[name] = change
        return type(self)(**fields)


def _describe(error: Mapping[str, Any]) -> str:
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        problem = "this field is required"
    else:
        problem = f"{error['msg'][0].lower()}{error['msg'][1:]}, not {error['input']!r}"
    return f"{'.'.join(map(str, error['loc']))}: {problem}" if error["loc"] else problem


def unknown(kind: str, name: object, known: Iterable[str]) -> ValueError:
    """The error for a name that is not one of `known`, with the likeliest correction."""
    choices = list(known)
    spellings = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(name).casefold(), spellings, n=1)
    listing = ", ".join(choices[:_MOST_LISTED] + ["..."] * (len(choices) > _MOST_LISTED))
    hint = f"did you mean {spellings[close[0]]!r}?" if close else f"choose from {listing}"
    return ValueError(f"unknown {kind} {name!r}; {hint}")


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not valid UTF-8 TOML: {error}") from None


def import_object(reference: str) -> Any:
    """The object that `package.module:Name` names."""
    try:
        return pkgutil.resolve_name(reference)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"cannot import {reference!r}: {error}") from error


def name_and_options(table: Any) -> tuple[Any, dict[str, Any]]:
    """Split `{"name": ..., **options}`. Anything else is a name with no options."""
    if not isinstance(table, Mapping):
        return table, {}
    if "name" not in table:
        raise ValueError(f"the table {dict(table)} needs a name")
    return table["name"], {key: value for key, value in table.items() if key != "name"}
