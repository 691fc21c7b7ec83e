"""When each farm wants its messages."""

import sqlite3
from dataclasses import astuple, dataclass

TABLES = """
    CREATE TABLE timings (
        farm TEXT PRIMARY KEY, list_minute INTEGER NOT NULL, zone TEXT NOT NULL,
        quiet_from INTEGER NOT NULL, quiet_until INTEGER NOT NULL, cap INTEGER NOT NULL) WITHOUT ROWID
"""


@dataclass(frozen=True)
class Timing:
    """Times of day are minutes after midnight. Quiet hours that end when they begin are none."""

    list_minute: int = 5 * 60
    zone: str = ""  # empty for the site's
    quiet_from: int = 22 * 60
    quiet_until: int = 5 * 60
    cap: int = 6  # urgent messages between one list and the next


def timing(db: sqlite3.Connection, farm: str) -> Timing:
    row = db.execute("SELECT * FROM timings WHERE farm = ?", (farm,)).fetchone()
    return Timing(*row[1:]) if row else Timing()


def set_timing(db: sqlite3.Connection, farm: str, chosen: Timing) -> None:
    db.execute("REPLACE INTO timings VALUES (?, ?, ?, ?, ?, ?)", (farm, *astuple(chosen)))
