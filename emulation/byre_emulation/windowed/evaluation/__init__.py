"""How a run does on readings that it has not seen. This uses raw data, so epsilon does not cover it."""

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
from byre_emulation.windowed.evaluation import baselines, metrics, truth
from byre_emulation.windowed.evaluation.lists import Lists
from byre_emulation.windowed.scoring import local_days, model_of, score


def evaluate(run: Run[Compiled], test: Readings, earlier: Readings, progress: Progress) -> dict[str, Any]:
    """`earlier` is the training data, whose recorded outcomes reach into the test's first days.

    Nodes that were set aside are left out: their readings or their labels are suspect.
    """
    compiled, outcome = run.compiled, model_of(run)
    standings = outcome.nodes if outcome else {}
    aside = sorted(name for name, node in run.nodes.items() if node in standings and standings[node].excluded)
    if aside and not test.nodes.isin(aside).all():
        test = test[~test.nodes.isin(aside)]
    scores = score(run, test, progress, with_features=True)
    known = truth.Truth.of(compiled, test, earlier)
    labelled = known.labels[scores.at] >= 0
    if not labelled.any():
        raise ByreError(f"{test.source}: no held-out window has both a score and a label; hold out more.")
    at, labels = scores.at[labelled], known.labels[scores.at][labelled]
    yes_no = compiled.task.classes == 2

    progress("Comparing", 0, 1)
    # Each method's score for every reading, and for yes or no, which readings it would list.
    values = {"Byre": _spread(test, scores.at, scores.probabilities if yes_no else scores.classes)}
    flags = {"Byre": _spread(test, scores.at, scores.at_risk)}
    if compiled.scores_untrained:
        first = score(run, test, progress, trained=False) if outcome else scores
        values[FIRST_WEEK] = _spread(test, first.at, first.probabilities)
        flags[FIRST_WEEK] = _spread(test, first.at, first.at_risk)
        del first
    for method, predicted in baselines.predict(
        run, np.asarray(test.nodes[scores.at]), scores.features, aside
    ).items():
        values[method] = _spread(test, scores.at, predicted)
    if yes_no and (breached := truth.breaches(compiled, test)) is not None:
        values[LIMITS], flags[LIMITS] = breached.astype(float), breached
    give_back()
    lists = Lists(test, local_days(compiled, test), known.cases)
    if yes_no:
        flags = {
            name: flags[name] if name in flags else lists.as_long_as(flags["Byre"], each)
            for name, each in values.items()
        }
    give_back()
    rows = [
        {
            "method": method,
            **metrics.of_windows(
                labels, each[at], yes_no, flags[method][at] if compiled.node.lister else None
            ),
        }
        for method, each in values.items()
    ]
    give_back()
    progress("Comparing", 1, 1)
    evaluation: dict[str, Any] = {"windows": len(at), "left_out": aside, **rows[0], "results": rows}
    del evaluation["method"]
    if yes_no and compiled.task.table.time:
        evaluation["lists"] = lists.compare(flags)
        farms = {name: lists.compare(flags, name) for name, _ in test.by_node()}
        evaluation["farms"] = {name: {"verdict": of_lists(own), "lists": own} for name, own in farms.items()}
        if len(known.cases):
            evaluation["alerts"] = metrics.of_alerts(compiled, test, known, scores)
    return evaluation


def _spread(readings: Readings, at: NDArray[np.int32], values: NDArray[Any]) -> NDArray[Any]:
    """A reading with no score counts as the lowest."""
    everywhere = np.zeros(len(readings), values.dtype)
    everywhere[at] = values
    return everywhere
