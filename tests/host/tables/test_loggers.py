"""What loggers, herd programs and spreadsheets do to a table, and the settings that answer it."""

import datetime
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from byre.errors import ByreError
from byre.tables import Column, Format, read_header, read_table

COW, TIME, TEMP = Column("cow", "name"), Column("time", "time"), Column("temp", "number", unit="C")
ROWS = "7,2026-03-14 06:00,38.5\n7,2026-03-15 06:00,39\n"
CLEAN = [["7", pd.Timestamp("2026-03-14 06:00"), 38.5], ["7", pd.Timestamp("2026-03-15 06:00"), 39]]
HEADER = "cow,time,temp\n"
PAGE = "".join(f"<tr><td>{line.replace(',', '<td>')}" for line in (HEADER + ROWS).splitlines())
EXCEL_XML = "".join(
    f"<Row>{''.join(f'<Cell><Data>{cell}</Data></Cell>' for cell in line.split(','))}</Row>"
    for line in (HEADER + ROWS).splitlines()
)
SAVED = {
    "campbell": '"TOA5","Barn","CR300"\n' + HEADER + '"","TS","Deg C"\n"","","Avg"\n' + ROWS,
    "a row of other names": HEADER + "Kuh,Zeit,Wert\n" + ROWS,
    "a rule under the header": HEADER + "---,------,----\n" + ROWS,
    "a title as full as the header": "Serial,1001,Barn\n" + HEADER + ROWS,
    "a herd program's footer": HEADER + ROWS + "=====,====,====\nTotal,,77.5\nPercent,,***%\n",
    "a closing count": HEADER + ROWS + "Total: 2\n",
    "a closing note": HEADER + ROWS + "End of report\n",
    "fahrenheit in the header": "cow,time,temp (°F)\n" + ROWS.replace("38.5", "101.3").replace("39", "102.2"),
    "a hobo's header": 'cow,"Time, GMT-05:00","Temp, °C (LGR S/N: 1, SEN S/N: 1)"\n'
    + ROWS.replace("06:", "01:"),
    "fahrenheit in a row of units": HEADER + ",,°F\n" + ROWS.replace("38.5", "101.3").replace("39", "102.2"),
    "units in cells": HEADER + ROWS.replace("38.5", "38.5 °C").replace("39", "102.2°F"),
    "a zone's name in the header": "cow,time (Europe/Berlin),temp\n" + ROWS.replace("06:", "07:"),
    "a zone in a title": "Time Zone:,W. Europe Standard Time\n" + HEADER + ROWS.replace("06:", "07:"),
    "a dummy date": "cow,date,time,temp\n" + ROWS.replace(" ", ",1899-12-30 "),
    "a german dummy date": "cow,Termin,Zeit,temp\n" + ROWS.replace(" ", ",30.12.1899 "),
    "the export's date in the clock": "cow,date,time,temp\n" + ROWS.replace(" ", ",2027-01-02 "),
    "a clock of digits": "cow,date,time,temp\n" + ROWS.replace(" 06:00", ",0600"),
    "an hour": "cow,date,hour,temp\n" + ROWS.replace(" 06:00", ",6"),
    "a spreadsheet's numbers": "cow,date,time,temp\n7,46095,0.25,38.5\n7,46096,0.25,39\n",
    "names between a title and units": "Logger,A,B\n" + HEADER + "-,yyyy-mm-dd,degC\n" + ROWS,
    "a closing label": HEADER + ROWS + "\nNumber of records:,2,\n",
    "nuls between rows": HEADER + ROWS.replace("\n", "\n\0\0\0\0"),
    "nuls after half a row": HEADER + ROWS.replace("\n", "\n7,2026-03-14 07:00,3\0\0\0\0", 1),
    "nuls after a last half row": HEADER + ROWS + "7,2026-03-16 06:00,3\0\0\0\0",
    "cells padded with nuls": HEADER + ROWS.replace("7,", "7\0\0,"),
    "ditto marks": "cow,time,temp,remark\n" + ROWS.replace("\n", ',"\n'),
    "a web page": f"<html><body><table><tr><td colspan=3>Export{PAGE}</table>",
    "excel's xml": f'<?xml version="1.0"?><Workbook><Table>{EXCEL_XML}</Table></Workbook>',
}
SET = {
    "year first": (HEADER + ROWS.replace("2026-03-", "26/03/"), {"date_order": "ymd"}, "year first or last"),
    "year first, under a task's day_first": (
        HEADER + ROWS.replace("2026-03-", "26/03/"),
        {"day_first": True, "date_order": "ymd"},
        "table.date_order=ymd",
    ),
    "half-swapped dates": (
        HEADER
        + "7,2026-01-03 06:00,1\n"
        + ROWS.replace("2026-03-14", "14/03/2026").replace("2026-03-15", "15/03/2026"),
        {"swapped_dates": True},
        "swapped its day and month.*table.swapped_dates=true",
    ),
    "no header": (ROWS, {"header": ["cow", "time", "temp"]}, "no header.*table.header="),
    "other headers": ("Kuh,time,temp\n" + ROWS, {"columns": {"cow": "Kuh"}}, "table.columns.cow=HEADER"),
    "an unknown unit": ("cow,time,temp (raw)\n" + ROWS, {"units": {"temp": "C"}}, "table.units.temp=C"),
    "a doubtful zone": (
        "cow,time (CST),temp\n" + ROWS,
        {"timezone": "UTC"},
        "several zones.*table.timezone=",
    ),
    "a word": (HEADER + "7,2026-03-13 06:00,Err\n" + ROWS, {"missing": ["Err"]}, r'table.missing=\["Err"\]'),
    "utf-16 with no mark": (
        (HEADER + ROWS).encode("utf-16-le"),
        {"encoding": "utf-16-le"},
        "table.encoding=",
    ),
    "a code page": (("Ťava\n" + HEADER + ROWS).encode("cp1250"), {"encoding": "cp1250"}, "table.encoding="),
}


