import bz2
import gzip
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmt_gym import Replay, analyze
from bmt_gym.io.sources import TableFile
from bmt_gym.io.tables import Table
from tests.io.samples import EXPECTED, ROWS, entries

CLEAN = "arm,value\n007,1.5\nNA,-2\nSEPT2,3e2\n007,0.25\nCafé,4\n"
JSON_LINES = "".join(json.dumps({"arm": arm, "value": value}) + "\n" for arm, value in ROWS[1:])
LOOSE = {"threshold": 0, "sigma": 1e7, "epsilon": 0}


def means(data, **options):
    """Each arm's count and mean, as `analyze` read them."""
    result = analyze(data, **{"value": "value", **LOOSE, **options})
    found = zip(result.counts, result.estimates, strict=True)
    return {
        name: (count, pytest.approx(mean, abs=1e-6, nan_ok=True))
        for name, (count, mean) in zip(result.names, found, strict=True)
    }


@pytest.fixture
def read(tmp_path):
    def read(text, name="it's [a] plate*.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        columns = {} if "successes" in options else {"value": "value"}
        return Replay(file=tmp_path / name, **columns | options).measurements

    return read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (CLEAN.replace(",", ";").replace(".", ","), {}),
        ("sep=;\n" + CLEAN.replace(",", ";"), {}),
        ("\ufeff" + CLEAN.replace("007,0.25", '\ufeff"007",0.25'), {}),
        (CLEAN.replace("arm,value", " ARM , Value\u00a0"), {}),
        (CLEAN.replace("\n", "\r\n", 3), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace("NA", "\n  \n,\n,,,\nNA"), {}),
        (CLEAN.replace("-", "−").replace("é", "e\u0301"), {}),
        ("Plate 7\n\n" + CLEAN, {}),
        ('"Plate" 7, 12" dishes; by arm\nExported,2026-01-01\n' + CLEAN, {}),
        ("Plate 7,\r\n\r\n,\r\n" + CLEAN, {}),
        ("Wavelength,450\n" + CLEAN, {"skip_rows": 1}),
        (CLEAN.replace("\n", ',"two\nlines, quoted"\n'), {}),
        (CLEAN.replace("\n", ',"counted\r\n1, 2, 3\r\nand said ""stop"""\n'), {}),
        (gzip.compress(CLEAN.encode(), mtime=0), {"name": "plate.csv.gz"}),
        (gzip.compress(CLEAN.encode(), mtime=0), {"name": "PLATE.CSV.GZ"}),
        (bz2.compress(CLEAN.encode()), {"name": "plate.csv.Bz2"}),
        (JSON_LINES, {"name": "plate.jsonl"}),
        (
            JSON_LINES.replace("-2", '"-2", "tags": [1]').replace("\n", "\r\n\n"),
            {"name": "p.ndjson"},
        ),
        (gzip.compress(JSON_LINES.encode(), mtime=0), {"name": "PLATE.JSONL.GZ"}),
    ],
    ids=lambda text: ascii(text)[:30],
)
def test_files_as_people_save_them(read, text, options):
    table = read(text, **options)
    assert entries(table) == EXPECTED
    assert table.skipped == 0


