"""Tables too large to hold in memory, written a block at a time as Parquet or CSV."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from .files import atomically, partial_path, spreadsheet_safe, without_apostrophes

_TEXT_COLUMNS = ("scenario", "family", "method", "name", "experiment_name")


class TableWriter:
    """Collects blocks, whose columns may differ, and joins them into one file on `finish`."""

    def __init__(self, target: Path) -> None:
        self.target = target
        self.blocks: list[Path] = []

    def add(self, block: pd.DataFrame) -> None:
        self.blocks.append(partial_path(self.target))
        block = spreadsheet_safe(block) if self.target.suffix == ".csv" else block
        with self.blocks[-1].open("wb") as file:
            pq.write_table(pa.table({name: _column(block[name]) for name in block}), file)

    def finish(self) -> None:
        schemas = [pq.read_schema(block) for block in self.blocks]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        blocks = (
            pa.concat_tables([schema.empty_table(), _read(block)], promote_options="permissive")
            for block in self.blocks
        )
        with atomically(self.target) as path:
            (_write_csv if self.target.suffix == ".csv" else _write_parquet)(blocks, schema, path)
        for block in self.blocks:
            block.unlink()


def _column(values: pd.Series) -> pa.Array:
    """A column that is not all numbers or all truth values is text, as a swept field may be."""
    kind = pd.api.types.infer_dtype(values)
    if values.name in _TEXT_COLUMNS or kind in ("categorical", "mixed", "mixed-integer", "string"):
        return pa.array(values.astype("string"), pa.string())
    return pa.array(values)


def _write_parquet(blocks: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        for block in blocks:
            writer.write_table(block)


def _write_csv(blocks: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    # Arrow's own writer prints 1.0 as 1, which would be read back as an integer.
    spelled = pa.schema(f.with_type(pa.string()) if f.type == pa.bool_() else f for f in schema)
    with path.open("w", encoding="utf-8", newline="") as file:
        for place, block in enumerate(blocks):
            _frame(block.cast(spelled)).to_csv(file, index=False, header=place == 0)


def read_table(path: Path) -> pd.DataFrame:
    if path.suffix == ".csv":
        texts = dict.fromkeys(_TEXT_COLUMNS, str)
        loses_a_digit = pd.__version__.startswith(("2.", "3.0."))
        exact = {"float_precision": "round_trip"} if loses_a_digit else {}
        table = pd.read_csv(path, dtype=texts, keep_default_na=False, na_values=[""], **exact)
        return without_apostrophes(table)
    return _frame(_read(path))


def _read(path: Path) -> pa.Table:
    with path.open("rb") as file:
        return pq.ParquetFile(file).read()


def _frame(table: pa.Table) -> pd.DataFrame:
    """Whole numbers and truth values stay so, even where some are missing."""
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and (pa.types.is_integer(column.type) or column.type == pa.bool_()):
            frame[name] = frame[name].astype("boolean" if column.type == pa.bool_() else "Int64")
    return frame
