"""The demo's fleet after training: its synthetic days catch up with the present, and then go on with it."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from urllib.parse import quote

import numpy as np

from byre.coordinator import records
from byre.dashboard.accounts import Account, Accounts
from byre.service.attachments import attach
from byre.site.settings import DashboardSettings
from byre.store.store import now_ms
from byre.task.fields import DAY_MS
from byre.windowed import Compiled
from byre.windowed.packing import pack_mark
from byre.windowed.readings import Readings
from byre_emulation.fleet.fleet import Fleet, Progress
from byre_node.kernels.readings import MISSING, TOP
from byre_node.windowed.feed import FLUSH

ACCOUNT = "demo"
FEVER_AFTER_S = 30
_FEVER_CHANNEL, _FEVER_C = "body_temp_c", 2.2
_CHORES_S = 0.2
_UNANSWERED_MS = DAY_MS // 2  # this morning's list is left for the visitor
_CATCH_UP_MS = DAY_MS // 4  # fed at a time, so that no node's scores pile up


def days_behind_ms(readings: Readings) -> int:
    return (now_ms() // DAY_MS - int(readings.times_ms.max()) // DAY_MS) * DAY_MS


def up_to_now(compiled: Compiled, readings: Readings, test: Readings) -> tuple[Readings, Readings]:
    """Move both by whole days, so that today is the last. Each farm reads at its own moment in the period."""
    moved_ms = days_behind_ms(test)
    phase_ms = compiled.node.period_ms // len(test.nodes.categories)

    def moved(part: Readings) -> Readings:
        return replace(part, times_ms=part.times_ms + moved_ms + part.nodes.codes.astype(np.int64) * phase_ms)

    return moved(readings), moved(test)


def train(fleet: Fleet, readings: Readings) -> None:
    """Until it has caught up, the coordinator keeps the readings' time, so the audit log has their dates."""
    first_ms, last_ms = int(readings.times_ms.min()), int(readings.times_ms.max())
    fleet.coordinator.store.clock = lambda: first_ms
    fleet.start()
    _set_clock(fleet, lambda: first_ms)
    fleet.read()
    _set_clock(fleet, lambda: last_ms)
    fleet.train()
    fleet.keep_flash()


def _set_clock(fleet: Fleet, clock: Callable[[], int]) -> None:
    """The nodes read all through the hours that the clock skips, so none of them counts as silent."""
    fleet.coordinator.store.clock = clock
    for node in fleet.run.nodes.values():
        fleet.coordinator.presence.heard(node, reading=True)
    fleet.coordinator.presence.flush()


class LiveFeed:
    """Feeds each reading when its time comes. When the days run out they begin again."""

    def __init__(self, fleet: Fleet, days: Readings) -> None:
        self._fleet, self._compiled = fleet, fleet.run.compiled
        self._farms = dict(days.by_node())
        first_ms, last_ms = int(days.times_ms.min()), int(days.times_ms.max())
        self._first_ms, self._span_ms = first_ms, max(1, round((last_ms - first_ms) / DAY_MS)) * DAY_MS
        self.fed_ms = first_ms  # all before this has gone
        self._fever: tuple[str, str, int] | None = None  # the farm, the cow, and until when

    def advance(self, until_ms: int) -> None:
        while self.fed_ms < until_ms:
            lap_ms = (self.fed_ms - self._first_ms) // self._span_ms * self._span_ms
            end_ms = min(until_ms, self._first_ms + lap_ms + self._span_ms)
            for farm, own in self._farms.items():
                start, end = np.searchsorted(own.times_ms, (self.fed_ms - lap_ms, end_ms - lap_ms))
                if end > start:
                    due = own[start:end]
                    self._send(farm, replace(due, times_ms=due.times_ms + lap_ms, values=due.values.copy()))
            self.fed_ms = end_ms

    def feverish(self, farm: str) -> tuple[str, str] | None:
        """The farm and one of its cows, if it has a working thermometer."""
        if _FEVER_CHANNEL in self._compiled.channels:
            column = list(self._compiled.channels).index(_FEVER_CHANNEL)
            if np.mean(self._farms[farm].values[:, column] <= TOP) > 0.9:
                return farm, self._farms[farm].subjects[0]
        return None

    def start_fever(self, farm: str, cow: str) -> None:
        """It begins with an extra reading, now, and lasts a day."""
        self._fever = farm, cow, self.fed_ms + DAY_MS
        own = self._farms[farm]
        column = list(self._compiled.channels).index(_FEVER_CHANNEL)
        hers = own[(np.asarray(own.subjects) == cow) & (own.values[:, column] <= TOP)]
        values = np.full_like(hers.values[:1], MISSING)
        values[0, column] = np.median(hers.values[:, column])
        self._send(farm, replace(hers[:1], times_ms=np.array([self.fed_ms]), values=values))

    def _send(self, farm: str, due: Readings) -> None:
        compiled, store, names = self._compiled, self._fleet.coordinator.store, list(self._compiled.channels)
        if self._fever and self._fever[0] == farm and self.fed_ms < self._fever[2]:
            channel, levels = compiled.channels[_FEVER_CHANNEL], due.values[:, names.index(_FEVER_CHANNEL)]
            hers = (np.asarray(due.subjects) == self._fever[1]) & (levels <= TOP)
            levels[hers] = channel.quantise(
                np.minimum(channel.value(levels[hers]) + _FEVER_C, channel.range[1])
            )
        # A diagnosis reaches a real node as a record from the dashboard, and so it does here.
        target = compiled.task.target_name
        outcomes = due.values[:, names.index(target)]
        for at in np.flatnonzero(outcomes <= TOP):
            facts = due.subjects[at], int(due.times_ms[at]), target, float(outcomes[at])
            records.hold(
                compiled,
                store,
                records.Record(farm, *facts, "simulator"),
                self._fleet.run.nodes[farm],
            )
        outcomes[:] = MISSING
        self._fleet.feed.push(self._fleet.tokens[farm], due)


