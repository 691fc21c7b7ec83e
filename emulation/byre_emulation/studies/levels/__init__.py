"""Aggregation levels: whether farms, provinces or countries should be the clients."""

from functools import partial

from byre.images.task import Compiled
from byre_emulation.studies.levels import balance, fleets, networks, sources
from byre_emulation.studies.levels.tables import report
from byre_emulation.studies.runner import Job, Setup

__all__ = ["jobs", "report"]
TAKES_TASK = TAKES_LEVELS = True


def jobs(setup: Setup) -> dict[str, Job]:
    found, every = sources.find(setup), dict[str, Job]()
    if found.trains:
        every |= (networks if isinstance(sources.task_for(setup), Compiled) else fleets).jobs(setup)
    if found.fields:
        every["balance/fields"] = partial(balance.of_fields, found.fields)
    if found.eurostat:
        every["balance/eurostat"] = partial(balance.of_eurostat, found.eurostat)
    return every
