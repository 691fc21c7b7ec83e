"""The model that a run has left."""

from contextlib import closing
from typing import Any

from byre.errors import ByreError
from byre.report.runs import Run
from byre.store.outcome import Outcome
from byre.store.store import Store


def trained_outcome(run: Run[Any]) -> Outcome:
    """Raises unless the run has a model that may score."""
    outcome = None
    if run.database.exists():
        with closing(Store(run.database)) as store:
            outcome = store.last_outcome(run.compiled.id)
    if outcome is None:
        raise ByreError(f"{run.folder} has no model, as its training did not finish; train again.")
    if not outcome.memory.get("ready"):
        raise ByreError(f"{run.folder} has no model yet: it waits for {outcome.waiting}; train on more data.")
    return outcome
