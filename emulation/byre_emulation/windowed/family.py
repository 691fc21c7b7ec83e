"""Windows of sensor readings, scored by trees."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from byre.errors import ByreError
from byre.report.runs import Run
from byre.tables import table_files, write_csv
from byre.task.fields import format_duration
from byre.task.rows import ONLY_NODE, spelt_as
from byre.windowed import Compiled
from byre.windowed.outcomes import MOST_CASES, load_with_outcomes, room_for
from byre.windowed.packing import pack_mark, pack_readings
from byre.windowed.readings import Readings, load_readings
from byre.windowed.source import FarmFile
from byre_emulation.boards.base import Board
from byre_emulation.boards.unix import DEFAULT_HEAP_BYTES, UnixBoard
from byre_emulation.fleet import holdout as holding
from byre_emulation.fleet.family import Family, Progress
from byre_emulation.fleet.fleet import Fleet
from byre_emulation.windowed import hasty, scoring
from byre_emulation.windowed.bench import bench
from byre_node.windowed.feed import PAUSE

_MEASURES = {
    "auc": "AUC",
    "accuracy": "accuracy",
    "f1": "F1",
    "precision": "precision",
    "recall": "recall",
    "missed": "missed",
}


class Windowed(Family):
    def load(self, compiled: Compiled, path: Path) -> Readings:
        return self.load_all(compiled, [path])

    def load_all(self, compiled: Compiled, paths: list[Path]) -> Readings:
        return load_readings(compiled, paths)

    def load_with_outcomes(
        self, compiled: Compiled, parts: list[list[Path]], outcomes: Path
    ) -> list[Readings]:
        return load_with_outcomes(compiled, parts, outcomes)

    def split(self, compiled: Compiled, data: Readings, holdout: str) -> tuple[Readings, Readings]:
        return holding.split(compiled, data, holdout)

    def check(self, compiled: Compiled, readings: Readings) -> None:
        task = compiled.task
        for name, own in readings.by_node():
            if (animals := _most_at_once(compiled, own)) > task.herd.max_animals:
                raise ByreError(
                    f"{readings.source}: {name!r} has {animals} animals at once, and the task allows "
                    f"{task.herd.max_animals}; use --set herd.max_animals={animals}."
                )
            if (cases := _cases(compiled, own)) > MOST_CASES:
                raise ByreError(
                    f"{readings.source}: {name!r} has {cases:,} cases, and a node keeps {MOST_CASES:,}; "
                    "train on a shorter period."
                )

    def score_file(self, run: Run[Compiled], path: Path, out: Path, progress: Progress) -> str:
        return self.score_files(run, [path], out, progress)

    def score_files(self, run: Run[Compiled], paths: list[Path], out: Path, progress: Progress) -> str:
        compiled, is_trained = run.compiled, scoring.model_of(run) is not None
        only_node = None if len(run.nodes) > 1 else next(iter(run.nodes), ONLY_NODE)
        files = paths if isinstance(paths[0], FarmFile) else table_files(paths)
        files = [path for path in files if Path(path).resolve() != out.resolve()]
        readings = load_readings(compiled, files, labelled=False, only_node=only_node)
        readings = spelt_as(readings, run.nodes, scoring.known_subjects(run))
        scores, unscored = scoring.score(run, readings, progress), 0
        needs_usual = compiled.scores_untrained and (compiled.task.window.spans_days or not is_trained)
        if needs_usual:  # a score with nothing to compare her with would look like good news
            scores, unscored = _of_those_with_a_usual(readings, scores)
        if not len(scores.at):
            raise ByreError(f"{readings.source} has {_too_little(compiled, needs_usual)}.")
        table = scoring.predictions(run, readings, scores)
        write_csv(table, out)
        line = f"Scored {len(table):,} windows from {len(readings):,} readings into {out}"
        line += "" if is_trained else ", by each animal's own usual and with no trained model"
        if unscored:
            line += f"\nLeft out {unscored:,} animals with too few readings to know their usual"
        return line

    def measures(self, compiled: Compiled) -> dict[str, str]:
        return _MEASURES

    def evaluate(
        self, run: Run[Compiled], test: Readings, earlier: Readings, progress: Progress
    ) -> dict[str, Any]:
        from byre_emulation.windowed.evaluation import evaluate

        return evaluate(run, spelt_as(test, run.nodes, earlier.subjects.categories), earlier, progress)

    def bench(self, compiled: Compiled, progress: Progress) -> dict[str, Any]:
        return bench(compiled, progress)

    def flash(self, fleet: Fleet, board: Board, data: Readings, settings: dict[str, Any]) -> int:
        """A node that shares its scores must be fed slowly enough to send them."""
        is_quiet = fleet.options.settings == {"shares_scores": False} and not fleet.options.board
        if not (
            is_quiet and isinstance(board, UnixBoard) and len(fleet.readings) >= hasty.WORTH_FEEDING_ROWS
        ):
            return super().flash(fleet, board, data, settings)
        compiled = fleet.run.compiled
        hasty.hasten(board, compiled, data, settings, self.changes(compiled, data), fleet.scratch / ".flat")
        return len(data)

    def board_options(self, compiled: Compiled, target: str) -> dict[str, Any]:
        """A daily list holds something of each animal in the heap. On unix a node stands in for a gateway."""
        is_roomy = target == "unix" and compiled.node.lister == "daily"
        return {"heap_bytes": DEFAULT_HEAP_BYTES + 1024 * compiled.node.max_subjects} if is_roomy else {}

    def changes(self, compiled: Compiled, readings: Readings) -> dict[str, int]:
        # A file's labels have all come, and it is thinned only if the whole of it won't fit.
        steps_ms = readings.steps_ms()
        gaps = _gaps(compiled, steps_ms)
        units = gaps.sum() + np.rint(steps_ms[~gaps] / compiled.node.period_ms).sum() / compiled.node.size
        keep_every = max(compiled.node.keep_every, math.ceil(units / compiled.history_units))
        changes = {"late_minutes": 0, "thinning": 0, "keep_every": keep_every}
        return changes | room_for(_cases(compiled, readings))

    def pack(self, compiled: Compiled, data: Readings | None) -> bytes:
        return pack_mark(compiled, PAUSE) if data is None else pack_readings(compiled, data)


FAMILY = Windowed()


def _of_those_with_a_usual(readings: Readings, scores: scoring.Scores) -> tuple[scoring.Scores, int]:
    """The scores of the animals who have had one at any time, and how many others there are."""
    animals, found = pd.factorize(readings.series())
    animals, has_usual = animals[scores.at], np.zeros(len(found), np.bool_)
    has_usual[animals[scores.has_usual]] = True
    return scores if has_usual.all() else scores[has_usual[animals]], int((~has_usual).sum())


def _too_little(compiled: Compiled, needs_usual: bool) -> str:
    window = compiled.task.window
    if needs_usual and window.spans_days:
        return (
            "too little history: a score compares an animal with her own earlier readings, and none has any "
            f"in the {format_duration(window.max_step * window.period)} before; add earlier files to --data"
        )
    needs = f"{window.least_readings} or more readings with no gap"
    needs += f", after {window.baseline_readings} for her baseline" * bool(compiled.node.baseline_slots)
    return f"no window to score; one needs {needs}"


def _cases(compiled: Compiled, readings: Readings) -> int:
    """Those that a node must keep as outcomes."""
    if compiled.task.target.source != "outcomes":
        return 0
    return int(np.count_nonzero(readings.values[:, compiled.node.label_channel] == 1))


def _gaps(compiled: Compiled, steps_ms: np.ndarray) -> np.ndarray:
    return steps_ms > (compiled.node.max_step + 0.5) * compiled.node.period_ms


def _most_at_once(compiled: Compiled, readings: Readings) -> int:
    """Or all of them, if all fit. An animal needs her place from a reading until a gap has passed."""
    codes = readings.subjects.codes
    if (animals := len(pd.unique(codes))) <= compiled.task.herd.max_animals:
        return animals
    stays = pd.Series(_gaps(compiled, readings.steps_ms())).groupby(codes).cumsum().to_numpy()
    times = pd.Series(readings.times_ms).groupby([codes, stays])
    starts = np.sort(times.min().to_numpy())
    ends = np.sort(times.max().to_numpy()) + (compiled.node.max_step + 1) * compiled.node.period_ms
    present = np.arange(1, len(starts) + 1) - np.searchsorted(ends, starts)
    return min(int(present.max()), animals)
