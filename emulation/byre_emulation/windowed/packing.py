"""Readings as an emulated node's feed takes them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.coordinator.events import pack_subject
from byre.windowed import Compiled
from byre.windowed.readings import Readings
from byre_node.windowed.feed import HAS_BURST

_ROWS_AT_ONCE = 1 << 16


def blank_records(compiled: Compiled, count: int) -> NDArray[Any]:
    fields = [("time", "<i8"), ("subject", "S16"), ("flag", "<u2")]
    arrays = [
        ("values", "<u2", (len(compiled.channels),)),
        ("burst", "<u2", (3 * compiled.node.burst_samples,)),
    ]
    return np.zeros(count, dtype=[*fields, *arrays])


def pack_readings(compiled: Compiled, readings: Readings) -> bytes:
    records = blank_records(compiled, len(readings))
    places, codes = pd.factorize(readings.subjects.codes)
    names = [pack_subject(name) for name in readings.subjects.categories[codes]]
    records["time"], records["values"] = readings.times_ms, readings.values
    records["subject"] = np.array(names, dtype="S16")[places]
    if readings.bursts is not None:
        records["burst"], records["flag"] = readings.bursts, HAS_BURST * (readings.bursts[:, 0] > 0)
    return records.tobytes()


def write_readings(path: Path, compiled: Compiled, readings: Readings) -> None:
    with path.open("wb") as file:
        for at in range(0, len(readings), _ROWS_AT_ONCE):
            file.write(pack_readings(compiled, readings[at : at + _ROWS_AT_ONCE]))
