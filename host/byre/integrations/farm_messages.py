"""What a farm's channel is sent, and when: its list each morning, and what is urgent in between.

An urgent message is worked out when it can be sent. So it tells of all that has come since the last one, and
of nothing that is over or has been acknowledged meanwhile. The next list has whatever the cap keeps back.
"""

import json
import sqlite3
from datetime import datetime, time, timedelta
from functools import partial
from time import monotonic

from byre.coordinator import presence
from byre.coordinator.hub import View
from byre.integrations import services, wording
from byre.integrations.channel_book import Channel
from byre.integrations.outbox import Courier, Parcel
from byre.status import fleet, herd, morning
from byre.store import chain, node_rows, notice_rows
from byre.store.notice_rows import Timing
from byre.task.fields import DAY_MS, HOUR_MS

GAP_MS = 10_000  # after an urgent message, so that a burst of alerts does not use up the cap
BLIP_MS = 15_000  # a node that is back within this is not told of
_MOST_SILENCES = 2  # messages between lists, apart from the cap, so that a bad link crowds out no alert
_LATE_MS = 3 * HOUR_MS  # a list that is later than this waits for quiet hours to end
_STARTING_S = 60  # for the coordinator to reach its broker


def last_list_ms(view: View, timing: Timing) -> int:
    """When a list was last due. `view` is in the farm's zone."""
    today, at = datetime.fromtimestamp(view.now_ms / 1000, view.zone).date(), divmod(timing.list_minute, 60)
    times = (datetime.combine(today - timedelta(days), time(*at), view.zone) for days in range(3))
    return next(time_ms for each in times if (time_ms := int(each.timestamp()) * 1000) <= view.now_ms)


def is_quiet(view: View, timing: Timing) -> bool:
    now = datetime.fromtimestamp(view.now_ms / 1000, view.zone)
    length = (timing.quiet_until - timing.quiet_from) % 1440
    return (now.hour * 60 + now.minute - timing.quiet_from) % 1440 < length


class FarmCourier(Courier):
    """`link` is the dashboard's address, or empty."""

    def __init__(self, link: str) -> None:
        self._link, self._started_at = link, monotonic()

    def next(self, view: View, channel: Channel) -> Parcel | None:
        farm = channel.farm or ""
        view, timing = morning.in_own_zone(view, farm), notice_rows.timing(view.db, farm)
        due_ms, quiet = last_list_ms(view, timing), is_quiet(view, timing)
        is_due = not due_ms <= channel.listed_ms < view.now_ms + DAY_MS  # the clock may have been ahead
        can_wait = quiet and channel.listed_ms and view.now_ms - due_ms > _LATE_MS
        if is_due and not can_wait and not self._is_starting(view, farm):
            message = wording.of_list(morning.of_farm(view, farm), self._link)
            progress = {"sent": chain.last_id(view.db), "listed_ms": view.now_ms, "alerts": 0, "silences": 0}
            return Parcel(partial(services.send, channel.url, message), progress)
        is_in_burst = channel.alerts and 0 <= view.now_ms - (channel.delivered_ms or 0) < GAP_MS
        if quiet or is_in_burst or chain.last_id_of(view.db, farm) <= channel.sent:
            return None
        return self._urgent(view, farm, channel, timing.cap)

    def _is_starting(self, view: View, farm: str) -> bool:
        """Whether the site has only just started, and can't yet say which of the farm's nodes work."""
        if view.fault and monotonic() - self._started_at < _STARTING_S:
            return True
        return any(
            presence.is_awaited(json.loads(row["status"])) for row in node_rows.in_service(view.db, farm)
        )

    def _urgent(self, view: View, farm: str, channel: Channel, cap: int) -> Parcel | None:
        entries = chain.after(view.db, channel.sent, ("alert", "not monitored"), farm=farm)
        alerts = _still_open(view, farm, entries) if channel.alerts < cap else []
        lost = [entry for entry in entries if entry["kind"] == "not monitored"]
        nodes = _still_lost(view, farm, lost) if channel.silences < min(cap, _MOST_SILENCES) else []
        is_blip = nodes and 0 <= view.now_ms - lost[0]["logged_ms"] < BLIP_MS
        if nodes and not alerts and (is_blip or self._is_starting(view, farm)):
            return None
        progress = {"sent": chain.last_id(view.db)}
        if not (alerts or nodes):
            return Parcel(None, progress)
        progress |= {"alerts": channel.alerts + bool(alerts), "silences": channel.silences + bool(nodes)}
        message = wording.of_news(farm, alerts, nodes, bool(alerts) and progress["alerts"] == cap, self._link)
        return Parcel(partial(services.send, channel.url, message), progress)


def _still_open(view: View, farm: str, entries: list[sqlite3.Row]) -> list[herd.Alert]:
    raised = {json.loads(entry["facts"]).get("alert") for entry in entries if entry["kind"] == "alert"}
    return [
        alert
        for alert in (herd.current_alerts(view, farm) if raised else ())
        if alert.id in raised and alert.urgent and not (alert.until_ms or alert.acknowledged_by)
    ]


def _still_lost(view: View, farm: str, entries: list[sqlite3.Row]) -> list[fleet.Node]:
    names = {json.loads(entry["facts"])["node"] for entry in entries}
    nodes = fleet.one(view, farm).nodes if names else []
    return [node for node in nodes if node.name in names and node.trouble]
