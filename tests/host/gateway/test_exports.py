"""A gateway's folder of exports: what is read from it, when, and what it says about the rest."""

import os
import time
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byre.system.notices import for_the_site
from byre.task import compile_task, load_task
from byre.windowed.exports import Exports
from byre.windowed.source import SourceFile
from byre.windowed.source.file import own_zone
from byre_node.kernels.readings import TOP

HEADER = "cow,time,rest\n"
COMPILED = compile_task(load_task("dairy-herd"))


class Folder:
    def __init__(self, root, zone="UTC"):
        self.root, self.zone, self.moved, self.age_s = root, zone, [], 50
        (root / "exports").mkdir(exist_ok=True)
        self.restart()

    def restart(self):
        source = SourceFile(self.root / "source.toml", self.zone)
        hooks = lambda readings: np.ones(len(readings), bool), lambda *span: self.moved.append(span)
        self.exports = Exports(COMPILED, "hill", self.root / "exports", self.root / "memory", source, *hooks)

    def add(self, name, text, age_s=None):
        with (path := self.root / "exports" / name).open("ab") as file:
            file.write(text.encode())
        self.age_s -= 0.01
        os.utime(path, (time.time() - (self.age_s if age_s is None else age_s),) * 2)

    def set(self, text):
        (self.root / "source.toml").write_text(text, encoding="utf-8")

    def read(self, channel="rest"):
        """The cow, UTC time and value of each reading that is given now."""
        at, scale = list(COMPILED.channels).index(channel), COMPILED.channels[channel]
        found = [
            (cow, f"{datetime.fromtimestamp(time_ms / 1000, UTC):%m-%d %H:%M}", round(scale.value(level)))
            for each in self.exports.fresh()
            for cow, time_ms, level in zip(each.subjects, each.times_ms, each.values[:, at], strict=True)
            if level <= TOP
        ]
        self.exports.taken()
        return found

    def values(self):
        return [value for *_, value in self.read()]

    @property
    def notices(self):
        return for_the_site(self.exports.problems, self.root / "exports", self.root)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_a_bad_cell_costs_only_its_reading(folder):
    folder.add("log.csv", HEADER + "7,2026-03-02 05:00,600\n7,2026-03-02 06:00,Err\n")
    assert folder.values() == [600]
    folder.add("log.csv", "7,2026-03-02 07:00,610\n7,the 3rd,620\n7,2026-03-02 09:00,630\n")
    assert folder.values() == [610, 630]
    assert any(each.startswith("log.csv, line 3, column 'rest': 'Err'") for each in folder.notices)
    assert any("line 5" in each for each in folder.notices)


def test_an_unfinished_last_line_waits_and_a_restart_reads_nothing_again(folder):
    folder.add("log.csv", HEADER + "7,2026-03-02 05:00,600\n7,2026-03-02 06:00,48")
    assert folder.values() == [600] and not folder.notices
    folder.restart()
    assert folder.values() == []
    folder.add("log.csv", "0\n")
    assert folder.values() == [480]


def test_a_line_that_never_ends_is_mentioned_with_a_setting_that_takes_it(folder):
    folder.add("log.csv", HEADER + "7,2026-03-02 05:00,600", age_s=100)
    assert folder.values() == [] and "last_line_waits = false in source.toml" in folder.notices[0]
    folder.set("last_line_waits = false")
    assert folder.values() == [600] and not folder.notices


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 300), min_size=1, max_size=5), st.sampled_from(["\n", "\r\n"]))
def test_a_log_gives_each_reading_once_wherever_its_writes_are_cut(tmp_path_factory, cuts, line_end):
    folder, found = Folder(tmp_path_factory.mktemp("cut")), []
    text = HEADER + "".join(f"7,2026-03-02 {hour:02}:00,{480 + hour}\n" for hour in range(12))
    text, edges = text.replace("\n", line_end), [0, *sorted(cuts), None]
    for start, end in pairwise(edges):
        folder.add("log.csv", text[start:end])
        found += folder.values()
    assert list(dict.fromkeys(found)) == list(range(480, 492)) and not folder.notices


