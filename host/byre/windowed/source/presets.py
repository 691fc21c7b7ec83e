"""What is known of each maker's export. A preset is a TOML file in examples/presets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import Field

from byre.errors import ByreError
from byre.tables import Column
from byre.tables.names import Names, key
from byre.tables.units import conversion, split_header
from byre.task.channel import Channel
from byre.task.fields import Section
from byre.task.loading import examples_folder, read_settings
from byre.windowed.task.conditions import measure_of
from byre.windowed.task.schema import Task

Given = str | Mapping[str, Sequence[str]]


class StandIn(Section):
    """A column that serves for a measure where the export has none of its own, once `add` is added."""

    column: str
    add: float = 0


class Preset(Section):
    """`columns` is by "animal", "time" and what each measures, as a preset knows no task's channels."""

    title: str
    note: str = ""
    known_by: tuple[str, ...]  # headers, or labels in title rows, that every such export has
    columns: dict[str, Given]
    units: dict[str, str] = Field(default_factory=dict)
    instead: dict[str, StandIn] = Field(default_factory=dict)

    def settings_for(self, task: Task, headers: Sequence[str] | None = None) -> dict[str, Any]:
        """`columns`, `units` and `add` for this task; with `headers`, only those that the export has."""
        offered = {name: given for name, given in self.columns.items() if has_all(headers, parts_of(given))}
        keys = {"animal": task.table.subject, "time": task.table.time}
        columns = {name: offered.pop(name) for name, column in keys.items() if column and name in offered}
        units: dict[str, str] = {}
        add: dict[str, float] = {}
        own = {name: each for name, each in task.channels.items() if each.scope == "animal"}
        # A task that was drafted from such an export has its headers, or their English names, as channels.
        every = [part for given in offered.values() for part in parts_of(given)]
        taken = {key(each.column or name) for name, each in own.items()} & set(map(key, every))
        by_name = {key(name): name for name in offered}
        left = {name: each for name, each in own.items() if key(each.column or name) not in taken}
        named = {name: by_name.get(key(each.column or name)) for name, each in left.items()}
        for name, channel in sorted(left.items(), key=lambda item: not named[item[0]]):
            measure = named[name] or measure_of(name, channel)
            given, stand_in = offered.get(measure), self.instead.get(measure)
            if not given and stand_in and has_all(headers, [stand_in.column]):
                given = stand_in.column
            if not given or not taken.isdisjoint(map(key, parts_of(given))):
                continue
            if not _converts(self.units.get(measure) or split_header(parts_of(given)[0])[1], channel):
                continue
            columns[name] = given
            taken |= set(map(key, parts_of(given)))
            if measure in self.units:
                units[name] = self.units[measure]
            if stand_in and given == stand_in.column:
                add[name] = stand_in.add
        return {"columns": columns, "units": units, "add": add}


def preset_names() -> list[str]:
    return sorted(path.stem for path in (examples_folder() / "presets").glob("*.toml"))


def load_preset(name: str, place: str | None = None) -> Preset:
    if name not in preset_names():
        raise ByreError(f"{place}, preset: there is no {name!r}; use one of {', '.join(preset_names())}.")
    return Preset(**read_settings(examples_folder() / "presets" / f"{name}.toml"))


def preset_for(headers: Sequence[str]) -> str | None:
    """`headers` includes the labels in an export's title rows."""
    return next((name for name in preset_names() if has_all(headers, load_preset(name).known_by)), None)


def parts_of(given: Given) -> list[str]:
    """The headers in one entry of `columns`."""
    return [part for part in ([given] if isinstance(given, str) else next(iter(given.values()), ())) if part]


def has_all(headers: Sequence[str] | None, wanted: Iterable[str]) -> bool:
    """In whatever unit. None stands for an export that has every header."""
    names = Names(headers or ())
    return headers is None or all(names.find(Column(header, "number", unit="any")) for header in wanted)


def _converts(unit: str, channel: Channel) -> bool:
    """A count of steps is not an acceleration, though both measure activity."""
    if not channel.unit or not unit:
        return not channel.unit or key(channel.unit) == "ph"
    return conversion(unit, channel.unit, 1.0) is not None
