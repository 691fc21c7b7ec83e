"""Finds what each of a table's columns holds, and which of them say where, whose and when."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from byre import tables
from byre.drafting import vocabulary
from byre.drafting.rows import Rows
from byre.drafting.text import Text
from byre.drafting.vocabulary import words
from byre.errors import ByreError
from byre.spectra.table import positions
from byre.tables import Column, Format, read_pieces, read_table
from byre.tables.cells import BadCell
from byre.tables.header import Header, no_header
from byre.tables.names import Names, key, listed
from byre.tables.numbers import is_number
from byre.tables.reader import open_header
from byre.tables.selection import refuse_a_date_in_parts, select
from byre.tables.times import is_clock_alone, is_date_alone, is_dated
from byre.task.base import Table
from byre.task.rows import table_format
from byre.windowed.repeats import animal_label

_LEAST_POINTS = 20  # columns with a number for a name, that make a spectrum
_MOST_PLACES = 50
_SAMPLE = 300  # cells that decide a column's kind
_CLASH_SHARE = 0.05  # of rows; fewer are faults to be named, and more mean that a key is missing
_MILKING_TIMES = {3: ("05:00", "13:00", "21:00"), 4: ("00:00", "06:00", "12:00", "18:00")}
_MILKING_WORDS = {"am", "pm", "morning", "evening", "afternoon", "morgen", "morgens", "abend", "abends"}

Samples = dict[str, list[str]]


@dataclass(frozen=True)
class Columns:
    names: Table  # the draft's [table]
    rows: Rows
    numbers: list[str]  # the other columns, by kind
    texts: list[str]
    points: dict[str, float]  # the columns of a spectrum, and their wavelengths
    unused_time: str | None

    @property
    def source(self) -> str:
        return self.rows.table.name

    def column(self, name: str) -> str:
        """The header that the user means."""
        free = self.numbers + self.texts
        if not (found := Names(free).find(Column(name, "text"))):
            raise ByreError(f"--label {name}: {self.source} has no such column; choose from {listed(free)}.")
        return free[found[0]]

    def title_and_unit(self, name: str) -> tuple[str, str]:
        return vocabulary.title_and_unit(name, self.rows.table.units.get(name, ""))

    def write_table(self, text: Text, **changes: Any) -> None:
        names = self.names.model_copy(update=changes)
        text.section("table")
        farms = (
            f"each value of {names.node!r} is a farm"
            if names.node
            else "no column names a farm, so it is one"
        )
        animals = f"{names.subject!r} names the animal" if names.subject else "no column names an animal"
        time = f"{names.time!r} is the time" if names.time else "no column is a time"
        if self.unused_time:
            time = f"rows share a {self.unused_time!r}, so it is not used, and each row stands alone"
        text.guess(f"{farms}; {animals}; {time}.")
        if names.milking:
            text.guess(
                f"{names.milking!r} numbers the milkings, which are at {', '.join(names.milking_times)}."
            )
        if names.transposed:
            text.guess("each column is a sample, so the table is read turned on its side.")
        if names.time and not names.timezone:
            text.comment(
                'Times that state no zone count as UTC. For local ones, add timezone = "Europe/Dublin".'
            )
        keys = {"node": names.node, "subject": names.subject, "time": names.time}
        text.set(**keys | names.model_dump(exclude_defaults=True))


def read_columns(files: Sequence[Path], given: Table, label: str | None, may_be_titled: bool) -> Columns:
    """The first rows of the first file decide each column's kind. `given` has the user's own choices."""
    header = open_header(files[0], (), table_format(given))
    if _has_spectra_in_columns(header) and not given.transposed:
        given = given.model_copy(update={"transposed": True})
        header = open_header(files[0], (), table_format(given))
    format, points = table_format(given), dict(positions(header.names.cells))
    points = points if len(points) >= _LEAST_POINTS else {}
    uses = Counter(header.names.cells)
    headers = [name for name in uses if name and name not in points and uses[name] == 1]
    if not headers:
        raise ByreError(f"{files[0]} has no column with a name of its own; give each one in the first row.")
    if not points and 2 * sum(map(is_number, headers)) >= len(headers):
        raise no_header(header)
    if len(dated := [name for name in headers if is_dated(name)]) > 1:
        raise ByreError(
            f"{header.source.place(header.line)}: there is a column for each day ({listed(dated, 2)}); "
            "export a row for each animal and day, with the date in a column of its own."
        )
    first = next(read_pieces(files[0], [Column(name, "text") for name in headers], format))
    samples = {name: _sample(first[name]) for name in headers}
    free = {
        name: sample for name, sample in samples.items() if sample and not (label and key(name) == key(label))
    }

    def chosen(setting: str, guesses: list[str]) -> list[str]:
        if (name := getattr(given, setting)) is None:
            return guesses
        # An empty name says that there is none. One that is not found is left for the reader to report.
        return [next((headers[at] for at in Names(headers).find(Column(name, "text"))), name)] * bool(name)

    times, clocks = _times(free, first), _clocks(free)
    time = next(iter(chosen("time", _with_its_clock(header, times, clocks, format))), None)
    if not points and given.time is None:
        refuse_a_date_in_parts(header, time)
    if time in headers:  # its other half may be numbers, as 0630 is
        (origin,) = select(header, [Column(time, "time")], format)
        clocks += [header.names.cells[at] for at in origin.positions]
    free = {name: sample for name, sample in free.items() if name not in (*times, *clocks)}
    places = [
        name
        for name in _named(free, vocabulary.PLACE)
        if first[name].notna().all() and first[name].nunique() <= _MOST_PLACES
    ]
    nodes = [name for name in _named(free, vocabulary.NODE) if first[name].notna().mean() > 0.9]
    node = next(iter(chosen("node", nodes + places)), None)
    subjects = _named(free, vocabulary.SUBJECT)
    # A column that is mostly empty counts only if it is the first choice, as when a sheet had merged cells.
    subjects = [name for name in subjects if first[name].notna().mean() > 0.9] or subjects[:1]
    subjects = [name for name in chosen("subject", subjects) if name != node]
    if given.subject is None and not subjects and may_be_titled and (titled := animal_label(header.details)):
        subjects = [titled]

    if given.subject is None and not subjects and not points and time in headers:
        subjects = _before_the_time(
            first, [name for name in headers[: headers.index(time)] if name in free], node
        )

    others = [name for name in headers if name not in (node, time, given.milking, *subjects, *times, *clocks)]
    is_number_column = {
        name: _mostly(is_number, samples[name])
        and (key(name) == key(label or "") or not vocabulary.is_bookkeeping(name))
        for name in others
    }
    keys = [Column(name, "name") for name in (node, *subjects) if name]
    keys += [Column(time, "time")] if time else []
    keys += [Column(name, "number") for name in points]
    table = _read(files, keys, is_number_column, {name for name in others if not samples[name]}, format)
    if not len(table):  # all that it had was a row that a power cut broke
        raise ByreError(f"{table.faults[0].message}, and there is no other.")
    filled = [name for name in others if name in table and table[name].notna().any()]
    numbers = [name for name in filled if is_number_column[name]]
    texts = [name for name in filled if not is_number_column[name]]

    if given.subject is None and not points and len(table) > 2:  # a number for each row names no animal
        subjects = [name for name in subjects if table[name].nunique() < 0.9 * len(table)]
    subject, unused_time = next(iter(subjects), None), None
    if time and not points:
        if len(subjects) > 1:
            subject = min(subjects, key=lambda name: Rows(table, node, name, time).clash_share(numbers))
        if (rows := Rows(table, node, subject, time)).clash_share(numbers) > _CLASH_SHARE:
            if given.milking is None and (milking := _milking(table, filled, samples)):
                settings = {"node": node or "", "subject": subject or "", "time": time, **milking}
                return read_columns(files, given.model_copy(update=settings), label, may_be_titled)
            if given.subject is None and (found := _tells_apart(rows, texts + numbers, numbers, label)):
                return read_columns(files, given.model_copy(update={"subject": found}), label, may_be_titled)
            # With a label, rows can be learned one by one. Without, the draft's check names the first clash.
            if given.time is None and (label or any(vocabulary.LABEL.search(words(name)) for name in filled)):
                time, unused_time = None, time
    if not time or points:  # a spectrum needs neither an animal nor a time
        rows = Rows(table, node, None if points else subject, None)
    rows.check_names(format)
    names = given.model_copy(update={"node": node, "subject": subject, "time": time})
    return Columns(names, rows, numbers, texts, points, unused_time)


def _read(
    files: Sequence[Path],
    keys: list[Column],
    is_number_column: dict[str, bool],
    unseen: set[str],
    format: Format,
) -> tables.Table:
    """The `unseen` columns are empty in the first rows. Each is taken for numbers until it shows a word."""
    while True:
        kinds = [
            Column(name, "number" if is_so else "text", False) for name, is_so in is_number_column.items()
        ]
        try:
            return read_table(files, keys + kinds, format)
        except BadCell as error:
            if error.column not in unseen:
                raise
            is_number_column[error.column] = False
            unseen.remove(error.column)


def _sample(cells: "pd.Series[Any]") -> list[str]:
    filled = cells.dropna()
    return filled.iloc[:: max(1, len(filled) // _SAMPLE)].tolist()


def _mostly(test: Callable[[str], object], sample: list[str], share: float = 0.6) -> bool:
    """So that a stray word among numbers is reported at its line, and does not hide the column."""
    return sum(map(bool, map(test, sample))) >= share * len(sample)


def _named(headers: Samples, kinds: list[re.Pattern[str]]) -> list[str]:
    return list(
        dict.fromkeys(header for kind in kinds for header in headers if kind.fullmatch(words(header)))
    )


def _times(samples: Samples, first: tables.Table) -> list[str]:
    """The columns of dates, with the likeliest to be the rows' own first."""
    counts = re.compile(r"(1\d{9}|1\d{12}|[345]\d{4}|20\d\d[01]\d[0-3]\d)([.,]\d+)?|20\d\d")
    times = []
    for name, sample in samples.items():
        if _mostly(is_clock_alone, sample):
            continue
        if _mostly(is_number, sample):
            is_time = bool(vocabulary.TIME.search(words(name))) and _mostly(counts.fullmatch, sample)
            is_time |= bool(vocabulary.DATE.fullmatch(words(name)))
        else:  # one that is plainly meant as the time is kept even if it can't be read, so as to say why
            is_time = _mostly(is_dated, sample) or bool(vocabulary.OWN_TIME.fullmatch(words(name)))
        times += [name] * is_time

    def rank(name: str) -> tuple[bool, bool, bool, int]:
        is_other = bool(vocabulary.OTHER_DATE.search(words(name)))
        is_named = bool(vocabulary.TIME.search(words(name)))
        return is_other, first[name].notna().mean() < 0.9, not is_named, -first[name].nunique()

    return sorted(times, key=rank)


