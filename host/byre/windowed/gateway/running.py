"""The gateway's loop: read what has been exported, show it, tell the site, and teach the node."""

import asyncio
import logging
import struct
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from byre.coordinator import sheets, withdrawals
from byre.coordinator.events import unpack_subject
from byre.coordinator.hub import View
from byre.coordinator.inbox import MESSAGES_A_SECOND
from byre.store.store import now_ms
from byre.system import Say
from byre.system.files import write_private
from byre.system.notices import for_the_site
from byre.task import words
from byre.task.fields import DAY_MS, HOUR_MS, MINUTE_MS
from byre.windowed import Compiled, outcomes
from byre.windowed.exports import Exports
from byre.windowed.gateway.archive import Archive
from byre.windowed.gateway.own_site import OwnSite
from byre.windowed.gateway.showing import Showing, pack_state
from byre.windowed.gateway.teaching import Teaching
from byre.windowed.gateway.telling import Teller
from byre.windowed.readings import Readings
from byre.windowed.source.file import FILE_NAME, SourceFile, own_zone
from byre_node import frames, start
from byre_node.kernels.readings import MISSING, TOP
from byre_node.net.link import Link
from byre_node.windowed.node import Node
from byre_node.windowed.sensing import amend
from byre_node.windowed.sensing.herd import time_of

_log = logging.getLogger(__name__)

LOOK_S = 2.0
_SLICE_S = 10  # of work on the past, after which new files and present rows get a turn
_IDLE_S = 600  # how often time alone is looked at: for lapsed alerts, and rows that have waited to be taught
_ZONES_APART_MS = 26 * HOUR_MS
_FRAMES_A_SECOND = MESSAGES_A_SECOND // 10  # or a load of history might look like a flood to a busy site
_NEVER = 1 << 62


async def run(
    compiled: Compiled, farm: str, folder: Path, watched: Path, say: Say, show: Callable[[View], None]
) -> None:
    """`folder` must be the working directory. `show` is given the farm as its site would see it."""
    # An earlier Byre may have compiled it.
    write_private(folder / "task.json", compiled.json(**outcomes.room_for(outcomes.MOST_CASES)))
    node, settings = start.load(str(folder), folder=str(folder / "data"))
    with closing((archive := Archive(compiled, folder / "data" / "rows.db")).db):
        link = Link(node.board, settings)
        source = SourceFile(folder / FILE_NAME, own_zone(settings.get("site_zone")))
        own_site = OwnSite(compiled, farm, archive, source, show)
        link.on(frames.TREATMENTS, own_site.take_treatments)
        link.client.most_bytes = sheets.MAX_BYTES
        gateway = Gateway(compiled, node, settings, archive, folder / "data", link, own_site)
        memory = folder / "data" / "exports"
        exports = Exports(compiled, farm, watched, memory, source, archive.lacks, gateway.take_back)
        if archive.is_new:
            exports.forget()
        if (first_release := memory / "files-1.json").exists():  # which took a time with no zone for UTC
            if not compiled.task.table.timezone and source.timezone != "UTC":
                gateway.spare_what_may_move()
            first_release.unlink()
        say(f"Watching {watched}")

        def health() -> dict[str, Any]:
            return {
                "faults": "",
                "files": for_the_site([*exports.problems, *gateway.doubts()], watched, folder),
            }

        with suppress(KeyboardInterrupt):  # it has left the loop by then, from the job that it fell in
            await asyncio.gather(*start.jobs(gateway, link, health), gateway.watch(exports, say))


