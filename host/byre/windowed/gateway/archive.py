"""A gateway's rows, by day, in one SQLite file. They may be added in any order and any number of times."""

import json
import sqlite3
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.coordinator.events import pack_subject, unpack_subject
from byre.errors import ByreError
from byre.store.store import now_ms
from byre.store.tag_rows import as_first_shortened
from byre.task.fields import DAY_MS
from byre.windowed import Compiled
from byre.windowed.packing import pack
from byre.windowed.readings import Readings
from byre_node import tags
from byre_node.kernels.readings import MISSING

FORMAT = 1
# Old days are dropped while this many rows would remain: 70 days of five-minute readings of 200 cows.
KEPT_ROWS = 4_000_000
_LEAST_DAYS = 42
_TABLES = """
    CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE animals (id INTEGER PRIMARY KEY, name BLOB NOT NULL, spelling TEXT NOT NULL, last_ms INT);
    CREATE TABLE batches (
        id INTEGER PRIMARY KEY, day INTEGER NOT NULL, count INTEGER NOT NULL, added_ms INTEGER NOT NULL,
        hashes BLOB, rows BLOB);
    CREATE INDEX batches_by_day ON batches (day, count);
    -- Records from the site, and treatments from exports, as the fields of an event.
    CREATE TABLE records (time_ms, name, kind, channel, value, PRIMARY KEY (time_ms, name, kind, channel));
    CREATE TABLE treatments (time_ms, name, channel, value, PRIMARY KEY (time_ms, name, channel, value));
    -- For each day, the first and last time of each animal's rows that have been offered to training.
    CREATE TABLE offered (day INTEGER PRIMARY KEY, spans BLOB NOT NULL, has_more INTEGER NOT NULL);
    CREATE TABLE checkpoints (time_ms INTEGER PRIMARY KEY, state BLOB NOT NULL);
    CREATE TABLE told (
        id INTEGER PRIMARY KEY, hour_ms INTEGER, event BLOB NOT NULL, told_ms INTEGER NOT NULL);
    CREATE INDEX told_by_hour ON told (hour_ms);
"""

Rows = NDArray[np.void]


