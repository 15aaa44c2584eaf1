import datetime
import re
import zipfile

import openpyxl
import pytest

from bmt_gym import Replay, analyze
from tests.io.samples import EXPECTED, ROWS, entries

SHEET, SETTINGS = "xl/worksheets/sheet2.xml", "xl/workbook.xml"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "plate.xlsx"


@pytest.fixture
def read_book(file):
    def read_book(sheets, merged=(), formats=None, states=None, edits=None, **options):
        """`edits` change a part's XML, to be as other programs write it. None removes the part."""
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = (states or {}).get(name, "visible")
            for row in rows:
                sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
        book.save(file)
        with zipfile.ZipFile(file) as archive:
            parts = {name: archive.read(name).decode() for name in archive.namelist()}
        with zipfile.ZipFile(file, "w") as archive:
            for name, text in parts.items():
                if edit := (edits or {}).get(name, str):
                    archive.writestr(name, edit(text))
        return Replay(file=file, **{"value": "value"} | options).measurements

    return read_book


def test_workbooks(read_book):
    assert entries(read_book({"Data": ROWS})) == EXPECTED
    assert entries(read_book({"Data": ROWS}, decimal=",")) == EXPECTED
    assert entries(read_book({"Data": [[], ["Plate 7"], *ROWS[:3], [], *ROWS[3:]]})) == EXPECTED
    assert read_book({"Data": [ROWS[0], [7, 1]]}).names == ["7"]
    assert read_book({"Data": [ROWS[0], [7, 2.315], [7, 875]]}).values.tolist() == [2.315, 875]
    for cell, shown in (("#DIV/0!", "#DIV/0!"), ("=B2*2", "no saved result")):
        with pytest.raises(ValueError, match=f"row 7: .*{re.escape(shown)}"):
            read_book({"Data": [*ROWS, ["x", cell]]})
    with pytest.raises(ValueError, match=r"row 7: .*no saved result"):
        read_book({"Data": [*ROWS, ["=A2", 1]]})


def test_a_workbook_with_several_sheets_needs_one_named(read_book):
    sheets = {"Notes": [["by hand"]], "Data": ROWS}
    with pytest.raises(ValueError, match="'Notes', 'Data': choose one with --sheet"):
        read_book(sheets)
    assert entries(read_book(sheets, sheet="Data")) == EXPECTED


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_if_named_or_alone(read_book, state):
    sheets, states = {"Old": [ROWS[0], ["x", 1]], "Data": ROWS}, {"Old": state}
    assert entries(read_book(sheets, states=states)) == EXPECTED
    assert read_book(sheets, states=states, sheet="Old").names == ["x"]
    assert read_book({"Old": sheets["Old"]}, states=states).names == ["x"]


def test_an_empty_sheet_has_no_rows(read_book):
    for options in ({}, {"sheet": "Data"}):
        with pytest.raises(ValueError, match="no rows"):
            read_book({"Data": []}, **options)


@pytest.mark.parametrize(
    "edits",
    [
        {SHEET: lambda text: text[:-60]},
        {SHEET: lambda text: text.replace("<v>4<", "<v>four<")},
        {SHEET: lambda text: text.replace('t="n"', 't="s"', 2)},
        {SHEET: None},
        {SETTINGS: lambda text: text[:99]},
    ],
)
def test_damage_is_named(read_book, edits):
    with pytest.raises(ValueError, match="it is damaged"):
        read_book({"Data": ROWS}, edits=edits)


@pytest.fixture
def read_formulas(read_book):
    def read_formulas(results, flagged):
        saved = iter(results)
        flag = 'fullCalcOnLoad="1"'
        edits = {
            SHEET: lambda text: re.sub("<v ?/>|<v></v>", lambda _: f"<v>{next(saved)}</v>", text),
            SETTINGS: lambda text: text.replace(flag, flag * flagged),
        }
        rows = [ROWS[0], ["a", 9], *[["a", "=C1"] for _ in results]]
        return read_book({"Data": rows}, edits=edits).values.tolist()

    return read_formulas


