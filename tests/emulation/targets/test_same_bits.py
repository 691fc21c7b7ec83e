"""With one seed, every target gives the same features, scores and updates."""

import copy
import importlib
import pkgutil
import random
import struct
import sys
import tempfile
from array import array
from collections import defaultdict
from pathlib import Path

import pytest

from byre.report.runs import Run
from byre.task import compile_task, load_task
from byre.windowed.readings import frame_readings
from byre_emulation.boards import board_class, xtensa
from byre_emulation.boards.unix import UnixBoard
from byre_emulation.fleet.fleet import Fleet, Options
from byre_emulation.fleet.holdout import split
from byre_emulation.simulator import simulate
from byre_node import frames, kernels
from byre_node.frames import SCORE_FORMAT
from support import require, wait_until
from support.rig import Site, small_table, small_task

# With a list and without one, these settings use every kernel of the windowed tasks.
SETTINGS = (
    "model.trees=32",
    "model.hidden=6",
    "strategy.rounds=3",
    "strategy.local_steps=2",
    "strategy.min_examples=0",
    "privacy.epsilon=100",
    "window.size=4",
    "window.baseline_readings=24",
    "channels.body_temp_c={features=['deviation', 'change', 'iqr'], tolerance=0.5, bands_hz=[[0.0005, 1]]}",
    "targets.diagnosis={source='outcomes', before='3h', after='1h', recovery='1h'}",
    "alerts.specificity=0.7",
)


def herds():
    table = simulate(2, 1, 1, seed=2, bursts=True).readings
    table["diagnosis"] = (table.index % 288 == 100).astype(float)
    table["diagnosis"] = table["diagnosis"].where(table["diagnosis"] > 0)
    return table


def everything_from(target, folder):
    """Each node's updates, scores and stored features, from a real fleet."""
    compiled = compile_task(load_task("dairy-risk-paper", SETTINGS))
    readings, later = split(compiled, frame_readings(compiled, herds(), "synthetic"), "time=0.05")
    run, found = Run.create(folder, compiled, readings.nodes.categories), defaultdict(list)
    with Fleet(run, readings, Options(target, seed=7), lambda *_: None) as fleet:
        receive = fleet.coordinator.engine.receive

        def on_update(node, data):
            if frames.Frame(data).kind == frames.REPLY and data not in found[node, "updates"]:
                found[node, "updates"].append(data)
            receive(node, data)

        def on_scores(node, data):
            body, at = bytes(frames.Frame(data).body), 8
            while at < len(body):
                offset, *score, length = struct.unpack_from(SCORE_FORMAT, body, at)
                end = at + 8 + length + 6
                found[node, "scores"].append(
                    (struct.unpack_from("<q", body)[0] + offset, score, body[at + 8 : end])
                )
                at = end

        fleet.coordinator.handlers.update(up=on_update, scores=on_scores)
        fleet.start()
        fleet.train()
        for name, own in later.by_node():
            fleet.feed.push(fleet.tokens[name], own)
        last_ms = later.times_ms.max()

        def is_scored(node):
            return any(score[0] == last_ms for score in found[node, "scores"])

        wait_until(lambda: fleet.poll() or all(map(is_scored, run.nodes.values())), 300)
    for node in run.nodes.values():
        found[node, "features"] = [(run.private(node) / "data" / "history" / "0").read_bytes()]
    return found


@pytest.fixture(scope="module")
def on_unix(tmp_path_factory):
    found = everything_from("unix", tmp_path_factory.mktemp("unix"))
    assert len(found["node-001", "updates"]) > 10
    assert len({score[1][1] for score in found["node-001", "scores"]}) > 3
    return found


@pytest.mark.board
@pytest.mark.parametrize("target", ["qemu", "renode"])
def test_an_emulated_board(on_unix, tmp_path, target):
    require(board_class(target).missing_tools())
    assert everything_from(target, tmp_path) == on_unix


def test_a_host_with_no_viper_emitter(on_unix, tmp_path, monkeypatch):
    monkeypatch.setattr(UnixBoard, "arch", None)
    assert everything_from("unix", tmp_path) == on_unix


def record_kernel_calls(monkeypatch):
    """Wrap each kernel wherever it is imported, and keep a sample of its calls with what they did."""
    calls, luck = defaultdict(list), random.Random(0)
    modules = [
        importlib.import_module(f"{kernels.__name__}.{found.name}")
        for found in pkgutil.iter_modules(kernels.__path__)
    ]

    def plain(arguments):
        kinds = {
            memoryview: lambda view: array(view.format, view),
            bytes: bytearray,
            list: lambda words: array("I", words),
        }
        return [kinds.get(type(argument), copy.copy)(argument) for argument in arguments]

    def wrap(key, kernel):
        seen = 0

        def recorded(*arguments):
            nonlocal seen
            seen += 1
            if luck.random() * seen >= 12:
                return kernel(*arguments)
            before = plain(arguments)
            value = kernel(*arguments)
            calls[key].append(
                (before, value, [each for each in plain(arguments) if not isinstance(each, int)])
            )
            return value

        return recorded

    every = {
        function: (Path(module.__file__), name)
        for module in modules
        for name, function in vars(module).items()
        if getattr(function, "__module__", None) == module.__name__
    }
    wrapped = {function: wrap(key, function) for function, key in every.items()}
    for module in [module for name, module in sys.modules.items() if name.startswith("byre_node")]:
        for name, value in list(vars(module).items()):
            if callable(value) and value in wrapped:
                monkeypatch.setattr(module, name, wrapped[value])
    return calls, set(every.values())


@pytest.mark.board
def test_the_xtensa_build_of_every_kernel(tmp_path, monkeypatch):
    require(xtensa.missing_tools())
    calls, every = record_kernel_calls(monkeypatch)
    classes = small_task(
        "targets.ill.classes=['0', '1', '2']", "strategy.rounds=7", "strategy.min_examples=0"
    )
    for compiled, table in (
        (compile_task(load_task("dairy-risk-paper", SETTINGS)), herds()),
        (
            compile_task(load_task("dairy-risk-paper", (*SETTINGS, "conditions={}"))),
            herds(),
        ),  # no list
        (classes, small_table(1, 200)),
    ):
        site = Site(compiled, Path(tempfile.mkdtemp(dir=tmp_path)), table)
        site.train(insist=True)
        site.feed(table.assign(time=table["time"] + (table["time"].max() - table["time"].min()))[:60])
    assert set(calls) == every
    for source in sorted({source for source, _ in every}):
        own = [(name, *call) for (path, name), made in calls.items() if path == source for call in made[-8:]]
        results = xtensa.run_calls(source, [xtensa.Call(name, before) for name, before, _, _ in own])
        for (name, _, value, after), result in zip(own, results, strict=True):
            assert (result.value, list(result.buffers)) == (value, after), f"{source.name}: {name}"
