"""Squares: a study for the runner's tests, whose jobs leave a trace of who ran them."""

import os
from functools import partial

import numpy as np

from byre.errors import ByreError
from byre_emulation.studies.runner import Plot, Report, Table


def square(number, traces):
    if (traces / f"fail-{number}").exists():
        raise ByreError(f"job {number} was told to fail")
    with (traces / "ran").open("a") as file:
        print(number, os.getpid(), file=file)
    return {"square": np.int64(number**2), "root": np.nan}


def jobs(setup):
    return {f"square/{number}": partial(square, number, setup.data.parent) for number in range(4)}


def report(setup, results):
    rows = [{"method": f"=<b>{key}", **result} for key, result in results.items()]
    table = Table("squares", "Squares", {"method": "Method", "square": "Square", "root": "Root"}, rows)
    return Report([table], [Plot("Growth", lambda axes: axes.plot([row["square"] for row in rows]))])
