"""A spectrometer's lines, through a node, to the dashboard."""

import json
from functools import reduce
from operator import xor
from types import SimpleNamespace

import pytest

from byre.build import filesystem
from byre.flashing.chips import CHIPS
from byre.site.wiring import Wiring, station_settings
from byre_emulation.rom import RomLoader, stand_in_image
from byre_emulation.spectra.synthetic import synthetic_spectra
from byre_node import frames
from byre_node.spectra.station import SpectrumLines
from support import byre, wait_until
from support.served import serving
from support.spectra_rig import Rig, boot, raw, small

NOW = 1772430000000
LINES = {"lines": {"rx": 4, "tx": 5}}


def stored(node):
    node.history.seal()
    return [list(sample[4:6]) for sample in node.history.units(node.ledger.blocks())]


@pytest.mark.parametrize("piece", [1, 7, 128])
def test_spectra_and_late_laboratory_values_arrive_as_lines(tmp_path, piece):
    compiled = small("history.waiting=2")
    node, wiring = boot(compiled, tmp_path), station_settings(Wiring.model_validate(LINES), compiled)
    lines = SpectrumLines(
        SimpleNamespace(node=node, wiring=wiring, clock=SimpleNamespace(now_ms=lambda: NOW))
    )
    points, *own = ("spectrum=" + " ".join([f"0.9{cow}765"] * 21) for cow in range(8))
    checked = f"cow=3,keep=1,{own[3]}"
    good = [
        f"cow=1,fat=5,protein=4,{points}",
        f"cow=2,{points}",
        f"{checked}*{reduce(xor, checked.encode()):02X}",
        f"cow=3,time={NOW + 3_600_000},fat=2.5",
        "Cow=3;protein=2,0",
        *(f"cow={cow},keep=1,fat=10,{own[cow]}" for cow in (4, 5, 6)),
    ]
    bad = [
        f"cow=1,{points} 1",
        f"cow=1,{points}x",
        points,
        f"{checked}*00",
        "cow=2,fat=3",
        "cow=5,fat=99",
        "x" * 999,
    ]
    text = "\r\n".join(bad + good + [""]).encode()
    for at in range(0, len(text), piece):
        lines.hear(text[at : at + piece])
    assert (lines.taken, lines.refused) == (len(good), len(bad))
    assert stored(node) == [[16384, 16384], [8192, 8192], [32767, 65535]]


def test_a_node_says_what_is_open_to_a_site_that_never_heard_it(tmp_path, broker):
    compiled = small("targets.fat.limits.max=1")
    node = boot(compiled, tmp_path)
    node.scorer.alert(b"214", NOW, 0, 0, 9000, True)
    node.alerts.delivered(node.alerts.oldest())
    node.take_review(memoryview(bytes(8)))
    with serving(compiled, broker, tmp_path) as site:
        site.send("n1", "alerts", frames.encode(frames.ALERTS, compiled.id, node.alerts.oldest()))
        assert site.rows("SELECT subject, about, value FROM alerts WHERE until_ms IS NULL") == [
            ("214", "fat", None)
        ]


def test_values_limits_and_flags_show_and_laboratory_values_go_back(tmp_path, broker):
    compiled = small("targets.fat.limits.max=1")
    spectra = synthetic_spectra(compiled, 90, 3)
    rig = Rig(compiled, tmp_path / "rig", spectra)
    rig.train()
    node = rig.nodes["farm-1"]
    with serving(compiled, broker, tmp_path) as site:
        for cow, shift in ((b"214", 0.001), (b"215", 0.2)):
            spectra.raw[0, 9] += shift
            node.take(cow.ljust(16, b"\0"), site.now_ms(), raw(compiled, spectra.raw[0]), [65535] * 2, True)
        site.status("n1", **node.status())
        site.send("n1", "scores", frames.encode(frames.SCORES, compiled.id, node.scores.batch))
        site.send("n1", "alerts", frames.encode(frames.ALERTS, compiled.id, node.alerts.oldest()))
        visitor = site.visitor("op")
        assert visitor.get("/").status == visitor.get("/learning").status == 200
        page = visitor.get("/farms/hill").text
        for text in ("%, protein", "limit: at most 1 %", "(unusual spectrum)", "unlike those"):
            assert text in page
        for target in ("fat", "protein"):
            visitor.api("/farms/hill/records", {"animal": "214", "channel": target, "value": 4})
            wait_until(lambda: any(frame.kind == frames.RECORD for _, frame in site.down))
            record = next(frame for _, frame in site.down if frame.kind == frames.RECORD)
            node.take_record(record.body)
            site.send("n1", "alerts", frames.encode(frames.RECEIPT, compiled.id, model=record.checksum))
            site.down.clear()
    assert stored(node)[-1] == [13107, 16384]


@pytest.mark.parametrize("task", ["milk-nir", "milk-mir"])
def test_a_site_flashes_the_spectra_program_alone(tmp_path, task):
    (tmp_path / "wiring.toml").write_text("[lines]\nrx = 4\ntx = 5\n")
    (tmp_path / "micropython.bin").write_bytes(stand_in_image(CHIPS["esp32s3"], "1.26.1"))
    byre("init", tmp_path / "site", "--task", task)
    byre("enroll", tmp_path / "site", "hill", "--wiring", tmp_path / "wiring.toml")
    with RomLoader("esp32s3") as rom:
        options = ("--port", rom.url, "--no-test", "--firmware", tmp_path / "micropython.bin")
        byre("flash", tmp_path / "site", "hill", *options)
    files = filesystem.read_image(bytes(rom.flash[0x200000:]))
    assert json.loads(files["settings.json"])["masking"] and "a/byre_node/spectra/program.mpy" in files
    assert not [name for name in files if "sensing" in name or "trees" in name]