class Gateway(Node):
    """The firmware's node, with the archive between what arrives and its pipelines.

    The archive's fact `redo_ms` is the earliest time whose scores or alerts the site is yet to be told. It is
    stored with whatever causes it, so a gateway that is stopped at any point loses nothing.
    """

    def __init__(
        self,
        compiled: Compiled,
        node: Node,
        settings: dict[str, Any],
        archive: Archive,
        data: Path,
        link: Link,
        own_site: OwnSite,
    ) -> None:
        vars(self).update(vars(node))
        self._own_site = own_site
        self._node, self._archive, self._data, self._link = node, archive, data, link
        self._channels, self._shares = list(compiled.channels), settings["shares_scores"]
        self._treatments = {self._channels.index(name) for name in withdrawals.channels(compiled)}
        self._prepare(compiled)
        self._teller = Teller(compiled, node, archive)
        self._teaching = Teaching(node, archive, data, 1000 * settings.get("floor_s", 0))
        self.pipeline = self._teaching  # type: ignore[assignment]
        self._shown = self._show_from(archive.fact("redo_ms", _NEVER), "shown-a")
        self._is_current = False  # whether `_shown` has ever caught up
        self._stand_in: Showing | None = None  # it takes present rows while `_shown` goes over the past
        self._late_ms = _NEVER  # the earliest time of what has come since the last turn
        self._missed_ms: int | None = None  # set while a review is yet to be answered
        self._next_frame_at = 0.0
        self._doubts: dict[str, int] = {}
        self._asked_ms: int | None = None  # what the last review asked for
        self._lesson: Iterator[bool] | None = None
        self._has_work, self._readings, self._idle_at = True, 0, 0.0
        self._is_loading = False
        self._note_loading()
        archive.db.commit()

    def save(self) -> None:
        """Everything is in the archive already."""

    def status(self) -> dict[str, Any]:
        counts = {"readings": self._readings, "animals": self._archive.herd_size()}
        status: dict[str, Any] = self._shown.node.status()
        own = {"day": self._teaching.now_minute // 1440, "prints": True, "loading": self._is_loading}
        return status | counts | own

    def take_record(self, body: memoryview) -> None:
        time_ms, name, kind, channel, value = amend.checked(self, body)
        archive, db = self._archive, self._archive.db
        name = archive.names[archive.animal(unpack_subject(name))]
        if amend.is_outcome(self, kind, channel):
            self.labels.record(name, time_ms, value)
            return db.commit()
        is_of_life = kind in (frames.NOTICE, frames.NEW_BASELINE)  # a calving or a sale; or one taken back
        key = name, frames.NEW_BASELINE if is_of_life else frames.VALUE, channel
        stated_ms = time_ms - (time_ms % MINUTE_MS == 1)  # see `events.record_frame`
        before = db.total_changes
        if kind != frames.VALUE or value > TOP or channel not in self._treatments:
            delete = "DELETE FROM records WHERE time_ms IN (?, ?) AND (name, kind, channel) = (?, ?, ?)"
            db.execute(delete, (stated_ms, stated_ms + 1, *key))
        if kind == frames.NEW_BASELINE or (value <= TOP and not is_of_life):
            # Of two drugs given together, the longer withdrawal counts.
            insert = """INSERT INTO records VALUES (?, ?, ?, ?, ?)
                ON CONFLICT (time_ms, name, kind, channel) DO UPDATE SET value = max(value, excluded.value)"""
            db.execute(insert, (time_ms, *key, value))
        if db.total_changes > before:
            self._redo(stated_ms)
        return db.commit()

    def take_review(self, body: memoryview) -> None:
        missed_ms = struct.unpack("<q", body)[0] - HOUR_MS  # the clocks may differ
        # The site asks again until the whole answer has come, and a long load must not then begin anew.
        if missed_ms == self._asked_ms and (self._missed_ms is not None or self.alerts.waiting):
            return
        self._missed_ms = self._asked_ms = missed_ms
        if (earliest_ms := self._archive.earliest_added(max(0, missed_ms))) is not None:
            self._redo(earliest_ms)
        self._has_work = True

    def doubts(self) -> list[str]:
        """About tags that came in the last day. After that the site has their scores, and warns by itself."""
        return [doubt for doubt, since_ms in self._doubts.items() if now_ms() - since_ms < DAY_MS]

    def take_back(self, first_ms: int, last_ms: int) -> None:
        """Forget the rows of these days, which were read with the wrong times or animals."""
        self.spare_what_may_move()
        self._archive.drop(first_ms // DAY_MS, last_ms // DAY_MS)
        self._redo(first_ms - first_ms % DAY_MS)
        self._archive.db.commit()

    def spare_what_may_move(self) -> None:
        """A reading that was offered to training must not be offered again under another time."""
        archive = self._archive
        if max(archive.fact("offered_ms"), archive.fact("inherited_ms")):
            archive.note(floor_ms=max(archive.fact("floor_ms"), now_ms() + _ZONES_APART_MS))
            archive.db.commit()

    async def watch(self, exports: Exports, say: Say) -> None:
        while True:
            counts = await self._read(exports)
            await self._show()
            self._note_loading()
            for source, count in counts.items():
                say(f"{source}: {count:,} new readings")
            if self._is_current:
                standing = partial(self._teller.standing, self._shown.node)
                self._own_site.poll(standing, [*exports.problems, *self.doubts()])
            if not self._has_work:
                await self._teach()
            await asyncio.sleep(0 if self._has_work or self._lesson else LOOK_S)

    def _prepare(self, compiled: Compiled) -> None:
        """Checkpoints serve one task and one Byre. A new archive begins from the herd that the node has."""
        archive, pipeline = self._archive, self._node.pipeline
        if archive.fact("program") != (program := zlib.crc32(compiled.json() + version("byre").encode())):
            inherited_ms = (
                archive.fact("inherited_ms") + 1 if archive.fact("layout") == self.task.layout else 0
            )
            archive.db.execute("DELETE FROM checkpoints WHERE time_ms != ?", (inherited_ms,))
            archive.note(program=program, layout=self.task.layout)
        if archive.fact("floor_ms", None) is None:  # nothing says which rows an earlier gateway has offered
            taken_ms = time_of(pipeline.herd.barn)
            archive.note(floor_ms=max(pipeline.units.floor_ms, taken_ms), inherited_ms=taken_ms)
            for place in range(pipeline.herd.count):
                archive.inherit(pipeline.herd.name(place), time_of(pipeline.herd.state(place, False)))
            if pipeline.herd.count:
                state = pack_state(self._node, self._data)
                archive.db.execute("INSERT INTO checkpoints VALUES (?, ?)", (taken_ms + 1, state))

    def _redo(self, time_ms: int) -> None:
        self._late_ms, self._has_work = min(self._late_ms, time_ms), True
        self._archive.note(redo_ms=min(self._archive.fact("redo_ms", _NEVER), time_ms))

    async def _read(self, exports: Exports) -> Counter[str]:
        counts, batches, problems = Counter[str](), exports.fresh(), exports.problems
        while (readings := await asyncio.to_thread(next, batches, None)) is not None:
            counts[readings.source] += self._take(readings)
            self._archive.db.commit()
            self._note_loading()
        exports.taken()
        if exports.problems != problems:
            self._send_status()
        return counts

    def _note_loading(self) -> None:
        """While days of rows wait for their alerts to reach the site, an empty list there means nothing."""
        is_behind = self._archive.fact("redo_ms", _NEVER) < self._archive.fact("newest_ms") - DAY_MS
        if self._is_loading != (is_behind or (self._is_loading and bool(self.alerts.waiting))):
            self._is_loading = not self._is_loading
            self._send_status()

    def _send_status(self) -> None:
        self.news += 1
        self.wake.set()

    def _take(self, given: Readings) -> int:
        """A row from the future waits to be read again. Its treatment does not: the zone may be wrong."""
        archive, readings = self._archive, given[given.times_ms <= now_ms()]
        known, new = len(archive.names), archive.add(readings)
        if len(archive.names) > known:
            self._doubt_tags(known)
        self._teller.tell_treatments(given)
        # The first release noted each day of which it took rows, and those are in the herd that it left.
        days = [int(path.name[4:]) for path in (self._data / "exports").glob("day-*")]
        new = new[~np.isin(new["time_ms"] // DAY_MS, days) | (new["time_ms"] > archive.fact("inherited_ms"))]
        if len(new):
            self._teaching.take_outcomes(new)
            last_ms, covered_ms = int(readings.times_ms.max()), archive.fact("covered_ms", {})
            for at in np.flatnonzero((readings.values != MISSING).any(axis=0)):
                covered_ms[self._channels[at]] = max(covered_ms.get(self._channels[at], 0), last_ms)
            archive.note(covered_ms=covered_ms, newest_ms=max(archive.fact("newest_ms"), last_ms))
            self._redo(int(new["time_ms"].min()))
            self._readings += len(new)
            self._idle_at = 0
        return len(new)

    def _doubt_tags(self, known: int) -> None:
        names = [unpack_subject(name) for name in self._archive.names[1:]]
        for doubt in sorted(set(words.lookalikes(names)) - set(words.lookalikes(names[: known - 1]))):
            _log.warning("%s", doubt)
            self._doubts[doubt] = now_ms()

    async def _show(self) -> None:
        archive, is_linked = self._archive, self._link.client.connected
        if is_linked and (unsent_ms := archive.fact("unsent_ms", _NEVER)) < _NEVER:
            archive.note(unsent_ms=_NEVER)
            self._redo(unsent_ms)
        if not self._has_work and time.monotonic() < self._idle_at:
            return
        if self._late_ms <= self._shown.closed_ms or archive.herd_size() > self._shown.node.task.max_subjects:
            self._shown.is_superseded = True
            self._stand_in = self._shown if self._is_current else self._stand_in
            folder = "shown-b" if self._stand_in and self._stand_in.folder.name == "shown-a" else "shown-a"
            self._is_current = False
            self._shown = self._show_from(archive.fact("redo_ms", _NEVER), folder)
        self._late_ms, self._has_work = _NEVER, False
        if not await self._catch_up(self._shown):
            self._has_work = True
            if self._stand_in and self._stand_in.until_ms > self._shown.until_ms:
                await self._catch_up(self._stand_in)
            return archive.db.commit()
        self._stand_in, self._is_current = None, True
        if self._missed_ms is not None and not self._has_work:
            self._teller.tell_again(self._shown.node, self._missed_ms)
            self._missed_ms = None
        archive.note(redo_ms=self._late_ms)  # a record may have come meanwhile
        return archive.db.commit()

    def _show_from(self, time_ms: int, folder: str) -> Showing:
        return Showing(self._node, self._archive, self._data / folder, time_ms, self._shares)

    async def _catch_up(self, shown: Showing) -> bool:
        """False if its time ran out first. Alerts are told only at the end, so none that is over opens."""
        deadline, began_ms = time.monotonic() + _SLICE_S, shown.until_ms
        for is_between_hours in shown.advance():
            await asyncio.sleep(0)
            if is_between_hours:
                await self._send(shown.peaks.of_quarters(), began_ms)
                if time.monotonic() > deadline:
                    return False
        shown.pause(now_ms())
        self._teller.tell_changes(shown.events, shown.since_ms, shown.until_ms)
        shown.forget_before(shown.until_ms - 2 * DAY_MS)
        scores = list(shown.peaks.of_latest())
        self._own_site.take_scores(scores)
        latest = [*shown.peaks.of_quarters(), *scores]
        if shown.until_ms > began_ms and not latest:  # so that the site knows that readings are coming
            latest = [shown.peaks.frame(bytes(8))]
        await self._send(iter(latest), began_ms)
        return True

    async def _send(self, scores: Iterator[bytearray], since_ms: int) -> None:
        """What can't be sent is worked out again once there is a link."""
        for frame in scores:
            self._next_frame_at = max(self._next_frame_at, time.monotonic()) + 1 / _FRAMES_A_SECOND
            if (ahead_s := self._next_frame_at - time.monotonic()) > 0.1:
                await asyncio.sleep(ahead_s)
            if not (self._link.client.connected and await self._link.send("scores", frame, 1)):
                self._archive.note(unsent_ms=min(self._archive.fact("unsent_ms", _NEVER), since_ms + 1))
                return

    async def _teach(self) -> None:
        if not self._lesson and time.monotonic() >= self._idle_at:
            self._lesson, self._idle_at = self._teaching.advance(), time.monotonic() + _IDLE_S
        if not self._lesson:
            return
        deadline = time.monotonic() + _SLICE_S
        for is_between_days in self._lesson:
            await asyncio.sleep(0)
            if is_between_days and time.monotonic() > deadline:
                return
        self._lesson = None
        self._send_status()  # the site plans training by it
