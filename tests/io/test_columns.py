import csv
import re

import pandas as pd
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from bmt_gym import analyze
from bmt_gym.io.sources import TableFile
from bmt_gym.io.tables import Table

PIECES = [*",;\t|\"' \n\r1.=-_", "arm", "value", "Note", "note", "column-", "2", "3", "größe", "値"]
TEXTS = st.text(max_size=12) | st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
# A name whose next line could be a row of numbers is refused, as a quote left open.
NAMES = TEXTS.filter(lambda name: not re.search(r"[\r\n].*(\d.*[,;\t|]|[,;\t|].*\d)", name))


def write(folder, rows, separator=","):
    with (folder / "table.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return TableFile(file=folder / "table.csv")


@given(st.lists(NAMES, min_size=1, max_size=5))
@example(["", "", "column-2", "Column-2_", "note", "Note ", "note-column-6", "\x1b[2J", "''=a"])
def test_every_column_answers_to_its_title(tmp_path_factory, names):
    rows = [["key", *names], [f"cell {place}" for place in range(len(names) + 1)]]
    assume("key" not in "".join(names).casefold())
    file = write(tmp_path_factory.mktemp("titles"), rows)
    for source in (file, pd.DataFrame(rows[1:], columns=rows[0])):
        table = Table(source, ["key"])
        for place, cell in enumerate(rows[1]):
            title = table.title(place)
            assert title.isprintable()
            assert table.position(title) == place
            assert Table(source, ["key", title]).labels(title)[0] == [cell]


def test_a_repeated_name_is_refused_with_titles_that_work(tmp_path):
    file = write(tmp_path, [["", "od", "OD"], ["a", 1, 3]]).file
    options = {"arm": "column-1", "threshold": 0, "sigma": 10, "epsilon": 0}
    with pytest.raises(ValueError, match=r"2 columns named 'od'.*'od-column-2', 'OD-column-3'"):
        analyze(file, value="od", **options)
    assert analyze(file, value="OD-column-3", **options).estimates == pytest.approx([3])


@given(NAMES, st.integers(0, 2), st.sampled_from(",;\t|"), st.sampled_from([[], [["Plate 7"]]]))
@example("dose,1,mg", 2, ";", [])
@example("by,arm,value,", 2, "\t", [])
@example("a\nname\non\nfive\nlines", 0, ",", [])
def test_an_unused_columns_name_changes_nothing(tmp_path_factory, name, place, separator, titles):
    assume(name.replace("\ufeff", "").strip().casefold() not in ("arm", "value"))
    rows = [["arm", "value"], ["a", "1.250"], ["b", "0.5"], ["a", "<2"]]
    for row, cell in zip(rows, [name, "x", "7", ""], strict=True):
        row.insert(place, cell)
    file = write(tmp_path_factory.mktemp("names"), titles + rows, separator)
    table = Table(file, ["arm", "value"])
    names, arms = table.labels("arm")
    assert [names[arm] for arm in arms] == ["a", "b", "a"]
    assert table.readings("value").high.tolist() == [1.25, 0.5, 2]
    assert table.text(place).to_pylist() == ["x", "7", None]
    assert table.grid.header.separator == separator