def serve(fleet: Fleet, feed: LiveFeed, say: Callable[[str], None]) -> None:
    """Until interrupted."""
    coordinator, folder = fleet.coordinator, fleet.run.folder
    with closing(Accounts(folder)) as accounts, attach(coordinator, folder, DashboardSettings()) as dashboard:
        dashboard.hub.notice = "A demonstration: the nodes are emulated, and the herds are synthetic."
        if any(account.name == ACCOUNT for account in accounts.all()):
            accounts.remove(ACCOUNT)  # and with it an earlier demo's link
        accounts.add(Account(ACCOUNT, "operator", None))
        say(f"broker: mqtt://{fleet.broker.host}:{fleet.broker.port}")
        farm = next(iter(fleet.run.nodes))
        say(f"dashboard: {accounts.link(ACCOUNT)}&next=/farms/{quote(farm)}")
        say("Open that link, which signs you in once and shows a farm's morning list. Press Ctrl-C to stop.")
        if feverish := feed.feverish(farm):
            say(f"In {FEVER_AFTER_S} s, cow {feverish[1]} of {feverish[0]} runs a fever.")
        began = chores_at = time.monotonic()
        while True:
            fleet.poll()
            dashboard.poll()
            if time.monotonic() - chores_at > _CHORES_S:
                chores_at = time.monotonic()
                feed.advance(now_ms())
                coordinator.welcome()
                if feverish and chores_at - began > FEVER_AFTER_S:
                    feed.start_fever(*feverish)
                    feverish = None


def catch_up(
    fleet: Fleet, days: Readings, progress: Progress, answer: Callable[[], None] = lambda: None
) -> LiveFeed:
    """Have the nodes score `days` up to the present. `answer` is called after each feed but the latest."""
    feed = LiveFeed(fleet, days)
    first_ms = feed.fed_ms
    total = (now_ms() - first_ms) // 3_600_000
    while (target_ms := min(now_ms(), feed.fed_ms + _CATCH_UP_MS)) - feed.fed_ms > 60_000:
        progress("Scoring the hours up to now", min(total, (feed.fed_ms - first_ms) // 3_600_000), total)
        feed.advance(target_ms)
        _set_clock(fleet, partial(int, target_ms))
        for token in fleet.tokens.values():
            fleet.feed.ask(token, pack_mark(fleet.run.compiled, FLUSH))
        while fleet.feed.backlog():
            fleet.poll()
        if now_ms() - target_ms > _UNANSWERED_MS:
            answer()
    _set_clock(fleet, now_ms)
    fleet.poll()
    return feed
