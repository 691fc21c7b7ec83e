"""Run a site: its broker, the coordinator and the training schedule."""

import itertools
import json
import math
import sqlite3
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from byre.coordinator import presence
from byre.coordinator.service import Coordinator
from byre.errors import ByreError
from byre.service.attachments import attach
from byre.service.daily_backups import DailyBackups
from byre.service.schedule import Schedule
from byre.site import pause
from byre.site.authority import RENEW_WITHIN
from byre.site.folder import COORDINATOR, Site
from byre.site.mosquitto import SiteBroker
from byre.site.roster import Roster
from byre.site.settings import DashboardSettings
from byre.store.clock import CLOCK_ADVICE, SiteClock
from byre.store.damage import absence
from byre.store.outcome import NEWCOMER
from byre.store.store import now_ms
from byre.system import Say
from byre.system.interrupts import held_interrupts
from byre.task import Compiled
from byre.updates.dispatcher import Dispatcher
from byre.updates.queue import OrderQueue
from byre_node import frames

_CHORES_S = 0.2
_CERTIFICATE_S = 3600
_LOCK_S = 0.5  # other commands take the lock for a moment, to see whether it is free


def serve(site: Site, say: Say, train_now: bool = False) -> None:
    """Until interrupted."""
    folder = site.folder
    with pause.alone(folder / "serve.lock", f"{folder} is being served already; stop that first.", _LOCK_S):
        for turn in itertools.count():
            with pause.serving(folder), held_interrupts() as stop, _naming_damage(site), ExitStack() as stack:
                site = _read_again(site, say) if turn else site
                broker = _open(site, stack)
                while new_task := _serve(site, broker, say, train_now, stop):
                    say("starting again, with the new task")
                    site.compiled, train_now = new_task, False
            train_now = False
            say("pausing for another command")


@contextmanager
def _naming_damage(site: Site) -> Iterator[None]:
    site.refuse_damage(thorough=False)
    try:
        yield
    except sqlite3.DatabaseError:
        site.refuse_damage()
        raise


def _open(site: Site, stack: ExitStack) -> SiteBroker | None:
    """The broker, which outlasts a change of task so that nodes stay connected."""
    _ = site.compiled  # a faulty task is reported before anything starts
    Roster(site).publish()
    with closing(site.store()) as store:
        clock = site.clock(store)
        clock.keep()
        presence.await_nodes(store)
        store.commit()
        _renew_certificates(site, clock)
    return None if site.settings.broker.url else stack.enter_context(SiteBroker(site))


def _renew_certificates(site: Site, clock: SiteClock) -> None:
    """On a clock in doubt the broker's is replaced only once that clock has ended it, and TLS would fail."""
    if not clock.jump_ms:
        site.authority.renew()
    site.authority.certify_broker(site.settings.broker.public[0], RENEW_WITHIN * (not clock.jump_ms))


def _read_again(site: Site, say: Say) -> Site:
    try:
        fresh = Site(site.folder)
        return fresh if fresh.compiled else site
    except ByreError as error:
        say(f"kept the old settings: {error}")
        return site


