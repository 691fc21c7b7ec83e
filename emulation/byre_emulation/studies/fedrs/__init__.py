"""FedRS: the paper's comparison, ablation, convergence and noise sweep, and a sweep of epsilon."""

from functools import partial

from byre_emulation.studies.fedrs import data, designs, trial
from byre_emulation.studies.fedrs.tables import report
from byre_emulation.studies.runner import Job, Setup

__all__ = ["jobs", "report"]


def jobs(setup: Setup) -> dict[str, Job]:
    data.load(setup, setup.seed)  # so that bad data is refused before anything starts
    return {
        f"{name}/{seed}": partial(trial.run, setup, name, setup.seed + seed)
        for seed in range(1 if setup.quick else designs.SEEDS)
        for name in designs.names(setup.quick)
    }
