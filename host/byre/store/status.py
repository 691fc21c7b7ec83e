"""A node's status. A key that is not declared here is dropped, so this is where a new one is added."""

import json
import sqlite3
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

MAX_BYTES = 4096
MAX_RELEASE = 0xF000_0000  # the next order's number is higher, and a frame has 32 bits for it

Count = Annotated[int, Field(ge=0, lt=1 << 53)]
Checksum = Annotated[int, Field(ge=0, lt=1 << 32)]
Flag = bool | Annotated[int, Field(ge=0, le=1)]
Text = Annotated[str, AfterValidator(lambda text: text[:1000])]


class Status(BaseModel):
    """docs/reference/protocol.md says what each key means. A null takes a key's last value away."""

    model_config = ConfigDict(strict=True, extra="ignore")

    online: bool | None = None
    safe_mode: Flag | None = None
    task: Checksum | None = None
    limits: Checksum | None = None
    model: Checksum | None = None
    ready: Flag | Count | None = None
    corrected: Flag | None = None
    reviews: Flag | None = None
    prints: Flag | None = None
    loading: Flag | None = None
    spent: Count | None = None
    day: Annotated[int, Field(gt=-(1 << 31), lt=1 << 31)] | None = None
    keep_every: Checksum | None = None

    readings: Count | None = None
    animals: Count | None = None
    turned_away: Count | None = None
    unmatched: Count | None = None
    alerts_lost: Count | None = None
    readings_late: Count | None = None
    readings_lost: Count | None = None
    readings_future: Count | None = None
    lines_refused: Count | None = None

    heap_bytes: Count | None = None
    heap_free: Count | None = None
    system_free: Count | None = None
    system_largest: Count | None = None
    rssi: Annotated[int, Field(ge=-1000, le=1000)] | None = None
    uptime_s: Checksum | None = None
    faults: Text | None = None
    files: Annotated[list[Text], Field(max_length=8)] | None = None
    crash: Text | None = None

    release: Annotated[int, Field(ge=0, le=MAX_RELEASE)] | None = None
    firmware: Text | None = None
    trial: Flag | None = None
    login: Checksum | None = None
    authority: Checksum | None = None
    signer: Flag | None = None
    chip: tuple[Text, Checksum | None] | None = None
    flash_bytes: Count | None = None


def read_status(payload: bytes) -> dict[str, Any]:
    """The declared keys that it gives. Raises ValueError for anything but a sound status."""
    if len(payload) > MAX_BYTES:
        raise ValueError(f"a status has at most {MAX_BYTES:,} bytes")
    try:
        return Status.model_validate_json(payload).model_dump(mode="json", exclude_unset=True)
    except ValidationError as failure:
        place = failure.errors()[0]["loc"]
        raise ValueError(f"its {place[0]} has an impossible value" if place else "it is no status") from None


def clean_stored(db: sqlite3.Connection) -> None:
    """For the migration. Version 1 stored any key with any value."""
    for name, text in db.execute("SELECT name, status FROM nodes").fetchall():
        stored = json.loads(text)
        kept = {"understood": True} if stored.get("understood") else {}
        for key in stored.keys() & Status.model_fields.keys():
            try:
                kept |= read_status(json.dumps({key: stored[key]}).encode())
            except ValueError:
                continue
        db.execute("UPDATE nodes SET status = ? WHERE name = ?", (json.dumps(kept), name))