@pytest.mark.parametrize(
    ("results", "flagged"),
    [([0, 0], True), ([0], True), ([0, 2], True), ([0, 0], False)],
    ids=["XlsxWriter", "one formula", "some results given", "saved again by LibreOffice"],
)
def test_zeros_that_stand_in_for_results_are_refused(read_formulas, results, flagged):
    with pytest.raises(ValueError, match=r"row 3: .*no saved result.*recalculate"):
        read_formulas(results, flagged)


@pytest.mark.parametrize(("results", "flagged"), [([0, 2], False), ([0], False), ([1, 2], True)])
def test_calculated_formulas_are_read(read_formulas, results, flagged):
    assert read_formulas(results, flagged) == [*results, 9]


def test_an_uncalculated_formula_matters_only_in_a_column_in_use(read_book):
    sheets = {"Data": [["arm", "value", "family"], ["a", 1, "=A2"]]}
    assert read_book(sheets).names == ["a"]
    with pytest.raises(ValueError, match="'family' has no saved result"):
        read_book(sheets, groups="family")


def test_percentages_are_read_as_they_are_from_csv(read_book, file):
    sheets, formats = {"Data": [ROWS[0], ["a", 0.07], ["a", 0.12345]]}, {"B2": "0%", "B3": "0.0 %"}
    for options in ({}, {"decimal": ","}):
        table = read_book(sheets, formats=formats, **options)
        assert (table.values.tolist(), table.are_shares) == ([0.07, 0.12345], True)
    with pytest.raises(ValueError, match=r"for 30%, write 0\.3"):
        analyze(file, value="value", threshold=30, sigma=10, epsilon=0, direction="below")
    with pytest.raises(ValueError, match=r"row 3: .*has no %"):
        read_book(sheets, formats={"B2": "0%"})
    assert not read_book(sheets, formats={"B2": '0"%"', "B3": r"0\%"}).are_shares


def test_truth_values_are_shares(read_book):
    table = read_book({"Data": [ROWS[0], ["a", True], ["a", False]]})
    assert (table.values.tolist(), table.are_shares) == ([0, 1], True)


@pytest.mark.parametrize(
    "cell", [datetime.date(2026, 5, 1), datetime.time(0, 1, 30), datetime.timedelta(hours=30)]
)
def test_dates_and_times_are_not_numbers(read_book, cell):
    with pytest.raises(ValueError, match=r"row 7: .*is not a number"):
        read_book({"Data": [*ROWS, ["x", cell]]})


def test_a_merged_name_covers_its_rows(read_book):
    rows = [["Plate 7"], ROWS[0], [7, 1], [None, 2], ["b", 3], [None, 4], [7, 5]]
    table = read_book({"Data": rows}, merged=["A1:B1", "A3:A4", "A5:A6"])
    assert entries(table) == [("7", 1, 1), ("7", 2, 1), ("7", 5, 1), ("b", 3, 1), ("b", 4, 1)]


def test_cells_merged_only_to_be_larger_count_once(read_book):
    rows = [ROWS[0], [], ["a", 1], [], ["b", 2]]
    table = read_book({"Data": rows}, merged=["A1:A2", "B1:C2", "A3:A4", "B3:C4", "B5:C5"])
    assert (entries(table), table.skipped) == ([("a", 1, 1), ("b", 2, 1)], 0)


@pytest.mark.parametrize(
    ("merged", "message"),
    [("B2:B3", "row 3: '1' in column 'x' is merged"), ("B2:C2", "row 2: '1' in column 'y'")],
)
def test_a_merged_value_is_refused(read_book, merged, message):
    rows = [["arm", "x", "y"], ["a", 1, 2], ["a", 3, 4]]
    with pytest.raises(ValueError, match=message):
        read_book({"Data": rows}, merged=[merged], value=["x", "y"])


def test_a_name_merged_over_replicates_loses_none(read_book):
    sheets = {"Data": [ROWS[0], ["a", 1, 2]]}
    with pytest.raises(ValueError, match="'value-column-2', 'value-column-3'"):
        read_book(sheets, merged=["B1:C1"])
