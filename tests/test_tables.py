import numpy as np
import openpyxl
import pandas as pd
import pytest

from bmt_gym.measurements import Columns, MeasurementFile, Measurements
from bmt_gym.tables import Table

CLEAN = "arm,value\n007,1.5\nNA,-2\nSEPT2,3e2\n007,0.25\nCafé,4\n"
EXPECTED = [("007", 0.25, 1), ("007", 1.5, 1), ("NA", -2, 1), ("SEPT2", 300, 1), ("Café", 4, 1)]
ROWS = [["arm", "value"], ["007", 1.5], ["NA", -2], ["SEPT2", 300.0], ["007", 0.25], ["Café", 4]]


def entries(table):
    names = [table.names[arm] for arm in table.arms]
    return list(zip(names, table.values, table.counts, strict=True))


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        file = tmp_path / "it's [a] plate*.csv"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        columns = {} if "successes" in options else {"value": "value"}
        return MeasurementFile(file=file, **columns, **options).read()

    return read


@pytest.fixture
def read_book(tmp_path):
    def read_book(sheets, **options):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "plate.xlsx")
        return MeasurementFile(file=tmp_path / "plate.xlsx", value="value", **options).read()

    return read_book


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        ("\ufeff" + CLEAN, {}),
        (CLEAN.replace("arm,value", " ARM , Value\u00a0"), {}),
        (CLEAN.replace("\n", "\r\n", 3), {}),
        (CLEAN.replace("NA", "\n  \n,\nNA"), {}),
        (CLEAN.replace("-", "−").replace("é", "e\u0301"), {}),
        ("Plate 7\n\n" + CLEAN, {}),
        ("Plate 7,\r\n\r\n,\r\n" + CLEAN, {"skip_rows": 3}),
    ],
)
def test_files_as_people_save_them(read, text, options):
    table = read(text, **options)
    assert entries(table) == EXPECTED
    assert table.skipped == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), "row 1: '1,5'.*--decimal ,"),
        ("Plate 7,\n" + CLEAN, "unknown column 'arm'.*--skip-rows"),
        (CLEAN + "x,n/a\n", "row 6: 'n/a' in column 'value' is not a number"),
        (CLEAN + "x,NaN\n", "row 6: 'NaN'"),
        (CLEAN + "x,1_0\n", "row 6: '1_0'"),
        (CLEAN + 'x,"1,234.5"\n', "row 6: '1,234.5'"),
        (CLEAN + CLEAN, "row 6: .*repeats the header"),
        (CLEAN + "x,1,5\n", "--skip-rows"),
        (CLEAN + "x\n", "as many cells as the header"),
        (CLEAN + "x,1\n" * 30_000 + "x,1,5\n", "as many cells as the header"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        ("arm,value,Value\na,1,2\n", "2 columns named"),
        ("arm,value\n", "no rows"),
        ("", "no rows"),
    ],
    ids=lambda text: str(text)[-24:],
)
def test_what_cannot_be_read_names_its_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_empty_cells_are_counted_and_still_list_their_arm(read):
    table = read(CLEAN + "new,\n007,\n,5\n")
    assert entries(table) == EXPECTED
    assert (table.names[-1], table.skipped) == ("new", 3)


def test_the_three_shapes_agree(read):
    expected = [("a", 0, 1), ("a", 1, 2), ("b", 0, 1)]
    assert entries(read("arm,value\na,1\nb,0\na,0\na,1\n")) == expected
    assert entries(read("arm,value,n\na,1,2\nb,0,1\nb,1,0\na,0,1\n", count="n")) == expected
    assert entries(read("arm,s,n\na,1,1\nb,0,1\na,1,2\n", successes="s", trials="n")) == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("3,2", "cannot come from"),
        ("1.5,2", "not a count"),
        ("-1,2", "not a count"),
        ("1,1.000", "ambiguous"),
    ],
)
def test_impossible_counts_are_refused(read, row, message):
    with pytest.raises(ValueError, match=f"row 2: .*{message}"):
        read(f"arm,s,n\na,1,1\nb,{row}\n", successes="s", trials="n")


def test_workbooks(read_book):
    assert entries(read_book({"Data": ROWS})) == EXPECTED
    assert entries(read_book({"Data": ROWS}, decimal=",")) == EXPECTED
    assert entries(read_book({"Data": [[], ["Plate 7"], *ROWS]}, skip_rows=2)) == EXPECTED
    assert read_book({"Data": [ROWS[0], [7, 1]]}).names == ["7"]
    with pytest.raises(ValueError, match="row 6: '#DIV/0!'"):
        read_book({"Data": [*ROWS, ["x", "#DIV/0!"]]})


def test_a_workbook_with_several_sheets_needs_one_named(read_book):
    sheets = {"Notes": [["by hand"]], "Data": ROWS}
    with pytest.raises(ValueError, match="'Notes', 'Data': choose one with --sheet"):
        read_book(sheets)
    assert entries(read_book(sheets, sheet="Data")) == EXPECTED


def test_a_dataframe_is_read_exactly():
    def read(frame):
        return Measurements.of(*Columns(value="value").entries(Table(frame)))

    frame = pd.DataFrame([*ROWS[1:], ["NA", np.nan]], columns=["Arm", "value"])
    for variant in (frame, frame.set_index("Arm"), frame.astype({"Arm": "category"})):
        assert (entries(read(variant)), read(variant).skipped) == (EXPECTED, 1)
    values = np.sort(np.random.default_rng(0).standard_cauchy(100))
    assert read(pd.DataFrame({"arm": 3, "value": values})).values.tolist() == values.tolist()
    assert entries(read(pd.DataFrame({"arm": [3], "value": [True]}))) == [("3", 1, 1)]
    with pytest.raises(ValueError, match="row 2: 'lost'"):
        read(pd.DataFrame({"arm": "a", "value": [1.0, "lost"]}))
