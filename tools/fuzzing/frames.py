"""Frames, and what nodes and the coordinator do with them. The harness makes each checksum right."""

import asyncio
import copy
import json
import shutil
import struct
from array import array
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from byre.build import image
from byre.coordinator import sheets
from byre.coordinator.engine import Engine
from byre.coordinator.hub import View
from byre.coordinator.inbox import Inbox
from byre.coordinator.planner import planner
from byre.coordinator.service import Coordinator
from byre.gateway import sheet
from byre.images import wire
from byre.monitor.traffic import Traffic
from byre.store.store import Store
from byre.task import compile_task, load_task
from byre.task.loading import restore_task
from byre_node import frames, sparse
from byre_node.compat import zeros
from byre_node.frames import SCORE_FORMAT
from byre_node.net.link import Link
from byre_node.net.messenger import Messenger
from byre_node.spectra.node import Node as SpectraNode
from byre_node.spectra.task import Task as SpectraTask
from fuzzing import Target, message, messages, stand_in, target
from support.rig import START_MS, Farm, Site, small_table, small_task

MALFORMED = (ValueError, struct.error)  # MicroPython's struct raises the first
SPECTRA = {
    "name": "small",
    "table": {},
    "spectrum": {"first": 1, "last": 8, "points": 8, "range": [0, 2]},
    "targets": {"fat": {"range": [0, 8]}},
    "model": {"kind": "nnpls", "components": 2, "folds": 2},
    "strategy": {"rounds": 2, "local_steps": 1},
    "privacy": {"epsilon": "off"},
}
EVENT = struct.pack(frames.EVENT_FORMAT, START_MS, b"herd", 0, 0, 9000)
SCORES = struct.pack("<q", START_MS) + struct.pack(SCORE_FORMAT, 0, 1, 9000, 3) + b"cow" + bytes(7)
REVIEWED = b"".join(  # with a treatment, a long tag and a retraction
    struct.pack(frames.EVENT_FORMAT, START_MS, b"herd", *fields)
    for fields in ((26, 0, 0), (24, 0, 0), (0, 12, 3277), (29, 12, 9000), (28, 0, 8), (25, 0, 0), (27, 0, 0))
)
UPWARD = [
    message(frames.SCORES, SCORES),
    message(frames.ALERTS, EVENT) + message(frames.RECEIPT, b""),
    message(frames.ALERTS, REVIEWED),
    message(
        frames.SUMMARY, struct.pack("<IB", START_MS // frames.QUARTER_MS, frames.PLAIN) + b"\3cow\x09\x08\0\1"
    ),
    message(
        0, b'{"online": true, "task": 1, "model": 2, "limits": 3, "ready": true, "readings": 9, "rssi": -5}'
    ),
]
_LEAVES = {
    0: "status",
    frames.SCORES: "scores",
    frames.SUMMARY: "scores",
    frames.ALERTS: "alerts",
    frames.RECEIPT: "alerts",
}


def spectra_task() -> Any:
    return compile_task(restore_task(copy.deepcopy(SPECTRA), "fuzz"))


class Spectrometer:
    """As `rig.Farm`, for spectra."""

    def __init__(self, compiled: Any, folder: Path) -> None:
        board, task = stand_in(entropy=lambda: bytes(32)), SpectraTask(json.loads(compiled.json()))
        self.node = SpectraNode(board, json.loads(image.settings_file(compiled, {})), task, str(folder))

    receive = Farm.receive

    def take(self, slot: int, **_: float) -> None:
        raw = np.random.default_rng(slot).uniform(0.5, 1.5, 8).astype(np.float32)
        self.node.take(b"%d" % slot, START_MS + 60_000 * slot, bytearray(raw), [int(9000 * raw[0])], False)


def _campaign(scratch: Path, spectra: bool, *overrides: str) -> tuple[Any, Site]:
    """A site that has trained once, and a copy of its first node from before in `scratch`/fresh."""
    if spectra:
        compiled = spectra_task()
        site = Site(compiled, scratch)
        site.farms["f00"] = Spectrometer(compiled, scratch / "f00")
        site.store.add_node("f00", "f00")
        for slot in range(12):
            site.farms["f00"].take(slot)
    else:
        compiled = small_task("privacy.epsilon=off", "strategy.rounds=8", *overrides)
        site = Site(compiled, scratch, small_table(2, 64))
    shutil.copytree(scratch / "f00", scratch / "fresh")
    site.train(insist=True)
    return compiled, site


def _downward(scratch: Path, spectra: bool, *overrides: str) -> Target:
    compiled, site = _campaign(scratch, spectra, *overrides)
    sent = [frame for node, frame in site.log if node == "f00" and frame.kind < frames.REPLY]
    bodies = [message(frame.kind, bytes(frame.body)) for frame in sent]
    seeds = [b"".join([bodies[0], *bodies[at : at + 4]]) for at in range(1, len(bodies))]
    seeds += [message(frames.RECORD, EVENT), message(frames.CHUNK, bytes(4 + compiled.parameters))]

    def parse(data: bytes) -> None:
        shutil.rmtree(scratch / "node", ignore_errors=True)
        folder = shutil.copytree(scratch / "fresh", scratch / "node")
        farm: Any = Spectrometer(compiled, folder) if spectra else Farm(compiled, folder, late_minutes=0)
        node, link = farm.node, Link(farm.node.board, {"node": "n", "host": "", "port": 0})
        Messenger(node, link, dict, False)
        for number, (kind, body) in enumerate([*messages(data), (frames.ADOPT, b"")], 1):
            model = node.model.draft_version
            if kind == frames.CHUNK:
                model = crc32(body[4:])
                if spectra and len(body) > 8:  # a whole file, which starts with its own length
                    body = bytes(4) + struct.pack("<I", len(body) - 4) + body[8:]
                    model = crc32(body[4:])
            frame = bytes(frames.encode(kind, compiled.id, body, number << 24, model))
            if kind in (frames.ASK, frames.ADOPT):
                frames.Frame(
                    asyncio.run(node.trainer.answer(frames.Frame(frame)))
                )  # an error would stop the node
            else:
                with suppress(*MALFORMED):
                    link.receive(b"", frame)
        for slot in range(100, 104):  # whatever it was sent, it must go on scoring
            farm.take(slot, temp=38.5, ph=6.6)

    return Target(parse, seeds, ())


@target
def fuzz_node(scratch: Path) -> Target:
    return _downward(scratch, False)


@target
def fuzz_attention_node(scratch: Path) -> Target:
    return _downward(
        scratch,
        False,
        "model.kind=attention",
        "model.hidden=2",
        "channels.ph.valid_for=1d",
        "channels.ph.features=[]",
    )


@target
def fuzz_fedlo_node(scratch: Path) -> Target:
    return _downward(scratch, False, "strategy.name=fedlo")


@target
def fuzz_spectra_node(scratch: Path) -> Target:
    return _downward(scratch, True)


def _upward(scratch: Path, spectra: bool, *overrides: str) -> Target:
    """The first byte chooses one reply of a recorded campaign, and the rest takes its place."""
    compiled, site = _campaign(scratch, spectra, *overrides)
    honest = [bytes(frame.body) for _, frame in site.log if frame.kind == frames.REPLY]

    def parse(data: bytes) -> None:
        store, sent, turn = Store(":memory:"), [], 0
        for name in site.farms:
            store.add_node(name, name)
        engine = Engine(compiled, store, planner(compiled), lambda *each: sent.append(each), lambda: 0.0, 10)
        engine.begin({"nodes": list(site.farms), "seed": 0, "insist": True, "train": True})
        chosen = data[0] % len(honest) if len(data) > 1 else -1
        while engine.phase and turn < min(len(honest), chosen + 7):
            sent.clear()
            engine.tick()
            asks = [(node, ask) for node, raw in sent if (ask := frames.Frame(raw)).kind <= frames.ADOPT]
            for node, ask in asks:
                kind, body = (
                    (data[1], data[2:]) if turn == chosen else (frames.REPLY, honest[turn % len(honest)])
                )
                engine.receive(node, bytes(frames.encode(kind, compiled.id, body, ask.step, ask.model)))
                turn += 1
            if not asks:
                break
        store.close()

    return Target(parse, [bytes([turn, frames.REPLY]) + body for turn, body in enumerate(honest)], ())


@target
def fuzz_replies(scratch: Path) -> Target:
    return _upward(scratch, False, "strategy.name=clustered", "strategy.gat=false")


@target
def fuzz_fedlo_replies(scratch: Path) -> Target:
    return _upward(scratch, False, "strategy.name=fedlo")


@target
def fuzz_spectra_replies(scratch: Path) -> Target:
    return _upward(scratch, True)


def _heard(take: Callable[[str, bytes], object], task: int, data: bytes, down: str = "down") -> None:
    for kind, body in messages(data):
        leaf = _LEAVES.get(kind, "up" if kind >= frames.REPLY else down)
        take(f"byre/n/{leaf}", bytes(frames.encode(kind, task, body, 256)) if kind else body)


@target
def fuzz_coordinator(scratch: Path) -> Target:
    """Alerts, scores and status, all the way into the store."""
    compiled, store = compile_task(load_task("dairy-risk")), Store(":memory:")
    store.add_node("n", "farm")
    coordinator = Coordinator(compiled, store, "", 0)  # never entered, so it connects to nothing
    coordinator.link = stand_in(sessions=1, publish=lambda *_, **__: None, publish_all=list)
    coordinator._inbox = Inbox(coordinator.handlers, print, False)

    def parse(data: bytes) -> None:
        _heard(coordinator._dispatch, compiled.id, data, "up")
        coordinator.poll(0)
        coordinator.presence.review()
        coordinator.ready_nodes()

    return Target(parse, UPWARD, ())


@target
def fuzz_monitor(scratch: Path) -> Target:
    def parse(data: bytes) -> None:
        traffic = Traffic()
        _heard(traffic.take, 1, data)
        traffic.take("$SYS/broker/clients/connected", data)
        traffic.take("other", data)
        json.dumps(traffic.snapshot(), allow_nan=False)
        assert all(line[3].isprintable() for line in traffic.tail(20))

    down = [message(kind, EVENT) for kind in (frames.ASK, frames.RECORD, frames.CHUNK, frames.REFUSED)]
    return Target(parse, UPWARD + down, ())


@target
def fuzz_treatments(scratch: Path) -> Target:
    """From a site's frame to a gateway's printed sheet."""
    compiled = compile_task(load_task("dairy-risk"))

    def parse(data: bytes) -> None:
        try:
            treatments = sheets.unpack(data)
        except ValueError:
            return
        with closing(Store(":memory:")) as store:
            store.add_node("n", "farm")
            sheets.enter(store, "farm", "n", treatments)
            sheet.write(scratch, "farm", View(store.db, compiled, START_MS, "", store.zone))

    rows = [
        [tag, "withdrawal_h", START_MS, START_MS + 1, 96, False] for tag in ("7", "IE 372 2145 6789 01234")
    ]
    return Target(parse, [json.dumps(rows).encode()], ())


@target
def fuzz_frame(scratch: Path) -> Target:
    def parse(data: bytes) -> None:
        frame = frames.Frame(data + struct.pack("<I", crc32(data)))
        assert frames.encode(frame.kind, frame.task, bytes(frame.body), frame.step, frame.model)[:-4] == data
        frames.Frame(data)

    return Target(parse, [bytes(frames.encode(frames.ASK, 1, b"body", 257, 2)[:-4])], (ValueError,))


@target
def fuzz_sparse(scratch: Path) -> Target:
    """Any bytes decode within bounds, and any vector comes back as what was sent of it."""

    def parse(data: bytes) -> None:
        whole = array("H", [max(1, level) for level in array("H", data[1:97][: (len(data) - 1) & ~1])])
        if whole:
            left, sent = whole[:], zeros("H", len(whole))
            sparse.expand(
                bytes(sparse.compress(left, len(left), sparse.MIN_BYTES + data[0])), sent, len(sent)
            )
            assert [a + b - 32768 for a, b in zip(left, sent, strict=True)] == list(whole)
        for decode in (wire.Order.unpack, lambda code: sparse.expand(code, zeros("H", 40), 40)):
            with suppress(*MALFORMED):
                decode(data)
        vector = wire.expand(data, 40)
        assert vector is None or np.isfinite(vector).all()

    code = bytes(sparse.compress(array("H", range(32000, 34000, 50)), 40, 40))
    return Target(parse, [code, wire.pack_number(0.5) + code, wire.Order(0.5, 0.1, 1, 4, "fedlo").pack()], ())
