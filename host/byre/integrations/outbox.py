"""The one outbox, for the site's webhook and for each farm's channels.

The audit log is its queue. Each channel's place there is stored after every message, so a restart loses
nothing and repeats nothing. Each channel is sent its messages in order, on a thread of its own, so one that
hangs holds up no other.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass

from byre.coordinator.hub import Hub, View
from byre.integrations.channel_book import Channel, ChannelBook
from byre.integrations.worker import Worker
from byre.store import chain
from byre.store.store import Store, setting

_log = logging.getLogger(__name__)

_AT_ONCE = 16  # of which failing channels may take half


@dataclass(frozen=True)
class Parcel:
    send: Callable[[], None] | None  # None if there is only progress to note
    progress: dict[str, int]  # the channel's fields once it has gone


class Courier:
    def next(self, view: View, channel: Channel) -> Parcel | None:
        """What the channel is to be sent now. If sending raises an error, this is asked again later."""
        raise NotImplementedError


class Outbox(Worker):
    """`of_site` has a courier for each section of byre.toml. A new channel is not sent the past."""

    name = "The outbox"
    close_s = 12.0  # longer than a webhook may take, so that what is on its way is not sent again

    def __init__(self, hub: Hub, store: Store, of_site: Mapping[str, Courier], of_farms: Courier) -> None:
        self._hub, self._of_site, self._of_farms = hub, of_site, of_farms
        self._threads: dict[str, threading.Thread] = {}
        self._retries: dict[str, tuple[float, float]] = {}  # a failing channel's last wait, and its end
        self._is_closing = False
        last_id = chain.last_id(store.db)
        with closing(ChannelBook(hub.folder)) as book:
            for section in of_site:
                earlier = setting(store.db, f"{section}_sent")  # where version 1 of the store kept it
                book.add_for_site(section, last_id if earlier is None else earlier)
            for channel in book.all():
                if not (channel.farm or channel.id in of_site):
                    book.remove(channel.id)
                elif channel.sent > last_id:  # the log has been restored from a backup
                    book.update(channel.id, sent=last_id)
        if setting(store.db, "webhook_sent") is not None:
            store.set("webhook_sent", None)

    def work(self) -> bool:
        self._threads = {name: thread for name, thread in self._threads.items() if thread.is_alive()}
        with closing(ChannelBook(self._hub.folder)) as book:
            channels = [each for each in book.all() if each.is_on and each.id not in self._threads]
            if not channels:
                return False
            channels.sort(key=lambda each: self._retries.get(each.id, (0, 0))[1])  # so each gets its turn
            with self._hub.view() as view:
                for channel in filter(self._has_turn, channels):
                    if parcel := self._next(book, view, channel):
                        thread = threading.Thread(target=self._deliver, args=(channel, parcel), daemon=True)
                        self._threads[channel.id] = thread
                        thread.start()
        return False

    def close(self) -> None:
        self._is_closing = True
        for thread in self._threads.values():
            thread.join(self.close_s)

    def _has_turn(self, channel: Channel) -> bool:
        if not channel.failing_ms:
            self._retries.pop(channel.id, None)
        room = _AT_ONCE // 2 if channel.failing_ms else _AT_ONCE
        is_due = time.monotonic() >= self._retries.get(channel.id, (0, 0))[1]
        return is_due and (len(self._threads) < room or not channel.farm)

    def _next(self, book: ChannelBook, view: View, channel: Channel) -> Parcel | None:
        """One that has something to send."""
        try:
            parcel = (self._of_farms if channel.farm else self._of_site[channel.id]).next(view, channel)
        except Exception as error:
            self._note_failure(book, channel, error)
            return None
        if parcel and not parcel.send:
            book.update(channel.id, **parcel.progress)
        return parcel if parcel and parcel.send else None

    def _deliver(self, channel: Channel, parcel: Parcel | None) -> None:
        with closing(ChannelBook(self._hub.folder)) as book:
            while parcel and parcel.send:
                try:
                    parcel.send()
                except Exception as error:
                    self._note_failure(book, channel, error)
                    break
                book.note_delivery(channel.id, self._hub.now_ms(), **parcel.progress)
                self._retries.pop(channel.id, None)
                if self._is_closing or not ((found := book.find(channel.id)) and found.is_on):
                    break
                with self._hub.view() as view:
                    parcel = self._next(book, view, channel := found)

    def _note_failure(self, book: ChannelBook, channel: Channel, error: Exception) -> None:
        wait_s = self.longer(self._retries.get(channel.id, (0, 0))[0])
        self._retries[channel.id] = wait_s, time.monotonic() + wait_s
        book.note_failure(channel.id, self._hub.now_ms(), str(error) or type(error).__name__)
        _log.warning("%s failed (%s); trying again in %g s.", channel.label, error, wait_s)
