"""Hold readings out by time or by animal. Random rows would leave their neighbours in training."""

from typing import TypeVar

import numpy as np
import pandas as pd

from byre.errors import ByreError
from byre.task import Compiled
from byre.task.rows import AnimalRows

Rows = TypeVar("Rows", bound=AnimalRows)
DEFAULT_SHARE = 0.25
_USAGE = "write time, animal, a share such as time=0.3 or animal=0.2, or a start such as time=2026-03-23"


def split(compiled: Compiled, readings: Rows, holdout: str) -> tuple[Rows, Rows]:
    """The training and the test readings."""
    kind, _, amount = holdout.partition("=")
    if kind not in ("time", "animal"):
        kind, amount = "time", holdout
    if kind == "time" and not compiled.table.time:
        raise ByreError(f"--holdout {holdout}: the task has no time column; use --holdout animal.")
    try:
        share = float(amount or DEFAULT_SHARE)
    except ValueError:
        start = pd.to_datetime(amount, format="ISO8601", utc=True, errors="coerce")
        if kind != "time" or start is pd.NaT:
            raise ByreError(f"--holdout {holdout}: {_USAGE}.") from None
        held = readings.times_ms >= start.timestamp() * 1000
    else:
        if not 0 < share < 1:
            raise ByreError(f"--holdout {holdout}: a share is between 0 and 1; {_USAGE}.")
        if kind == "time":  # each node's own latest, as nodes may not have run at the same time
            ranks = pd.Series(readings.times_ms).groupby(readings.nodes.codes).rank(method="min", pct=True)
            held = ranks.to_numpy() > 1 - share
        else:
            animals, places = np.unique(readings.series(), return_inverse=True)
            count = max(1, round(share * len(animals)))
            held = np.isin(places, np.linspace(0, len(animals), count, endpoint=False).astype(int))
    if held.all() or not held.any():
        side = "training" if held.all() else "the test"
        raise ByreError(
            f"--holdout {holdout} leaves nothing of {readings.source} for {side}; choose another."
        )
    return readings[~held], readings[held]
