"""What people give: tables, tasks, settings, images and logs."""

import json
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from byre.coordinator.records import Record
from byre.dashboard import entry, upload_file
from byre.drafting import draft_task
from byre.flashing.chips import CHIPS
from byre.flashing.firmware import TABLE_AT, Firmware, filesystem_partition
from byre.report.runs import Run
from byre.site.files import read_toml
from byre.site.settings import Settings, template
from byre.site.wiring import Wiring, check_channels, station_settings
from byre.spectra.table import load_spectra
from byre.store import chain
from byre.system.broker_url import split_broker_url
from byre.tables import Column, Format, read_table
from byre.task import compile_task, example_names, load_task
from byre.task.loading import task_path
from byre.windowed.export_rows import read_export
from byre.windowed.outcomes import load_with_outcomes
from byre.windowed.readings import load_readings
from byre.windowed.source import Reader
from byre.windowed.source.file import SourceFile, source_of
from byre_emulation.rom import stand_in_image
from fuzzing import Target, target, text
from fuzzing.frames import spectra_task
from support.rig import START_MS, small_table, small_task

TABLE = small_table(2, 4).to_csv(index=False).encode()
TABLES = [
    TABLE,
    'Export\n\n;Farm;Datum;Zeit;Temp [°C];pH;ill\n;"4,847";25.10.2026;02:30;38,5;6,7;ja\n'
    ";A;25.10.2026;02:35;--;1.006,6;\n"
    "\nTotal;;;;1;2;3\n".encode("latin-1"),
    b"sep=|\nfarm|time|temp|ph|ill\n-|-|degC|pH|-\na|1800000000|1e1|6|no\n"
    b"a|May 13, 2024 2:30 PM CEST|38|NA|1\n",
]
EXPORTS = [
    b'"TOA5","x"\n"Time, GMT-05:00",temp,ph\nTS,deg F,\n'
    b'03/14/26 1:00 AM,101,"\n\0\0003/15/26,39 C,1:00\n==,=\n',
    b"<table><tr><th rowspan=2>time<th colspan=2>temp<tr><td>[K]<tr><td>2026-03-14<td>311<td></table>",
    b'{"member":[{"time":"2026-03-14T09:00Z","temp":{"unitCode":"CEL","value":38},'
    b'"a":[{"characteristic":"ph"}]}]}',
]
WITH_SETTINGS = [
    b"\0012026-03-14,1,38\n,PM,Err\n",
    b"\002time,am,pm\n2026-03-14,38,39\n",
    b"\003time,26/03/14,2026-03-02\ntemp (K),311,312\n",
]
RECORDS = [b"farm,cow,date,ill\nf00,herd,2027-01-15,1\nF01,herd,15/01/2027 08:07,no\n"]
TIMES = [
    "2024-05-13T14:30:05.1+01:00",
    "13/05/24 2:30 pm",
    "Mon 13 May 2024",
    "45425.5",
    "1715610600",
    "2024",
]


def _saved(scratch: Path, read: Callable[[Path], object], seeds: list[bytes]) -> Target:
    def parse(data: bytes) -> None:
        (scratch / "input").write_bytes(data)
        read(scratch / "input")

    return Target(parse, seeds)


@target
def fuzz_table(scratch: Path) -> Target:
    compiled = small_task("table.timezone=Europe/Berlin", "channels.temp.unit=C")
    return _saved(scratch, lambda path: load_readings(compiled, path), TABLES)


@target
def fuzz_export(scratch: Path) -> Target:
    """As a gateway reads it, with other kinds of file. The first byte chooses the farm's settings."""
    compiled = small_task("channels.temp.unit=C")
    sources: list[dict[str, Any]] = [
        {"timezone": "Europe/Berlin", "add": {"temp": 1}, "events": {"krank": "mastitis"}},
        {"header": ["time", "milking", "temp"], "milking": "milking", "fill_down": True, "missing": ["Err"]},
        {"columns": {"temp": {"each": ["am", "pm"]}, "ph": {"mean": ["am", "pm"]}}},
        {"transposed": True, "swapped_dates": True, "date_order": "ymd", "last_line_waits": False},
    ]
    readers = [Reader(compiled.task, source_of(compiled.task, each, "source.toml")) for each in sources]

    def parse(data: bytes) -> None:
        (path := scratch / "input").write_bytes(data[1:])
        reader = readers[data[0] % len(readers) if data else 0]
        *_, last = read_export(compiled, path, "farm", reader)
        list(read_export(compiled, path, "farm", reader, last.table.bookmark))

    return Target(parse, [b"\0" + each for each in (*TABLES, *EXPORTS)] + WITH_SETTINGS)