def _clocks(samples: Samples) -> list[str]:
    return [
        name
        for name, sample in samples.items()
        if _mostly(is_clock_alone, sample) and not vocabulary.DURATION.search(words(name))
    ]


def _with_its_clock(header: Header, times: list[str], clocks: list[str], format: Format) -> list[str]:
    """The column to name as the time. Naming a clock makes the reader look for its date."""
    own = [name for name in times if not vocabulary.OTHER_DATE.search(words(name))]
    if not own or not clocks or format.milking:
        return own[:1] or [name for name in clocks if vocabulary.OWN_TIME.fullmatch(words(name))][:1]
    (origin,) = select(header, [Column(own[0], "time")], format)
    dates = [row[origin.positions[0]].strip() for row in header.sample if len(row) > origin.positions[0]]
    return own[:1] if origin.way or not _mostly(is_date_alone, dates) else clocks[:1]


def _milking(table: tables.Table, filled: list[str], samples: Samples) -> dict[str, Any]:
    """The settings for a column that numbers each day's milkings."""
    for name in filled:
        if vocabulary.MILKING.fullmatch(words(name)) or {*map(key, samples[name] or ["?"])} <= _MILKING_WORDS:
            numbers = pd.to_numeric(pd.Series(np.asarray(table[name].dropna().unique())), errors="coerce")
            if numbers.isna().all() or numbers.isin([1, 2, 3, 4]).all():
                times = _MILKING_TIMES.get(numbers.max())
                return {"milking": name} | ({"milking_times": times} if times else {})
    return {}


