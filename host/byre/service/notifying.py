"""What the operator does with a farm's channels. None of it needs the site to be served, or pauses it."""

from collections.abc import Iterator, Mapping
from contextlib import closing

from byre.coordinator.hub import View
from byre.errors import ByreError
from byre.integrations import services, timing, wording
from byre.integrations.channel_book import ChannelBook
from byre.service.attachments import link_for_farmers
from byre.site.folder import Site
from byre.site.pause import is_served
from byre.status import morning
from byre.store import chain, notice_rows
from byre.store.store import hold_still, now_ms
from byre.task import words


def add(site: Site, farm: str, url: str) -> Iterator[str]:
    """Says what it has added."""
    found = services.channels_in(url)
    with closing(site.store()) as store, closing(ChannelBook(site.folder)) as book:
        for each, label in found.items():
            yield f"Added {book.add_for_farm(farm, each, label, chain.last_id(store.db), now_ms())}: {label}."


def remove(site: Site, farm: str, channel_id: str) -> None:
    with closing(ChannelBook(site.folder)) as book:
        if channel_id not in (known := [each.id for each in book.all(farm)]):
            raise ByreError(f"{farm} has no channel {channel_id!r}; it has: {', '.join(known) or 'none'}.")
        book.remove(channel_id)


def set_timing(site: Site, farm: str, given: Mapping[str, str]) -> None:
    with closing(site.store()) as store, closing(ChannelBook(site.folder)) as book, store.db:
        chosen = timing.changed(notice_rows.timing(store.db, farm), given)
        timing.begin_afresh(book, farm, now_ms())
        notice_rows.set_timing(store.db, farm, chosen)


def suggest_zone(site: Site, farm: str, zone: str) -> None:
    """It serves unless one has been chosen already."""
    with closing(site.store()) as store:
        is_chosen = notice_rows.timing(store.db, farm).zone
    if not is_chosen and zone in timing.zones():
        set_timing(site, farm, {"zone": zone})


def send_now(site: Site, farm: str) -> Iterator[str]:
    """Says where the list has gone. A channel that fails is left to the outbox, which tries it again."""
    fault = "" if is_served(site) else "The co-operative's server is not running"
    dashboard, failures = site.settings.dashboard, []
    with closing(ChannelBook(site.folder)) as book:
        if not (channels := [each for each in book.all(farm) if each.is_on]):
            raise ByreError(f"{farm} has no channel that is switched on; add one with --add.")
        with closing(site.store()) as store:
            hold_still(store.db)
            found = morning.of_farm(View(store.db, site.compiled, now_ms(), fault, dashboard.zone), farm)
        for channel in channels:
            try:
                services.send(channel.url, wording.of_list(found, link_for_farmers(dashboard.url or "")))
            except ByreError as error:
                book.note_failure(channel.id, now_ms(), str(error))
                book.update(channel.id, listed_ms=0)
                failures.append(f"{channel.label} failed ({error})")
            else:
                owed = {} if channel.listed_ms else {"listed_ms": now_ms()}
                book.note_delivery(channel.id, now_ms(), **owed)
                yield f"Sent by {channel.label}: {found.headline}."
    if failures:
        raise ByreError(
            f"{'; '.join(failures)}. `byre serve` will keep trying; check the server and the URL."
        )


def describe(site: Site, farm: str) -> Iterator[str]:
    with closing(site.store()) as store:
        chosen = notice_rows.timing(store.db, farm)
    zone, at = site.settings.dashboard.zone, timing.clock_text
    quiet = f", but not from {at(chosen.quiet_from)} to {at(chosen.quiet_until)}"
    yield (
        f"The list of {farm} goes at {at(chosen.list_minute)} ({chosen.zone or zone}). Up to {chosen.cap} "
        f"urgent messages a day go at once{quiet * (chosen.quiet_from != chosen.quiet_until)}."
    )
    with closing(ChannelBook(site.folder)) as book:
        channels = book.all(farm)
    for each in channels:
        last = f", last sent {words.when(each.delivered_ms, zone, now_ms())}" if each.delivered_ms else ""
        state = f"{each.label}: {'on' if each.is_on else 'off'}{last}"
        yield f"{each.id}  {each.trouble(zone, now_ms()) or state}"
    if not channels:
        yield "It has no channel; add one with --add."
