import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bmt_gym.cli import app
from bmt_gym.io.workbooks import write_sheet

OPTIONS = ["--value", "value", "--threshold", "0", "--sigma", "1", "--epsilon", "0.05"]
NAMES = ["007", "NA", "SEPT2", "=1+1", "-ctrl", "@x", 'a;b,"c"', "$x^$", "[bold]", "1e3"]


def run(file, *options):
    arguments = ["analyze", str(file), *OPTIONS, *map(str, options)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def plates_to_target(folder, seed, policy, limit=200):
    """Plan, measure and append until all 10 hits are found (a TPR of 0.95), or up to `limit`."""
    rng, file = np.random.default_rng(seed), folder / f"{policy}.csv"
    names = [f"well {number}" for number in range(384)]
    hits = set(rng.choice(names, 10, replace=False))
    file.write_text("arm,value\n" + "".join(f"{name},\n" for name in names))
    for plates in range(limit):
        result = json.loads(run(file, "--next", 96, "--policy", policy, "--json"))
        if hits <= set(result["discoveries"]):
            assert len(result["discoveries"]) <= 12
            return plates
        assert len(set(result["next"])) == 96
        with file.open("a") as rows:
            for name in result["next"]:
                value = 1000 if rng.random() < 0.05 else rng.normal(2 * (name in hits))
                rows.write(f"{name},{value}\n")
    return limit


def test_planned_plates_need_under_half_the_measurements_of_uniform_ones(tmp_path):
    adaptive = sum(plates_to_target(tmp_path, seed, "adaptive") for seed in range(3))
    enough = 2 * adaptive // 3 + 1  # cutting uniform runs short can only flatter them
    uniform = sum(plates_to_target(tmp_path, seed, "uniform", enough) for seed in range(3))
    assert adaptive < uniform / 2


def test_the_report_has_a_line_for_each_arm(tmp_path):
    file = tmp_path / "plate.csv"
    file.write_text("arm,value\n" + "hit,3\n" * 10 + "hit,1000\nmiss,-1\nnew,\n")
    report = run(file)
    lines = {line.split()[0]: line.split()[1:] for line in report.splitlines() if line}
    assert [*lines["hit"][:2], lines["hit"][-1]] == ["11", "3", "discovery"]
    assert lines["miss"][-2:] == ["not", "found"]
    assert lines["new"] == ["0", "1", "no", "data"]
    assert "Rows skipped for an empty cell: 1." in report


def test_names_survive_planning_measuring_and_appending(tmp_path):
    file = tmp_path / "plate.csv"
    pd.DataFrame({"note": "", "Arm": NAMES, "value": ""}).to_csv(file, sep=";", index=False)
    run(file, "--next", 10, "--policy", "uniform", "--out", tmp_path)
    header, *rows = (tmp_path / "next-1.csv").read_text().splitlines()
    assert header == "note;Arm;value"
    assert ";'=1+1;" in rows
    assert "\n'=1+1," in (tmp_path / "analysis.csv").read_text()
    with file.open("a", newline="") as appended:
        appended.writelines(f"{row}0.5\r\n" for row in rows)
    arms = json.loads(run(file, "--json"))["arms"]
    assert {arm["arm"]: arm["count"] for arm in arms} == dict.fromkeys(NAMES, 1)


def test_a_workbook_gets_a_workbook_of_text_as_its_plan(tmp_path):
    write_sheet([["arm", "value"], *([name] for name in NAMES)], tmp_path / "plate.xlsx")
    run(tmp_path / "plate.xlsx", "--next", 10, "--policy", "uniform", "--out", tmp_path)
    arms = json.loads(run(tmp_path / "next-1.xlsx", "--json"))["arms"]
    assert {arm["arm"] for arm in arms} == set(NAMES)


def test_names_reach_the_terminal_as_text_and_missing_letters_get_one_note(tmp_path):
    (file := tmp_path / "plate.csv").write_text("arm,value\n\x1b[2Jc,1\n薬,2\n", encoding="utf-8")
    arguments = [
        "analyze",
        file,
        "--value",
        "value",
        "--control",
        "\x1b[2Jc",
        "--ranks",
        "--out",
        tmp_path,
    ]
    printed = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
    assert "ranking above \\x1b[2Jc" in printed
    assert "\x1b" not in printed
    assert printed.count("fonts lack") == 1


def test_standard_input_is_read():
    arguments = ["analyze", "-", *OPTIONS, "--value", "again", "--exclude", "blank", "--json"]
    result = CliRunner().invoke(app, arguments, input="arm,value,again\na,1,2\nblank,0,0\n")
    assert [(arm["arm"], arm["count"]) for arm in json.loads(result.stdout)["arms"]] == [("a", 2)]


def test_a_byte_order_mark_is_kept_so_that_a_spreadsheet_shows_the_names(tmp_path):
    file = tmp_path / "plate.csv"
    file.write_text("arm,value\n5 µM,\n", encoding="utf-8-sig")
    run(file, "--next", 1, "--out", tmp_path)
    assert (tmp_path / "next-1.csv").read_bytes().startswith("\ufeffarm,value\n5 µM".encode())
    assert (tmp_path / "analysis.csv").read_bytes().startswith("\ufeffarm".encode())


def test_neither_the_data_nor_an_earlier_plan_is_overwritten(tmp_path):
    text = "arm,value\na,1\nb,2\n"
    for name in ("analysis.csv", "next-1.csv"):
        (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match="would overwrite the data"):
        run(tmp_path / "analysis.csv", "--out", tmp_path)
    assert (tmp_path / "analysis.csv").read_text() == text
    (tmp_path / "analysis.csv").unlink()
    assert "next-2.csv" in run(tmp_path / "next-1.csv", "--next", 2, "--out", tmp_path)
    assert (tmp_path / "next-1.csv").read_text() == text
