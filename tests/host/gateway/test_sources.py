"""Farms with different makers, languages, units and zones at one site, each through its source file."""

import json
import os
import shutil
import sys
import time
from contextlib import ExitStack, closing

import numpy as np
import pandas as pd
import pytest

from byre.site.folder import Site, create_site
from byre.system.processes import end, free_port, spawn
from byre.task import compile_task, load_task
from byre.windowed.outcomes import load_with_outcomes
from byre.windowed.readings import load_readings
from byre.windowed.source import farm_files, load_source
from support import wait_until
from support.exports import ILL_COW, write_makers

BYRE = [sys.executable, "-m", "byre_cli"]


@pytest.fixture
def site(tmp_path):
    made = create_site(tmp_path / "coop", "dairy-herd", port=free_port())
    text = made.settings_file.read_text().replace("[dashboard]\n", "[dashboard]\nport = 0\n", 1)
    made.settings_file.write_text(text)
    return Site(made.folder)


@pytest.fixture
def enroll(cli, site, tmp_path):
    def run(farm, *more, status=0):
        return cli("enroll", site.folder, farm, "--gateway", tmp_path / farm, *more, status=status)

    return run


def listed_at_the_site(site, enroll, daemon, tmp_path, samples):
    """Each farm's listings, as (cow, reason), once a real gateway has read its exports."""
    for farm, sample in samples.items():
        assert "fits the preset" in enroll(farm, "--sample", sample)
        for path in sorted(sample.iterdir()) if sample.is_dir() else [sample]:
            os.utime(shutil.copy(path, tmp_path / farm / "exports"), (time.time() - 10,) * 2)
    query = "SELECT DISTINCT farm, subject, about FROM alerts WHERE kind = 'risk'"

    def listings():
        with closing(site.store()) as store:
            rows = store.db.execute(query).fetchall()
        return {farm: {(row[1], row[2]) for row in rows if row[0] == farm} for farm in samples}

    with daemon("serve", site.folder, ready="dashboard: "), ExitStack() as stack:
        for farm in samples:
            stack.callback(end, spawn([*BYRE, "gateway", tmp_path / farm]))
        wait_until(lambda: all(listings().values()), 400)
        with closing(site.store()) as store:
            assert not any(json.loads(row["status"]).get("files") for row in store.nodes().values())
        return listings()


def test_four_synthetic_farms_each_get_their_list(site, enroll, daemon, tmp_path):
    samples = write_makers(tmp_path / "samples")
    for farm, listed in listed_at_the_site(site, enroll, daemon, tmp_path, samples).items():
        assert ILL_COW in {cow for cow, _ in listed}, farm


def test_four_real_farms_each_get_their_list(site, enroll, daemon, tmp_path, data_dir):
    herd = data_dir / "herd-exports"
    samples = {
        "afi": herd / "afi_daily.csv",
        "collars": herd / "collars",
        "german": herd / "collars_german.xls",
        "bolus": data_dir / "messy" / "CS1.csv",
    }
    listed = listed_at_the_site(site, enroll, daemon, tmp_path, samples)
    for farm, title in {"afi": "mastitis", "collars": "heat", "german": "heat", "bolus": "unwell"}.items():
        assert any(title in reason for _, reason in listed[farm]), farm


def test_score_takes_each_farms_source_file(cli, enroll, tmp_path):
    arguments = []
    for farm, sample in write_makers(tmp_path / "samples").items():
        enroll(farm, "--sample", sample)
        arguments += ["--data", sample, "--source", tmp_path / farm / "source.toml"]
    cli("score", "dairy-herd", *arguments, "--out", tmp_path / "list.csv")
    ill = pd.read_csv(tmp_path / "list.csv", dtype=str).query("subject == @ILL_COW").groupby("node").last()
    conditions = {"afi": "mastitis", "bolus": "unwell", "collars": "heat", "german": "heat"}
    assert ill["condition"].to_dict() == conditions and set(ill["listed"]) == {"1"}
    assert "one each" in cli("score", "dairy-herd", *arguments, "--data", "x", "--out", "x.csv", status=1)


def values(source, path, channel):
    compiled = compile_task(load_task("dairy-herd"))
    files = farm_files(path, load_source(compiled.task, str(source)))
    readings = load_readings(compiled, files, labelled=False)
    levels = readings.values[:, list(compiled.channels).index(channel)]
    times = pd.to_datetime(readings.times_ms, unit="ms").strftime("%d %b %H:%M")
    return list(zip(times, np.round(compiled.channels[channel].value(levels), 1), strict=True))