@pytest.mark.parametrize("name", ["sp|P1|A_HUMAN", "2,4,6-TNT", "a;b;c"])
def test_the_header_alone_decides_the_separator(read, name):
    assert entries(read(f"arm\tvalue\n{name}\t1\n{name}\t2\n")) == [(name, 1, 1), (name, 2, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "x,lost\n", "line 7: 'lost' in column 'value' is not a number"),
        ("Title\n\n" + CLEAN + "\n \n,,\nx,5 mg\n", "line 12: '5 mg'"),
        (CLEAN + "x,1_0\n", "line 7: '1_0'"),
        (CLEAN + 'x,"1,5"\n', "line 7: '1,5'"),
        (CLEAN + "x,45%\n", "line 2: '1.5'.* has no %"),
        (CLEAN + "x,<0.5\n", "line 7: '<0.5'.*no mean to simulate"),
        (CLEAN + CLEAN, "line 7: .*repeats the header"),
        (CLEAN + "arm,value,note\nx,1,\n" * 9, "line 7, 'arm,value,note', has 3"),
        (CLEAN.replace("value", "reading") + CLEAN, "header is line 7, but line 2 looks like data"),
        (CLEAN[10:] + CLEAN, "header is line 6, but line 1 looks like data"),
        (CLEAN + "x,1,\n", "line 7, 'x,1,', has 3 cell.*stray"),
        (CLEAN + "x\n", "line 7, 'x', has 1 cell.*missing"),
        (CLEAN[:-1] + "x,2\n", "line 6.*no line break"),
        (CLEAN + "x,1\n" * 30_000 + "x,1,5\n", "line 30007"),
        ('arm,value,note\na,1,"\nb,2,\nc,3,"\nd,4,\n', "quote on line 2 is not closed"),
        ('arm,value,note\na,1,\nb,2,"dry\nc,failed,\n', "quote on line 3 is not closed"),
        ('value,arm\nno,"a\nyes,b', "quote on line 2 is not closed"),
        ('arm,value,"note\na,1,\nb,2,"wet"\nc,3,\n', "quote on line 1 is not closed"),
        ('arm,note,value\na,"dry,1\nb,,2\n', "quote on line 2 is not closed"),
        ('arm,note,value\na,"dry,1\nb,, 2\nc,5",3\n', "quote on line 2 is not closed"),
        ('arm,value,note\na,1,"dry\n' + "b,2,\n" * 2_000_000, "quote on line 2 is not closed"),
        ('arm,value,"my\nnote"\n \na,1,"x\r\ny"\n\nb,lost,"\n"\n', "line 7: 'lost'"),
        ('arm,value,note\na,1,"x\ny"\nb,2\n', "line 4, 'b,2', has 2"),
        (CLEAN + "x,1e400\n", "line 7: '1e400' .* too large"),
        (CLEAN + "x,NA\nx,-2E+999\n", "line 8: '-2E.999' .* too large"),
        (CLEAN.encode("cp1252"), "line 6 is not UTF-8"),
        (b"arm,value\n" + b"x,1\n" * 30_000 + b"\xe9,1,2\n", "line 30002 is not UTF-8"),
        ((CLEAN[:-7] + "x,1\n" * 30_000 + "é,1\n").encode("cp1252"), "not UTF-8"),
        (CLEAN.replace("value", "valeu"), "unknown column 'value'; did you mean 'valeu'"),
        (CLEAN + "Mean,60.75\n", "line 7: 'Mean' looks like a row of totals"),
        ("arm,value,Value\na,1,2\n", "2 columns named"),
        ("arm,value\n", "no rows"),
        ("", "no rows"),
    ],
    ids=lambda text: ascii(text[-24:]),
)
def test_what_cannot_be_read_names_its_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JSON_LINES + '\n{"arm": "x", "value": "lost"}', "line 7: 'lost'"),
        (JSON_LINES + '{"arm": "x", "value": 1e400}', "line 6: .* too large"),
        (JSON_LINES + '{"arm": "x", "val', "line 6, .* not a whole JSON object"),
        ('[{"arm": "x", "value": 1}]', "line 1, .* not a whole JSON object"),
        ("\n", "no rows"),
    ],
    ids=range(5),
)
def test_bad_json_lines_name_their_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, name="plate.jsonl")


def test_a_column_named_by_a_number_may_hold_that_number(read):
    assert entries(read("arm,0.5\na,0.5\n", value="0.5")) == [("a", 0.5, 1)]
    with pytest.raises(ValueError, match="line 3: it repeats the header"):
        read("arm,1,2\na,5,6\narm,1,2\nb,7,8\n", value=["1", "2"])


def test_a_failed_lookup_is_no_name():
    frame = pd.DataFrame({"arm": "a", "plate": ["p1", "#N/A", "#REF!"], "value": [1, None, 2]})
    table = Table(frame, ["arm", "value"])
    assert len(table.labels("plate")[0]) == 3
    with pytest.raises(ValueError, match=r"row 3: '#REF!' .* needs a name"):
        table.labels("plate", needed=~table.is_empty("value"))