def rows_of(path, wanted=(COW, TIME, TEMP), **settings):
    return read_table(path, wanted, Format(**settings)).frame.to_numpy().tolist()


@pytest.mark.parametrize("name", SAVED)
def test_gives_the_clean_rows(save, name):
    assert rows_of(save(SAVED[name])) == CLEAN
    assert read_header(save(SAVED[name]))[0] == "cow"


@pytest.mark.parametrize("name", SET)
def test_the_message_names_the_setting_that_answers_it(save, name):
    content, settings, message = SET[name]
    with pytest.raises(ByreError, match=message):
        rows_of(save(content), day_first=settings.get("day_first"))
    assert rows_of(save(content), **settings)[-2:] == CLEAN


def test_advice_can_name_a_farms_own_file(save):
    with pytest.raises(ByreError, match=r"day_first = true or day_first = false in source\.toml$"):
        rows_of(save(HEADER + "7,02/03/2026,38\n"), settings_file="source.toml")


def test_stray_quotation_marks_do_not_swallow_rows(save):
    path = save('cow,time,temp,remark\n7,2026-03-13,38,"lame\n' + ROWS.replace("\n", ",\n")[:-1] + 'leg"\n')
    with pytest.raises(ByreError, match="line 2: a quotation mark is never closed"):
        rows_of(path)
    assert rows_of(path, skip_bad=True) == CLEAN


@pytest.mark.parametrize(
    ("header", "cell", "unit", "expected"),
    [
        ("x (gal)", "10", "L a day", 37.854),
        ("x (million/mL)", "0.45", "thousand a mL", 450),
        ("x [cells/ml]", "450000", "thousand a mL", 450),
        ("x (x1000)", "450", "thousand a mL", 450),
        ("x (lbs)", "50", "kg dry matter a day", 22.680),
        ("x (µS/cm)", "5500", "mS/cm", 5.5),
        ("x (h)", "8.5", "min a day", 510),
        ("x (h)", "8:30", "min a day", 510),
        ("x", "8:30:00", "min a day", 510),
        ("x", "8h 30min", "h", 8.5),
        ("x (cells/mL x1000)", "450", "thousand a mL", 450),
        ("x (m/s²)", "9.80665", "g", 1),
        ("x (kg)", "10.3", "L a day", 10),
        ("x", "72%", "%", 72),
        ("x", "72 %", "", 72),
        ("x", "k.A.", "", np.nan),
        ("x", "#DIV/0!", "", np.nan),
        ("x", "None", "", np.nan),
    ],
)
def test_numbers_come_in_the_unit_asked_for(save, header, cell, unit, expected):
    column = Column("x", "number", unit=unit, kg_per_litre=1.03)
    np.testing.assert_allclose(rows_of(save(f"cow,{header}\n7,{cell}\n"), [column]), [[expected]], atol=1e-3)


@pytest.mark.parametrize("cell", ["5 kg", "5 cows", "8:30"])
def test_a_cell_in_no_fitting_unit_is_refused(save, cell):
    with pytest.raises(ByreError, match=f"line 2, column 'temp': '{cell}'"):
        rows_of(save(f"cow,temp\n7,{cell}\n"), [TEMP])


def test_pint_loads_only_for_a_conversion(save):
    code = "import sys; from byre.tables import *; read_table(sys.argv[1], [Column('t', 'number', unit='C')])"
    command = [sys.executable, "-c", f"{code}; sys.exit('pint' in sys.modules)", save("t [°C]\n1\n")]
    assert subprocess.run(command).returncode == 0


def test_a_date_with_a_milking(save):
    path = save("cow,time,milking,temp\n7,2026-03-14,1,38\n7,2026-03-14,PM,39\n7,2026-03-15,3,39\n")
    with pytest.raises(ByreError, match=r"line 4, column 'milking': '3' is not a milking.*milking_times"):
        rows_of(path, milking="milking")
    times = rows_of(path, [TIME], milking="milking", milking_times=["05:00", "13:00", "21:00"])
    assert (
        np.ravel(times).tolist()
        == pd.to_datetime(["2026-03-14 05:00", "2026-03-14 21:00", "2026-03-15 21:00"])
        .to_numpy("datetime64[ms]")
        .tolist()
    )


