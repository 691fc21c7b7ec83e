"""Nodes and a round engine in this process, with no broker, for tests that look inside them."""

import asyncio
import copy
import json
import struct
from array import array
from types import SimpleNamespace

import numpy as np
import pandas as pd

from byre.build import image
from byre.coordinator.engine import Engine
from byre.coordinator.events import pack_subject, unpack_alerts
from byre.coordinator.planner import planner
from byre.store.store import Store
from byre.task import compile_task
from byre.task.loading import restore_task
from byre.windowed.learning.scaling import Head, Scaling
from byre.windowed.packing import pack_readings
from byre.windowed.readings import frame_readings
from byre_node import frames
from byre_node.compat import zeros
from byre_node.kernels.readings import MISSING
from byre_node.windowed import feed, model
from byre_node.windowed.node import Node
from byre_node.windowed.task import Task

START_MS = 1_800_000_000_000
PERIOD_MS = 300_000
SMALL = {
    "name": "small",
    "table": {"node": "farm", "time": "time"},
    "window": {"period": "5min", "size": 4},
    "channels": {
        "temp": {"range": [34, 43], "features": ["mean"], "modality": "temp", "limits": {"max": 41}},
        "ph": {"range": [5, 8], "features": ["mean"], "modality": "ph"},
    },
    "targets": {"ill": {}},
    "model": {"trees": 16, "depth": 2},
    "strategy": {"rounds": 12},
}


def small_task(*overrides):
    return compile_task(restore_task(copy.deepcopy(SMALL), "test", overrides))


