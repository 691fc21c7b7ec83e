"""The study's farms: a table like farms20, or else simulated herds."""

import logging
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from byre.tables import Column, read_table
from byre.task import compile_task, load_task
from byre.windowed.readings import Readings, frame_readings, load_readings
from byre_emulation.fleet.holdout import split
from byre_emulation.simulator import simulate
from byre_emulation.studies.runner import Setup

_CASE_RATE = 10
_QUICK_FARMS = 10
_FAULTS = ("labels inverted", "probes faulty", "faulty_probes", "garbled_records")


@dataclass(frozen=True)
class Farms:
    task: str
    train: Readings
    test: Readings
    truth: pd.DataFrame | None  # each farm's group and quirk; it is for scoring, and training never sees it

    @property
    def faulty(self) -> list[str]:
        return [] if self.truth is None else list(self.truth.index[self.truth["quirk"].isin(_FAULTS)])


def load(setup: Setup, seed: int) -> Farms:
    return _load(setup, 0 if setup.data else seed)


@lru_cache(maxsize=1)
def _load(setup: Setup, seed: int) -> Farms:
    logging.getLogger("byre.windowed.readings").setLevel(
        logging.ERROR
    )  # or every job would repeat its warnings
    if setup.data is None:
        size = (_QUICK_FARMS, 2, 15) if setup.quick else (20, 8, 21)
        simulation = simulate(*size, seed, case_rate=_CASE_RATE * (3 if setup.quick else 1))
        compiled = compile_task(load_task("dairy-risk"))
        readings = frame_readings(compiled, simulation.readings, "synthetic herds")
        return Farms(
            "dairy-risk", *split(compiled, readings, "time=0.33"), simulation.farms.set_index("farm")
        )
    path = next(iter(setup.find("farms20/readings.csv.gz", "readings.csv.gz", "readings.csv").values()))
    compiled = compile_task(load_task("farms20"))
    readings, truth = load_readings(compiled, path), None
    if path.with_name("truth.csv").exists():
        columns = [Column(name, "text") for name in ("farm", "group", "quirk")]
        truth = read_table(path.with_name("truth.csv"), columns).frame.set_index("farm")
    return Farms("farms20", *split(compiled, readings, "time"), truth)
