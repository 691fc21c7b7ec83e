"""A file read a piece at a time, or as it grows, gives what it gives when read whole."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from byre.tables import Bookmark, Column, Format, read_pieces, read_table, source

COLUMNS = [Column("cow", "name"), Column("time", "time"), Column("temp", "number"), Column("note", "text")]
LOG = Format(timezone="Europe/Dublin", growing=True, skip_bad=True)


def herd(start, hours, step="20min"):
    utc = pd.date_range(
        start, periods=int(pd.Timedelta(hours=hours) / pd.Timedelta(step)), freq=step, unit="ms"
    )
    rows = pd.DataFrame({"cow": np.tile(["a", "b"], len(utc)), "utc": np.repeat(utc, 2)})
    rows["time"] = (
        rows["utc"].dt.tz_localize("UTC").dt.tz_convert("Europe/Dublin").dt.strftime("%d/%m/%Y %H:%M")
    )
    return rows.assign(
        temp=38 + np.arange(len(rows)) / 1000, note=np.where(rows.index % 7, "", "two\nlines; é")
    )


def text_of(rows, **options):
    return rows.drop(columns="utc").to_csv(index=False, **options)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ",", "lineterminator": "\r\n"}])
@pytest.mark.parametrize("start", ["2026-10-11", "2026-10-24"])
def test_small_pieces_give_the_whole(save, monkeypatch, start, options):
    """The first start has two days that could be either way round, and the second a clock change."""
    rows = herd(start, 60)
    path = save("Export\n\n" + text_of(rows, **options) + "Total\n")
    whole = read_table(path, COLUMNS, Format(timezone="Europe/Dublin"))
    monkeypatch.setattr(source, "CHUNK_BYTES", 150)
    monkeypatch.setattr(source, "_TAIL_BYTES", 150)
    pieces = read_table(path, COLUMNS, Format(timezone="Europe/Dublin"))
    assert len(pieces.pieces) > 20
    pd.testing.assert_frame_equal(pieces.frame, whole.frame)
    np.testing.assert_array_equal(pieces.frame["time"], rows["utc"])
    assert pieces.where(len(rows) - 1, "temp") == whole.where(len(rows) - 1, "temp")


def test_columns_are_the_same_when_packed(save):
    rows = pd.DataFrame({"coarse": np.arange(9000) % 7 / 2, "fine": np.arange(9000) / 8})
    rows["rare"] = rows["fine"].where(rows.index % 50 == 0)
    table = read_table(save(rows.to_csv(index=False)), [Column(name, "number") for name in rows])
    pd.testing.assert_frame_equal(table.frame, rows)


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(cuts=st.lists(st.integers(20, 1500), max_size=8))
def test_a_log_cut_anywhere_gives_each_reading_and_no_other(save, cuts):
    rows = herd("2026-10-24 22:00", 6).assign(note="é")
    content, mark, seen = text_of(rows).encode(), None, set()
    for end in [*sorted(cuts), len(content)]:
        for table in read_pieces(save(content[:end]), COLUMNS, LOG, mark):
            seen |= set(table.frame[["cow", "time", "temp"]].itertuples(index=False, name=None))
            mark = Bookmark(**json.loads(json.dumps(asdict(table.bookmark))))
        assert table.waits == (not content[:end].endswith(b"\n"))
    assert seen == set(
        rows[["cow", "utc"]].assign(temp=rows["temp"].map(repr).map(float)).itertuples(index=False, name=None)
    )


def test_only_what_was_appended_is_read(save):
    start = "cow,time,temp,note\na,13/03/2026,38,\n"
    (first,) = read_pieces(save(start), COLUMNS, LOG)
    assert first.settled == {"date_order": "dmy"}
    (added,) = read_pieces(save(start + "a,01/04/2026 12:00,39,\n"), COLUMNS, LOG, first.bookmark)
    assert added.frame["time"].tolist() == [pd.Timestamp("2026-04-01 11:00")] and "line 3" in added.where(
        0, "cow"
    )
    (rewritten,) = read_pieces(
        save(start.replace("38", "37") + "a,14/03/2026,39,\n"), COLUMNS, LOG, first.bookmark
    )
    assert rewritten.frame["temp"].tolist() == [37, 39]


def test_a_bad_cell_costs_only_itself(save):
    lines = ["a,2026-03-01,Err,", "a,never,38,", "a,2026-03-03", "a,2026-03-04,Err,", "a,2026-03-05,41,"]
    table = read_table(save("cow,time,temp,note\n" + "\n".join(lines) + "\n"), COLUMNS, LOG)
    np.testing.assert_array_equal(table.frame["temp"], [np.nan, 38, np.nan, 41])
    assert table.frame["time"].isna().tolist() == [False, True, False, False]
    found = {fault.message.split(", ")[1][:6]: fault.count for fault in table.faults}
    assert found == {"line 2": 2, "line 3": 1, "line 4": 1}
