"""Files as people save them give the clean file's result, and wrong files a line that names the place."""

import gzip

import numpy as np
import pandas as pd
import pytest

from byre.errors import ByreError
from byre.tables import Column, Format, read_header, read_table, reader

COLUMNS = [
    Column("farm", "text"),
    Column("cow", "text"),
    Column("time", "time"),
    Column("body_temp", "number"),
]
HEADER = "farm,cow,time,body_temp\n"
ROWS = [
    "Søren,1217,2024-05-13 14:44,38.5\n",
    "Müller,007,2024-05-14 00:00,\n",
    "Müller,8,2024-06-01 02:05,39\n",
]
CLEAN = HEADER + "".join(ROWS)
EXPECTED = pd.DataFrame(
    {
        "farm": ["Søren", "Müller", "Müller"],
        "cow": ["1217", "007", "8"],
        "time": np.array(["2024-05-13T14:44", "2024-05-14", "2024-06-01T02:05"], "datetime64[ms]"),
        "body_temp": [38.5, np.nan, 39],
    }
)
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "latin-1": CLEAN.encode("latin-1"),
    "utf-16": CLEAN.encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "titles": "Herd export\nFarm,Søren\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": HEADER + "\n" + ",,,\n  \n".join(ROWS) + "\n\n",
    "blank columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "rows end in a delimiter": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "header spelling": " FARM ,Cow,Time,Body Temp [°C]\n" + "".join(ROWS),
    "units row": HEADER + ",,UTC,°C\n" + "".join(ROWS),
    "dashes for missing": CLEAN.replace(",\n", ", -- \n"),
    "NA for missing": CLEAN.replace(",\n", ",NA\n"),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "tags through a spreadsheet": CLEAN.replace("1217", "1217.0").replace("007", '="007"'),
    "separate accent": CLEAN.replace("ü", "u\u0308", 1),
    "joined exports": HEADER + HEADER.join(ROWS),
    "totals": CLEAN + "Total,,,77.5\n",
    "closing note": CLEAN + "\nExported by the parlour\n",
    "date and time apart": "farm,cow,Date,Time,body_temp\n" + "".join(ROWS).replace(" ", ","),
    "midnight on the date": "farm,cow,Datum,Zeit,body_temp\n" + "".join(ROWS).replace(" ", " 00:00:00,"),
}


@pytest.mark.parametrize("name", SAVED)
def test_gives_the_clean_result(save, name):
    pd.testing.assert_frame_equal(read_table(save(SAVED[name]), COLUMNS).frame, EXPECTED)


@pytest.mark.parametrize("name", SAVED)
def test_finds_the_header_unaided(save, name):
    assert [cell.lower() for cell in read_header(save(SAVED[name]))[:2]] == ["farm", "cow"]


WRONG = [
    (CLEAN.replace("body_temp", "bodytmp"), "line 1: no column 'body_temp'; did you mean 'bodytmp'"),
    ("".join(ROWS), "the file has no header; .*table.header="),
    ("Title\n\n" + CLEAN.replace("39", "hot"), "line 6, column 'body_temp': 'hot' is not a number"),
    (CLEAN.replace("39", "inf"), "line 4, column 'body_temp': 'inf'"),
    (CLEAN.replace("38.5", "38,5"), "line 2: the row has 5 cells but the header has 4"),
    (CLEAN.replace("\n", ",\n").replace("38.5", "38,5"), "line 2: the row has 6 cells"),
    (HEADER + "".join(ROWS).replace("\n", ",1\n"), "line 2: the row has 5 cells"),
    (CLEAN[:-10], "line 4: the row has 3 cells"),
    (CLEAN + "Müll", "line 5: the row has 1 cell "),
    (CLEAN.replace("007", '"007'), "line 3: a quotation mark is never closed"),
    (CLEAN.replace("cow", "Cow,COW"), "columns 2 and 3 could both be 'cow'"),
    (HEADER, "no rows below its header"),
    ("", "is empty"),
    ("\n \n", "is empty"),
    (bytes(range(256)) * 4, "not text"),
    (gzip.compress(CLEAN.encode())[:-12], "cut short"),
    (b"PK\x03\x04 and no more", "damaged"),
]


