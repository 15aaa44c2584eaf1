"""The record of a run's calls, from which it resumes. docs/discover.md has its format."""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ..io.folder import claim_folder, versions

FORMAT = 1
_SYNC_SECONDS = 0.1  # a kill loses no line, and a power cut only those of quicker calls than this

Call = dict[str, Any]


def has_ended(call: Call) -> bool:
    return call.get("value") is not None or call.get("error") is not None


class Journal:
    """`calls` are in the order asked. Each line of any `file` gives some fields of one of them."""

    def __init__(self, calls: list[Call], file: BinaryIO | None = None) -> None:
        self.calls, self.file, self._synced = calls, file, 0.0

    def note(self, number: int, fields: Call) -> None:
        if self.file is not None:
            self.file.write(json.dumps({"call": number, **fields}).encode() + b"\n")
            self.file.flush()
            if "arm" not in fields and time.monotonic() > self._synced + _SYNC_SECONDS:
                os.fsync(self.file.fileno())
                self._synced = time.monotonic()
        _merge(self.calls, number, fields)


@contextlib.contextmanager
def open_journal(folder: Path, test: dict[str, Any]) -> Iterator[Journal]:
    """Hold the folder, which must be new or be that of the same `test`."""
    manifest = {"format": FORMAT, **test, "versions": versions()}
    path, calls = folder / "journal.jsonl", list[Call]()
    with claim_folder(folder / "test.json", manifest, any_versions=True), path.open("a+b") as file:
        file.seek(0)
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):  # it was being written, so it had not counted
                file.truncate(file.tell() - len(line))
                break
            try:
                fields = json.loads(line)
                _merge(calls, place := fields.pop("call"), fields)
                _check(calls[place], test)
            except (ValueError, LookupError, TypeError, AttributeError):
                raise ValueError(
                    f"line {number:,} of {path} is damaged. Delete it and all that follow, and "
                    "those calls are made again"
                ) from None
        yield Journal(calls, file)
        os.fsync(file.fileno())


def _merge(calls: list[Call], number: int, fields: Call) -> None:
    if number == len(calls):
        calls.append({})
    calls[number].update(fields)


def _check(call: Call, test: dict[str, Any]) -> None:
    """Compiled code checks no index."""
    range(test["arms"]["count"]).index(call["arm"])
    float(call.get("value") or 0)
    if test["items"]:
        range(test["items"]["count"]).index(call["item"])
        side, *terms = call["bet"]
        if side not in (0, 1) or len(terms) != 3 or not min(terms) >= 0:
            raise ValueError
