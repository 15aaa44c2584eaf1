"""What a user says of a table: where it is, how it is written, and what its columns hold."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..settings import Settings

EMPTY = -1  # the place, among a column's names, of an empty cell


class TableFile(Settings):
    """An xlsx or Parquet file, or UTF-8 text separated by commas, semicolons, tabs or bars.

    Attributes:
        file: Its path, or "-" for standard input. Text may be compressed.
        decimal: The decimal mark, "." or ",", where the numbers could be read either way.
        thousands: The mark that groups digits, likewise.
        skip_rows: The number of lines above the header, if they could be taken for data.
        sheet: The sheet to read, if a workbook has several.
    """

    file: Path
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ","] | None = None
    skip_rows: Annotated[int, Field(ge=0)] | None = None
    sheet: str | None = None

    @model_validator(mode="after")
    def _check_marks(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError(f"{self.decimal!r} cannot mark both decimals and thousands")
        return self

    @property
    def is_workbook(self) -> bool:
        return self.file.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")


class Columns(Settings):
    """The names of a table's columns.

    Attributes:
        arm: The column of arm names.
        value: The column, or columns, of measurements: one a cell, unless `count` says how many.
        count: The column of how often each value was seen.
        successes: The column of ones, in place of `value`.
        trials: The column of how many measurements those successes came from.
    """

    arm: str = "arm"
    value: str | tuple[str, ...] | None = None
    count: str | None = None
    successes: str | None = None
    trials: str | None = None

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        given = {name for name in ("value", "count", "successes", "trials") if getattr(self, name)}
        if given not in ({"value"}, {"value", "count"}, {"successes", "trials"}):
            raise ValueError(
                "name either a value column (and perhaps a count column), "
                "or a successes column and a trials column"
            )
        if self.count and len(self.value_columns) > 1:
            raise ValueError("a count column goes with one value column")
        return self

    @property
    def value_columns(self) -> tuple[str, ...]:
        return (self.value,) if isinstance(self.value, str) else self.value or ()

    @property
    def has_counts(self) -> bool:
        return bool(self.count or self.successes)

    def used(self) -> list[str]:
        named = (self.arm, *self.value_columns, self.count, self.successes, self.trials)
        return list(filter(None, named))
