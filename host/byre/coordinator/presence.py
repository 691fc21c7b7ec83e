"""Whether each node is watching its herd. Changes go to the audit log, with the model and limits in force."""

import json
import sqlite3
from typing import Any

from byre.coordinator import quotas
from byre.coordinator.inbox import MESSAGES_A_SECOND
from byre.store import chain, node_rows
from byre.store.store import Store, model_number
from byre.task import Compiled
from byre.task.words import limits_of

SILENT_MS = 25 * 60_000  # a node sends its status every ten minutes, so this is two missed
RETURN_MS = 3 * 60_000  # for a node to connect again after the site starts; it tries every minute at least
_COMPLAINT_MS = 60 * 60_000  # for how long a node is shown as past a quota, since it last was
_LOGGED = ("online", "safe_mode", "task", "model", "limits")
_MEND = "Check its sensors and tags, or shut it out with `byre enroll --revoke`."

# The troubles that only the coordinator sees, and so notes in a node's stored status.
COMPLAINTS = {
    "bad status": ("sends a status that can't be read", "The server's log says why. Flash it again."),
    "flood": (
        f"is past its quota of {MESSAGES_A_SECOND:,} messages a second, or of those waiting",
        f"Some are being dropped. {_MEND}",
    ),
    **{
        quota.what: (f"is past its quota of {quota}", f"{result}. {_MEND}")
        for quota, result in (
            (quotas.ALERTS, "Its further alerts wait on the node"),
            (quotas.ALERTS_OF_ONE, "Its further alerts wait on the node"),
            (quotas.NAMES, "Further tags are not scored here"),
            (quotas.STATUSES, "What is shown of it may be out of date"),
        )
    },
}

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
    **COMPLAINTS,
    "retired": ("is out of service", "Enroll a node for this farm."),
}


def stale_ms(compiled: Compiled) -> int:
    """How long a node may go with no new reading before it counts as not monitoring."""
    return max(SILENT_MS, compiled.longest_gap_ms)


def trouble(compiled: Compiled, node: sqlite3.Row, status: dict[str, Any], now_ms: int) -> tuple[str, int]:
    """One of `TROUBLES`, or "" for none, and since when."""
    heard_ms = node["heard_ms"]
    if not node["active"]:
        return "retired", heard_ms or now_ms
    complaint, complained_ms = status.get("complaint") or ("", 0)
    if complaint and abs(now_ms - complained_ms) < _COMPLAINT_MS:
        return complaint, complained_ms
    if heard_ms is None:
        return "never", now_ms
    if status.get("online") is False:  # one that was silent first has no new trouble
        return "silent" if node["trouble"] == "silent" else "offline", heard_ms
    if abs(now_ms - heard_ms) > SILENT_MS:  # either way, as the clock may have been ahead
        return "silent", min(heard_ms, now_ms)
    if status.get("safe_mode"):
        return "safe mode", heard_ms
    if status.get("task", compiled.id) != compiled.id and not status.get("understood"):
        return "other task", heard_ms
    if node["read_ms"] is None or now_ms - node["read_ms"] > stale_ms(compiled):
        return "no readings", node["read_ms"] or heard_ms
    return "", now_ms


def await_nodes(store: Store) -> None:
    """When the site starts, a node that was online is in neither state until it has had time to connect."""
    for name, row in store.nodes().items():
        if json.loads(row["status"]).get("online"):
            store.set_status(name, {"online": None})


def is_awaited(status: dict[str, Any]) -> bool:
    return "online" not in status and ("task" in status or "safe_mode" in status)


class Presence:
    def __init__(self, compiled: Compiled, store: Store) -> None:
        self._compiled, self._store = compiled, store
        self._started_ms = store.clock()
        self._limits = compiled.limits_checksum
        self._heard: dict[str, bool] = {}  # since the last flush, and whether it had new readings
        self._sessions: dict[str, int] = {}  # the coordinator's, in which each node's last status came
        self._complaints: dict[tuple[str, str], int] = {}  # when each was last stored

    def complain(self, node: str, code: str) -> None:
        """`code` is one of `COMPLAINTS`."""
        now_ms = self._store.clock()
        if abs(now_ms - self._complaints.get((node, code), 0)) > 60_000:
            self._complaints[node, code] = now_ms
            self._store.set_status(node, {"complaint": (code, now_ms)})
            self._review(self._store.node(node))

    def heard(self, node: str, reading: bool = False) -> None:
        self._heard[node] = reading or self._heard.get(node, False)

    def would_log(self, node: str, status: dict[str, Any]) -> bool:
        """Whether the status changes anything that the audit log follows."""
        old = json.loads(self._store.node(node)["status"])
        return any(status[key] != old.get(key) for key in _LOGGED if key in status)

    def take_status(self, node: str, status: dict[str, Any], session: int) -> bool:
        """Returns whether the node was online before."""
        store, row = self._store, self._store.node(node)
        old = json.loads(row["status"])
        if old.get("complaint", [""])[0] == "bad status" or status.get("online") is False:
            store.set_status(node, {"complaint": None})
            for code in COMPLAINTS:
                self._complaints.pop((node, code), None)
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
        store = self._store
        if self._started_ms and abs(store.clock() - self._started_ms) > RETURN_MS:
            self._started_ms = 0
            for name, row in store.nodes().items():
                if is_awaited(json.loads(row["status"])):
                    store.set_status(name, {"online": False})
        for row in node_rows.to_review(store.db):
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
        """Log the model and limits that the node reports, since it may not yet have the site's latest."""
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
