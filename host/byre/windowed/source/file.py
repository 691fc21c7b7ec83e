"""The settings of a source file. docs/reference/gateway.md describes them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Any

from pydantic import Field
from tzlocal import get_localzone_name

from byre.errors import ByreError
from byre.tables.spec import is_zone
from byre.tables.spelling import name_key
from byre.task.layout import Layout
from byre.task.loading import checked_settings, read_settings
from byre.windowed.source.presets import load_preset, preset_names
from byre.windowed.task.events import event_words
from byre.windowed.task.schema import Task

FILE_NAME = "source.toml"
FORMAT = 1


class Export(Layout):
    """How the exports of one program are read."""

    preset: str | None = None
    like_task: bool = True  # whether the task's own [table] supplies what is not given here
    files: tuple[str, ...] = ()
    last_line_waits: bool = True
    add: dict[str, float] = Field(default_factory=dict)


class Settings(Export):
    """The top of the file is about the farm and its first program. `exports` has any others."""

    format: int = FORMAT
    farm: str | None = None
    ignore: tuple[str, ...] = ()
    events: dict[str, str] = Field(default_factory=dict)
    exports: dict[str, Export] = Field(default_factory=dict)


@dataclass(frozen=True)
class Source:
    """`exports` is by the name of each one's section, with "" for the top. Presets have been filled in."""

    place: str | None  # what a message calls the file; None where there is only the task
    farm: str | None
    exports: dict[str, Export]
    ignore: tuple[str, ...] = ()
    events: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SourceFile:
    """A source file that need not exist. `timezone` serves if neither it nor the task names one."""

    path: Path
    timezone: str | None = None

    def load(self, task: Task) -> Source:
        settings = read_settings(self.path) if self.path.exists() else {}
        return source_of(task, settings, str(self.path), self.timezone)

    def farm_zone(self, task: Task) -> str | None:
        """That of its exports, unless they are in UTC, which says nothing of where the farm is."""
        with suppress(ByreError):  # which is reported when the exports are read
            if _is_local(zone := self.load(task).exports[""].timezone):
                return zone
        return self.timezone


def own_zone(site_zone: str | None) -> str:
    """This PC's time zone. One in UTC has most likely never been set, so the site's then serves."""
    try:
        zone = get_localzone_name()
    except (LookupError, ValueError):
        zone = ""
    return zone if _is_local(zone) else site_zone or "UTC"


def _is_local(zone: str | None) -> bool:
    return bool(
        zone and is_zone(zone) and zone.removeprefix("Etc/") not in ("UTC", "UCT", "GMT", "Universal")
    )


def source_path(given: str) -> Path:
    return Path(given) / FILE_NAME if Path(given).is_dir() else Path(given)


def load_source(task: Task, given: str) -> Source:
    """From a source file, a gateway's folder or a preset's name."""
    path = source_path(given)
    if path.is_file():
        return SourceFile(path).load(task)
    if given in preset_names():
        return source_of(task, {"preset": given}, None)
    raise ByreError(f"{path} is not a file; give a source file, or a preset: {', '.join(preset_names())}.")


def source_of(task: Task, given: dict[str, Any], place: str | None, timezone: str | None = None) -> Source:
    if given.get("format", FORMAT) != FORMAT:
        raise ByreError(f"{place} has format {given['format']}, from another Byre; upgrade this one.")
    settings: Settings = checked_settings(Settings, given, place or task.name)
    known = {*event_words(task), *map(name_key, task.target.classes or ())}
    known |= {name_key(word) for channel in task.channels.values() for word in channel.lookup or ()}
    for word, meaning in settings.events.items():
        if name_key(meaning) not in known:
            raise ByreError(
                f"{place}, events.{word}: the task does not know {meaning!r}; use a condition such as "
                '"mastitis", or "healthy" for a clean check, or "routine" for what is no case.'
            )
    timezone = settings.timezone or task.table.timezone or timezone
    exports = {
        name: _filled_in(task, export, timezone, section_place(place, name))
        for name, export in {"": settings, **settings.exports}.items()
    }
    return Source(place, settings.farm, exports, settings.ignore, settings.events)


def section_place(place: str | None, section: str) -> str | None:
    return f"{place}, under [exports.{section}]" if place and section else place


def matches(name: PurePath, patterns: Iterable[str]) -> bool:
    """Whether a pattern fits the file's name, or its name with some of the folders that it is in."""
    endings = ["/".join(name.parts[at:]).casefold() for at in range(len(name.parts))]
    plain = [pattern.casefold().replace("\\", "/") for pattern in patterns]
    return any(fnmatchcase(ending, pattern) for pattern in plain for ending in endings)


def column_names(task: Task) -> list[str]:
    """What the keys of `columns` may be."""
    keys = {"animal": task.table.subject, "time": task.table.time, "farm": task.table.node}
    return [*(key for key, column in keys.items() if column), *task.channels, task.target_name]


def _filled_in(task: Task, export: Export, timezone: str | None, place: str | None) -> Export:
    """With what its preset or the task gives for each setting that it leaves out."""
    under: dict[str, Any] = {}
    if export.preset:
        under = load_preset(export.preset, place).settings_for(task)
    elif export.like_task:
        under = task.table.model_dump(include=set(Layout.model_fields), exclude_defaults=True)
    own = export.model_dump(include=set(Export.model_fields), exclude_unset=True)
    if "date_order" in own:
        under.pop("day_first", None)
    elif "day_first" in own:
        under.pop("date_order", None)
    known = column_names(task)
    headers = [task.table.subject, task.table.node, *(each.column for each in task.channels.values())]
    for setting in ("columns", "add"):
        if unknown := [
            name for name in own.get(setting, ()) if name not in (*known, *headers, task.table.time)
        ]:
            raise ByreError(
                f"{place}, {setting}.{unknown[0]}: no such channel; use one of {', '.join(known)}."
            )
    # A header that takes the place of the preset's is not in the preset's unit.
    for setting in ("units", "add") if export.preset else ():
        under[setting] = {k: v for k, v in under.get(setting, {}).items() if k not in own.get("columns", ())}
    joined = {key: under.get(key, {}) | own.get(key, {}) for key in ("columns", "units", "add")}
    return Export.model_validate(under | {"timezone": timezone} | own | joined)
