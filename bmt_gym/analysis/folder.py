"""Saves an analysis in the folder of its study."""

import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ..io.files import all_or_nothing, own_files, write_csv, write_png
from .history import LAST_RUN, History

if TYPE_CHECKING:
    from ..io.tables import Table


class Source(NamedTuple):
    """The table's file and its format, which a saved plan follows."""

    file: Path | None
    is_workbook: bool
    separator: str
    encoding: str

    @classmethod
    def of(cls, table: "Table") -> Self:
        file = table.source.file.expanduser().resolve() if table.source else None
        is_workbook = bool(table.source and table.source.is_workbook)
        return cls(file, is_workbook, table.grid.header.separator, table.grid.encoding)


def save(analysis: Any, folder: Path) -> list[Path]:
    """`analysis` is an `Analysis`, whose `save` says what is written."""
    from .page.content import analysis_page  # on demand, since Jinja is slow to load

    (file, is_workbook, separator, encoding), figures = analysis.source, analysis.figures()
    names = ["analysis.csv", *figures, "analysis.html"]
    now, earlier = analysis.history(analysis), None
    for path in (folder / name for name in names):
        if file and file.exists() and path.exists() and path.samefile(file):
            raise ValueError(f"saving would overwrite the data, {path}: choose another folder")
    with all_or_nothing(folder) as staging:
        if (folder / LAST_RUN).exists() and (
            last := History.load(folder / LAST_RUN, now)
        ).arms.size:
            now.check_follows(last)  # until something is measured, anything may change
            now.about["new period"] |= last.about["new period"] and not analysis.options.block
            earlier = last.about["versions"]
            now.about["versions"] = list(dict.fromkeys(earlier + now.about["versions"]))
        own_files(folder, names)
        now.save(staging / LAST_RUN)
        write_csv(analysis.table, staging / "analysis.csv", encoding=encoding)
        drawn = {name: draw() for name, draw in figures.items()}
        for name, figure in drawn.items():
            write_png(figure, staging / name)
        if analysis.planned:
            plans = (f"next-{n}.{'xlsx' if is_workbook else 'csv'}" for n in itertools.count(1))
            names.append(next(name for name in plans if not os.path.lexists(folder / name)))
            analysis.plan.write(staging / names[-1], separator, encoding)
        page = analysis_page(analysis, drawn, names, earlier)
        (staging / "analysis.html").write_text(page, encoding="utf-8")
    return [folder / name for name in names]
