"""A user's own e-process, written in plain Python."""

import math
from array import array
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from ..assumptions import Assumptions
from ..jit import Callback, struct
from .base import Evidence


class Custom(Evidence):
    """Runs one `process(assumptions, **options)` object for each arm.

    Its `update(value)` returns the arm's log e-value so far. Validity is its author's to argue.
    """

    process: Any
    options: dict[str, Any]

    @model_validator(mode="after")
    def _check_process(self) -> Self:
        if not (isinstance(self.process, type) and hasattr(self.process, "update")):
            raise ValueError(
                f"evidence must be a name, or a class with update(value), not {self.process!r}"
            )
        return self

    def depends_on_order(self) -> bool:
        return True

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> "_PythonEvidence":
        try:
            self.process(assumptions, **self.options)
        except TypeError as error:
            raise ValueError(
                f"cannot make {self.process.__name__}(assumptions): {error}"
            ) from error
        return _PythonEvidence(Callback.to(_Processes(self, assumptions)))


class _Processes:
    """An error may leave a process half updated, so it is then made again from its values."""

    def __init__(self, custom: Custom, assumptions: Assumptions) -> None:
        self.custom, self.assumptions = custom, assumptions
        self.by_slot: dict[int, tuple[Any, array[float]]] = {}

    def __call__(self, slot: int, seen: int, value: float) -> float:
        process, values = (seen and self.by_slot.get(slot)) or (None, array("d"))
        if process is None or len(values) > seen:
            process = self.custom.process(self.assumptions, **self.custom.options)
            values = values[:seen]
            for earlier in values:
                process.update(earlier)
            self.by_slot[slot] = process, values
        values.append(value)
        log_e = process.update(value)
        if log_e is None or math.isnan(log_e):
            name = self.custom.process.__name__
            raise ValueError(f"{name}.update({value}) must return a log e-value, not {log_e}")
        return float(log_e)


@struct
class _PythonEvidence(NamedTuple):
    processes: Callback

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        return self.processes.call((slot, seen, value))
