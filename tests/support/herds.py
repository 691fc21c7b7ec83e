"""Synthetic herds with a reading a day, for the task `dairy-herd`."""

import numpy as np
import pandas as pd

from byre.task import compile_task, load_task

START = pd.Timestamp("2026-01-01")
DAY = pd.Timedelta("1D")


def herd_task(*overrides):
    return compile_task(load_task("dairy-herd", ["herd.max_animals=100", *overrides]))


def herd_days(cows=40, days=30, seed=0, farms=1):
    """Each cow has her own levels. Yield and conductivity vary by 3% a day, and activity by 8%."""
    rng = np.random.default_rng(seed)
    cow, day = np.tile(np.arange(cows), days), np.repeat(np.arange(days), cows)
    table = pd.DataFrame(
        {"farm": [f"f{each % farms}" for each in cow], "cow": cow.astype(str), "time": START + day * DAY}
    )
    for name, usual, noise in (("milk_yield", 30, 0.03), ("conductivity", 6, 0.03), ("activity", 400, 0.08)):
        table[name] = (usual * rng.uniform(0.8, 1.2, cows)[cow] * rng.normal(1, noise, len(cow))).round(2)
    return table


def change(table, cows, days, **factors):
    """Multiply those cows' readings on those days, in place."""
    rows = table["cow"].isin(map(str, cows)) & ((table["time"] - START) // DAY).isin(days)
    for name, factor in factors.items():
        table.loc[rows, name] *= factor
    return rows
