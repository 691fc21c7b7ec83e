"""Records from a file that someone uploads."""

from pathlib import Path
from typing import Any

import pandas as pd

from byre.coordinator import records, withdrawals
from byre.coordinator.events import CALVING, SALE
from byre.coordinator.records import Record
from byre.dashboard.entry import parse_value, recordable
from byre.errors import ByreError
from byre.tables import Column, Format, read_table
from byre.tables.days import days_alone
from byre.tables.names import Names, key, listed
from byre.tables.reader import open_header
from byre.tables.spelling import name_key
from byre.task import Compiled, words
from byre.task.rows import record_keys

MAX_RECORDS = 10_000
_OPTIONS = {"sheet": "Sheet", "day_first": "Dates", "decimal": "Decimals"}
_TREATMENT_HEADERS = ("treatment", "drug", "medicine", "medication")


class FormFormat(Format):
    """Its advice names what the form offers, where the reader's own would name a command's option."""

    def advice(self, setting: str, *choices: object, of: str = "") -> str:
        if setting in _OPTIONS:
            return f"“{_OPTIONS[setting]}” under the file"
        return f"a column headed {of!r}" if setting == "columns" else "a file that is saved plainly as CSV"


def read(compiled: Compiled, path: Path, blank: Record, format: Format) -> tuple[list[Record], list[str]]:
    """The records of a table with a row for each animal and time, and the headers that were not read.

    `blank` has the farm, the author and the present time. One bad cell refuses the whole file.
    """
    kinds, columns = recordable(compiled), _columns(compiled)
    table = read_table(path, columns, format)
    frame: Any = table.frame
    unread = _unread(open_header(path, columns, format).names, columns)
    _refuse_unread_treatments(compiled, path, unread)
    present = {name: column for name, column in kinds.items() if column in frame}
    channels = compiled.named_channels
    if "animal" not in frame and any(
        name not in channels or channels[name].scope != "barn" for name in present
    ):
        among = f" It has {listed(unread)}." if unread else ""
        raise ByreError(f"{path} has no column for the animal's tag.{among} Head that column 'animal'.")
    if not (count := int(frame[list(present.values())].notna().to_numpy().sum())):
        raise ByreError(f"{path} has no records; fill in a column among: {', '.join(kinds.values())}.")
    if count > MAX_RECORDS:
        raise ByreError(f"{path} has {count:,} records, and the most is {MAX_RECORDS:,}; split it.")
    found: dict[tuple[object, ...], Record] = {}
    day_only = days_alone(table.raw("time"))
    for at, cells in enumerate(frame.to_dict("records")):
        row = {column: cell for column, cell in cells.items() if not pd.isna(cell)}
        if name_key(row.get("farm", blank.farm)) != name_key(blank.farm):
            raise ByreError(f"{table.where(at, 'farm')}: this page is for {blank.farm!r}; remove that row.")
        for name, column in present.items():
            if column in row:
                if "time" not in row:
                    raise ByreError(f"{table.where(at, 'time')}: the cell is empty; fill it in.")
                try:
                    value, note = parse_value(compiled, name, row[column], row.get("note", ""))
                    place = row.get("animal", ""), int(row["time"].timestamp() * 1000), name
                    record = Record(
                        blank.farm, *place, value, blank.author, note, day_only=bool(day_only[at])
                    )
                    same = (*place, value, note) if name in withdrawals.channels(compiled) else place
                    records.check(compiled, record, blank.time_ms)
                    if (value or name not in (CALVING, SALE)) and found.setdefault(
                        same, record
                    ).value != value:
                        raise ByreError("Another row has this animal and time with another value; keep one.")
                except ByreError as error:
                    raise ByreError(f"{table.where(at, column)}: {error}") from None
    return sorted(found.values(), key=lambda record: record.time_ms), unread


def _columns(compiled: Compiled) -> list[Column]:
    channels = compiled.named_channels
    columns = [*record_keys(compiled.table), Column("note", "text", False, ("notes", "comment", "comments"))]
    for name, column in recordable(compiled).items():
        names = [column, name, words.title(compiled, name)]
        names += _TREATMENT_HEADERS if [name] == list(withdrawals.channels(compiled)) else ()
        names += [f"{each[:-2]}es" if each.endswith("is") else f"{each}s" for each in names]
        aliases = tuple(dict.fromkeys(each for each in names if each.casefold() != column.casefold()))
        is_number = name in channels and not channels[name].lookup
        columns.append(Column(column, "number" if is_number else "text", False, aliases))
    return columns


def _unread(names: Names, columns: list[Column]) -> list[str]:
    taken = {at for column in columns for at in names.find(column)}
    taken.update(*(pair for pair in names.date_clock_pairs() if taken.intersection(pair)))
    return [cell for at, cell in enumerate(names.cells) if cell and at not in taken]


def _refuse_unread_treatments(compiled: Compiled, path: Path, unread: list[str]) -> None:
    """A treatment that is passed over would let her milk into the tank."""
    for name, channel in withdrawals.channels(compiled).items():
        column = channel.column or name
        for header in unread:
            if any(key(word) in key(header) for word in (column, *_TREATMENT_HEADERS)):
                raise ByreError(
                    f"{path} has a column {header!r}, which may hold treatments but would not be read. Put "
                    f"each drug in a row of its own, in one column headed {column!r}, and remove any other."
                )
