"""The readings in one farm's export, a piece at a time, as a gateway takes them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.tables import Bookmark, Column, Format, read_pieces
from byre.tables.spelling import name_key
from byre.task.rows import table_format
from byre.windowed import Compiled
from byre.windowed.columns import channel_columns, for_task
from byre.windowed.readings import Readings, table_readings
from byre.windowed.repeats import ROWS_AT_A_SEAM, animal_label, several_animals
from byre_node.kernels.readings import MISSING


@dataclass(frozen=True)
class ExportPiece:
    readings: Readings  # only rows that have a value; its `problems` say what was left out
    bookmark: Bookmark  # where to go on from, once these readings are stored
    waits: bool  # the last line has no line end yet
    label: str | None  # of the title row that names the file's animal, and her name there
    animal: str | None


def read_export(
    compiled: Compiled, path: Path, farm: str, format: Format | None = None, after: Bookmark | None = None
) -> Iterator[ExportPiece]:
    """An export need not name the farm, nor have every channel, nor keep to the task's period."""
    task, names = compiled.task, compiled.task.table
    if not names.time:
        raise ByreError(
            f"The task {task.name} has no table.time, so a gateway can't date its readings; add one."
        )
    format = for_task(format or table_format(names), task)
    columns = [Column(names.time, "time")]
    columns += [Column(name, "name", False) for name in (names.node, names.subject) if name]
    columns += [replace(column, required=False) for column in channel_columns(task)]
    columns += [Column(task.target_name, "text", False)] * (task.target.source != "breach")
    if names.subject:  # so that a title row may give it
        format = replace(format, columns={names.subject: names.subject, **format.columns})
    of_barn = {each.column or name for name, each in task.channels.items() if each.scope == "barn"}
    for table in read_pieces(path, columns, format, after):
        if names.subject and names.subject not in table and set(table) - of_barn - {names.time, names.node}:
            raise ByreError(
                f"{path} has no column {names.subject!r}, to say whose readings these are; give its header "
                f"with {format.advice('columns', 'HEADER', of='animal')} or, if each animal has a file, "
                f"use {format.advice('file_name', '{animal}')}."
            )
        readings = table_readings(compiled, table, format, farm)
        if len(readings.nodes.categories) > 1:
            raise ByreError(
                f"{path}: the column {names.node!r} names several farms; export {farm}'s rows alone."
            )
        nodes = readings.nodes.rename_categories([farm][: len(readings.nodes.categories)])
        readings = replace(readings, nodes=nodes)[readings.have_values()]
        label = animal_label(table.details)
        yield ExportPiece(readings, table.bookmark, table.waits, label, label and table.details[label])


class OneAnimal:
    """For a task with no table.subject: refuses a file that is about another animal than the farm's others.

    `files` can be stored as JSON. For each file it has the animal in its title, its first and last time, and
    a bit for each channel that it fills. Forget a file that has left the folder.
    """

    def __init__(self, compiled: Compiled, files: dict[str, list[Any]]) -> None:
        self.files = files
        self._applies = not compiled.task.table.subject
        self._own = [channel.scope != "barn" for channel in compiled.channels.values()]

    def check(self, name: str, piece: ExportPiece, is_new: NDArray[np.bool_]) -> None:
        """`is_new` marks the readings that no file has given before."""
        times = piece.readings.times_ms
        if not self._applies or not len(times):
            return
        filled = np.flatnonzero((piece.readings.values != MISSING).any(axis=0) & self._own)
        animal, channels = piece.animal, sum(1 << int(at) for at in filled)
        for other, (hers, first, last, theirs) in self.files.items():
            if other == name or not channels & theirs:
                continue
            if animal and hers and name_key(animal) != name_key(hers):
                raise several_animals(
                    f"{name} is about {animal!r} and {other} is about {hers!r}", piece.label
                )
            within = is_new[(times >= first) & (times <= last)]
            if within.sum() > max(ROWS_AT_A_SEAM, len(within) / 2):
                raise several_animals(f"{name} and {other} have different readings for the same hours")
        _, first, last, earlier = self.files.get(name, (None, times[0], times[-1], 0))
        self.files[name] = [animal, int(min(first, times[0])), int(max(last, times[-1])), channels | earlier]
