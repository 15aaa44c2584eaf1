"""A study's folder, which remembers enough to refuse a run that would void the guarantee."""

import contextlib
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from .. import __version__
from ..core.method import name_of
from ..io.files import all_or_nothing, own_files, read_arrays, write_arrays, write_csv, write_png
from ..io.grids import column_key
from ..io.grouping import count_distinct, crossed, dense
from ..io.measurements import Measurements
from ..jit import Floats, Ints
from .options import flag
from .running import MOST_RESTATED
from .sample import Sample

if TYPE_CHECKING:
    from ..io.tables import Table

LAST_RUN, FORMAT = ".last-analysis.npz", 2
_ROUNDING = 1e-6  # a spreadsheet may save fewer digits than it read
_COLUMNS = ("value", "count", "successes", "trials", "arm", "pair", "experiment")
# New rows may need these.
_DECLARATIONS = ("block", "unit", "running", "row_units", "nested_units", "fixed_layout")
# What each earlier measurement must keep, beside its arm and value; and what it means if not.
_TAGS = {
    "": "are gone or changed. Every measurement must stay, outliers and failures too",
    "censoring": "were censored or failed, and now are not. Put them back as they were read",
    "block": "are in another block, or in one that was renamed. Put them back",
    "block size": "are in a block that has grown, or been divided. A block is counted whole, so "
    "give the rows that were added after it was read a new block, with controls of its own",
    "unit": "are in a unit that has gained rows, or has gone. A unit is counted whole, so leave "
    "out its later rows; or give each user one row, over a window of fixed length",
    "row": "are in rows of totals that are gone or changed. Put those back, and add new rows",
}
_BY_ARM = {
    "weights": "Put them back",
    "levels": "An online rule needs every row to keep its place, with new rows at the end. Totals "
    "that are updated in place need --rule bonferroni, from the start",
}


