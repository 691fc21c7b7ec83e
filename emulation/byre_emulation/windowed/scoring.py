"""Score readings with a run's model or the first-week score, through the firmware."""

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.build import image
from byre.coordinator.events import unpack_alerts, unpack_subject
from byre.coordinator.phases import NEWCOMER, Outcome
from byre.errors import ByreError
from byre.report.runs import Run
from byre.report.trained import trained_outcome
from byre.system.scratch import scratch_folder
from byre.tables.heap import give_back
from byre.windowed import Compiled, quick
from byre.windowed.readings import Readings
from byre_emulation.boards.script import run_on
from byre_emulation.boards.unix import UnixBoard
from byre_emulation.fleet.fleet import Progress
from byre_emulation.windowed import hasty
from byre_emulation.windowed.packing import pack_readings
from byre_node.kernels.trees import CERTAIN
from byre_node.windowed import model, replay
from byre_node.windowed.node import Node

# Without it the same firmware runs under CPython, which gives the same scores more slowly.
HAS_MICROPYTHON = sys.platform != "win32"
_WHY = ("condition", "reason")
_SCRIPT = """\
from byre_node import start
from byre_node.windowed.replay import Replay
owner = Replay(start.load(".", False)[0], {})
"""
_ROWS_AT_ONCE = 1 << 16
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


def score(
    run: Run[Compiled],
    readings: Readings,
    progress: Progress,
    with_features: bool = False,
    trained: bool = True,
) -> Scores:
    """A node that the run knows carries on from its state and model. Any other gets the consensus."""
    outcome, compiled = model_of(run) if trained else None, run.compiled
    width = len(compiled.features) * with_features
    fields = [("at", "<u4"), ("reason", "<u4"), ("class", "<u2"), ("probability", "<u2"), ("flags", "<u2")]
    record = np.dtype([*fields, ("features", "<u2", (width,))])
    board = "unix" if HAS_MICROPYTHON else "cpython"
    settings = image.settings_file(compiled, {"board": board, "shares_scores": False})
    script = f"{_SCRIPT.format(with_features)}owner.run()\n"
    if is_flat := len(readings) >= quick.WORTH_ROWS:
        script = _flat_script(compiled, settings, with_features)

    def run_node(part: tuple[str, Readings]) -> tuple[bytes, bytes]:
        name, own = part
        node = run.nodes.get(name, NEWCOMER)
        files = _kept_files(run, node) if node else {}
        room = compiled.node.max_subjects + len(pd.unique(own.subjects.codes))
        files["task.json"] = compiled.json(max_subjects=room)
        files["settings.json"] = settings
        if outcome:
            files[f"data/{model.LIVE}"] = model.stamp(compiled.node) + b"".join(outcome.vector(node))
        with scratch_folder("score") as scratch:
            flash = _replay(scratch, script, files, _packed(compiled, own), 60 + len(own) / 100, not is_flat)
            return (flash / "scores").read_bytes(), (flash / "events").read_bytes()

    parts = list(readings.by_node())
    records, places, alerts, start = [np.zeros(0, record)], [np.zeros(0, np.int32)], [], 0
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        progress("Scoring", 0, len(readings))
        for (name, own), (scores, events) in zip(parts, pool.map(run_node, parts), strict=True):
            records.append(np.frombuffer(scores, record))
            records[-1] = records[-1][np.argsort(records[-1]["at"])]
            places.append(records[-1]["at"].astype(np.int32) + start)
            alerts += [(name, *alert) for alert in unpack_alerts(compiled, events)]
            start += len(own)
            progress("Scoring", start, len(readings))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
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
        pd.DataFrame(alerts, columns=columns),
    )


def _flat_script(compiled: Compiled, settings: bytes, with_features: bool) -> str:
    def method(node: Node) -> Any:
        return replay.Replay(node, with_features).take_block

    task, as_viper = compiled.json(max_subjects=1), HAS_MICROPYTHON and UnixBoard.arch is not None
    return hasty.script(task, settings, method, as_viper, _SCRIPT.format(with_features)) + "owner.run(flat)\n"


def _packed(compiled: Compiled, readings: Readings) -> Iterator[bytes]:
    for at in range(0, len(readings), _ROWS_AT_ONCE):
        yield pack_readings(compiled, readings[at : at + _ROWS_AT_ONCE])


def _replay(
    scratch: Path,
    script: str,
    files: dict[str, bytes],
    packed: Iterator[bytes],
    timeout_s: float,
    linked: bool,
) -> Path:
    """Returns the folder that has what the script wrote."""
    board = UnixBoard(scratch, heap_bytes=hasty.HEAP_BYTES) if HAS_MICROPYTHON else None
    with ((board.flash if board else scratch) / "readings").open("wb") as file:
        file.writelines(packed)
    if board:
        run_on(board, script, files, timeout_s=timeout_s, linked=linked)
        return board.flash
    for name, content in files.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_bytes(content)
    # A process of its own, as the firmware works in the current folder and keeps its files open.
    ran = subprocess.run([sys.executable, "-"], cwd=scratch, input=script.encode(), capture_output=True)
    if ran.returncode:
        cause = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ByreError(f"Scoring stopped ({cause}); check the room in {scratch.parent}, and try again.")
    return scratch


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
    codes, times_ms = pd.factorize(readings.times_ms, size_hint=_FEW)
    times = pd.to_datetime(times_ms, unit="ms", utc=True).tz_convert(compiled.table.timezone or "UTC")
    return times.tz_localize(None).to_numpy("datetime64[D]").astype(np.int64)[codes]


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
