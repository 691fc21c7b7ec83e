"""Score readings with a run's model or the first-week score, through the firmware."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.build import image
from byre.build.compile import compile_app
from byre.coordinator.events import unpack_alerts, unpack_subject
from byre.coordinator.phases import NEWCOMER, Outcome
from byre.errors import ByreError
from byre.report.runs import Run
from byre.report.trained import trained_outcome
from byre.system.files import write_folder
from byre.system.processes import end, spawn
from byre.system.scratch import scratch_folder
from byre.tables.heap import give_back
from byre.windowed import Compiled, quick
from byre.windowed.packing import write_readings
from byre.windowed.readings import Readings
from byre_emulation.boards import unix
from byre_emulation.boards.unix import UnixBoard
from byre_emulation.fleet.fleet import Progress
from byre_emulation.windowed import hasty
from byre_node.kernels.trees import CERTAIN
from byre_node.windowed import model, replay

# Without it the same firmware runs under CPython, which gives the same scores.
HAS_MICROPYTHON = sys.platform != "win32"
_WHY = ("condition", "reason")
_SETUP = """\
from byre_node import start
from byre_node.windowed.replay import Replay
node = start.load(".", False)[0]
reader = Replay(node, {})
"""
_QUICKLY = """\
from byre.windowed.quick import quickened
reader.run(quickened(reader.take_block, node.task))
"""
_LONG_ROWS = 100_000
_FEW = 1 << 14  # different values to expect in a column, or pandas makes room for a million


@dataclass(frozen=True)
class Scores:
    """One entry for each scored window."""

    at: NDArray[np.int32]  # the place in the readings of the one that ends it
    classes: NDArray[np.uint16]
    probabilities: NDArray[np.float64]  # of yes, or of the likeliest of several classes
    at_risk: NDArray[np.bool_]  # whether it passed the list's threshold, or else the model's
    has_usual: NDArray[np.bool_]
    reasons: NDArray[np.uint32]
    features: NDArray[np.uint16]  # if asked for
    first_week: NDArray[np.uint16]  # with them, one column: the probability with no model, of CERTAIN
    alerts: pd.DataFrame  # node, time_ms, subject, kind, ended, about, value

    def __getitem__(self, chosen: Any) -> "Scores":
        return replace(self, **{name: part[chosen] for name, part in vars(self).items() if name != "alerts"})


def model_of(run: Run[Compiled]) -> Outcome | None:
    """None where the first-week score stands alone."""
    try:
        return trained_outcome(run)
    except ByreError:
        if run.compiled.scores_untrained:
            return None
        raise


def score(run: Run[Compiled], readings: Readings, progress: Progress, with_features: bool = False) -> Scores:
    with Scorer(run, len(readings), with_features) as scorer:
        return scorer.start(readings)(progress)


class Scorer(ExitStack):
    """It builds the firmware once, for about `rows` readings in all, and runs a copy for each node."""

    def __init__(self, run: Run[Compiled], rows: int, with_features: bool) -> None:
        super().__init__()
        self._run, self._outcome, compiled = run, model_of(run), run.compiled
        fields = [
            ("at", "<u4"),
            ("reason", "<u4"),
            ("class", "<u2"),
            ("probability", "<u2"),
            ("flags", "<u2"),
        ]
        widths = {"first_week": 1, "features": len(compiled.features)}
        self._record = np.dtype(
            [*fields, *((name, "<u2", (widths[name] * with_features,)) for name in widths)]
        )
        self._setup, self._app = _SETUP.format(with_features), self.enter_context(scratch_folder("score"))
        if HAS_MICROPYTHON:
            script, is_flat = f"{self._setup}reader.run()\n", rows >= quick.WORTH_ROWS
            if is_flat:
                script = hasty.flattened(compiled, self._setup, ("reader.take_block",), with_features)
                script += "reader.run(take_block)\n"
            write_folder(self._app, compile_app(UnixBoard.arch, script, linked=not is_flat))
        self._pool = ThreadPoolExecutor(2 * (os.cpu_count() or 1))  # each also waits for the disk
        self.callback(self._pool.shutdown, wait=False, cancel_futures=True)

    def start(self, readings: Readings) -> Callable[[Progress], Scores]:
        """Returns a function that waits for the scores.

        A node that the run knows carries on from its state and model. Any other gets the consensus.
        """
        results = self._pool.map(lambda part: self._of_node(*part), readings.by_node())
        return partial(self._gather, readings, results)

    def _gather(
        self, readings: Readings, results: Iterator[tuple[bytes, bytes]], progress: Progress
    ) -> Scores:
        records, places, alerts, start = [np.zeros(0, self._record)], [np.zeros(0, np.int32)], [], 0
        progress("Scoring", 0, len(readings))
        for (name, own), (scores, events) in zip(readings.by_node(), results, strict=True):
            records.append(np.frombuffer(scores, self._record))
            if (np.diff(records[-1]["at"].view(np.int32)) < 0).any():  # a daily list scores later
                records[-1] = records[-1][np.argsort(records[-1]["at"])]
            places.append(records[-1]["at"].astype(np.int32) + start)
            alerts += [(name, *alert) for alert in unpack_alerts(self._run.compiled, events)]
            start += len(own)
            progress("Scoring", start, len(readings))
        joined, at = np.concatenate(records), np.concatenate(places)
        del records, places
        give_back()
        columns = ["node", "time_ms", "subject", "kind", "ended", "about", "value"]
        return Scores(
            at,
            joined["class"],
            joined["probability"] / CERTAIN,
            joined["flags"] & replay.AT_RISK > 0,
            joined["flags"] & replay.HAS_USUAL > 0,
            joined["reason"],
            joined["features"],
            joined["first_week"],
            pd.DataFrame(alerts, columns=columns),
        )

    def _of_node(self, name: str, readings: Readings) -> tuple[bytes, bytes]:
        run, compiled = self._run, self._run.compiled
        node = run.nodes.get(name, NEWCOMER)
        files = _kept_files(run, node) if node else {}
        room = compiled.node.max_subjects + len(pd.unique(readings.subjects.codes))
        # MicroPython has no viper for Arm, so there a long file is quicker in CPython.
        on_unix = HAS_MICROPYTHON and bool(UnixBoard.arch or len(readings) < _LONG_ROWS)
        settings = image.settings_file(
            compiled, {"board": "unix" if on_unix else "cpython", "shares_scores": False}
        )
        files |= {"task.json": compiled.json(max_subjects=room), "settings.json": settings}
        if self._outcome:
            files[f"data/{model.LIVE}"] = model.stamp(compiled.node) + b"".join(self._outcome.vector(node))
        with scratch_folder("score") as scratch:
            write_folder(scratch, files)
            write_readings(scratch / "readings", compiled, readings)
            self._replay(scratch, len(readings), hasty.heap_bytes(room, compiled) if on_unix else None)
            return (scratch / "scores").read_bytes(), (scratch / "events").read_bytes()

    def _replay(self, folder: Path, rows: int, heap_bytes: int | None) -> None:
        """In a process of its own, as the firmware works in the current folder and keeps its files open.

        It is MicroPython if it is given a heap.
        """
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        if heap_bytes:
            command, environment = unix.launcher(heap_bytes)
            process = spawn(command, cwd=folder, env=environment, **pipes)
            script = f"import sys; sys.path.insert(0, {str(self._app)!r}); import script"
        else:
            process = subprocess.Popen([sys.executable, "-"], cwd=folder, **pipes)
            script = self._setup + (_QUICKLY if rows >= quick.WORTH_ROWS else "reader.run()\n")
        said = process.communicate(script.encode())[0]
        end(process)
        if process.returncode:
            cause = said.decode(errors="replace").strip().rpartition("\n")[2]
            raise ByreError(f"Scoring stopped ({cause}); check the room in {folder.parent}, and try again.")


def predictions(run: Run[Compiled], readings: Readings, scores: Scores) -> pd.DataFrame:
    """PRED.csv, in the order of the input. A day's rows all say whether she is on that day's list."""
    compiled, task = run.compiled, run.compiled.task
    give_back()
    order = np.argsort(readings.rows[scores.at], kind="stable").astype(np.int32)
    why = _lists(compiled, readings, scores, order) if compiled.node.lister else {}
    if not why and not task.target.classes:
        why["listed"] = scores.at_risk[order].astype(np.int8)
    give_back()
    if names := task.target.classes:
        target = _texts(names, scores.classes[order])
    else:  # there are few different ones, and writing a number is slow
        codes, found = pd.factorize(scores.probabilities, size_hint=_FEW)
        target = _texts(found.round(5).astype(str), codes[order])
        del codes
    at = scores.at[order]
    columns = {
        "row": readings.rows[at],
        "node": readings.nodes[at],
        "time": "" if readings.time_texts is None else _shared(readings.time_texts)[at],
        task.target_name: target,
        "subject": readings.subjects[at] if task.table.subject else "",
    }
    return pd.DataFrame(columns | why, copy=False)


def _lists(compiled: Compiled, readings: Readings, scores: Scores, order: NDArray[Any]) -> dict[str, Any]:
    """The columns that say, for each score in `order`, what her strongest score of that day gave."""
    days = local_days(compiled, readings)
    days -= days.min()
    days += readings.series() * (days.max() + 1)
    days, found = pd.factorize(days[scores.at], size_hint=_FEW)
    days = days.astype(np.int32)
    give_back()
    strength, strongest = scores.probabilities + scores.at_risk, np.zeros(len(found))
    np.maximum.at(strongest, days, strength)
    peaks = np.flatnonzero(strength == strongest[days])
    peaks, days = peaks[np.unique(days[peaks], return_index=True)[1]], days[order]  # the first of equals
    listed, (reasons, places) = scores.at_risk[peaks], np.unique(scores.reasons[peaks], return_inverse=True)
    words = np.array([compiled.reason(int(reason)).split(": ") for reason in reasons], object)[places]
    why = {key: _texts(np.where(listed, words[:, i], ""), days) for i, key in enumerate(_WHY)}
    return {"listed": listed.astype(np.int8)[days], **why}


def _texts(texts: Any, places: NDArray[Any]) -> pd.Categorical:
    """texts[places], with each text held once."""
    return _shared(np.asarray(texts, object))[places]


def _shared(texts: NDArray[Any]) -> pd.Categorical:
    codes, found = pd.factorize(texts, size_hint=_FEW)
    return pd.Categorical.from_codes(codes, pd.Index(found))


def local_days(compiled: Compiled, readings: Readings) -> NDArray[np.int64]:
    """Each reading's day at its own farm."""
    days, start = np.empty(len(readings), np.int64), 0
    for _, own in readings.by_node():
        zone = (readings.zones and readings.zones[own.nodes.codes[0]]) or compiled.table.timezone
        codes, times_ms = pd.factorize(own.times_ms, size_hint=_FEW)
        times = pd.to_datetime(times_ms, unit="ms", utc=True).tz_convert(zone or "UTC").tz_localize(None)
        days[start : start + len(own)] = times.to_numpy("datetime64[D]").astype(np.int64)[codes]
        start += len(own)
    return days


def known_subjects(run: Run[Compiled]) -> list[str]:
    """The animals whose baselines the run's nodes hold."""
    rolls = sorted(run.folder.glob("private/*/data/herd/roll"))
    return [unpack_subject(entry) for roll in rolls for entry in roll.read_bytes().split(b"\xff")[1:]]


def _kept_files(run: Run[Compiled], node: str) -> dict[str, bytes]:
    """The node's animals, and the ledger without which it would discard them."""
    folder, compiled = run.private(node), run.compiled
    if not compiled.node.lister and not any(
        each.has_baseline or each.limits.within_percent for each in compiled.channels.values()
    ):
        return {}
    if not (folder / "data" / "ledger").exists():
        if compiled.task.window.spans_days:  # a file with her history will do as well
            return {}
        raise ByreError(f"{folder} is missing, and with it that node's baselines; restore it.")
    paths = [folder / "data" / "ledger", *(folder / "data" / "herd").glob("*")]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