def column(*cells, separator="\t"):
    return f"arm{separator}value\n" + "".join(f"a{separator}{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["2,310", "875"], {"thousands": ","}, [875, 2310]),
        (["2,310", "875"], {"decimal": ","}, [2.31, 875]),
        (["2.310", "875"], {"thousands": "."}, [875, 2310]),
        (["2.310", "875"], {"decimal": "."}, [2.31, 875]),
        (["2,310", "1,500.25", "3.5"], {}, [3.5, 1500.25, 2310]),
        (["2.310", "1.500,25", "3,5"], {}, [3.5, 1500.25, 2310]),
        (["2,310", "0,5"], {}, [0.5, 2.31]),
        (["2.310", "0.5", "875"], {}, [0.5, 2.31, 875]),
        (["2.310", "7.125", "3"], {}, [2.31, 3, 7.125]),
        (["2 310", "1'200", "+4"], {}, [4, 1200, 2310]),
        (["45%", "7.5 %", "0"], {}, [0, 0.075, 0.45]),
        (["TRUE", "false"], {}, [0, 1]),
        (["1", "NA", "NaN", "#N/A", "n/a", "NULL"], {}, [1]),
    ],
)
def test_numbers_as_people_write_them(read, cells, options, expected):
    assert read(column(*cells), **options).values.tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        column("2,310", "875"),
        column("2,310"),
        column("2.310", "875"),
        column("2.310", "4.125", separator=";"),
        column("2,310", "1.5", "2.5"),
        column("2.310", "1,5", "2,5"),
    ],
)
def test_an_ambiguous_column_gives_both_readings(read, text):
    with pytest.raises(ValueError, match=r"line 2.*--thousands . if it is 2310.*if it is 2\.31"):
        read(text)


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=8), st.sampled_from(".,"))
def test_any_numbers_come_back_exactly(tmp_path_factory, values, decimal):
    file = tmp_path_factory.mktemp("numbers") / "plate.tsv"
    file.write_text(column(*(repr(value).replace(".", decimal) for value in values)))
    read = Replay(file=file, value="value", decimal=decimal).measurements
    assert read.values.tolist() == sorted(set(values))


def test_empty_cells_are_counted_and_still_list_their_arm():
    frame = pd.read_csv(io.StringIO(CLEAN + "new,\n007,\n,5\n"), dtype=str, keep_default_na=False)
    result = analyze(frame, value="value", **LOOSE)
    assert dict(zip(result.names, result.counts, strict=True))["new"] == 0
    assert (result.counts.sum(), result.skipped) == (5, 3)


def test_the_shapes_agree(read):
    expected = [("a", 0, 1), ("a", 1, 2), ("b", 0, 1)]
    assert entries(read("arm,value\na,1\nb,0\na,0\na,1\n")) == expected
    assert entries(read("arm,x,y\na,1,0\nb,,0\na,1,NA\n", value=["x", "y"])) == expected
    assert entries(read("arm,value,n\na,1,2\nb,0,1\nb,1,0\na,0,1\n", count="n")) == expected
    assert entries(read("arm,s,n\na,1,1\nb,0,1\na,1,2\n", successes="s", trials="n")) == expected
    assert entries(read('arm,s,n\na,0,"2,310"\n', successes="s", trials="n")) == [("a", 0, 2310)]
    assert read("arm;s;n\na;0;12.000\na;0;9\n", successes="s", trials="n").counts == [12_009]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,3,2", "cannot come from"),
        ("b,1.5,2", "not a count"),
        ("b,-1,2", "not a count"),
        ("b,<5,20", "not a count"),
        ("b,1,1.000", "ambiguous"),
        ("Gesamt,60,300", "row of totals"),
    ],
)
def test_impossible_counts_are_refused(read, row, message):
    with pytest.raises(ValueError, match=f"line 5: .*{message}"):
        read(f"arm,s,n\na,10,100\nc,20,100\nd,30,100\n{row}\n", successes="s", trials="n")