def _before_the_time(first: tables.Table, names: list[str], node: str | None) -> list[str]:
    """Exports put the animal before the time: a column there whose whole numbers or names come again."""
    return [
        name
        for name in names
        if name != node
        and first[name].notna().all()
        and 1 < first[name].nunique() <= len(first) / 3
        and all(cell.isdecimal() or not is_number(cell) for cell in _sample(first[name]))
        and not (vocabulary.measure_of_header(name) or vocabulary.NO_ANIMAL.search(words(name)))
    ][:1]


def _tells_apart(rows: Rows, names: list[str], numbers: list[str], label: str | None) -> str | None:
    """A column of a few names or whole numbers that gives each row of one time its own animal."""
    table = rows.table
    for name in names:
        cells = table[name]
        is_label = key(name) == key(label or "") or vocabulary.NO_ANIMAL.search(words(name))
        if is_label or cells.isna().any() or (name in numbers and (cells % 1 != 0).any()):
            continue
        at_once = len(table) / table[rows.time or ""].nunique()
        is_few = cells.nunique() <= min(3 * at_once, len(table) / 2)
        if is_few and Rows(table, rows.node, name, rows.time).clash_share(numbers) <= _CLASH_SHARE:
            return name
    return None


def _has_spectra_in_columns(header: Header) -> bool:
    """Whether the first column runs through wavelengths."""
    found = [position for _, position in positions([row[0].strip() for row in header.sample])]
    if len(found) < _LEAST_POINTS:
        return False
    steps, corner = np.diff(found), words(header.names.cells[0])
    is_named = bool(vocabulary.WAVELENGTH.search(corner)) or (
        not corner and min(found) >= 190 and len(header.names.cells) > 5
    )
    return is_named and bool((steps > 0).all() or (steps < 0).all())
