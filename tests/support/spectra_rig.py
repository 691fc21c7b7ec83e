"""Spectra nodes and an engine in one process, on CPython, with a clock and a network that a test controls."""

import asyncio
import copy
import json
import os
from collections import deque
from types import SimpleNamespace

import numpy as np
import pandas as pd

from byre.build import image
from byre.coordinator.engine import Engine
from byre.coordinator.events import pack_subject
from byre.coordinator.planner import planner
from byre.store.store import Store
from byre.task import compile_task
from byre.task.loading import restore_task
from byre_node import frames
from byre_node.spectra.node import Node
from byre_node.spectra.task import Task

SMALL = {
    "name": "small",
    "table": {"node": "farm", "subject": "cow", "time": "time"},
    "spectrum": {"first": 1000, "last": 1200, "points": 21, "range": [0, 2], "max_pcs": 8},
    "targets": {"fat": {"range": [0, 10], "unit": "%", "limits": {"max": 6}}, "protein": {"range": [0, 8]}},
    "model": {"kind": "pls", "max_components": 8, "folds": 3},
    "privacy": {"epsilon": "off", "masking": True},
    "strategy": {"rounds": 2, "deadline": "10s"},
}


def small(*overrides):
    return compile_task(restore_task(copy.deepcopy(SMALL), "test", overrides))


def as_table(compiled, spectra):
    names = compiled.task.table
    table = {names.node: np.asarray(spectra.nodes), names.subject: np.asarray(spectra.subjects)}
    table[names.time] = "2026-03-01 05:00"
    table |= dict(zip(compiled.task.targets, spectra.labels.T, strict=True))
    table |= {
        f"{at:.1f}": column for at, column in zip(compiled.grid[compiled.kept], spectra.raw.T, strict=True)
    }
    return pd.DataFrame(table)


def boot(compiled, folder, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    board = SimpleNamespace(entropy=lambda: folder.name.encode().ljust(32))
    flashed = json.loads(image.settings_file(compiled, settings))
    return Node(board, flashed, Task(json.loads(compiled.json())), os.fspath(folder))


def feed(compiled, node, spectra):
    labels = [
        each.quantise(column)
        for each, column in zip(compiled.channels.values(), spectra.labels.T, strict=True)
    ]
    for i, own in enumerate(np.transpose(labels).tolist()):
        node.take(
            pack_subject(spectra.subjects[i]),
            int(spectra.times_ms[i]),
            raw(compiled, spectra.raw[i]),
            own,
            False,
        )


def raw(compiled, points):
    whole = np.zeros(len(compiled.grid), "<f4")
    whole[compiled.kept] = points
    return bytearray(whole.tobytes())


class Rig:
    """Nodes named in `away` hear nothing. `replies` has each one's label, node and body."""

    def __init__(self, compiled, folder, spectra, flashed=None):
        self.compiled, self.folder, self.now, self.away = compiled, folder, 0, set()
        self.nodes, self.replies, self._down = {}, [], deque()
        for name, own in spectra.by_node():
            self.nodes[name] = boot(flashed or compiled, folder / name)
            feed(compiled, self.nodes[name], own)
        self.store = Store(folder / "site.db")
        for name in self.nodes:
            self.store.add_node(name, name)
        self.restart()

    def restart(self):
        send = lambda *message: self._down.append(message)  # noqa: E731
        self.engine = Engine(self.compiled, self.store, planner(self.compiled), send, lambda: self.now, 1)

    def begin(self):
        self.engine.begin({"nodes": list(self.nodes), "seed": 0, "train": True})

    def train(self):
        self.begin()
        return self.run()

    def run(self, until=lambda phase: False, seconds=1000):
        async def go():
            end = self.now + seconds
            while self.engine.phase and not until(self.engine.phase) and self.now < end:
                self.now += not self._down and 0.5
                while self._down:
                    await self._deliver(*self._down.popleft())
                self.engine.tick()

        asyncio.run(go())
        return self.engine.outcome

    async def _deliver(self, name, data):
        node, frame = self.nodes[name], frames.Frame(data)
        if name in self.away:
            return
        if frame.kind == frames.CHUNK:
            node.take_model(frame)
            return
        reply = bytes(await node.trainer.answer(frame))
        if frames.Frame(reply).kind == frames.REPLY:
            self.replies.append((self.engine.phase.label, name, bytes(frames.Frame(reply).body)))
        self.engine.receive(name, reply)

    def predict(self, spectra):
        """The values and the flags."""
        node, rows = next(iter(self.nodes.values())), []
        for points in spectra.raw:
            assert node.prepare(raw(self.compiled, points))
            node.scorer.score(node.sample)
            rows.append([*self.compiled.values(bytes(node.scorer.values)).values(), node.scorer.unusual])
        return np.array(rows)[:, :-1], np.array(rows)[:, -1] > 0
