"""How a run does on readings that it has not seen. This uses raw data, so epsilon does not cover it."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.report.runs import Run
from byre.report.verdict import FIRST_WEEK, LIMITS, of_lists
from byre.tables.heap import give_back
from byre.windowed import Compiled
from byre.windowed.readings import Readings
from byre_emulation.fleet.fleet import Progress
from byre_emulation.windowed.evaluation import lists, metrics, truth
from byre_emulation.windowed.evaluation.baselines import Baselines
from byre_emulation.windowed.scoring import Scorer, Scores, local_days, model_of
from byre_node.kernels.readings import TOP
from byre_node.kernels.trees import CERTAIN

_ROWS_AT_ONCE = 200_000  # whole farms are judged a few at a time, so that a large fleet needs little memory
_PARTS_AHEAD = 4  # of those, which are scored meanwhile


def evaluate(run: Run[Compiled], test: Readings, earlier: Readings, progress: Progress) -> dict[str, Any]:
    """`earlier` is the training data, whose recorded outcomes reach into the test's first days.

    Nodes that were set aside are left out: their readings or their labels are suspect.
    """
    outcome = model_of(run)
    standings = outcome.nodes if outcome else {}
    aside = sorted(name for name, node in run.nodes.items() if node in standings and standings[node].excluded)
    parts = list(_parts(test, aside)) or list(_parts(test, []))
    with Scorer(run, len(test), with_features=True) as scorer:
        started = deque(map(scorer.start, parts[:_PARTS_AHEAD]))
        judge = _Judge(run, earlier, aside)
        for done, part in enumerate(parts):
            progress("Scoring and comparing", done, len(parts))
            started.extend(map(scorer.start, parts[done + _PARTS_AHEAD :][:1]))
            judge.take(part, started.popleft()(lambda *_: None))
            give_back()
    if not judge.windows:
        raise ByreError(f"{test.source}: no held-out window has both a score and a label; hold out more.")
    progress("Scoring and comparing", len(parts), len(parts))
    return {"windows": judge.windows, "left_out": aside, **judge.figures()}


def _parts(test: Readings, aside: list[str]) -> Iterator[Readings]:
    start = end = 0
    for name, own in test.by_node():
        if end > start and (name in aside or end - start >= _ROWS_AT_ONCE):
            yield test[start:end]
            start = end
        end += len(own)
        start = end if name in aside else start
    if end > start:
        yield test[start:end]


class _Judge:
    """Gathers what the figures need, from some whole farms at a time."""

    def __init__(self, run: Run[Compiled], earlier: Readings, aside: list[str]) -> None:
        self._compiled = compiled = run.compiled
        self._yes_no, self._baselines = compiled.task.classes == 2, Baselines(run, aside)
        labels = earlier.values[:, compiled.node.label_channel :][:, :1]
        self._recorded = earlier[(labels <= TOP).any(axis=1) & (compiled.task.target.source == "outcomes")]
        self._is_trained = model_of(run) is not None
        self.windows = 0  # that have both a score and a label
        self._labels: list[NDArray[Any]] = []
        self._values: dict[str, list[NDArray[Any]]] = defaultdict(list)  # by method, of those windows
        self._flags: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._farms: dict[str, lists.Tally] = {}
        self._alerts: list[metrics.AlertTally] = []

    def take(self, readings: Readings, scores: Scores) -> None:
        compiled, yes_no = self._compiled, self._yes_no
        known = truth.Truth.of(compiled, readings, self._recorded)
        # Each method's score for every reading, and for yes or no, which readings it would list.
        values = {"Byre": _spread(readings, scores.at, scores.probabilities if yes_no else scores.classes)}
        flags = {"Byre": _spread(readings, scores.at, scores.at_risk)}
        if compiled.scores_untrained:
            values[FIRST_WEEK] = _spread(readings, scores.at, scores.first_week[:, 0] / CERTAIN)
            if not self._is_trained:  # or else its list is made as long as Byre's, to be fair to both
                flags[FIRST_WEEK] = flags["Byre"]
        for method, predicted in self._baselines.predict(readings.nodes[scores.at], scores.features).items():
            values[method] = _spread(readings, scores.at, predicted)
        if yes_no and (breached := truth.breaches(compiled, readings)) is not None:
            values[LIMITS], flags[LIMITS] = breached.astype(float), breached
        if yes_no:
            days = lists.AnimalDays(readings, local_days(compiled, readings))
            flags = {
                method: flags[method] if method in flags else days.as_long_as(flags["Byre"], each)
                for method, each in values.items()
            }
        if yes_no and compiled.task.table.time:
            self._farms |= days.tally(flags, known.cases)
            self._alerts.append(metrics.tally_alerts(compiled, readings, known, scores))
        at = scores.at[known.labels[scores.at] >= 0]
        self.windows += len(at)
        self._labels.append(known.labels[at].astype(np.int16))
        for method, each in values.items():
            self._values[method].append(each[at].astype(np.float32 if yes_no else np.int16))
            self._flags[method].append(flags.get(method, flags["Byre"])[at])

    def figures(self) -> dict[str, Any]:
        labels, rows = np.concatenate(self._labels), []
        for method, values in self._values.items():
            listed = np.concatenate(self._flags[method]) if self._compiled.node.lister else None
            rows.append(
                {"method": method, **metrics.of_windows(labels, np.concatenate(values), self._yes_no, listed)}
            )
        figures: dict[str, Any] = {**rows[0], "results": rows}
        del figures["method"]
        if self._farms:
            figures["lists"] = lists.compare(list(self._farms.values()))
            farms = {name: lists.compare([tally]) for name, tally in self._farms.items()}
            figures["farms"] = {name: {"verdict": of_lists(own), "lists": own} for name, own in farms.items()}
            if figures["lists"][0]["cases"]:
                figures["alerts"] = metrics.of_alerts(self._alerts)
        return figures


def _spread(readings: Readings, at: NDArray[np.int32], values: NDArray[Any]) -> NDArray[Any]:
    """A reading with no score counts as the lowest."""
    everywhere = np.zeros(len(readings), values.dtype)
    everywhere[at] = values
    return everywhere