class History(NamedTuple):
    """One run.

    Attributes:
        about: Its `format`; the `versions` that have written to the folder; the `options` that
            define the test; the arms' `names`, `weights` and `levels`; whether it planned a
            `new period` that the table has no column for; and its `Ending`'s record, as `final`.
        arms, values, counts: An entry for each measurement, as in `Sample`.
        tags: Under the names in `_TAGS`, a number for each entry.
    """

    about: dict[str, Any]
    arms: Ints
    values: Floats
    counts: Floats
    tags: dict[str, Ints]

    @classmethod
    def of(cls, analysis: Any, sample: Sample, unit_names: tuple[list[str], Ints] | None) -> Self:
        """`unit_names` are the labels of the first column of units, with each row's."""

        def sizes(groups: Ints) -> Ints:
            return np.bincount(groups, sample.counts).astype(np.int64)[groups]

        options, tags = analysis.options, {}
        stated = analysis.question.model_dump() | {
            "fdr": analysis.fdr,
            "rule": name_of(options.rule),
        }
        stated |= {name: getattr(options, name) for name in (*_COLUMNS, *_DECLARATIONS)}
        stated["independent"] = options.independent and not options.columns.has_counts
        stated["nested_units"] = options.nested_units and not options.ranks  # no rank rests on it
        about = {"format": FORMAT, "versions": [__version__], "options": stated}
        about |= {"names": sample.names, "new period": analysis.plan.adds_periods}
        about |= {name: getattr(analysis, name) for name in _BY_ARM}
        about["final"] = analysis.ending.record
        if sample.high is not sample.low:
            tags["censoring"] = np.isinf(sample.low) + 2 * np.isinf(sample.high)
        if options.blocks:
            tags["block"] = _hashed(sample.block_names)[sample.blocks]
        if options.counts_whole_blocks:
            tags["block size"] = sizes(sample.blocks)
        if sample.labels is not None:
            names = _hashed(unit_names[0])[unit_names[1][sample.rows]] if unit_names else 0
            tags["unit"] = sizes(sample.units) + names
        if options.columns.has_counts and not options.running:
            tags["row"] = sample.counts.astype(np.int64)
        values = np.clip(np.where(np.isinf(sample.low), sample.high, sample.low), -1e30, 1e30)
        about = json.loads(json.dumps(about, default=np.ndarray.tolist))
        return cls(about, sample.arms, values, sample.counts, tags)

    @classmethod
    def load(cls, path: Path, now: Self) -> Self:
        try:
            text, arms, values, counts = read_arrays(path, ("about", "arms", "values", "counts"))
            if isinstance(about := json.loads(text.tobytes()), list):
                return cls._from_format_1(about, arms, values, counts, now)
            tags = dict(zip(about["tags"], read_arrays(path, about["tags"]), strict=True))
        except (ValueError, KeyError):
            raise ValueError(f"{path} is damaged: delete it, or use a new --out folder") from None
        if about["format"] > FORMAT:
            raise ValueError(f"{path.parent} needs bmt-gym {about['versions'][-1]} or later")
        return cls(about, arms, values, counts, tags)

    @classmethod
    def _from_format_1(
        cls, stored: list[Any], arms: Ints, values: Any, counts: Any, now: Self
    ) -> Self:
        """That knew the columns but no other option, and of experiments only their values."""
        (_, *columns), names, _, blocks = stored
        about: dict[str, Any] = now.about | {"versions": ["0.2.0"], "new period": False}
        about["final"] = None
        options = about["options"] = dict(about["options"])
        used = _comparable("value", [*options["value"], *map(options.get, _COLUMNS[1:4])])
        if not _comparable("value", columns) <= used:
            options["value"] = columns
        if options.get("ranks"):  # its controls had not been pooled yet
            names = [about["names"][-1] if n in options["control"] else n for n in names]
        about |= {"pooled": True} if options["experiment"] else {"names": names}
        if blocks and "block" in now.tags and "row" not in now.tags:  # each had so many rows
            limits = dict(zip(_hashed([*blocks]).tolist(), blocks.values(), strict=True))
            sizes = dict(zip(now.tags["block"].tolist(), now.tags["block size"], strict=True))
            about["grown"] = any(sizes.get(key, 0) > n * len(columns) for key, n in limits.items())
        return cls(about, arms, values, counts, {})

    def save(self, path: Path) -> None:
        write_arrays(
            path,
            about=np.frombuffer(json.dumps(self.about | {"tags": [*self.tags]}).encode(), np.uint8),
            arms=self.arms.astype(np.int32),
            values=self.values.astype(np.float32),
            counts=self.counts.astype(np.min_scalar_type(int(self.counts.max(initial=0)))),
            **self.tags,
        )

    def check_follows(self, last: Self) -> None:
        """Any change but added rows is an error."""
        now, then = self.about["final"], last.about.get("final")
        has_grown = self.counts.sum() > last.counts.sum()
        if then and then["is_over"] and has_grown:
            raise ValueError(
                "this study was declared finished, so it takes no more measurements. Its table as "
                "it was can be analysed again. To go on, begin a new study in a new folder, with "
                "only new measurements. These results may choose its arms and their --weights"
            )
        problems = [*self._changed_options(last), *self._changed_arms(last)]
        if problems := problems or [*self._changed_rows(last)]:
            raise ValueError(
                "a folder holds one study, and this run is not its last one with rows added. A "
                "test that is changed in the light of its results has no guarantee.\n"
                + "".join(f"    {problem}.\n" for problem in problems)
                + "For another study, or if the last run was on a faulty file, use a new folder"
                + ", and no --final, since these rounds were adaptive" * ("names" in (then or ()))
            )
        if then and (has_grown or then["is_over"]) and now != then | {"is_over": True}:
            raise ValueError(
                "this study has a last look. Its final round needs results that are not excluded, "
                "so measure any that were lost again. In Python, give analyze its folder="
            )
        if now and now["is_over"] and not then:
            raise ValueError(
                "this study has been looked at, so it is too late for --final alone. Leave that "
                "out, or declare a last round before it is measured, with --next N --final"
            )

    def _changed_options(self, last: Self) -> Iterator[str]:
        now, then = self.about["options"], last.about["options"]
        has_grown = self.counts.sum() > last.counts.sum()
        for name in then | now:
            old, new = (_comparable(name, options.get(name)) for options in (then, now))
            may_grow = name in _DECLARATIONS or (name == "value" and now["independent"])
            if old != new and not (may_grow and has_grown and old <= new):
                yield f"{flag(name)} was {_shown(then.get(name))}, and is {_shown(now.get(name))}"
        if last.about["new period"] and has_grown and not now["block"]:
            yield "The last run planned a new split of traffic. Name the periods, and give --block"

    def _changed_arms(self, last: Self) -> Iterator[str]:
        names, old_names = self.about["names"], last.about["names"]
        lost, added = sorted({*old_names} - {*names}), sorted({*names} - {*old_names})
        if self.about["levels"]:  # an online rule takes new experiments, but no new arms in others
            begun = {name.rpartition(": ")[0] for name in old_names}
            added = [name for name in added if name.rpartition(": ")[0] in begun]
        if lost:
            yield f"{len(lost):,} of its {len(old_names):,} arms are gone, such as {lost[0]!r}"
        if added:
            yield f"{len(added):,} arm(s) are new, such as {added[0]!r}"
        for field, advice in () if lost or added else _BY_ARM.items():
            old, new = last._by_arm(field), self._by_arm(field)
            if bool(old) != bool(new) or not np.allclose(
                [*old.values()], [new[n] for n in old], 1e-4, 0
            ):
                yield f"The arms' {field} have changed. {advice}"

    def _by_arm(self, field: str) -> dict[str, float]:
        return dict(zip(self.about["names"], self.about[field] or (), strict=False))

    def _changed_rows(self, last: Self) -> Iterator[str]:
        if last.about.get("grown"):
            yield f"Some measurements {_TAGS['block size']}"
        places = {name: place for place, name in enumerate(self.about["names"])}
        moved = np.array([places[name] for name in last.about["names"]])
        keys = np.append(moved[last.arms], self.arms) * (not last.about.get("pooled"))
        if self.about["options"]["running"]:  # the totals may have been restated since
            last = last._replace(counts=last.counts * (1 - MOST_RESTATED))
        for tag in ["", *last.tags]:
            tags = self.tags.get(tag, 0 * self.arms)
            if tag == "block" and not np.isin(last.tags[tag], tags).any():
                continue  # they were all spelt anew, as dates are by a spreadsheet
            if tag == "row":
                cells = crossed(keys[last.arms.size :], dense(self.values))
                if tag not in self.tags or count_distinct(cells) == cells.size:
                    continue  # a lone row of totals may be updated in place
            keys = crossed(keys, dense(np.append(last.tags[tag], tags))) if tag else keys
            if missing := _missing(last, self, keys):
                yield f"{missing}, {_TAGS[tag]}"
                return


