"""Drafts a farm's source file from a sample of its exports, and says what was read from the sample."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import tomlkit

from byre.drafting import vocabulary
from byre.errors import ByreError
from byre.system import Say
from byre.system.files import read_text, write_whole
from byre.tables import Table, table_files
from byre.tables.names import key, listed
from byre.task.fields import format_duration
from byre.task.layout import Layout
from byre.task.loading import apply_override, read_settings
from byre.task.rows import ONLY_NODE
from byre.windowed import Compiled
from byre.windowed.export_rows import ExportPiece, read_export
from byre.windowed.repeats import animal_label
from byre.windowed.source import Reader, SourceFile
from byre.windowed.source.file import source_of, source_path
from byre.windowed.source.presets import Given, has_all, load_preset, parts_of, preset_for
from byre.windowed.task.conditions import measure_of
from byre.windowed.task.schema import Task
from byre_node.kernels.readings import TOP

_HEADING = """\
# How this farm's exports are read. docs/reference/gateway.md describes each setting.
# A running gateway takes up a change within a few seconds.
"""
_PLAIN_RANK = 3  # beyond it, a header names a figure that the maker has worked out
_NO_ZONE = '# timezone = "Europe/Dublin"  # of times that name none; by default, the zone of the farm\'s PC\n'


def write_source(task: Task, path: Path, farm: str, given: str | None, sets: Iterable[str]) -> None:
    """Makes it if it is not there. `given` is a file to copy or a preset, and `sets` are KEY=VALUE."""
    if given and source_path(given).is_file():
        text = read_text(source_path(given))
    elif path.exists() and not given:
        text = read_text(path)
    else:
        text = _HEADING + _lines({"format": 1, "preset": given}) + _NO_ZONE * (not task.table.timezone)
    changes: dict[str, Any] = {"farm": farm}
    for each in sets:
        apply_override(changes, each.removeprefix("table."))
    _store(task, path, _with(text, "", changes, path))


def learn_from(compiled: Compiled, file: SourceFile, sample: Path, say: Say) -> None:
    """Adds what the sample needs and what it settles, and leaves what the file says already."""
    task, files = compiled.task, table_files(sample)
    reader = _drafted(task, file, files[0], say)
    pieces = [piece for path in files for piece in read_export(compiled, path, ONLY_NODE, reader)]
    problems = [problem.message for piece in pieces for problem in piece.readings.problems]
    headers = reader.headers(files[0])
    milkings = [header for header in headers if vocabulary.MILKING.fullmatch(vocabulary.words(header))]
    if len(milkings) == 1 and any(reader.format.advice("milking", "HEADER") in each for each in problems):
        _store(
            task, file.path, _with(read_text(file.path), reader.section, {"milking": milkings[0]}, file.path)
        )
        return learn_from(compiled, file, sample, say)
    if not any(len(piece.readings) for piece in pieces):
        raise ByreError(
            problems[0] if problems else f"{sample} has no readings; give an export that has some."
        )
    table = Table([piece.table.pieces[0] for piece in pieces], ())
    _describe(compiled, sample, reader, pieces, headers, say)
    for problem in problems[:5]:
        say(f"  Check: {problem}")
    if any(piece.table.waits for piece in pieces):
        setting = reader.format.advice("last_line_waits", False)
        say(f"  Check: its last line has no line end, so it waits; if exports always end so, set {setting}.")
    settled = {name: value for name, value in table.settled.items() if getattr(reader.export, name) is None}
    if reader.export.day_first is not None:
        settled.pop("date_order", None)
    if table.pieces[0].source.has_typed_numbers:  # a workbook says nothing of how the farm writes numbers
        settled.pop("decimal", None)
    if settled:
        _store(task, file.path, _with(read_text(file.path), reader.section, settled, file.path))
        say(f"  Remembered for shorter exports: {', '.join(_lines(settled).splitlines())}")
    say(f"If any of this is wrong, correct {file.path} and run this again.")
    return None


def _drafted(task: Task, file: SourceFile, sample: Path, say: Say) -> Reader:
    """The section for the sample. If none fits it, a blank one is filled in, or one is added."""
    source, written = file.load(task), read_settings(file.path)
    sections = {"": written, **written.get("exports", {})}
    blank = [
        name
        for name, own in sections.items()
        if "preset" not in own and own.get("columns", {}).keys() <= {"animal", "time", "farm"}
    ]
    best = Reader.of(task, source, sample)
    fit = best.fit(sample)
    if fit.is_usable and best.section not in blank:
        return best
    section = best.section if best.section in blank else next(iter(blank), None)
    own = {} if section is None else sections[section]
    reader, settings = Reader(task, source, section or ""), dict[str, Any]()
    if section is None or not reader.fit(sample).channels:  # the task's settings may be another maker's
        plain = {name: own[name] for name in own.keys() & Layout.model_fields.keys()}
        reader = Reader(task, source_of(task, plain | {"like_task": False}, source.place))
        if task.table.model_dump(include=set(Layout.model_fields) - {"timezone"}, exclude_defaults=True):
            settings["like_task"] = False
    headers, comment = reader.headers(sample), ""
    drafted: dict[str, dict[str, Any]] = {"columns": _by_their_names(task, headers)}
    if name := preset_for(headers):
        preset = load_preset(name)
        drafted, comment = preset.settings_for(task, headers), f"{preset.title}. {preset.note}".strip()
        say(f"{sample.name} fits the preset {name}: {comment}")
    for setting, found in drafted.items():
        settings[setting] = {k: v for k, v in found.items() if k not in getattr(reader.export, setting)}
    if section is None:
        if fit.has_keys and drafted["columns"].keys() <= {"animal", "time"}:
            return best
        names = (f"{name or 'other'}{f'-{number}' * (number > 1)}" for number in count(1))
        section = next(each for each in names if each not in sections)
    _store(task, file.path, _with(read_text(file.path), section, settings, file.path, comment))
    return Reader(task, file.load(task), section)


def _by_their_names(task: Task, headers: Sequence[str]) -> dict[str, Given]:
    """Only where a single header has a known name. Which of several is meant is for the user to say."""
    words = {header: vocabulary.words(header) for header in headers}
    animals = [[each for each in headers if pattern.fullmatch(words[each])] for pattern in vocabulary.SUBJECT]
    titled = animal_label(dict.fromkeys(headers, ""))
    times = [each for each in headers if vocabulary.OWN_TIME.fullmatch(words[each])]
    times = times or [each for each in headers if vocabulary.TIME.search(words[each])]
    times = [each for each in times if not vocabulary.OTHER_DATE.search(words[each])]
    # Of a date and a time of day, either leads the reader to the other.
    is_pair = len(times) == 2 and all(vocabulary.OWN_TIME.fullmatch(words[each]) for each in times)
    wanted = {
        "animal": (task.table.subject, next(filter(None, animals), [titled] if titled else [])),
        "time": (task.table.time, times[:1] if is_pair else times),
    }
    wanted |= {
        name: (
            channel.column or name,
            _measuring(measure_of(name, channel), headers) * (channel.scope == "animal"),
        )
        for name, channel in task.channels.items()
    }
    columns: dict[str, Given] = {
        name: each for name, (each, _) in wanted.items() if each and has_all(headers, [each])
    }
    for name, (column, fitting) in wanted.items():
        taken = [part for given in columns.values() for part in parts_of(given)]
        if not column or name in columns or not fitting or any(has_all(fitting, [part]) for part in taken):
            continue
        if len(fitting) == 1:
            columns[name] = fitting[0]
        elif name in task.channels:
            columns[name] = {
                "sum" if measure_of(name, task.channels[name]) == "milk_yield" else "mean": (*fitting,)
            }
    return columns


def _measuring(measure: str, headers: Sequence[str]) -> list[str]:
    """The one header with its plainest name, or the headers of its milkings, as "Yield AM" and "Yield PM"."""
    found = {header: vocabulary.measure_of_header(header) or ("", 0) for header in headers}
    ranks = {header: rank for header, (its, rank) in found.items() if its == measure and rank <= _PLAIN_RANK}
    best = [header for header, rank in ranks.items() if rank == min(ranks.values())]
    return best if best and (len(best) > 1) == bool(ranks[best[0]] % 2) else []


def _describe(
    compiled: Compiled, sample: Path, reader: Reader, pieces: list[ExportPiece], headers: list[str], say: Say
) -> None:
    parts = [piece.readings for piece in pieces if len(piece.readings)]
    times_ms = np.concatenate([part.times_ms for part in parts])
    animals = sorted({str(name) for part in parts for name in part.subjects.unique()} - {""})
    zone = ZoneInfo(reader.export.timezone or "UTC")
    first, last = (
        datetime.fromtimestamp(int(ms) // 1000, zone).strftime("%d %b %Y %H:%M")
        for ms in (times_ms.min(), times_ms.max())
    )
    steps = np.concatenate([part.steps_ms() for part in parts])
    steps = steps[np.isfinite(steps)]
    apart = f", mostly {format_duration(int(np.median(steps)))} apart" if len(steps) else ""
    say(f"Read {len(times_ms):,} rows from {sample.name}, from {first} to {last}{apart}.")
    where = {name: header for piece in pieces for name, header in piece.table.pieces[0].headers.items()}
    names = compiled.task.table
    if names.subject:
        origin = where.get(names.subject, "the file's title or name")
        say(f"  animal: {origin}; {len(animals):,} in all ({listed(animals, 3)})")
    say(f"  time: {where.get(names.time or '', 'the name of the file')}")
    for at, (name, channel) in enumerate(compiled.channels.items()):
        levels = np.concatenate([part.values[:, at] for part in parts])
        if (column := channel.column or name) not in where:
            continue
        given, unit = reader.format.columns.get(column, ""), reader.format.units.get(column)
        origin = where[column] if isinstance(given, str) else f"{next(iter(given))} of {where[column]}"
        figures = "no usable value"
        if len(levels := levels[levels <= TOP]):
            low, usual, high = (channel.value(level) for level in np.percentile(levels, (1, 50, 99)))
            figures = (
                f"{len(levels):,} values, mostly {low:.3g} to {high:.3g}, median {usual:.3g} {channel.unit}"
            )
        say(f"  {name}: {origin}{f' in {unit}' if unit else ''}; {figures}".rstrip())
    used = key(" ".join(where.values()))
    labels = pieces[0].table.details
    if unread := [header for header in headers if key(header) not in used and header not in labels]:
        example = replace(reader.format, settings_file="the source file").advice(
            "columns", "HEADER", of="CHANNEL"
        )
        say(f"  Not read: {listed(unread)}. To read one, put {example}.")


def _with(text: str, section: str, settings: Mapping[str, Any], path: Path, comment: str = "") -> str:
    """The file's text with these settings. What the user wrote, comments too, stays as it is."""
    try:
        document = tomlkit.parse(text)
    except ValueError as error:
        raise ByreError(f"{path}: {error}; correct the TOML there.") from error
    block = f"\n# {comment}\n" * bool(comment)
    if section and section not in document.get("exports", {}):
        return f"{text}\n[exports.{section}]\n{block.lstrip()}{_lines(settings)}"
    fresh = _merge(document["exports"][section] if section else document, settings)  # type: ignore[index]
    lines = tomlkit.dumps(document).splitlines(keepends=True)
    heads = [at for at, line in enumerate(lines) if line.startswith("[")] + [len(lines)]
    start = next((at for at in heads[:-1] if section and lines[at].startswith(f"[exports.{section}]")), -1)
    end = next(at for at in heads if at > start)
    before = "".join(lines[:end]).rstrip("\r\n") + "\n"
    return before + block + _lines(fresh) + "\n" * (end < len(lines)) + "".join(lines[end:])


