"""The study's runs for a task on a table: a real fleet at each level, with a node for each place."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from byre.errors import ByreError
from byre.images.reading.scenes import LEVELS
from byre.report.facts import gather
from byre.store import training_rows
from byre.store.store import Store
from byre.system.scratch import scratch_folder
from byre.tables import Column, read_header, read_table
from byre.task.rows import table_format
from byre.windowed import Compiled
from byre.windowed.readings import Readings
from byre_emulation.fleet import job
from byre_emulation.fleet.family import family_of
from byre_emulation.fleet.fleet import Options
from byre_emulation.studies.levels import balance, sources
from byre_emulation.studies.levels.networks import POOLED
from byre_emulation.studies.runner import Job, Setup
from byre_node.kernels.readings import MISSING

_QUICK_READINGS, _QUICK_ROUNDS = 30_000, 12


def jobs(setup: Setup) -> dict[str, Job]:
    if setup.data is None:
        raise ByreError(f"--task {setup.task} reads a table; give it with --data.")
    compiled = sources.task_for(setup)
    family_of(compiled).load(compiled, setup.data)  # so that bad data is refused before anything starts
    counts = places(setup).nunique().sort_values(ascending=False, kind="stable")
    levels = [*counts.index[counts > 1], *[POOLED] * isinstance(compiled, Compiled)]
    return {
        f"level/{level}/{private}": partial(at_level, setup, level, private)
        for level in levels
        for private in (False, True)
    }


def places(setup: Setup) -> pd.DataFrame:
    """Each row's place at each level."""
    assert setup.data
    table = sources.task_for(setup).task.table
    header = [name.casefold() for name in read_header(setup.data, table_format(table))]
    levels = list(
        dict.fromkeys(setup.levels or [table.node.casefold(), *(name for name in LEVELS if name in header)])
    )
    read = read_table(setup.data, [Column(level, "name") for level in levels], table_format(table))
    for level in levels:
        if (empty := np.flatnonzero(read.frame[level].isna())).size:
            raise ByreError(
                f"{read.where(empty[0], level)}: the cell is empty; fill it in or remove the row."
            )
    return read.frame


def at_level(setup: Setup, level: str, private: bool) -> dict[str, Any]:
    assert setup.data
    compiled, forced = sources.task_for(setup), sources.privacy(setup, private)
    family, options = family_of(compiled), Options(seed=setup.seed)
    train: Any
    test: Any
    if isinstance(compiled, Compiled):
        compiled, train, test = _pooled_readings(setup, compiled, level, forced)
    else:
        compiled = sources.task_for(setup, forced=(*forced, f"table.node='{level}'"))
        train, test = family.split(compiled, family.load(compiled, setup.data), "animal")
    sizes = balance.measure([len(own) for _, own in train.by_node()])
    with scratch_folder("study") as scratch:
        try:
            run = job.prepare(compiled, train, scratch, options, False)
            job.train(run, train, options, _quiet)
            figures = family.evaluate(run, test, train, _quiet)
        except ByreError as error:  # such as too few nodes to mask, which is itself an answer
            return sizes | {"problem": str(error)}
        with closing(Store(run.database)) as store:
            up, down = training_rows.total_traffic(store.db)
        spent = gather(run)["privacy"]
    measures = {
        key: title for key, title in family.measures(compiled).items() if figures.get(key) is not None
    }
    headline = next(iter(measures))
    return sizes | {
        **{key: figures[key] for key in measures},
        "score": figures[headline],
        "measure": measures[headline],
        "bytes_up": up,
        "bytes_down": down,
        "epsilon": spent and spent["epsilon"],
        "scale": f"{len(train):,} training and {len(test):,} test rows, through a fleet of MicroPython nodes",
    }


def _quiet(label: str, done: int, total: int) -> None:
    pass


def _pooled_readings(
    setup: Setup, compiled: Compiled, level: str, forced: tuple[str, ...]
) -> tuple[Compiled, Readings, Readings]:
    """A place's node takes in all its farms' animals, each with her own barn's readings as her own."""
    assert setup.data
    family, task = family_of(compiled), compiled.task
    readings: Any = family.load(compiled, setup.data)
    if setup.quick:
        late = pd.Series(readings.times_ms).groupby(readings.nodes.codes).rank(method="min", pct=True)
        readings = readings[late.to_numpy() >= 1 - _QUICK_READINGS / len(readings)]
    values = pd.DataFrame(readings.values, columns=list(compiled.channels))
    barns = [name for name, channel in task.channels.items() if channel.scope == "barn"]
    shared = values[barns].mask(values[barns] == MISSING).groupby([readings.nodes.codes, readings.times_ms])
    for name in barns:
        values[name] = shared[name].transform("first").fillna(MISSING)
    names = (
        np.full(len(readings), POOLED) if level == POOLED else places(setup)[level].to_numpy()[readings.rows]
    )
    nodes, animals = pd.Categorical(names), readings.series()
    herd = int(pd.Series(animals).groupby(nodes.codes).nunique().max())
    changes = [f"channels.{name}.scope=animal" for name in barns] + [f"herd.max_animals={min(herd, 1000)}"]
    changes += [f"strategy.rounds={_QUICK_ROUNDS}"] * setup.quick
    pooled = sources.task_for(setup, *changes, forced=forced)
    readings = replace(readings, values=values[list(pooled.channels)].to_numpy(np.uint16))

    def regrouped(part: Any) -> Readings:
        """The split was made by farm, so every level is tested on the same readings."""
        at = pd.Index(readings.rows).get_indexer(part.rows)
        part = replace(part, nodes=nodes[at], subjects=pd.Categorical(animals.astype(str))[at])
        return part[np.lexsort((part.subjects.codes, part.times_ms, part.nodes.codes))]

    train, test = family.split(compiled, readings, "time" if task.table.time else "animal")
    return pooled, regrouped(train), regrouped(test)