@pytest.mark.parametrize(
    ("way", "expected"),
    [("sum", [25, np.nan]), ("mean", [12.5, 14]), ("max", [15, 14]), ("each", [10, 15, 14, np.nan])],
)
def test_morning_and_evening_under_one_heading(save, way, expected):
    path = save("cow,time,Milk,\n,,Morning,Evening\n7,2026-03-14,10,15\n7,2026-03-15,14,\n")
    format = Format(columns={"milk": {way: ["Milk Morning", "Milk Evening"]}})
    frame = read_table(path, [COW, TIME, Column("milk", "number")], format).frame
    np.testing.assert_array_equal(frame["milk"], expected)
    assert frame["time"].dt.hour.tolist() == ([6, 18, 6, 18] if way == "each" else [0, 0])


def test_the_animal_from_a_title_or_the_files_name(tmp_path):
    for name in ("Daisy", "Rosie"):
        (tmp_path / f"bolus_{name}_2026.csv").write_text(f"Tiername:;;{name}\n\ntime;temp\n2026-03-14;38,5\n")
    (tmp_path / "~$lock.xlsx").write_text("")
    for settings in ({"file_name": "bolus_{cow}_*"}, {"columns": {"cow": "Tiername"}}):
        table = read_table(tmp_path, [COW, TEMP], Format(**settings))
        assert table.frame.to_numpy().tolist() == [["Daisy", 38.5], ["Rosie", 38.5]]
    assert table.where(1, "temp") == f"{tmp_path / 'bolus_Rosie_2026.csv'}, line 4, column 'temp'"


def test_a_column_that_only_the_first_row_has(save):
    path = save("cow,time,temp,serial\n7,2026-03-13,38,1001\n" + ROWS * 9)
    assert rows_of(path)[-2:] == CLEAN
    assert read_table(path, [Column("serial", "number")]).frame["serial"].count() == 1


def test_a_last_row_with_few_cells_is_no_footer(save):
    assert rows_of(save("cow,temp,note\nDaisy,38,\n\nRosie,39,\n"), [TEMP]) == [[38], [39]]


def test_a_name_that_is_written_once(save):
    assert rows_of(save(HEADER + ROWS.replace("\n7", "\n")), fill_down=True) == CLEAN


def test_merged_cells_and_percentages_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["cow", "time", "humidity"],
        [7, datetime.date(2026, 3, 14), 0.72],
        [None, "2026-03-15", 0.5],
    ):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active["C2"].number_format, book.active["C3"].number_format = "0%", '0.0"%"'
    book.save(tmp_path / "a.xlsx")
    assert rows_of(tmp_path / "a.xlsx", [COW, Column("humidity", "number", unit="%")]) == [
        ["7", 72],
        ["7", 0.5],
    ]


def test_lone_visits_in_the_repeated_hour_are_kept_and_reported(save):
    path = save(HEADER + "7,2026-10-25 02:10,38\n7,2026-10-25 09:00,38\n")
    table = read_table(path, [COW, TIME], Format(timezone="Europe/Amsterdam"))
    assert table.frame["time"][0] == pd.Timestamp("2026-10-25 00:10")
    assert "line 2, column 'time': '2026-10-25 02:10' happened twice" in table.faults[0].message


def test_icar_milking_visits(save):
    def visit(tag, kilograms, **more):
        return {
            "animal": {"id": tag, "scheme": "std.iso.11785"},
            "milkingStartingDateTime": "2026-03-01T09:00:00Z",
            "milkingMilkWeight": {"unitCode": "KGM", "value": kilograms},
            **more,
        }

    cells = [{"characteristic": "SCC", "value": "120"}]
    quarters = [
        {"icarQuarterId": "LF", "icarQuarterCharacteristics": [{"characteristic": "AVGCOND", "value": "5.1"}]}
    ]
    visits = [
        visit("372000000000007", 11.9, milkCharacteristics=cells, quarterMilkings=quarters),
        visit("8", 1, meta={"isDeleted": True}),
        visit("9", "lots"),
    ]
    columns = [Column("animal", "name"), Column("milkingMilkWeight", "number", unit="g")]
    columns += [Column("SCC", "number", unit="million/mL"), Column("LF AVGCOND", "number")]
    for text in (json.dumps({"view": {}, "member": visits[:2]}), "\n".join(map(json.dumps, visits[:2]))):
        assert rows_of(save(text), columns) == [["372000000000007", 11900, 0.12, 5.1]]
    with pytest.raises(ByreError, match="record 3, column 'milkingMilkWeight'"):
        rows_of(save(json.dumps(visits)), columns)
    with pytest.raises(ByreError, match="cut short"):
        rows_of(save(json.dumps(visits)[:-9]), columns)