def _merge(table: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Changes the settings that the table has, and returns the others."""
    fresh = {}
    for name, value in settings.items():
        if name not in table:
            fresh[name] = value
        elif isinstance(value, dict) and isinstance(table[name], dict):
            for inner, item in value.items():
                table[name][inner] = _value(item)
        elif table[name] != value:
            table[name] = value
    return fresh


def _lines(settings: Mapping[str, Any]) -> str:
    """With dotted keys, as a message's advice has them, so that advice can be pasted in."""
    flat: list[tuple[list[str], Any]] = []
    for name, value in settings.items():
        flat += [([name, k], v) for k, v in value.items()] if isinstance(value, dict) else [([name], value)]
    return "".join(
        f"{tomlkit.key(names).as_string()} = {_value(value).as_string()}\n"
        for names, value in flat
        if value is not None
    )


def _value(value: Any) -> Any:
    if not isinstance(value, dict):
        return tomlkit.item(value)
    table = tomlkit.inline_table()
    table.update({name: list(item) if isinstance(item, tuple) else item for name, item in value.items()})
    return table


def _store(task: Task, path: Path, text: str) -> None:
    """Only if it is sound."""
    try:
        settings = tomlkit.parse(text).unwrap()
    except ValueError as error:
        raise ByreError(f"{path} can't take these settings ({error}); put them in by hand.") from error
    source = source_of(task, settings, str(path))
    for section in source.exports:
        _ = Reader(task, source, section).format
    write_whole(path, text)