def _serve(
    site: Site, broker: SiteBroker | None, say: Say, train_now: bool, stop_if_asked: Callable[[], None]
) -> Compiled | None:
    """Until a command wants the site, or an update has brought a new task, which is returned."""
    settings = site.settings
    with ExitStack() as stack:
        store = stack.enter_context(closing(site.store()))
        coordinator = Coordinator(site.compiled, store, *settings.broker.local, **site.login(COORDINATOR))
        store.commit()
        host = settings.broker.public[0]
        dashboard = stack.enter_context(attach(coordinator, site.folder, _dashboard_settings(site), host))
        clock, backups = dashboard.housekeeping.clock, stack.enter_context(closing(DailyBackups(site, say)))
        _answer_statuses(site, coordinator, clock, say)
        queue = stack.enter_context(closing(OrderQueue(site)))
        dispatcher = Dispatcher(site, queue, coordinator, broker, say, lambda: not clock.jump_ms)
        password_file = dashboard.first_account()
        stack.enter_context(coordinator)
        say(f"broker: {settings.broker.public_url}")
        say(
            f"dashboard: {dashboard.url}"
            + (f" (a first sign-in is in {password_file})" if password_file else "")
        )
        schedule = Schedule(coordinator, settings.training.every / 1000, train_now)
        news = _News(coordinator, say)
        chores_at, certificate_at = -math.inf, time.monotonic()
        while True:
            stop_if_asked()
            coordinator.poll()
            dashboard.poll()
            news.poll()
            if time.monotonic() - chores_at > _CHORES_S:
                chores_at = time.monotonic()
                if dispatcher.new_task or pause.is_wanted(site.folder):
                    return dispatcher.new_task
                if lack := absence(site.database):  # SQLite would go on writing to a file that has no name
                    raise ByreError(f"{site.database} {lack}; {site.way_back()}.")
                if clock.doubt and not dashboard.hub.notice:
                    say(f"clock: {clock.doubt} {CLOCK_ADVICE}")
                dashboard.hub.notice = clock.doubt and f"{clock.doubt} Times shown here may be wrong."
                dashboard.hub.upkeep = backups.trouble
                backups.poll(clock.now_ms)
                dispatcher.poll()
                schedule.poll()
                if broker:
                    broker.poll()
            if time.monotonic() - certificate_at > _CERTIFICATE_S:
                certificate_at = time.monotonic()
                _renew_certificates(site, clock)


def _dashboard_settings(site: Site) -> DashboardSettings:
    """Beyond loopback, with no certificate of its own, it uses the broker's."""
    settings, authority = site.settings.dashboard, site.authority
    if settings.certificate or settings.listen.is_loopback:  # type: ignore[attr-defined]
        return settings
    authority.certify_broker(site.settings.broker.public[0])
    own = {"certificate": str(authority.broker_certificate), "key": str(authority.broker_key)}
    return settings.model_copy(update=own)


def _answer_statuses(site: Site, coordinator: Coordinator, clock: SiteClock, say: Say) -> None:
    """A node gets the time in answer to each status, so it needs no NTP server, and can trust it.

    A time that may be ahead goes only to a node that has no readings, as it may be waiting for a clock.
    """
    store_status = coordinator.handlers["status"]

    def on_status(node: str, payload: bytes) -> None:
        before = describe(json.loads(coordinator.store.node(node)["status"]), site.compiled.id)
        store_status(node, payload)
        status = json.loads(coordinator.store.node(node)["status"])
        if (state := describe(status, site.compiled.id)) != before:
            say(f"{node}: {state}")
        if status.get("online") and (not clock.jump_ms or (clock.jump_ms > 0 and not status.get("readings"))):
            now = struct.pack("<q", now_ms())
            coordinator.send(node, bytes(frames.encode(frames.CLOCK, site.compiled.id, now)))

    coordinator.handlers["status"] = on_status


def describe(status: dict[str, object], task_id: int) -> str:
    if not status.get("online"):
        return "offline" if "task" in status or "safe_mode" in status else "never connected"
    if status.get("safe_mode"):
        return f"in safe mode after {str(status.get('crash'))[:120]!r}"
    return "online" if status.get("task") == task_id else "online, with another task; see `byre update`"


class _News:
    """Says how training goes."""

    def __init__(self, coordinator: Coordinator, say: Say) -> None:
        self._engine, self._say = coordinator.engine, say
        self._round = 0
        self._outcome = self._engine.outcome

    def poll(self) -> None:
        engine = self._engine
        if engine.phase and engine.step >> 8 != self._round:
            self._round = engine.step >> 8
            nodes = engine.phase.asks.keys() - {NEWCOMER}
            self._say(f"training: round {engine.round} ({engine.phase.label}), nodes: {len(nodes)}")
        if engine.outcome is not self._outcome and engine.outcome:
            self._outcome = engine.outcome
            waiting = engine.outcome.waiting
            self._say(f"training: finished; it waits for {waiting}" if waiting else "training: finished")
