"""How a run does on readings that it has not seen. This uses raw data, so epsilon does not cover it."""

from typing import Any

import numpy as np

from byre.errors import ByreError
from byre.report.runs import Run
from byre.report.trained import trained_outcome
from byre.windowed import Compiled
from byre.windowed.readings import Readings
from byre_emulation.fleet.fleet import Progress
from byre_emulation.windowed.evaluation import baselines, metrics, truth
from byre_emulation.windowed.scoring import score


def evaluate(run: Run[Compiled], test: Readings, earlier: Readings, progress: Progress) -> dict[str, Any]:
    """`earlier` is the training data, whose recorded outcomes reach into the test's first days.

    Nodes that were set aside are left out: their readings or their labels are suspect.
    """
    compiled, standings = run.compiled, trained_outcome(run).nodes
    aside = sorted(name for name, node in run.nodes.items() if node in standings and standings[node].excluded)
    if not test.nodes.isin(aside).all():
        test = test[~test.nodes.isin(aside)]
    scores = score(run, test, progress, with_features=True)
    known = truth.Truth.of(compiled, test, earlier)
    labelled = known.labels[scores.at] >= 0
    if not labelled.any():
        raise ByreError(f"{test.source}: no held-out window has both a score and a label; hold out more.")
    at, labels = scores.at[labelled], known.labels[scores.at][labelled]
    yes_no = compiled.task.classes == 2
    ours = scores.probabilities[labelled] if yes_no else scores.classes[labelled]

    progress("Comparing", 0, 1)
    results = {"Byre": ours} | baselines.predict(
        run, np.asarray(test.nodes[at]), scores.features[labelled], aside
    )
    if yes_no and (breached := truth.breaches(compiled, test)) is not None:
        results["Fixed limits"] = breached[at].astype(float)
    rows = [
        {"method": method, **metrics.of_windows(labels, values, yes_no)} for method, values in results.items()
    ]
    progress("Comparing", 1, 1)
    evaluation = {"windows": len(at), "left_out": aside, **rows[0], "results": rows}
    del evaluation["method"]
    if yes_no and compiled.task.table.time and len(known.cases):
        evaluation["alerts"] = metrics.of_alerts(compiled, test, known, scores)
    return evaluation