@pytest.mark.parametrize(("content", "message"), WRONG, ids=[message for _, message in WRONG])
def test_a_wrong_file_gets_one_line(save, content, message):
    path = save(content)
    with pytest.raises(ByreError, match=message) as caught:
        read_table(path, COLUMNS)
    assert str(caught.value).startswith(str(path))
    assert "\n" not in str(caught.value)


def test_a_folder_and_an_absent_file_are_named(tmp_path):
    with pytest.raises(ByreError, match="is a folder"):
        read_table(tmp_path, COLUMNS)
    with pytest.raises(ByreError, match="does not exist"):
        read_header(tmp_path / "absent.csv")


def test_limits_hold_also_inside_gzip(save, monkeypatch):
    monkeypatch.setattr(reader, "MAX_ROWS", 2)
    with pytest.raises(ByreError, match="more than 2 rows"):
        read_table(save(CLEAN), COLUMNS)
    monkeypatch.setattr(reader, "MAX_BYTES", 1000)
    with pytest.raises(ByreError, match="the limit"):
        read_table(save(gzip.compress(CLEAN.encode() * 100)), COLUMNS)


def test_places_count_every_line_of_the_file(save):
    path = save('Title\n\nNote,When\n"two\nlines", 13/05/2024\n\nthird,14/05/2024\n')
    table = read_table(path, [Column("note", "text"), Column("time", "time", aliases=("when",))])
    assert table.frame["note"].tolist() == ["two\nlines", "third"]
    assert table.where(1, "time") == f"{path}, line 7, column 'When'"
    assert table.raw("time").tolist() == ["13/05/2024", "14/05/2024"]


def test_an_absent_optional_column_is_left_out(save):
    columns = [Column("milk_ph", "number", required=False), Column("calved", "time", required=False)]
    assert read_table(save(SAVED["date and time apart"]), columns).frame.shape == (3, 0)


def test_a_last_row_that_only_looks_like_a_summary_stays(save):
    table = read_table(save("hygiene,n\nAverage,1\nGood,2\nAverage,3\n"), [Column("n", "number")])
    assert table.frame["n"].tolist() == [1, 2, 3]


def test_wavelengths_match_by_value(save):
    path = save("id;960;96,0;9600\na;1,5;2,5;3,5\n")
    assert read_header(path) == ["id", "960", "96,0", "9600"]
    frame = read_table(path, [Column(name, "number") for name in ("96.0", "960.0")]).frame
    assert frame.to_numpy().tolist() == [[2.5, 1.5]]


SHEET = [
    [],
    [None, "Herd export"],
    [None, "Farm", "Cow", "Date", "Time", "Body temp"],
    [None, "Søren", 1217, ("date", 45425), ("clock", (14 * 60 + 44) / 1440), 38.5],
    [],
    [None, "Müller", "007", ("date", 45426), ("clock", 0.0), "--"],
    [None, "Müller", 8, ("date", 45444), ("clock", 125 / 1440), "39,0"],
]


def test_a_workbook_is_read_from_the_sheet_with_the_columns(workbook):
    table = read_table(workbook(Notes=[["Read me"], ["first"]], Cows=SHEET), COLUMNS)
    pd.testing.assert_frame_equal(table.frame, EXPECTED)
    assert table.where(1, "cow").endswith("sheet 'Cows', line 6, column 'Cow'")


def test_two_fitting_sheets_need_a_choice(workbook):
    path = workbook(May=SHEET[:4], June=SHEET)
    with pytest.raises(ByreError, match=r"'May', 'June'.*table\.sheet=NAME"):
        read_table(path, COLUMNS)
    with pytest.raises(ByreError, match="no sheet 'July'"):
        read_table(path, COLUMNS, Format(sheet="July"))
    assert len(read_table(path, COLUMNS, Format(sheet="may")).frame) == 1


def test_a_workbook_number_is_not_reread_by_the_typed_ones_beside_it(workbook):
    path = workbook(Sheet=[["x"], [1.234], ["2,5"]])
    assert read_table(path, [Column("x", "number")], Format(decimal=",")).frame["x"].tolist() == [1.234, 2.5]


def test_typed_thousands_in_a_workbook_follow_its_typed_decimal_commas(workbook):
    path = workbook(Notes=[["Read me"], ["first"]], Sheet=[["x", "y"], ["1.200", "38,5"], [1.234, "39"]])
    assert read_header(path) == ["x", "y"]
    assert read_table(path, [Column("x", "number")]).frame["x"].tolist() == [1200, 1.234]