def test_a_file_that_is_never_still_is_read_all_the_same(folder, monkeypatch):
    folder.add("log.csv", HEADER + "7,2026-03-02 05:00,600\n", age_s=0)
    monkeypatch.setattr("byre.system.watching.QUIET_S", 1000)
    assert folder.values() == []
    monkeypatch.setattr("byre.windowed.exports._BUSY_MS", 0)
    assert folder.values() == [600]


def test_a_corrected_file_is_read_again(folder):
    folder.add("log.csv", HEADER + "7,2026-03-02 05:00,600\n")
    folder.read()
    (folder.root / "exports/log.csv").unlink()
    folder.add("log.csv", HEADER + "7,2026-03-02 05:00,700\n")
    assert folder.values() == [700]


def test_times_are_the_farms_and_a_new_zone_takes_the_old_rows_back(tmp_path):
    folder = Folder(tmp_path, "Pacific/Auckland")
    folder.add("log.csv", HEADER + "7,2026-03-02 05:00,600\n")
    assert folder.read() == [("7", "03-01 16:00", 600)]
    folder.set('units.rest = "s"')
    assert folder.read() == [("7", "03-01 16:00", 10)] and not folder.moved
    folder.set('timezone = "Europe/Berlin"')
    assert folder.read() == [("7", "03-02 04:00", 600)]
    assert folder.moved == [(datetime(2026, 3, 1, 16, tzinfo=UTC).timestamp() * 1000,) * 2]


@pytest.mark.parametrize(
    ("pc", "site", "zone"),
    [
        ("Asia/Tokyo", "Europe/Dublin", "Asia/Tokyo"),
        ("Etc/UTC", "Europe/Dublin", "Europe/Dublin"),
        ("UTC", None, "UTC"),
    ],
)
def test_the_zone_is_the_pcs_unless_that_was_never_set(monkeypatch, pc, site, zone):
    monkeypatch.setattr("byre.windowed.source.file.get_localzone_name", lambda: pc)
    assert own_zone(site) == zone


def test_a_row_from_the_future_is_given_again_and_does_not_slow_the_rest(folder, monkeypatch):
    soon = datetime.fromtimestamp(time.time() + 3600, UTC)
    folder.add("log.csv", HEADER + "7,2026-03-02 05:00,600\n")
    folder.read()
    folder.add("log.csv", f"7,{soon:%Y-%m-%d %H:%M},610\n")
    assert folder.values() == [610] and 'timezone = "ZONE" in source.toml' in folder.notices[0]
    folder.add("log.csv", "8,2026-03-02 05:00,620\n")
    assert folder.values() == [620] and folder.notices
    monkeypatch.setattr(time, "time", lambda: soon.timestamp() + 1)
    assert folder.values() == [620, 610] and not folder.notices


@pytest.mark.parametrize(
    ("name", "text", "advice", "setting"),
    [
        ("a.csv", HEADER + "7,02/03/2026 05:00,600\n", "day_first = true", "day_first = true"),
        ("a.csv", "Nr,time,rest\n7,2026-03-02 05:00,600\n", "columns.animal =", 'columns.animal = "Nr"'),
        ("7.csv", "time,rest\n2026-03-02 05:00,600\n", 'file_name = "{animal}"', 'file_name = "{animal}"'),
        ("a.csv", "cow,time,Liegen\n7,2026-03-02 05:00,600\n", "columns.", 'columns.rest = "Liegen"'),
        ("a.csv", "7,2026-03-02 05:00,600\n", "header = [", 'header = ["cow", "time", "rest"]'),
        ("a.log", HEADER + "7,2026-03-02 05:00,600\n", 'files = ["*.log"]', 'files = ["*.log"]'),
        (
            "a.csv",
            "Date,Cow,MY1,MY2,COND1,COND2,RestTime\n2026-03-02 05:00,7,30,30,9,9,600\n",
            '[exports.afimilk] and preset = "afimilk"',
            '[exports.afimilk]\npreset = "afimilk"',
        ),
    ],
)
def test_its_advice_names_a_setting_that_mends_the_file(folder, name, text, advice, setting):
    folder.add(name, text)
    assert folder.read() == []
    (notice,) = folder.notices
    assert name in notice and advice in notice and "source.toml" in notice and "--set" not in notice
    folder.set(setting)
    assert folder.read() == [("7", "03-02 05:00", 600)] and not folder.notices


