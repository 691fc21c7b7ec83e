"""FedLO: its accuracy, its bytes and its losses, beside FedAvg, its variations and Byre's top-k."""

from functools import partial

from byre.images import require_extra
from byre_emulation.studies.fedlo import plan, trial
from byre_emulation.studies.fedlo.tables import report
from byre_emulation.studies.runner import Job, Setup

__all__ = ["jobs", "report"]
TAKES_TASK = True


def jobs(setup: Setup) -> dict[str, Job]:
    require_extra()
    found: dict[str, Job] = {}
    for data in plan.data_sets(setup):
        folds = 1 if trial.load(setup, data).is_test.any() else trial.FOLDS
        found |= {each.key: partial(trial.run, setup, each) for each in plan.trials(setup, data, folds)}
    return found
