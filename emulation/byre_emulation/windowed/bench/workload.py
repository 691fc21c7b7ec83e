"""A synthetic load for any task: readings, a history, a model and a request."""

import struct
import tempfile
import zlib
from array import array
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from byre.coordinator.events import pack_subject
from byre.system.files import read_folder
from byre.task.fields import DAY_MS, MINUTE_MS
from byre.windowed import Compiled
from byre.windowed.learning.scaling import Head, Scaling
from byre.windowed.learning.statistics import gradient_release
from byre.windowed.readings import Readings
from byre_node import frames
from byre_node.kernels.numbers import PARAMETER_ZERO
from byre_node.kernels.readings import MISSING, TOP
from byre_node.privacy.history import WINDOWS_AT, History
from byre_node.privacy.ledger import Ledger
from byre_node.storage import Storage
from byre_node.windowed import model
from byre_node.windowed.sensing.burst import BURST_ZERO
from byre_node.windowed.training.labels import Labels

NODE = "bench"
WINDOWS = 2016  # a week of five-minute readings
_START_MS = 1_800_000_000_000
_OUTCOMES = 20


def readings(compiled: Compiled, slots: int) -> Readings:
    """Of a full herd in a new order each time, mostly within limits, with each animal's records once."""
    rng, task = np.random.default_rng(0), compiled.node
    count = slots * task.max_subjects
    values = np.full((count, len(compiled.channels)), MISSING, dtype=np.uint16)
    for i, channel in enumerate(compiled.channels.values()):
        if i != task.label_channel and not channel.from_burst:
            low, high = channel.level_limits()
            rows = task.max_subjects if channel.is_record else count
            values[:rows, i] = rng.integers(
                low + (high - low) // 4, high - (high - low) // 4, rows, endpoint=True
            )
    shape = count, 3 * task.burst_samples
    return Readings(
        "a synthetic load",
        np.arange(count),
        pd.Categorical([NODE] * count),
        pd.Categorical([f"{i:04}" for _ in range(slots) for i in rng.permutation(task.max_subjects)]),
        _START_MS + np.repeat(np.arange(slots), task.max_subjects) * task.period_ms,
        values,
        (BURST_ZERO + rng.integers(-400, 400, shape)).astype(np.uint16) if task.burst_samples else None,
        None,
    )


def windows(compiled: Compiled, wanted: int = WINDOWS) -> int:
    """As near to `wanted` as whole units, and the history's room, allow."""
    each = compiled.node.unit_windows
    return min(-(-wanted // each), compiled.history_units) * each


def stored_files(compiled: Compiled, wanted: int = WINDOWS) -> dict[str, bytes]:
    """A node's data with this many labelled windows, and a random model that both scores and trains."""
    rng, task = np.random.default_rng(1), compiled.node
    units = windows(compiled, wanted) // task.unit_windows
    end_ms = _START_MS - 2 * compiled.task.target.before - 100 * task.period_ms - DAY_MS
    with tempfile.TemporaryDirectory() as scratch:
        storage = Storage(scratch)
        ledger = Ledger(storage, task, compiled.budget)
        ledger.restart()
        history, labels = History(storage.folder("history"), task, ledger), Labels(storage, task)
        for i in range(units):
            rows = rng.integers(0, TOP, (task.unit_windows, 1 + task.features))
            rows[:, 0] %= task.classes
            subject = pack_subject(f"{i % (4 * _OUTCOMES):04}")
            history.append(array("H", [0] * WINDOWS_AT + rows.ravel().tolist()), subject, end_ms // MINUTE_MS)
        history.seal()
        for i in range(_OUTCOMES * (compiled.task.target.source == "outcomes")):
            labels.record(pack_subject(f"{i:04}"), end_ms, 1)
        for name in (model.LIVE, model.DRAFT):
            storage.write(name, model.stamp(task), *_model(compiled))
        return read_folder(Path(scratch), "data/")


def gradient_request(compiled: Compiled) -> bytes:
    settings = compiled.task.strategy
    cost = (compiled.budget or 0) // 2 // (settings.rounds * settings.local_steps)
    release = gradient_release(compiled, cost, 100 * WINDOWS, 1, [255] * compiled.task.classes)
    fields = release.kind, 1, 0, cost, 0, settings.uplink_bytes
    parameters, scaling = map(zlib.crc32, _model(compiled))
    body = struct.pack(frames.ASK_FORMAT, *fields) + release.arguments
    return bytes(frames.encode(frames.ASK, compiled.id, body, 256, parameters ^ scaling))


def _model(compiled: Compiled) -> tuple[bytes, bytes]:
    parameters = PARAMETER_ZERO + np.random.default_rng(2).integers(-16, 17, compiled.node.parameters)
    head = replace(Head.blank(compiled), threshold=0.99, ready=True)
    return parameters.astype(np.uint8).tobytes(), Scaling.declared(compiled).pack(head)
