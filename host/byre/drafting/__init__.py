"""Drafts a task from a user's own export, and says what it guessed."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from byre import tables
from byre.drafting import spectra, windowed
from byre.drafting.columns import read_columns
from byre.drafting.text import Text
from byre.errors import ByreError
from byre.spectra.table import load_spectra
from byre.tables import Column, Paths, read_header, table_files
from byre.tables.heap import give_back
from byre.tables.names import Names
from byre.tables.units import is_same
from byre.task import compile_task, load_task
from byre.task.base import Table
from byre.task.loading import restore_section
from byre.task.rows import record_keys, records_format, table_format
from byre.windowed.columns import channel_columns
from byre.windowed.outcomes import load_with_outcomes
from byre.windowed.readings import check_readings, load_readings, table_readings


@dataclass(frozen=True)
class Draft:
    toml: str
    guesses: list[str]
    needs_outcomes: bool  # to train; it lists animals without

    def __str__(self) -> str:
        return self.toml


def draft_task(
    paths: Paths, overrides: Sequence[str] = (), label: str | None = None, outcomes: Path | None = None
) -> Draft:
    """`overrides` are "table.key=value". The draft has been loaded, and has read the files."""
    if other := next((override for override in overrides if not override.strip().startswith("table.")), None):
        raise ByreError(f"--set {other}: a draft takes only table.* settings; edit the rest in the draft.")
    files, given = table_files(paths), restore_section(Table, "table", overrides)
    found = read_columns(files, given, label, may_be_titled=not outcomes or _names_animals(outcomes, given))
    text = Text()
    text.comment(f"Drafted from {files[0].name} by `byre task new`. Check each line that is marked GUESS.")
    text.comment(
        "Every farm gets this file, and epsilon does not cover it. What comes from your data is rounded "
        "coarsely, but it still tells something of it: put in figures from the sensor's manual where you can."
    )
    if found.points and outcomes:
        raise ByreError(f"{found.source} holds spectra, whose labels are in the table; leave out --outcomes.")
    if is_spectra := bool(found.points):
        spectra.write(text, found, label)
    else:
        windowed.write(text, found, label, has_outcomes=outcomes is not None)
    source, table = found.source, found.rows.table
    del found  # a season's rows are large
    give_back()

    # A draft for sensors leaves privacy as it is, and the accountant takes a second to load.
    compiled = _compiled(text, source, [] if is_spectra else ["privacy.epsilon=off"])
    is_labelled = is_spectra or bool(outcomes) or compiled.task.target_name in table
    if is_spectra:
        for file in files:
            load_spectra(compiled, file)
    elif outcomes:
        del table
        load_with_outcomes(compiled, [files], outcomes)
    elif all(_is_read_as(table, column) for column in channel_columns(compiled.task)):
        check_readings(compiled, table_readings(compiled, table, table_format(given)))
    else:
        load_readings(compiled, files, outcomes_follow=True)
    return Draft(str(text), text.guesses, not is_labelled and compiled.task.target.source == "outcomes")


def _names_animals(outcomes: Path, given: Table) -> bool:
    """A diary of one animal need not name her, and then the task must not either."""
    return bool(Names(read_header(outcomes, records_format(given))).find(record_keys(given)[0]))


def _is_read_as(table: tables.Table, column: Column) -> bool:
    """Whether the table that was read for the draft has the numbers that the task would get."""
    unit = table.units.get(column.name, "")
    return not unit or is_same(unit, column.unit)


def _compiled(text: Text, source: str, overrides: list[str]) -> Any:
    with tempfile.TemporaryDirectory(prefix="byre-draft-") as scratch:
        (file := Path(scratch) / "draft.toml").write_text(str(text), encoding="utf-8")
        try:
            return compile_task(load_task(file, overrides), str(file))
        except ByreError as error:
            problem = str(error).removeprefix(str(file)).lstrip(",: ")
            raise ByreError(
                f"{source} gives no sound task ({problem}); see docs/reference/tasks.md."
            ) from error
