"""Scores as they are kept: each animal's latest, and the peak of each quarter of an hour.

A day's peaks are a byte each, with 0 for no score. They merge by maximum, so scores may come late or twice.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from byre.store.animal_rows import scored_id
from byre.store.store import Store
from byre.task.fields import DAY_MS

SLOTS = 96
SLOT_MS = DAY_MS // SLOTS
KEPT_DAYS = 35
CLOCK_SLACK_MS = 3_600_000  # a score from further ahead shows a wrong clock
SOLD_GRACE_MS = 2 * DAY_MS  # a tag that still reads after this is on another animal
_TOP = 254

Score = tuple[int, str, int, float, bytes | None]  # as in `events.unpack_scores`; None keeps the detail

_LATEST = """
    UPDATE animals SET node = ?1, time_ms = ?2, class = ?3, score = ?4, drivers = coalesce(?5, drivers, x''),
        gone_ms = iif(?2 > gone_ms + ?8, NULL, gone_ms)
    WHERE id = ?6 AND (time_ms <= ?2 OR time_ms > ?7)
"""


class Scores:
    """Gathers scores until `flush`, so that a burst costs one write for each animal.

    `admit(node)` says whether that node may bring one more animal.
    """

    def __init__(self, store: Store, admit: Callable[[str], bool] = lambda _: True) -> None:
        self._store, self._admit = store, admit
        self._senders: dict[str, str] = {}  # the node that each farm's last scores came from
        self._latest: dict[tuple[str, str], tuple[str, Score]] = {}
        self._peaks: dict[tuple[int, str, str], bytearray] = defaultdict(lambda: bytearray(SLOTS))
        self._final: dict[tuple[int, str, str], bytearray] = defaultdict(lambda: bytearray(SLOTS))
        store.db.create_function("merged", 3, _merged, deterministic=True)

    def take(self, farm: str, node: str, scores: Iterable[Score]) -> None:
        self._senders[farm] = node
        for score in scores:
            time_ms, subject, _, probability, _ = score
            held = self._latest.get((farm, subject))
            if not held or held[1][0] <= time_ms:
                self._latest[farm, subject] = node, score
            self.take_peak(farm, subject, (time_ms,), probability)

    def take_peak(
        self, farm: str, subject: str, times_ms: Iterable[int], probability: float, is_final: bool = False
    ) -> None:
        """A final peak replaces what is held, as a gateway may work a quarter out again and find it lower."""
        now_ms = self._store.clock()
        for time_ms in times_ms:
            if now_ms - KEPT_DAYS * DAY_MS < time_ms < now_ms + CLOCK_SLACK_MS:
                day, slot = divmod(time_ms // SLOT_MS, SLOTS)
                peaks = self._peaks[day, farm, subject]
                if is_final:
                    peaks[slot], self._final[day, farm, subject][slot] = 0, 1
                peaks[slot] = max(peaks[slot], 1 + round(probability * _TOP))

    def flush(self) -> None:
        if not (self._latest or self._peaks):
            return
        db, ahead_ms = self._store.db, self._store.clock() + CLOCK_SLACK_MS
        ids = {
            key: scored_id(db, *key, partial(self._is_admitted, key))
            for key in dict.fromkeys([*self._latest, *(key[1:] for key in self._peaks)])
        }
        for refused in [key for key in self._peaks if ids[key[1:]] is None]:
            del self._peaks[refused]
        db.executemany(
            _LATEST,
            (
                (node, score[0], *score[2:], ids[key], ahead_ms, SOLD_GRACE_MS)
                for key, (node, score) in self._latest.items()
            ),
        )
        herds: dict[tuple[int, str], list[bytearray]] = defaultdict(list)
        for (day, farm, _), peaks in self._peaks.items():
            herds[day, farm].append(peaks)
        merge = "VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET peaks = merged(peaks, ?3, ?4)"
        db.executemany(
            f"INSERT INTO animal_days {merge}",
            ((key[0], ids[key[1:]], peaks, self._final.get(key)) for key, peaks in self._peaks.items()),
        )
        whole = {key[:2] for key in self._final} & herds.keys()  # days of a farm whose peaks may have fallen
        query = """SELECT peaks FROM animal_days
            WHERE day = ? AND animal IN (SELECT id FROM animals WHERE farm = ?)"""
        herds |= {key: [row[0] for row in db.execute(query, key)] for key in whole}
        db.executemany(
            f"INSERT INTO farm_days {merge}",
            ((*key, _highest(*herd), b"\1" * SLOTS if key in whole else None) for key, herd in herds.items()),
        )
        for gathered in (self._latest, self._peaks, self._final):
            gathered.clear()

    def _is_admitted(self, key: tuple[str, str]) -> bool:
        return self._admit(self._latest[key][0] if key in self._latest else self._senders.get(key[0], ""))


def _merged(held: bytes, new: bytes, is_final: bytes | None) -> bytes:
    if is_final:
        held = bytes(0 if final else level for level, final in zip(held, is_final, strict=True))
    return _highest(held, new)


def _highest(*days: bytes | bytearray) -> bytes:
    return bytes(map(max, days[0], *days))


def history(db: sqlite3.Connection, owner: int | str, end_ms: int, days: int) -> list[float | None]:
    """The peaks of an animal (by id) or a farm (by name) over `days`, up to the slot of `end_ms`."""
    table, key = ("farm_days", "farm") if isinstance(owner, str) else ("animal_days", "animal")
    today, slot = divmod(end_ms // SLOT_MS, SLOTS)
    wanted = range(today - days, today + 1)
    query = f"SELECT day, peaks FROM {table} WHERE day IN ({', '.join(map(str, wanted))}) AND {key} = ?"
    found = dict(db.execute(query, (owner,)).fetchall())
    levels = b"".join(found.get(day, bytes(SLOTS)) for day in wanted)[slot + 1 :][: days * SLOTS]
    return [(level - 1) / _TOP if level else None for level in levels]


def peaks_of_farm(db: sqlite3.Connection, farm: str) -> Iterator[tuple[str, int, float]]:
    """Every peak that is kept: the animal, the start of its quarter of an hour, and the probability."""
    query = "SELECT subject, day, peaks FROM animal_days JOIN animals ON id = animal WHERE farm = ?"
    for subject, day, peaks in db.execute(query, (farm,)):
        for slot, level in enumerate(peaks):
            if level:
                yield subject, (day * SLOTS + slot) * SLOT_MS, (level - 1) / _TOP
