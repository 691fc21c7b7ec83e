"""Tell the operator what each node runs, and how an order is getting on."""

import sqlite3
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from byre.monitor.decode import printable
from byre.site.folder import Site
from byre.site.pause import is_served
from byre.updates.orders import statuses
from byre.updates.queue import FAILED, OPEN, OrderQueue

_LOOK_S = 0.1


def moment(time_s: object) -> str:
    if not (isinstance(time_s, int) and 0 < time_s < 1 << 33):
        return "-"
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M:%S}"


def versions(site: Site, queue: OrderQueue) -> list[tuple[str, ...]]:
    """A table, with its headings."""
    updates = queue.updates()
    rows: list[tuple[str, ...]] = [("NODE", "LINK", "FIRMWARE", "TASK", "INSTALLED (UTC)", "LAST UPDATE")]
    notices = queue.notices()
    for node, status in statuses(site).items():
        news = [outcome(updates[node])] if node in updates else []
        if notice := notices.get(node):
            news.append(f"at {moment(notice['time_s'])} it {notice['text']}")
        firmware = printable(str(status.get("firmware", "-")), 30)
        row = node, _link(status), firmware, _task(site, status), moment(status.get("release"))
        rows.append((*row, "; ".join(news) or "-"))
    return rows


def outcome(order: sqlite3.Row) -> str:
    return f"{order['state']}: {order['detail']}" if order["detail"] else order["state"]


def _link(status: Mapping[str, Any]) -> str:
    return "offline" if not status.get("online") else "safe mode" if status.get("safe_mode") else "online"


def _task(site: Site, status: Mapping[str, Any]) -> str:
    if "task" not in status:
        return "-"
    if status["task"] != site.compiled.id:
        return "another"
    return "current" if status.get("limits") in (None, site.compiled.limits_checksum) else "other limits"


def follow(
    site: Site, queue: OrderQueue, number: int, wait_s: float, say: Callable[[str], object]
) -> list[str]:
    """Until the update has ended at every node that is within reach, or `wait_s`. Returns their states."""
    told: dict[str, str] = {}
    deadline = hopeful_until = time.monotonic() + wait_s
    while True:
        rows = [row for row in queue.updates().values() if row["number"] == number]
        for row in rows:
            if told.setdefault(row["node"], "waiting") != row["state"]:
                told[row["node"]] = row["state"]
                say(f"{row['node']}: {outcome(row)}")
        known, now = statuses(site), time.monotonic()
        due = {row["node"] for row in queue.due() if row["number"] == number}
        is_moving = any(
            row["node"] in due and (row["state"] != "waiting" or known.get(row["node"], {}).get("online"))
            for row in rows
        )
        # A node that is offline may only be reconnecting, which takes up to a minute.
        hopeful_until = now + 60 if is_moving else min(hopeful_until, now + 60)
        states = [row["state"] for row in rows]
        if not set(states) & set(OPEN) or now > min(deadline, hopeful_until) or not is_served(site):
            return states
        time.sleep(_LOOK_S)


def await_answer(queue: OrderQueue, node: str, number: int, wait_s: float) -> sqlite3.Row | None:
    """None if there is none in time. The order is then withdrawn, so that it can't surprise anyone later."""
    deadline = time.monotonic() + wait_s
    while (order := queue.find(node, number)) and order["state"] not in ("done", *FAILED):
        if time.monotonic() > deadline:
            queue.mark(order, "stopped")
            return None
        time.sleep(_LOOK_S)
    return order