@target
def fuzz_source(scratch: Path) -> Target:
    """A farm's source.toml, and an export that is read by it."""
    compiled = small_task("channels.temp.unit=C")
    (export := scratch / "export.csv").write_text("Zeit,am,pm,ph,ill\n2026-03-14 06:00,38,39,6,krank\n")

    def read(path: Path) -> None:
        source = SourceFile(path, "UTC").load(compiled.task)
        for section in source.exports:
            list(read_export(compiled, export, "farm", Reader(compiled.task, source, section)))

    seeds = [
        b'timezone = "Europe/Berlin"\ncolumns.time = "Zeit"\ncolumns.temp = { mean = ["am", "pm"] }\n'
        b'units.temp = "F"\nevents.krank = "mastitis"\nadd.temp = 1\nignore = ["*.pdf"]',
        b'like_task = false\n[exports.a]\npreset = "smaxtec"\nfiles = ["*.csv"]\nmissing = ["-"]\nskip = 1',
    ]
    return _saved(scratch, read, seeds)


@target
def fuzz_cells(scratch: Path) -> Target:
    """Times, numbers and names: the input is one column's cells."""

    def parse(data: bytes) -> None:
        kind: Any = ("time", "number", "name")[data[0] % 3] if data else "time"
        (scratch / "input").write_bytes(
            b"x\ty\n" + b"".join(b"%s\t1\n" % cell for cell in data[1:].split(b"\n"))
        )
        read_table(scratch / "input", [Column("x", kind)], Format(timezone="Europe/Berlin"))

    seeds = [b"\0" + each.encode() for each in TIMES] + [b"\0012'345,5\n-1e3", b'\0024,847\n="007"']
    return Target(parse, [*seeds, b"\0" + b"2026-10-25 02:30\n2026-10-25 02:00"])


@target
def fuzz_spectra_table(scratch: Path) -> Target:
    compiled = spectra_task()
    seed = b"fat,1,2.0,X3,4 nm,5,6,7,8\n3.5,1,1,1,1,1,1,1,0.5\n,1,1,1,1,1,1,1,1.5\n"
    return _saved(scratch, lambda path: load_spectra(compiled, path), [seed])


@target
def fuzz_draft(scratch: Path) -> Target:
    spectra = ",".join(["fat", *map(str, range(20))]) + "\n" + "3.5" + ",1" * 20 + "\n4" + ",2" * 20
    bolus = b"date,Temperature (F),pH,steps\n2024-05-13,101,6,1\n2024-05-14,102,5.5,9\n2024-05-15,101,6,2\n"
    return _saved(scratch, draft_task, [*TABLES, spectra.encode(), bolus])


@target
def fuzz_records(scratch: Path) -> Target:
    """A file of outcomes, for `byre fleet` and for the dashboard."""
    compiled, blank = small_task("targets.ill.source=outcomes"), Record("f00", "", 2 * START_MS, "", None)
    (scratch / "readings").write_bytes(TABLE)

    def parse(data: bytes) -> None:
        (path := scratch / "input").write_bytes(data[1:])
        if data[:1] == b"f":
            load_with_outcomes(compiled, [scratch / "readings"], path)
        elif data[:1] == b"t":
            entry.parse_time(text(data[1:]), ZoneInfo("Europe/Berlin"), 0)
        else:
            upload_file.read(compiled, path, blank, Format())

    return Target(
        parse, [b"f" + RECORDS[0], b"d" + RECORDS[0].replace(b"F01", b"f00"), b"t" + TIMES[0].encode()]
    )


@target
def fuzz_task(scratch: Path) -> Target:
    examples = [task_path(name).read_text().splitlines() for name in example_names()]
    seeds = ["\n".join(line for line in lines if line[:1] != "#").encode() for lines in examples]
    return _saved(scratch, lambda path: compile_task(load_task(path)), seeds)


