"""The readings in one farm's export, a piece at a time, as a gateway takes them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.tables import Bookmark, Column, Table
from byre.tables.names import listed
from byre.tables.spelling import name_key
from byre.windowed import Compiled
from byre.windowed.columns import channel_columns
from byre.windowed.readings import Readings, table_readings
from byre.windowed.repeats import ROWS_AT_A_SEAM, animal_label, several_animals
from byre.windowed.screening import Problem
from byre.windowed.source import Reader
from byre.windowed.source.file import source_of
from byre.windowed.source.presets import load_preset, preset_for
from byre_node.kernels.readings import MISSING


@dataclass(frozen=True)
class ExportPiece:
    readings: Readings  # only rows that have a value; its `problems` say what was left out
    table: Table  # its `bookmark` is where to go on from, once these readings are stored
    is_first: bool  # whether it begins at the top of the file
    label: str | None  # of the title row that names the file's animal, and her name there
    animal: str | None


def read_export(
    compiled: Compiled, path: Path, farm: str, reader: Reader | None = None, after: Bookmark | None = None
) -> Iterator[ExportPiece]:
    """An export need not name the farm, nor have every channel, nor keep to the task's period.

    A bad cell costs only its reading.
    """
    task, names = compiled.task, compiled.task.table
    if not names.time:
        raise ByreError(
            f"The task {task.name} has no table.time, so a gateway can't date its readings; add one."
        )
    reader = reader or Reader(task, source_of(task, {}, None))
    format = replace(reader.format, skip_bad=True, growing=reader.export.last_line_waits)
    columns = [Column(names.time, "time")]
    columns += [Column(name, "name", False) for name in (names.node, names.subject) if name]
    columns += [replace(column, required=False) for column in channel_columns(task)]
    columns += [Column(task.target_name, "text", False)] * (task.target.source != "breach")
    if names.subject:  # so that a title row may give it
        format = replace(format, columns={names.subject: names.subject, **format.columns})
    of_barn = {each.column or name for name, each in task.channels.items() if each.scope == "barn"}
    line = after.line if after else 0
    try:
        for number, table in enumerate(reader.read_pieces(path, columns, format, after)):
            is_of_barn = not set(table) - of_barn - {names.time, names.node}
            if names.subject and names.subject not in table and not is_of_barn:
                raise ByreError(
                    f"{path} has no column {names.subject!r}, to say whose readings these are; give its "
                    f"header with {format.advice('columns', 'HEADER', of='animal')} or, if each animal has "
                    f"a file, use {format.advice('file_name', '{animal}')}."
                )
            readings = table_readings(compiled, table, format, farm)
            if len(readings.nodes.categories) > 1:
                raise ByreError(
                    f"{path}: the column {names.node!r} names several farms; export {farm}'s rows alone."
                )
            nodes = readings.nodes.rename_categories([farm][: len(readings.nodes.categories)])
            problems = (*readings.problems, *_absent_columns(reader, table, columns))
            readings = replace(readings, nodes=nodes, problems=problems)[readings.have_values()]
            is_first = not number and (not line or (len(table) > 0 and table.pieces[0].lines[0] <= line))
            label = animal_label(table.details)
            yield ExportPiece(readings, table, is_first, label, label and table.details[label])
    except ByreError as error:
        raise _with_preset(reader, path) or error from None


def _absent_columns(reader: Reader, table: Table, columns: list[Column]) -> list[Problem]:
    """A new version of the farm's software may rename one, which must not end its readings in silence."""
    given = reader.format.columns
    named = [each.name for each in columns if each.kind == "number" and given.get(each.name)]
    absent = [name for name in named if name not in table]
    if not absent or len(absent) == len(named) or reader.export.preset:  # with none, it is another report
        return []
    advice = reader.format.advice("columns", "HEADER", of=absent[0])
    message = f"{table.name} has no column for {listed(absent)}; if its header has changed, set {advice}."
    return [Problem("unreadable", table.name, absent[0], len(table), len(table), {}, message)]


def _with_preset(reader: Reader, path: Path) -> ByreError | None:
    """Better advice, for a maker's export that the source says nothing about."""
    with suppress(ByreError):
        if not reader.fit(path).is_usable and (name := preset_for(reader.headers(path))):
            return ByreError(
                f"{path} has other headers than the task, and fits a preset ({load_preset(name).title}); add "
                f'the two lines [exports.{name}] and preset = "{name}" at the end of {reader.source.place}.'
            )
    return None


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