def test_nothing_is_passed_over_in_silence_but_litter_and_what_is_ignored(folder):
    for name in ("report.pdf", "old.bak", "desktop.ini", "~$open.xlsx", "empty.csv"):
        folder.add(name, HEADER, age_s=100)
    (folder.root / "exports/gone.csv").symlink_to("nowhere")
    folder.add("cut.xlsx", "PK\x03\x04")
    folder.set('ignore = ["*.BAK"]')
    folder.read()
    named = ["gone.csv", "cut.xlsx", "'report.pdf': not read", "empty.csv"]
    assert [name in notice for name, notice in zip(named, folder.notices, strict=True)] == [True] * 4


def test_naming_more_files_for_one_program_does_not_lose_its_others(folder):
    folder.set('files = ["*.log"]\ncolumns.rest = "Liegen"\n[exports.bolus]\npreset = "smaxtec"')
    folder.add("a.csv", "cow,time,Liegen\n7,2026-03-02 05:00,600\n")
    assert folder.values() == [600] and not folder.notices


def test_a_renamed_column_is_mentioned(folder):
    folder.set('columns.rest = "Liegen"\ncolumns.eating = "Fressen"')
    folder.add("a.csv", "cow,time,Liegen,Futter\n7,2026-03-02 05:00,600,200\n")
    assert folder.values() == [600] and "no column for 'eating'" in folder.notices[0]


def test_a_mistake_in_the_source_file_is_shown_while_the_last_sound_one_serves(folder):
    folder.read()
    folder.set('timezon = "UTC"')
    folder.add("log.csv", HEADER + "7,2026-03-02 05:00,600\n")
    assert folder.values() == [600] and "did you mean 'timezone'" in folder.notices[0]


def test_a_drive_that_is_away_is_mentioned_and_not_read_again(folder):
    folder.add("log.csv", HEADER + "7,2026-03-02 05:00,600\n")
    folder.read()
    (folder.root / "exports").rename(folder.root / "away")
    assert folder.values() == [] and "can't be opened" in folder.notices[0]
    (folder.root / "away").rename(folder.root / "exports")
    assert folder.values() == [] and not folder.notices


def test_an_unknown_diagnosis_stays_on_the_farm_until_it_is_given_a_meaning(folder):
    folder.add("vet.csv", "cow,time,diagnosis\n7,2026-03-02 05:00,Labmagen\n")
    assert folder.read("diagnosis") == [] and "'Labmagen'" in folder.exports.problems[0]
    assert "a word is not a label" in folder.notices[0] and "events.WORD = " in folder.notices[0]
    folder.set('events.Labmagen = "unwell"')
    assert folder.read("diagnosis") == [("7", "03-02 05:00", 1)] and not folder.notices


def test_no_reading_leaves_in_a_notice_and_a_status_has_room_for_them(folder):
    rows = "".join(f"7,2026-03-02 0{hour}:00,10{hour}.25,ca. 987\n" for hour in range(6))
    folder.add("a.csv", "cow,time,temperature,rest\n" + rows)
    folder.read()
    said = " ".join(folder.notices)
    assert "Fahrenheit" in said and "'ca. #'" in said and "987" not in said and "100.25" not in said
    many = for_the_site([f"{'ö' * 900} {number}" for number in range(50)])
    assert len(ascii(many)) < 3200 and many[-1].startswith("And 4")
