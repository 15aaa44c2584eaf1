"""What `analyze` has been asked to do, whichever test it is to use."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..fdr.rules import Rule
from ..io.sources import Columns
from .next_batch import Request
from .provenance import Provenance
from .rows import Roles

if TYPE_CHECKING:
    from ..io.tables import Table


class Job(NamedTuple):
    open_table: Callable[[], "Table"]  # not the table itself, so that its text can be freed early
    columns: Columns
    roles: Roles
    fdr: float
    rule: Rule
    request: Request
    provenance: Provenance
