"""Inside `byre serve`: offer each order until its node answers, send the pieces, and renew credentials."""

import json
import logging
import math
import sqlite3
import struct
import time
from collections.abc import Callable
from typing import Any

from byre.coordinator.service import Coordinator
from byre.errors import ByreError
from byre.monitor.decode import printable
from byre.site.folder import Site
from byre.site.mosquitto import SiteBroker, reload_other_broker
from byre.site.roster import Roster
from byre.task import Compiled
from byre.updates import orders
from byre.updates.queue import FAILED, OPEN, OrderQueue
from byre_node import frames
from byre_node.updates import seal

_log = logging.getLogger(__name__)

_OFFER_S = 5
_RENEW_AGAIN_S = 86400  # after an update that failed
_MAX_REPORT_BYTES = 4096


class Dispatcher:
    """`new_task` is set once a farm has proved a task that is not the one being served."""

    def __init__(
        self,
        site: Site,
        queue: OrderQueue,
        coordinator: Coordinator,
        broker: SiteBroker | None,
        say: Callable[[str], object],
        clock_is_believed: Callable[[], bool] = lambda: True,
    ) -> None:
        self._clock_is_believed = clock_is_believed
        self._site, self._queue, self._coordinator, self._say = site, queue, coordinator, say
        self._roster, self._broker = Roster(site), broker
        self._offered: dict[str, float] = {}  # when each node was last sent anything
        self._old_logs: dict[str, str] = {}
        with queue.db:
            self._served = queue.keep_task(site.compiled)
        self._learn_tasks()
        self.new_task: Compiled | None = None
        store_status = coordinator.handlers["status"]

        def on_status(node: str, payload: bytes) -> None:
            store_status(node, payload)
            self._on_status(node, self._status(node))

        coordinator.handlers |= {"status": on_status, "care": self._on_report}

    def poll(self) -> None:
        self._queue.stop_unproven()
        now, due = time.monotonic(), self._queue.due()
        if self._queue.newest_task() != self._newest:
            self._learn_tasks()
        ready = {row["node"] for row in due if now - self._offered.get(row["node"], -math.inf) > _OFFER_S}
        for order in due:
            if order["node"] in ready and self._status(order["node"]).get("online"):
                self._send(order["node"], frames.ORDER, order["signed"])

    def _learn_tasks(self) -> None:
        self._newest, self._tasks = self._queue.newest_task(), self._queue.tasks()
        self._coordinator.other_tasks = {compiled.id: compiled for compiled in self._tasks.values()}

    def _status(self, node: str) -> dict[str, Any]:
        row = self._coordinator.store.node(node)
        return json.loads(row["status"]) if row and row["active"] else {}

    def _send(self, node: str, kind: int, body: bytes, number: int = 0) -> None:
        self._offered[node] = time.monotonic()
        self._coordinator.send(node, bytes(frames.encode(kind, 0, body, model=number)))

    def _mark(self, order: sqlite3.Row, state: str, detail: str = "") -> None:
        self._queue.mark(order, state, detail)
        if order["action"] == "update" and state != order["state"]:
            self._say(f"{order['node']}: update {state}" + (f": {detail}" if state in FAILED else ""))
        is_new = state == "done" and order["task"] not in (None, self._served)
        if is_new and order["number"] == self._queue.latest_with_task():
            self.new_task = self._tasks.get(order["task"])

    def _on_status(self, node: str, status: dict[str, Any]) -> None:
        if not status.get("online") or orders.obstacle(status) or status.get("trial"):
            return
        self._offered.pop(node, None)
        update = self._queue.update_of(node)
        if update and update["state"] != "done" and status["release"] == update["number"]:
            self._mark(update, "done")
        elif update and update["state"] in OPEN and status["release"] > update["number"]:
            self._mark(update, "stopped", "it has been flashed since")
        try:
            self._renew(node, status)
        except ByreError as error:
            _log.warning("Could not renew the credentials of %s: %s", node, error)

    def _renew(self, node: str, status: dict[str, Any]) -> None:
        """Asked at each status, so a node that was away is seen to as soon as it is back."""
        enrolment = self._roster.read(node)
        if status.get("login") == enrolment.login + 1 and enrolment.password:
            self._coordinator.store.commit()  # the roster writes to it too
            enrolment = self._roster.promote(node, status["login"])
            if self._broker:  # now, so that the old password has stopped working when this is said
                self._broker.poll()
            reload_other_broker(self._site)
            self._say(f"{node}: its password is renewed")
        trust = self._roster.trust()
        patch = enrolment.renewal() | ({} if status.get("authority") == trust["authority"] else trust)
        last = self._queue.update_of(node)
        is_busy = last and (
            last["state"] in OPEN
            or (last["state"] in FAILED and time.time() - last["number"] < _RENEW_AGAIN_S)
        )
        if patch and not is_busy and self._clock_is_believed():
            with self._queue.db:
                number = self._queue.next_number({node: status["release"]})
                update = orders.Update(enrolment, patch, {})
                orders.add_update(self._queue, update, number, 0, orders.TRIAL_S, None)

    def _on_report(self, node: str, payload: bytes) -> None:
        text = payload[:_MAX_REPORT_BYTES].decode(errors="replace")
        try:
            report, end = json.JSONDecoder().raw_decode(text)
            order = self._queue.find(node, int(report.get("number", 0)))
            if "want" in report:
                place, offset = map(int, report["want"])
                return self._send_pieces(order, place, offset)
        except (AttributeError, TypeError, OverflowError, RecursionError):
            raise ValueError("it is not a report") from None
        state, why = report.get("state"), printable(str(report.get("why", "")))
        if not (order and order["state"] in OPEN):
            if state in ("refused", "damaged"):
                self._queue.notice(node, notice := f"refused a message: {why}")
                self._say(f"{node}: {notice}")
        elif state == "part":
            self._old_logs[node] = text[end:]
        elif state == "done" and order["action"] != "update":
            self._mark(order, state, self._old_logs.pop(node, "") + text[end:])
        elif self._status(node).get("release") != order["number"] and state in (*FAILED, "on trial"):
            self._mark(order, state, why)
        return None

    def _send_pieces(self, order: sqlite3.Row | None, place: int, offset: int) -> None:
        if not (order and order["manifest"] and order["state"] in OPEN):
            return
        lines = order["manifest"].decode().splitlines()
        if not (0 <= place <= len(lines) and offset >= 0):
            raise ValueError("it asks for a piece that the update does not have")
        if place < 2:
            content = order["patch" if place else "manifest"]
        else:
            content = self._queue.file(lines[place - 1].split()[2])
        for at in range(offset, len(content), seal.PIECE_BYTES)[: seal.PIECES_AT_ONCE]:
            piece = seal.crypt(order["stream"], place, at, content[at : at + seal.PIECE_BYTES])
            head = struct.pack(seal.PIECE_FORMAT, place, at)
            self._send(order["node"], frames.PIECE, head + piece, order["number"])
        if order["state"] != "sending":
            self._mark(order, "sending")
