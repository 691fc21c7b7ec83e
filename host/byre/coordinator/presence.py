"""Whether each node is watching its herd. Changes go to the audit log, with the model and limits in force."""

import json
import sqlite3
from typing import Any

from byre.store import chain, node_rows
from byre.store.store import Store, model_number
from byre.task import Compiled
from byre.task.words import limits_of

SILENT_MS = 25 * 60_000  # a node sends its status every ten minutes, so this is two missed
_MAX_STATUS_BYTES = 4096
_COUNTS = (
    "task",
    "model",
    "limits",
    "readings",
    "animals",
    "turned_away",
    "alerts_lost",
    "spent",
    "uptime_s",
)

# Why a node is not watching, and what to try.
TROUBLES = {
    "never": ("has never connected", "Check that it is flashed and powered, and its Wi-Fi settings."),
    "offline": ("is offline", "The broker lost its connection. Check its power and the farm's internet."),
    "silent": ("has stopped reporting", "Nothing has come from it. Check the broker, then its power."),
    "safe mode": (
        "is in safe mode",
        "It kept crashing, so it scores nothing. See `byre care`, or update it.",
    ),
    "other task": ("runs another task", "Its scores can't be read. Run `byre update`."),
    "no readings": ("reports no readings", "It is online. If this lasts ten minutes, check its sensors."),
    "retired": ("is out of service", "Enroll a node for this farm."),
}


def read_status(payload: bytes) -> dict[str, Any]:
    """Raises ValueError for anything but a status."""
    try:
        status = json.loads(payload) if len(payload) <= _MAX_STATUS_BYTES else None
        json.dumps(status, allow_nan=False, ensure_ascii=False).encode()  # SQLite would refuse it
    except RecursionError:
        status = None
    if not isinstance(status, dict):
        raise ValueError("it is not a status")
    for name in (*_COUNTS, "heap_free", "rssi"):
        value, least = status.get(name), 0 if name in _COUNTS else -1000
        if value is not None and not (isinstance(value, int) and least <= value < 1 << 62):
            raise ValueError(f"its {name} is not a count")
    return status


def stale_ms(compiled: Compiled) -> int:
    """How long readings may stay away."""
    return max(SILENT_MS, compiled.longest_gap_ms)


def trouble(compiled: Compiled, node: sqlite3.Row, status: dict[str, Any], now_ms: int) -> tuple[str, int]:
    """One of `TROUBLES`, or "" for none, and since when."""
    heard_ms = node["heard_ms"]
    if not node["active"]:
        return "retired", heard_ms or now_ms
    if heard_ms is None:
        return "never", now_ms
    if status.get("online") is False:
        return "offline", heard_ms
    if now_ms - heard_ms > SILENT_MS:
        return "silent", heard_ms
    if status.get("safe_mode"):
        return "safe mode", heard_ms
    if status.get("task", compiled.id) != compiled.id and not status.get("understood"):
        return "other task", heard_ms
    if node["read_ms"] is None or now_ms - node["read_ms"] > stale_ms(compiled):
        return "no readings", node["read_ms"] or heard_ms
    return "", now_ms


class Presence:
    def __init__(self, compiled: Compiled, store: Store) -> None:
        self._compiled, self._store = compiled, store
        self._limits = compiled.limits_checksum
        self._heard: dict[str, bool] = {}  # since the last flush, and whether it had new readings
        self._sessions: dict[str, int] = {}  # the coordinator's, in which each node's last status came

    def heard(self, node: str, reading: bool = False) -> None:
        self._heard[node] = reading or self._heard.get(node, False)

    def take_status(self, node: str, status: dict[str, Any], session: int) -> bool:
        """Returns whether the node was online before."""
        store, row = self._store, self._store.node(node)
        old = json.loads(row["status"])
        store.set_status(node, status)
        # On each new connection the broker repeats the status that it retains, however old.
        same = all(old.get(key) == value for key, value in status.items() if key != "online")
        repeated = same and row["heard_ms"] and self._sessions.get(node) != session
        self._sessions[node] = session
        if not status.get("online"):
            self._review(store.node(node))
        elif not repeated:
            self.heard(node, status.get("readings") not in (None, 0, old.get("readings")))
            if not status.get("safe_mode"):
                self._log_what_is_in_force(row, status)
        return bool(old.get("online"))

    def flush(self) -> None:
        now_ms, heard, self._heard = self._store.clock(), self._heard, {}
        for node, reading in heard.items():
            for row in node_rows.mark_heard(self._store.db, node, now_ms, reading):
                if row["trouble"]:
                    self._review(row)

    def review(self) -> None:
        """Notice the nodes that have gone quiet. Call it every few seconds, and before the first poll."""
        for row in node_rows.to_review(self._store.db):
            self._review(row)

    def _review(self, node: sqlite3.Row) -> None:
        store = self._store
        found, since_ms = trouble(self._compiled, node, json.loads(node["status"]), store.clock())
        if found != node["trouble"]:
            node_rows.set_trouble(store.db, node["name"], found)
            text = f"Node {node['name']} {TROUBLES[found][0] if found else 'is monitoring'}"
            kind = "not monitored" if found else "monitored"
            chain.append(store, node["farm"], kind, since_ms, node=node["name"], reason=found, text=text)

    def _log_what_is_in_force(self, node: sqlite3.Row, status: dict[str, Any]) -> None:
        """By the node's own word, as it may not yet have what the site has."""
        store, name = self._store, node["name"]
        version, limits = status.get("model", 0), status.get("limits", self._limits)
        if limits != node["logged_limits"]:
            known = limits_of(self._compiled) if limits == self._limits else None
            chain.append(store, node["farm"], "limits", store.clock(), node=name, limits=known)
        if version != node["logged_model"]:
            facts = {"number": model_number(store.db, version), "version": f"{version or 0:08x}"}
            ready = bool(status.get("ready"))
            chain.append(store, node["farm"], "model", store.clock(), node=name, scoring=ready, **facts)
        node_rows.set_logged(store.db, name, version, limits)
