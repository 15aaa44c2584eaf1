"""Tables too large to hold in memory, written a block at a time as Parquet or CSV."""

import contextlib
import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from ..files import atomically, spreadsheet_safe

_TEXT_COLUMNS = ("scenario", "family", "method", "name", "experiment_name")


@contextlib.contextmanager
def _database(scratch: Path) -> Iterator[Any]:
    config = {"temp_directory": str(scratch), "threads": 1, "enable_external_file_cache": False}
    try:
        with duckdb.connect(config=config) as database:
            database.execute("set enable_progress_bar = false")
            yield database
    except duckdb.IOException as error:
        raise OSError(str(error)) from None


class TableWriter:
    """Collects blocks, whose columns may differ, and joins them into one file on `finish`."""

    def __init__(self, target: Path, scratch: Path) -> None:
        self.target, self.scratch = target, scratch
        self.blocks: list[Path] = []
        scratch.mkdir(exist_ok=True)

    def add(self, block: pd.DataFrame) -> None:
        self.blocks.append(self.scratch / f"{self.target.stem}-{len(self.blocks)}.parquet")
        block = spreadsheet_safe(block) if self.target.suffix == ".csv" else block
        # DuckDB cannot tell the type of a text column that has no rows.
        block = block.astype(
            {name: "string" for name in _TEXT_COLUMNS if name in block and block.empty}
        )
        with _database(self.scratch) as database:
            database.from_df(block).write_parquet(str(self.blocks[-1]))

    def finish(self) -> None:
        with atomically(self.target) as path, _database(self.scratch) as database:
            files = [glob.escape(str(block.resolve())) for block in self.blocks]
            table = database.read_parquet(files, union_by_name=True, hive_partitioning=False)
            write = table.write_csv if self.target.suffix == ".csv" else table.write_parquet
            write(str(path), use_tmp_file=False)
        for block in self.blocks:
            block.unlink()


def read_table(path: Path) -> pd.DataFrame:
    if path.suffix == ".csv":
        texts = dict.fromkeys(_TEXT_COLUMNS, str)
        return pd.read_csv(path, dtype=texts, keep_default_na=False, na_values=[""])
    with duckdb.connect() as database:
        return database.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False).df()
