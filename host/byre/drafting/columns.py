"""Finds what each of a table's columns holds, and which of them say where, whose and when."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from byre.drafting import vocabulary
from byre.drafting.text import Text
from byre.drafting.vocabulary import words
from byre.errors import ByreError
from byre.spectra.table import positions
from byre.tables import Column, read_header, read_table
from byre.tables.names import Names, key, listed
from byre.tables.numbers import is_number
from byre.tables.times import is_dated
from byre.task.base import Table
from byre.task.rows import table_format

_LEAST_POINTS = 20  # columns with a number for a name, that make a spectrum
_MOST_PLACES = 50
_SAMPLE = 300  # cells that decide a column's kind
_CLASH_SHARE = 0.05  # of rows; fewer are faults to be named, and more show that rows are not a time series


@dataclass(frozen=True)
class Survey:
    path: Path
    table: Table
    frame: pd.DataFrame  # each animal's rows together and in order, with no repeats
    series: pd.Series  # a number for each animal
    numbers: list[str]  # the other columns, by kind
    texts: list[str]
    points: dict[str, float]  # the columns of a spectrum, and their wavelengths
    unused_time: str | None

    def column(self, name: str) -> str:
        """The header that the user means."""
        free = self.numbers + self.texts
        if not (found := Names(free).find(Column(name, "text"))):
            raise ByreError(f"--label {name}: {self.path} has no such column; choose from {listed(free)}.")
        return free[found[0]]

    def write_table(self, text: Text) -> None:
        names = self.table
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
        if names.time and not names.timezone:
            text.comment(
                'Times without an offset count as UTC. For local ones, add timezone = "Europe/Dublin".'
            )
        text.set(**names.model_dump(exclude_defaults=True))


def survey(path: Path, given: Table, label: str | None) -> Survey:
    layout = table_format(given)
    header = read_header(path, layout)
    points = dict(positions(header))
    points = points if len(points) >= _LEAST_POINTS else {}
    uses = Counter(header)
    header = [name for name in header if name not in points and uses[name] == 1]
    if not header:
        raise ByreError(
            f"{path} has no column with a name of its own; give each column one in the first row."
        )
    written = read_table(path, [Column(name, "text") for name in header], layout).frame
    samples = {name: _sample(written[name]) for name in header if written[name].notna().any()}
    header = [name for name in samples if not label or key(name) != key(label)]

    def chosen(setting: str, guesses: list[str]) -> list[str | None]:
        if (name := getattr(given, setting)) is None:
            return [*guesses]
        # An empty name says that there is none. One that is not found is left for the reader to report.
        return [next((header[at] for at in Names(header).find(Column(name, "text"))), name) or None]

    full = [name for name in header if written[name].notna().mean() > 0.9]
    times = [name for name in full if _is_time(name, samples[name])]
    times.sort(key=lambda name: (not vocabulary.TIME.search(words(name)), -written[name].nunique()))
    time = next(iter(chosen("time", times)), None)
    places = [
        name
        for name in _named(full, vocabulary.PLACE)
        if written[name].notna().all() and written[name].nunique() <= _MOST_PLACES
    ]
    node = next(iter(chosen("node", _named(full, vocabulary.NODE) + places)), None)
    subjects = [name for name in chosen("subject", _named(full, vocabulary.SUBJECT)) if name and name != node]
    others = [name for name in samples if name not in (node, time, *subjects, *times)]
    measured = [
        name for name in others if name not in header or not vocabulary.BOOKKEEPING.search(words(name))
    ]
    numbers = [name for name in measured if _mostly(map(is_number, samples[name]))]
    texts = [name for name in others if name not in numbers]

    columns = [Column(name, "name") for name in (node, *subjects) if name]
    columns += [Column(time, "time")] if time else []
    columns += [Column(name, "number") for name in (*numbers, *points)]
    columns += [Column(name, "text") for name in texts]
    frame = read_table(path, columns, layout).frame.drop_duplicates()

    def clashes(subject: str | None) -> float:
        keys = list(filter(None, (node, subject, time)))
        # Rows that fill different columns are parts of one reading.
        counts = frame.groupby(keys)[(numbers or keys)[:8]].count().max(axis=1)
        return 1 - len(counts) / max(1, counts.sum())

    if given.subject is None:  # a number for each row names no animal
        subjects = [name for name in subjects if frame[name].nunique() < 0.9 * len(frame) or points]
    subject, unused_time = next(iter(subjects), None), None
    if time and not points:
        subject = min(subjects, key=clashes, default=None)
        if given.time is None and clashes(subject) > _CLASH_SHARE:
            time, unused_time = None, time
    if order := list(filter(None, (node, subject, time))):
        frame = frame.sort_values(order, kind="stable")
    owners = list(filter(None, (node, subject)))
    series = frame.groupby(owners).ngroup() if owners else pd.Series(0, frame.index)
    names = given.model_copy(update={"node": node, "subject": subject, "time": time})
    return Survey(path, names, frame, series, numbers, texts, points, unused_time)


def _sample(cells: pd.Series) -> list[str]:
    filled = cells.dropna()
    return filled.iloc[:: max(1, len(filled) // _SAMPLE)].tolist()


def _mostly(passes: "map[bool]") -> bool:
    """So that a stray word among numbers is reported at its line, and does not hide the column."""
    passed = list(passes)
    return sum(passed) >= 0.8 * len(passed)


def _is_time(header: str, sample: list[str]) -> bool:
    if not _mostly(map(is_number, sample)):
        return _mostly(map(is_dated, sample))
    counts = re.compile(r"(1\d{9}|1\d{12}|[345]\d{4}|20\d\d[01]\d[0-3]\d)([.,]\d+)?|20\d\d")
    is_count = _mostly(map(bool, map(counts.fullmatch, sample)))
    return is_count and bool(vocabulary.TIME.search(words(header)))


def _named(headers: list[str], kinds: list[re.Pattern[str]]) -> list[str]:
    return [header for kind in kinds for header in headers if kind.fullmatch(words(header))]
