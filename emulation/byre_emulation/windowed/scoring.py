"""Score readings with a run's model or the first-week score, through the firmware."""

import os
import subprocess
import sys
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
from byre.windowed import Compiled
from byre.windowed.readings import Readings
from byre_emulation.boards.script import run_on
from byre_emulation.boards.unix import UnixBoard
from byre_emulation.fleet.fleet import Progress
from byre_emulation.windowed.packing import pack_readings
from byre_node.kernels.trees import CERTAIN
from byre_node.windowed import model, replay

# Without it the same firmware runs under CPython, which gives the same scores more slowly.
HAS_MICROPYTHON = sys.platform != "win32"
_HEAP_BYTES = 4 << 20
_WHY = ("condition", "reason")
_SCRIPT = """\
from byre_node import start
from byre_node.windowed.replay import replay
replay(start.load(".", False)[0], {})
"""


@dataclass(frozen=True)
class Scores:
    """One entry for each scored window."""

    at: NDArray[np.intp]  # the place in the readings of the one that ends it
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
    fields = [("at", "<u4"), ("class", "<u2"), ("probability", "<u2"), ("flags", "u1"), ("reason", "<u4")]
    record = np.dtype([*fields, ("features", "<u2", (width,))])
    board = "unix" if HAS_MICROPYTHON else "cpython"

    def run_node(part: tuple[str, Readings]) -> tuple[bytes, bytes]:
        name, own = part
        node = run.nodes.get(name, NEWCOMER)
        files = _kept_files(run, node) if node else {}
        room = compiled.node.max_subjects + len(set(own.subjects.codes))
        files["task.json"] = compiled.json(max_subjects=room)
        files["settings.json"] = image.settings_file(compiled, {"board": board, "shares_scores": False})
        if outcome:
            files[f"data/{model.LIVE}"] = model.stamp(compiled.node) + b"".join(outcome.vector(node))
        files["readings"] = pack_readings(compiled, own)
        with scratch_folder("score") as scratch:
            flash = _replay(scratch, _SCRIPT.format(with_features), files, 60 + len(own) / 100)
            return (flash / "scores").read_bytes(), (flash / "events").read_bytes()

    parts = list(readings.by_node())
    records, places, alerts, start = [np.zeros(0, record)], [np.zeros(0, np.intp)], [], 0
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        progress("Scoring", 0, len(readings))
        for (name, own), (scores, events) in zip(parts, pool.map(run_node, parts), strict=True):
            records.append(np.frombuffer(scores, record))
            records[-1] = records[-1][np.argsort(records[-1]["at"])]
            places.append(records[-1]["at"].astype(np.intp) + start)
            alerts += [(name, *alert) for alert in unpack_alerts(compiled, events)]
            start += len(own)
            progress("Scoring", start, len(readings))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    joined = np.concatenate(records)
    columns = ["node", "time_ms", "subject", "kind", "ended", "about", "value"]
    return Scores(
        np.concatenate(places),
        joined["class"],
        joined["probability"] / CERTAIN,
        joined["flags"] & replay.AT_RISK > 0,
        joined["flags"] & replay.HAS_USUAL > 0,
        joined["reason"],
        joined["features"],
        pd.DataFrame(alerts, columns=columns),
    )


def _replay(scratch: Path, script: str, files: dict[str, bytes], timeout_s: float) -> Path:
    """Returns the folder that has what the script wrote."""
    if HAS_MICROPYTHON:
        board = UnixBoard(scratch, heap_bytes=_HEAP_BYTES)
        run_on(board, script, files, timeout_s=timeout_s, linked=True)
        return board.flash
    for name, content in files.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_bytes(content)
    # A process of its own, as the firmware works in the current folder and keeps its files open.
    command = [sys.executable, "-c", script]
    ran = subprocess.run(command, cwd=scratch, stdin=subprocess.DEVNULL, capture_output=True)
    if ran.returncode:
        cause = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ByreError(f"Scoring stopped ({cause}); check the room in {scratch.parent}, and try again.")
    return scratch


def predictions(run: Run[Compiled], readings: Readings, scores: Scores) -> pd.DataFrame:
    """PRED.csv, in the order of the input. A day's rows all say whether she is on that day's list."""
    compiled, scored = run.compiled, readings[scores.at]
    task, names = compiled.task, compiled.task.target.classes
    table = pd.DataFrame(
        {
            "row": scored.rows,
            "node": np.asarray(scored.nodes),
            "time": "" if scored.time_texts is None else scored.time_texts,
            task.target_name: np.array(names)[scores.classes] if names else scores.probabilities.round(5),
            "subject": np.asarray(scored.subjects) if task.table.subject else "",
        }
    )
    if not compiled.node.lister:
        return (table if names else table.assign(listed=scores.at_risk.astype(int))).sort_values("row")
    strength = pd.Series(scores.probabilities + scores.at_risk)
    peaks = strength.groupby([scored.series(), local_days(compiled, scored)]).transform("idxmax").to_numpy()
    listed, (codes, places) = scores.at_risk[peaks], np.unique(scores.reasons[peaks], return_inverse=True)
    # As objects, so that each row shares its words: text of a fixed width takes 400 bytes a row.
    words = np.array([compiled.reason(int(code)).split(": ") for code in codes], object)[places]
    table = table.assign(listed=listed.astype(int))
    return table.assign(**{key: np.where(listed, words[:, i], "") for i, key in enumerate(_WHY)}).sort_values(
        "row"
    )


def local_days(compiled: Compiled, readings: Readings) -> NDArray[np.int64]:
    times = pd.to_datetime(readings.times_ms, unit="ms", utc=True).tz_convert(
        compiled.table.timezone or "UTC"
    )
    return times.tz_localize(None).to_numpy("datetime64[D]").astype(np.int64)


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