class Archive:
    """Nothing is stored until `db.commit()`. Animal 0 is the barn."""

    def __init__(self, compiled: Compiled, path: Path) -> None:
        self._compiled = compiled
        self.db = db = sqlite3.connect(path, check_same_thread=False)  # files are read on a thread
        try:
            version = db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise ByreError(
                f"{path} is damaged ({error}); delete it, and the exports are read again."
            ) from error
        if version > FORMAT:
            raise ByreError(f"{path} has format {version}, from a newer Byre; upgrade this one.")
        if not version:
            db.executescript(f"BEGIN; {_TABLES} PRAGMA user_version = {FORMAT}; COMMIT")
        db.execute("INSERT OR IGNORE INTO animals VALUES (0, ?, '', NULL)", (pack_subject(""),))
        self.names: list[bytes] = [row[0] for row in db.execute("SELECT name FROM animals ORDER BY id")]
        self._ids = {tags.identity(unpack_subject(name)): at for at, name in enumerate(self.names)}
        self._spellings: dict[str, int] = {}
        self._ranks = np.zeros(0, np.int64)
        self.new_spellings: list[str] = []  # long tags, which the site is yet to be told in full
        burst = 3 * compiled.task.burst.samples if compiled.task.burst else 0
        words = [("values", "<u2", (len(compiled.channels),)), ("burst", "<u2", (burst,))]
        self.dtype = np.dtype([("time_ms", "<i8"), ("animal", "<u4"), *words])
        scales = [
            burst,
            compiled.class_names,
            *((name, each.range) for name, each in compiled.channels.items()),
        ]
        self.is_new = self.fact("scales", None) != (stamp := zlib.crc32(json.dumps(scales).encode()))
        if self.is_new:  # under other channels the stored values mean nothing
            for table in ("batches", "records", "treatments", "checkpoints"):
                db.execute(f"DELETE FROM {table}")
            self.note(scales=stamp, first_day=0, covered_ms={})

    def fact(self, key: str, default: Any = 0) -> Any:
        row = self.db.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else default

    def note(self, **facts: Any) -> None:
        self.db.executemany(
            "REPLACE INTO facts VALUES (?, ?)", ((k, json.dumps(v)) for k, v in facts.items())
        )

    def animal(self, spelling: str) -> int:
        """Her number, by any spelling of her tag. She is added if she is new."""
        if (found := self._spellings.get(spelling)) is None:
            name = pack_subject(spelling)
            identity = tags.identity(unpack_subject(name))
            found = self._ids.get(identity, self._ids.get(tags.identity(as_first_shortened(spelling))))
            if found is None:
                found = len(self.names)
                self.names.append(name)
                self.db.execute("INSERT INTO animals VALUES (?, ?, '', NULL)", (found, name))
            self._spellings[spelling] = self._ids[identity] = found
            update = "UPDATE animals SET spelling = ? WHERE id = ? AND spelling = ''"
            if (
                len(spelling.encode()) > tags.NAME_BYTES
                and self.db.execute(update, (spelling, found)).rowcount
            ):
                self.new_spellings.append(spelling)
        return found

    def inherit(self, name: bytes, last_ms: int) -> None:
        """An animal that the node knew before there was an archive."""
        animal = self.animal(unpack_subject(name))
        self.db.execute("UPDATE animals SET last_ms = ? WHERE id = ?", (last_ms, animal))

    def long_tags(self) -> list[str]:
        query = "SELECT spelling FROM animals WHERE spelling != '' AND last_ms >= ?"
        return [row[0] for row in self.db.execute(query, (self.fact("first_day") * DAY_MS,))]

    def herd_size(self) -> int:
        """Of the animals that have any rows."""
        query = "SELECT count(*) FROM animals WHERE id AND last_ms >= ?"
        return self.db.execute(query, (self.fact("first_day") * DAY_MS,)).fetchone()[0]

    def add(self, readings: Readings) -> Rows:
        """Returns the rows that are new. One that was here before is never new again, even if replaced."""
        rows, days = self._as_rows(readings), readings.times_ms // DAY_MS
        order, added = np.argsort(days, kind="stable"), [rows[:0]]
        first_day = self.fact("first_day")
        for places in np.split(order, np.flatnonzero(np.diff(days[order])) + 1) if len(rows) else ():
            if (day := int(days[places[0]])) >= first_day:
                added.append(self._add_day(day, rows[places]))
        new = np.concatenate(added)
        last_ms = np.zeros(len(self.names), np.int64)
        np.maximum.at(last_ms, new["animal"], new["time_ms"])
        self.db.executemany(
            "UPDATE animals SET last_ms = max(coalesce(last_ms, 0), ?) WHERE id = ?",
            ((int(last_ms[at]), int(at)) for at in np.flatnonzero(last_ms)),
        )
        self._prune()
        return new

    def drop(self, first_day: int, last_day: int) -> None:
        self.db.execute("DELETE FROM batches WHERE day BETWEEN ? AND ?", (first_day, last_day))

    def lacks(self, readings: Readings) -> NDArray[np.bool_]:
        """Which of them would be new."""
        known = [self._hashes_of(int(day)) for day in np.unique(readings.times_ms // DAY_MS)]
        return ~np.isin(_hashes(self._as_rows(readings)), np.concatenate(known))

    def days(self, from_ms: int = 0) -> dict[int, int]:
        """Each day that has rows, in order, and how many it has."""
        query = "SELECT day, sum(count) FROM batches WHERE day >= ? GROUP BY day ORDER BY day"
        return dict(self.db.execute(query, (from_ms // DAY_MS,)))

    def earliest_added(self, since_ms: int) -> int | None:
        """The start of the earliest day that has gained rows since this time by the clock."""
        day = self.db.execute("SELECT min(day) FROM batches WHERE added_ms >= ?", (since_ms,)).fetchone()[0]
        return None if day is None else day * DAY_MS

    def rows(self, day: int) -> Rows:
        """In order of time and tag, one row for each. Of a channel's two values, the later given wins."""
        found = self.db.execute("SELECT rows FROM batches WHERE day = ? ORDER BY id", (day,))
        rows = np.frombuffer(b"".join(row[0] for row in found), self.dtype)
        if len(self._ranks) != len(self.names):
            self._ranks = np.argsort(np.argsort([tags.identity(unpack_subject(name)) for name in self.names]))
        keys = (rows["time_ms"] - day * DAY_MS) * len(self.names) + self._ranks[rows["animal"]]
        order = np.argsort(keys, kind="stable")
        rows, starts = rows[order], np.flatnonzero(np.diff(keys[order], prepend=-1))
        if len(starts) == len(rows):
            return rows
        joined, values = rows[starts], rows["values"]
        for i, channel in enumerate(self._compiled.channels.values()):
            # Two drugs at one time are both given, so there it is the longer withdrawal that wins.
            rank = values[:, i].astype(np.int64) * len(rows) * channel.is_withdrawal + np.arange(len(rows))
            best = np.maximum.reduceat(np.where(values[:, i] == MISSING, -1, rank), starts)
            joined["values"][:, i] = np.where(best < 0, MISSING, values[best % len(rows), i])
        if rows["burst"].size:
            last = np.maximum.reduceat(np.where(rows["burst"][:, 0] > 0, np.arange(len(rows)), -1), starts)
            joined["burst"][last >= 0] = rows["burst"][last[last >= 0]]
        return joined

    def packed(self, rows: Rows) -> Rows:
        """As the firmware takes them."""
        names = np.array(self.names, "S16")[rows["animal"]]
        return pack(self._compiled, rows["time_ms"], names, rows["values"], rows["burst"])

    def _as_rows(self, readings: Readings) -> Rows:
        rows, subjects = np.zeros(len(readings), self.dtype), readings.subjects.remove_unused_categories()
        rows["time_ms"], rows["values"] = readings.times_ms, readings.values
        rows["animal"] = np.array([*map(self.animal, subjects.categories)], np.uint32)[subjects.codes]
        if readings.bursts is not None:
            rows["burst"] = readings.bursts
        return rows

    def _hashes_of(self, day: int) -> NDArray[np.uint64]:
        found = self.db.execute("SELECT hashes FROM batches WHERE day = ?", (day,))
        return np.frombuffer(b"".join(row[0] for row in found), np.uint64)

    def _add_day(self, day: int, rows: Rows) -> Rows:
        known, hashes = self._hashes_of(day), _hashes(rows)
        firsts = np.sort(np.unique(hashes, return_index=True)[1])
        new = firsts[~np.isin(hashes[firsts], known)]
        if len(new):
            batch = day, len(new), now_ms(), hashes[new].tobytes(), rows[new].tobytes()
            self.db.execute("INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?)", batch)
            self.db.execute(
                "INSERT INTO offered VALUES (?, x'', 1) ON CONFLICT DO UPDATE SET has_more = 1", (day,)
            )
        return rows[new]

    def _prune(self) -> None:
        kept = 0
        least_days = max(_LEAST_DAYS, self._compiled.task.history.days + 14)
        for later_days, (day, count) in enumerate(reversed(self.days().items())):
            if kept >= KEPT_ROWS and later_days >= least_days:
                self.note(first_day=day + 1)
                self.db.execute("DELETE FROM batches WHERE day <= ?", (day,))
                self.db.execute("UPDATE offered SET has_more = 0 WHERE day <= ? AND has_more", (day,))
                self.db.execute("DELETE FROM checkpoints WHERE time_ms < ?", ((day + 1) * DAY_MS,))
                self.db.execute("DELETE FROM told WHERE hour_ms < ?", ((day + 1) * DAY_MS,))
                return
            kept += count


def _hashes(rows: Rows) -> NDArray[np.uint64]:
    """FNV-1a over each row's 16-bit words, with a shift to spread its high bits."""
    words = rows.view(np.uint16).reshape(len(rows), -1)
    hashes = np.full(len(rows), 0xCBF29CE484222325, np.uint64)
    for column in words.T:
        hashes = (hashes ^ column) * np.uint64(0x100000001B3)
        hashes ^= hashes >> np.uint64(29)
    return hashes