def test_what_a_sample_settled_serves_a_one_day_export(enroll, tmp_path):
    header = "Kuh;Datum;Milch morgens (lb);Milch abends (lb);Bemerkung\n"
    (tmp_path / "month.csv").write_text(header + "7;13/03/2026;30,5;28;\n")
    (tmp_path / "day.csv").write_text(header + "7;02/04/2026;22;22;\n")
    said = enroll("hof", "--sample", tmp_path / "month.csv", "--set", "timezone=Europe/Berlin")
    assert 'date_order = "dmy"' in said and "Not read: 'Bemerkung'" in said and "median 26.5 kg" in said
    assert values(tmp_path / "hof", tmp_path / "day.csv", "milk_yield") == [("01 Apr 22:00", 20.0)]


def test_an_ambiguous_sample_is_mended_by_the_setting_that_is_named(enroll, tmp_path):
    (sample := tmp_path / "day.csv").write_text(
        "Cow,Date,Milking,Yield\n7,02/04/2026,1,15\n7,02/04/2026,2,13\n"
    )
    assert "day_first = false in" in enroll("dale", "--sample", sample, status=1)
    with (tmp_path / "dale/source.toml").open("a") as file:
        file.write("day_first = false  # from our vet\n")
    assert "Check" not in enroll("dale", "--sample", sample)
    assert values(tmp_path / "dale", sample, "milk_yield") == [("04 Feb 06:00", 15), ("04 Feb 18:00", 13)]
    assert "from our vet" in (tmp_path / "dale/source.toml").read_text()


def test_a_second_program_gets_a_section_and_a_second_run_changes_nothing(enroll, tmp_path):
    samples = write_makers(tmp_path / "samples")
    both = ["--sample", samples["afi"], "--sample", samples["bolus"]]
    enroll("dale", *both)
    text = (tmp_path / "dale/source.toml").read_text()
    enroll("dale", *both)
    assert (tmp_path / "dale/source.toml").read_text() == text and "[exports.smaxtec-german]" in text
    assert 20 < values(tmp_path / "dale", samples["afi"], "milk_yield")[0][1] < 35
    assert 38 < values(tmp_path / "dale", samples["bolus"], "temperature")[0][1] < 40


def test_a_german_export_is_read_at_a_site_drafted_from_the_english_one(cli, tmp_path):
    samples = write_makers(tmp_path / "samples")
    english = pd.concat(pd.read_excel(path, engine="openpyxl") for path in samples["collars"].iterdir())
    english.drop(columns="Raw Activity Data").to_csv(tmp_path / "english.csv", index=False)
    cli("task", "new", tmp_path / "english.csv", "--out", tmp_path / "task.toml")
    cli("init", tmp_path / "own", "--task", tmp_path / "task.toml")
    said = cli(
        "enroll", tmp_path / "own", "hof", "--gateway", tmp_path / "hof", "--sample", samples["german"]
    )
    (line,) = [line for line in said.splitlines() if "'Aktivität ändern';" in line]
    assert abs(float(line.rpartition("median ")[2].split()[0])) < 2


def test_event_words_serve_a_file_of_outcomes(tmp_path):
    compiled, sample = compile_task(load_task("dairy-herd")), write_makers(tmp_path)["afi"]
    (tmp_path / "source.toml").write_text(
        'preset = "afimilk"\nfarm = "afi"\nevents = {E1 = "mastitis", TU = "routine"}'
    )
    day = pd.read_csv(sample)["Date"].iloc[-1]
    day = f"{pd.to_datetime(day, dayfirst=True):%Y-%m-%d}"
    (tmp_path / "vet.csv").write_text(f"cow,date,event\n3,{day},e1\n4,{day},TU\n")
    files = farm_files(sample, load_source(compiled.task, str(tmp_path / "source.toml")))
    (readings,) = load_with_outcomes(compiled, [files], tmp_path / "vet.csv")
    assert list(readings.subjects[readings.values[:, compiled.node.label_channel] == 1]) == ["3"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("timezone=Mars", "not a known time zone"),
        ("columns.yeild=X", "no such channel"),
        ("events.E1=mastits", "does not know 'mastits'"),
        ("preset=lely", "use one of afimilk"),
        ("format=2", "another Byre"),
    ],
)
def test_a_wrong_setting_is_refused(enroll, setting, cause):
    assert cause in enroll("dale", "--set", setting, status=1)