def small_table(farms=2, slots=1200, seed=0):
    """Synthetic readings for `small_task`, in which illness comes in spells and raises both channels."""
    rng = np.random.default_rng(seed)
    ill = np.repeat(rng.random((farms, -(-slots // 8))) < 0.35, 8, axis=1)[:, :slots].ravel()
    return pd.DataFrame(
        {
            "farm": np.repeat([f"f{i:02}" for i in range(farms)], slots),
            "time": pd.to_datetime(np.tile(START_MS + PERIOD_MS * np.arange(slots), farms), unit="ms"),
            "temp": (38.5 + 0.7 * ill + rng.normal(0, 0.3, len(ill))).round(2),
            "ph": (6.6 + 0.1 * ill + rng.normal(0, 0.1, len(ill))).round(2),
            "ill": ill.astype(int),
        }
    )


class Farm:
    """One node. Making another on the same folder is a restart."""

    def __init__(self, compiled, folder, entropy=bytes(32), settings=None, **task_changes):
        self.compiled, self.folder = compiled, folder
        task = Task(json.loads(compiled.json(**{"thinning": 0} | task_changes)))
        board = SimpleNamespace(entropy=lambda: entropy)
        settings = json.loads(image.settings_file(compiled, settings or {}))
        buffers = zeros("H", task.sums), bytearray(task.parameters)
        self.node = Node(board, settings, task, str(folder), *buffers, True)

    def feed(self, table, finish=True):
        data = pack_readings(
            self.compiled, frame_readings(self.compiled, table.reset_index(drop=True), "test")
        )
        for record in struct.iter_unpack(feed.record_format(self.node.task), data):
            feed.take(self.node, record)
        if finish:
            self.node.pipeline.finish()
        return self

    def take(self, slot, subject="herd", **values):
        levels = [
            int(channel.quantise(values[name])) if name in values else MISSING
            for name, channel in self.compiled.channels.items()
        ]
        time_ms = START_MS + round(slot * self.node.task.period_ms)
        return self.node.pipeline.take(pack_subject(subject), time_ms, array("H", levels))

    def give_model(self, parameters=None, scaling=None, **head):
        """As both draft and live. By default its parameters are random."""
        held = self.node.model
        if parameters is None:
            parameters = np.random.default_rng(0).integers(-30, 30, len(held.parameters))
        held.use(model.DRAFT)
        held.parameters[:] = (np.asarray(parameters) + 128).astype(np.uint8).tobytes()
        held.save(model.DRAFT)
        head = Head(**vars(Head.blank(self.compiled)) | {"ready": True} | head)
        tail = (scaling or Scaling.declared(self.compiled)).pack(head)
        self.receive(frames.encode(frames.SCALING, self.compiled.id, tail))
        held.adopt()
        return self

    def receive(self, data):
        """The answer, if the frame has one."""
        frame = frames.Frame(data)
        if frame.kind in (frames.ASK, frames.ADOPT):
            return bytes(asyncio.run(self.node.trainer.answer(frame)))
        return self.node.take_model(frame)

    def request(self, release, round_, selection=1, need=0, seen=0, limit_bytes=222):
        body = struct.pack(frames.ASK_FORMAT, release.kind, selection, need, release.cost, seen, limit_bytes)
        version = self.node.model.draft_version
        return bytes(
            frames.encode(frames.ASK, self.compiled.id, body + release.arguments, round_ << 8, version)
        )

    def alerts(self):
        """Each as slot, subject, kind, whether it is an end, and what it is about."""
        path = self.folder / "alerts"
        found = unpack_alerts(self.compiled, path.read_bytes() if path.exists() else b"")
        return [((time_ms - START_MS) / self.node.task.period_ms, *rest[:4]) for time_ms, *rest in found]


class Site:
    """An engine and its nodes, whose clock moves only when told. `tamper` may change or drop a frame."""

    def __init__(self, compiled, folder, table=None):
        self.compiled, self.folder = compiled, folder
        self.now = 0.0
        self.farms = {}
        self.sent, self.log = [], []
        self.tamper = lambda node, data: data
        self.restart()
        if table is not None:
            self.feed(table)

    def restart(self):
        """As after a kill: what was not committed is lost."""
        if hasattr(self, "store"):
            self.store.close()
        self.store = Store(self.folder / "site.db")
        self.sent.clear()
        send, clock = (lambda *message: self.sent.append(message)), (lambda: self.now)
        self.engine = Engine(self.compiled, self.store, planner(self.compiled), send, clock, retry_s=10)

    def feed(self, table):
        for name, rows in table.groupby("farm"):
            if name not in self.farms:
                entropy = name.encode().ljust(32)
                self.farms[name] = Farm(self.compiled, self.folder / name, entropy, late_minutes=0)
                self.store.add_node(name, name)
            self.farms[name].feed(rows)

    def begin(self, insist=False, train=True):
        self.engine.begin({"nodes": list(self.farms), "seed": 0, "insist": insist, "train": train})

    def exchange(self):
        """One tick, and every answer to what it sent. False if it sent nothing."""
        self.engine.tick()
        self.store.commit()
        sent, self.sent[:] = list(self.sent), []
        for node, data in sent:
            self.log.append((node, frames.Frame(data)))
            arrived = self.tamper(node, data)
            answer = arrived and self.farms[node].receive(arrived)
            if answer:
                self.log.append((node, frames.Frame(answer)))
                if answer := self.tamper(node, answer):
                    self.engine.receive(node, answer)
        return bool(sent)

    def finish(self):
        for _ in range(20000):
            if not self.engine.phase:
                return self.engine.outcome
            if not self.exchange():
                self.now += 10
        raise AssertionError(self.engine.waiting_for)

    def train(self, **plan):
        self.begin(**plan)
        return self.finish()

    def accuracy(self, name, table):
        """Of a node's live model on a table for `small_task`, taken as a new animal's readings."""
        node, right = self.farms[name].node, []
        node.model.use(model.LIVE)
        for _, unit in table.groupby(np.arange(len(table)) // 4):
            levels = [
                int(self.compiled.channels[name].quantise(unit[name].mean())) for name in ("temp", "ph")
            ]
            right.append(node.learner.score(array("H", levels), 0) == unit["ill"].iloc[-1])
        return np.mean(right)
