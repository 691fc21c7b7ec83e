"""Readings as the firmware takes them in bulk, from a feed or a file."""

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


def _blank_records(compiled: Compiled, count: int) -> NDArray[Any]:
    fields = [("time", "<i8"), ("subject", "S16"), ("flag", "<u2")]
    arrays = [
        ("values", "<u2", (len(compiled.channels),)),
        ("burst", "<u2", (3 * compiled.node.burst_samples,)),
    ]
    return np.zeros(count, dtype=[*fields, *arrays])


def pack(
    compiled: Compiled,
    times_ms: NDArray[Any],
    names: NDArray[Any],
    values: NDArray[Any],
    bursts: NDArray[Any] | None,
) -> NDArray[Any]:
    records = _blank_records(compiled, len(times_ms))
    records["time"], records["subject"], records["values"] = times_ms, names, values
    if bursts is not None and bursts.size:
        records["burst"], records["flag"] = bursts, HAS_BURST * (bursts[:, 0] > 0)
    return records


def pack_mark(compiled: Compiled, flag: int) -> bytes:
    """A record that is no reading, which the node answers."""
    mark = _blank_records(compiled, 1)
    mark["flag"] = flag
    return mark.tobytes()


def pack_readings(compiled: Compiled, readings: Readings) -> bytes:
    places, codes = pd.factorize(readings.subjects.codes)
    names = np.array([pack_subject(name) for name in readings.subjects.categories[codes]], "S16")
    return pack(compiled, readings.times_ms, names[places], readings.values, readings.bursts).tobytes()


def write_readings(path: Path, compiled: Compiled, readings: Readings) -> None:
    with path.open("wb") as file:
        for at in range(0, len(readings), _ROWS_AT_ONCE):
            file.write(pack_readings(compiled, readings[at : at + _ROWS_AT_ONCE]))