def _hashed(names: list[str]) -> Ints:
    from pandas.util import hash_array

    return (hash_array(np.array(names, object)) >> 2).astype(np.int64)


def _comparable(name: str, value: Any) -> Any:
    """Columns are known whatever their case and order."""
    names = set(filter(None, value if isinstance(value, list) else [value]))
    if name in (*_COLUMNS, *_DECLARATIONS):
        return {column_key(str(each)) for each in names}
    return names if name == "control" else value


def _shown(value: Any) -> str:
    words = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    return {"": "not given", "None": "not given", "False": "off", "True": "on"}.get(words, words)


def _missing(old: History, new: History, keys: Ints) -> str:
    """In words, the old measurements that have no match, up to rounding.

    `keys` has a number for each old entry, and then for each new one.
    """
    old_keys, values = keys[: old.arms.size], old.values.astype(np.float64)
    then = Measurements.of([], old_keys, values, old.counts.astype(np.float64))
    now = Measurements.of([], keys[old.arms.size :], new.values, new.counts)
    ordered, running = now.arms + 1j * now.values, np.append(0, np.cumsum(now.counts))
    slack = _ROUNDING * np.abs(then.values) + 1e-37
    low, high = np.searchsorted(ordered, then.arms + 1j * (then.values + np.outer([-1, 1], slack)))
    short = np.maximum(then.counts - (running[high] - running[low]), 0)
    first = short.argmax()
    arm = old.about["names"][old.arms[np.argmax(old_keys == then.arms[first])]]
    example = f"{then.values[first]:g}" + f" for {arm!r}" * (not old.about.get("pooled"))
    return f"{short.sum():,.0f} measurement(s), such as {example}" if short.any() else ""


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


def final_round_in(folder: Any) -> dict[str, Any] | None:
    """The record of a folder's `Ending`, if it has one."""
    with contextlib.suppress(OSError, ValueError):  # `save` says what is wrong with it
        if folder and (path := Path(folder).expanduser() / LAST_RUN).exists():
            about = json.loads(read_arrays(path, ["about"])[0].tobytes())
            return about.get("final") if isinstance(about, dict) else None
    return None


def check_follows(analysis: Any, folder: Path) -> tuple[History, History | None]:
    """Returns its history, and the folder's if that holds any measurement."""
    now = analysis.history(analysis)
    if not (folder / LAST_RUN).exists():
        return now, None
    if (last := History.load(folder / LAST_RUN, now)).arms.size:
        now.check_follows(last)  # until something is measured, anything may change
    if now.counts.sum() == last.counts.sum() and not analysis.planned:  # a final plan stands
        now.about["final"] = now.about["final"] or last.about.get("final")
    return now, last if last.arms.size else None


def save(analysis: Any, folder: Path) -> list[Path]:
    """`analysis` is an `Analysis`, whose `save` says what is written."""
    from .page import analysis_page  # on demand, since Jinja is slow to load

    (file, is_workbook, separator, encoding), figures = analysis.source, analysis.figures()
    names = ["analysis.csv", *figures, "analysis.html"]
    for path in (folder / name for name in names):
        if file and file.exists() and path.exists() and path.samefile(file):
            raise ValueError(f"saving would overwrite the data, {path}: choose another folder")
    with all_or_nothing(folder) as staging:
        (now, last), earlier = check_follows(analysis, folder), None
        if last:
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
    if "analysis.png" not in names:  # a last look has none, and an earlier one would mislead
        with contextlib.suppress(ValueError):  # unless it is no longer ours
            own_files(folder, ["analysis.png"])[0].unlink(missing_ok=True)
    return [folder / name for name in names]