@target
def fuzz_set(scratch: Path) -> Target:
    """A line for each `--set`, after one with the example's number."""
    names = example_names()

    def parse(data: bytes) -> None:
        compile_task(load_task(names[data[0] % len(names) if data else 0], text(data[1:]).splitlines()))

    settings = {
        "farms20": [
            'window.period="1ms"\nwindow.size=256\nwindow.max_gap="1s"',
            "channels.milk_ph.range=[0, 1e9]\nchannels.milk_ph.bands_hz=[[0, 1]]",
            "channels.milk_ph.tolerance=1",
            'targets.at_risk={source="breach", horizon="1h"}\nhistory.days=9\nprivacy.delta=1e-5',
            'channels.x={range=[0,9], valid_for="1d", counts="up", counts_every="1d", lookup={a=1}}',
            "burst={}",
        ],
        "milk-nir": [
            "spectrum.range=[0, 1.5]\nspectrum.drop=[[1000, 1100]]\nspectrum.first=9\nmodel.components=3"
        ],
    }
    return Target(
        parse, [bytes([names.index(name)]) + each.encode() for name in settings for each in settings[name]]
    )


@target
def fuzz_run(scratch: Path) -> Target:
    """run.json, without its bulky compiled tables."""
    written = json.loads((Run.create(scratch / "run", small_task(), ["a"]).folder / "run.json").read_text())

    def parse(data: bytes) -> None:
        (scratch / "run" / "run.json").write_bytes(data)
        run = Run.open(scratch / "run")
        assert run.compiled.id is not None and all(run.private(node) for node in run.nodes.values())

    small = {"format": 1, "task": {"model": {}}, "compiled": {}, "nodes": {}}
    return Target(parse, [json.dumps(each, separators=(",", ":")).encode() for each in (written, small)])


@target
def fuzz_site(scratch: Path) -> Target:
    """byre.toml, a node's wiring, and a broker's URL."""
    compiled = compile_task(load_task("dairy-risk"))

    def parse(data: bytes) -> None:
        (path := scratch / "input").write_bytes(data[1:])
        if data[:1] == b"u":
            split_broker_url(text(data[1:]))
        elif data[:1] == b"s":
            read_toml(path, Settings)
        else:
            check_channels(wiring := read_toml(path, Wiring), compiled, path)
            station_settings(wiring, compiled)

    wiring = b"w[lines]\nrx = 4\n"
    wiring += b'[[sensor]]\npart = "analogue"\nchannel = "nh3_ppm"\npin = 32\npoints = [[4, 0], [20, 9]]'
    site = [
        line for line in template("dairy-risk", "byre.invalid", 8883, None).splitlines() if line[:1] != "#"
    ]
    return Target(parse, [wiring, b"s" + "\n".join(site).encode(), b"umqtts://[::1]:8883"])


@target
def fuzz_firmware(scratch: Path) -> Target:
    """The input replaces an image's header, its partition table and its app's header."""
    chip = CHIPS["esp32c3"]
    whole = stand_in_image(chip)
    places = [(0, 32), (TABLE_AT, 160), (0x10000, 32)]

    def parse(data: bytes) -> None:
        changed = bytearray(whole)
        for start, size in places:
            changed[start : start + size], data = data[:size].ljust(size, b"\xff"), data[size:]
        firmware = Firmware(bytes(changed), "image")
        files = filesystem_partition(firmware.table, 4 << 20)
        assert files.offset + files.size <= 4 << 20
        assert files.offset >= len(whole) or files.offset + files.size <= 0x10000, "files overlap the app"

    seed = b"".join(whole[start : start + size] for start, size in places)
    vfs = struct.pack("<2sBBII16sI", b"\xaa\x50", 1, 0x81, 2 << 20, 2 << 20, b"vfs", 0)
    return Target(parse, [seed, seed[:128] + vfs + seed[160:]])


@target
def fuzz_audit(scratch: Path) -> Target:
    def read(path: Path) -> None:
        kept = chain.read_checkpoint(path) if b"entries" in path.read_bytes() else None
        chain.verify([first] if kept else chain.read_export(path), kept)

    first = chain.Entry("farm", 1, 2, 3, "alert", "{}", "")
    first = first._replace(hash=first.hash_after(chain.START))
    return _saved(
        scratch,
        read,
        ["".join(chain.export([first])).encode(), chain.verify([first]).model_dump_json().encode()],
    )
