"""Any table survives any mix of ways to save it, and no file gets past the reader as a traceback."""

import csv
import io
from contextlib import suppress
from datetime import datetime

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from byre.errors import ByreError
from byre.tables import Column, Format, read_header, read_table

seeded = settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
COLUMNS = [Column("farm", "text"), Column("time", "time"), Column("temp", "number")]
ROW = st.tuples(
    st.text("abøñüéßÅ ,;'\"\t|1", max_size=8).map(lambda text: f"F{text}x"),
    st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)).map(lambda time: time.replace(microsecond=0)),
    st.none() | st.integers(-(10**6), 10**6).map(lambda hundredths: hundredths / 100),
)


@seeded
@given(
    rows=st.lists(ROW, min_size=1, max_size=8),
    delimiter=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "latin-1"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    time_format=st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M:%S", "%d %b %Y %I:%M:%S %p"]),
    missing=st.sampled_from(["", "--", "NA"]),
    titles=st.lists(st.sampled_from([[], ["Export, May"], ["Farm", "7"]]), max_size=3),
    margin=st.sampled_from([[], [""]]),
)
def test_every_mix_of_habits_gives_the_same_table(
    save, rows, delimiter, decimal, encoding, line_end, time_format, missing, titles, margin
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_end)
    writer.writerows([*titles, [*margin, "Farm", "TIME", " temp"]])
    for farm, time, temp in rows:
        number = missing if temp is None else str(temp).replace(".", decimal)
        writer.writerow([*margin, farm, time.strftime(time_format), number])
    frame = read_table(save(text.getvalue().encode(encoding)), COLUMNS, Format(day_first=True)).frame
    farms, times, temps = zip(*rows, strict=True)
    assert tuple(frame["farm"]) == farms
    assert tuple(frame["time"]) == times
    np.testing.assert_array_equal(frame["temp"], np.array(temps, float))


PIECES = [*',,,;\t"\n\n\r -.:/#é', "1", "0", "13", "2024-10-27", "01:30", "farm", "Total", "NA", "1715610600"]


@seeded
@given(edits=st.lists(st.tuples(st.integers(0, 70), st.integers(0, 4), st.sampled_from(PIECES)), max_size=4))
def test_a_damaged_file_is_read_or_refused_in_one_line(save, edits):
    text = "farm,time,temp\na,2024-10-27 00:30,38.5\nb,2024-10-27 03:30,39\n"
    for at, length, piece in edits:
        text = text[:at] + piece + text[at + length :]
    with suppress(ByreError):
        read_header(save(text))
    try:
        frame = read_table(save(text), COLUMNS, Format(timezone="Europe/Dublin")).frame
    except ByreError as error:
        assert "\n" not in str(error)
    else:
        assert list(frame) == ["farm", "time", "temp"]
        assert len(frame)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_one_accent_at_the_end_of_a_long_file(save, encoding):
    path = save(("farm,temp\n" + "a,38.5\n" * 50_000 + "Peña,39\n").encode(encoding))
    assert read_table(path, [Column("farm", "text")]).frame["farm"].iloc[-1] == "Peña"


@seeded
@given(name=st.text("°µ²±éÅß€\u00a0a1", min_size=1), encoding=st.sampled_from(["utf-8", "utf-16"]))
def test_unicode_is_never_taken_for_latin_1(save, name, encoding):
    assert read_header(save(f"{name}x,b\n1,2\n".encode(encoding)))[0] == " ".join(f"{name}x".split())