def test_a_blank_that_may_mean_no_successes_is_not_skipped():
    table = pd.DataFrame({"arm": "a", "s": [3, None, 4], "n": 5})
    with pytest.raises(ValueError, match=r"row 2: .*write 0"):
        analyze(table, successes="s", trials="n", threshold=0.5, epsilon=0)


def test_a_dataframe_is_read_exactly(tmp_path):
    frame = pd.DataFrame([*ROWS[1:], ["NA", np.nan]], columns=["Arm", "value"])
    frame.to_parquet(tmp_path / "plate.parquet")
    unused = {"bin": pd.cut(frame["value"], 2), "month": pd.Period("2026-01"), "any": [[1]] * 6}
    for variant in (
        frame,
        frame.set_index("Arm"),
        frame.astype({"Arm": "category", "value": "Float64"}),
        frame.astype(object).assign(**unused),
        tmp_path / "plate.parquet",
    ):
        assert means(variant) == {
            "007": (2, 0.875),
            "Café": (1, 4),
            "NA": (1, -2),
            "SEPT2": (1, 300),
        }
    with pytest.raises(ValueError, match="row 2: 'lost'"):
        means(pd.DataFrame({"arm": "a", "value": [1.0, "lost"]}))


def test_a_column_of_objects_is_not_judged_by_most_of_its_cells():
    values = pd.Series([0] * 4998 + [0.25, True], dtype=object)
    assert means(pd.DataFrame({"arm": "a", "value": values})) == {"a": (5000, 1.25 / 5000)}
    arms = pd.Series([2] * 4000 + [0.25, 0.125, "002"], dtype=object)
    found = means(pd.DataFrame({"arm": arms, "value": 1}), distinct_names=True)
    assert set(found) == {"2", "0.25", "0.125", "002"}
    assert means(pd.DataFrame({0: ["a"], 1: [2.0]}), arm=0, value=1) == {"a": (1, 2)}


UNUSED = {
    "binary": pa.array([b"\xff\x00", None]),
    "coded binary": pa.array([b"\xff", None]).dictionary_encode(),
    "dictionary": pa.array(["x", None]).dictionary_encode(),
    "list": pa.array([[1, 2], None]),
    "struct": pa.array([{"a": b"\xff"}, None]),
    "map": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())),
    "decimal": pa.array([1, None], pa.decimal128(9, 2)),
    "timestamp": pa.array([1, None], pa.timestamp("ns", "UTC")),
    "duration": pa.array([1, None], pa.duration("s")),
}


@pytest.mark.parametrize("kind", UNUSED)
def test_any_unused_column_has_text(tmp_path, kind):
    cells = pa.table({"arm": ["a", "b"], "value": [1.0, 2.0], "other": UNUSED[kind]})
    frames = cells.to_pandas(), cells.to_pandas(types_mapper=pd.ArrowDtype)
    files = tmp_path / "by-arrow.parquet", tmp_path / "by-pandas.parquet"
    pq.write_table(cells, files[0])
    frames[1].to_parquet(files[1])
    for source in (*frames, *(TableFile(file=file) for file in files)):
        table = Table(source, ["arm", "value"])
        assert table.text(2).is_null().to_pylist() == [False, True]
        assert table.readings("value").low.tolist() == [1, 2]


def test_parquet_keeps_names_and_an_index(tmp_path):
    frame = pd.DataFrame({"value": [1, 2], "plate": pd.array([2**60 + 1, None], "Int64")})
    frame.rename_axis("arm").to_parquet(tmp_path / "plate.parquet")
    table = Table(TableFile(file=tmp_path / "plate.parquet"), ["arm", "value"])
    assert (table.labels("arm")[0], table.labels("plate")[0]) == (["0", "1"], [str(2**60 + 1)])


@pytest.mark.parametrize(("cells", "message"), [([1, 10**400], "too large"), (["45%", 50], "no %")])
def test_cells_that_hold_numbers_are_checked_as_text_is(cells, message):
    with pytest.raises(ValueError, match=f"row 2: .*{message}"):
        means(pd.DataFrame({"arm": "a", "value": pd.Series(cells, dtype=object)}))
