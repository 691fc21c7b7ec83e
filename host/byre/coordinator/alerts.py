"""Work out the table of alerts from what nodes have reported and from the records that stand.

A node's report that something began or ended is called a verdict. A matter is what it is about, such as one
cow's temperature limit. A new verdict or record marks its matter as unsettled, and `settle` then works that
matter's alerts out afresh. Each change goes to the audit log. People may also acknowledge an alert, or close
it.
"""

import sqlite3
from collections import defaultdict
from dataclasses import replace
from typing import Any

from byre.coordinator import events, spells, withdrawals
from byre.coordinator.spells import Spell, Verdict
from byre.errors import ByreError
from byre.store import alert_rows, animal_rows, chain, record_rows, verdict_rows
from byre.store.scores import SOLD_GRACE_MS
from byre.store.store import Store
from byre.store.verdict_rows import Matter
from byre.task import Compiled, words
from byre.task.fields import HOUR_MS

MAX_NOTE = 500
_MATTERS_AT_ONCE = 500
_LONG_OVER_MS = HOUR_MS  # an alert that ended longer ago than this, unknown to the site, is history
_FOR_EVER = 1 << 63


def matter_of(kind: str, about: str) -> str:
    """What a start and its end have in common. Any of a sensor's faults is ended by the same event."""
    return "risk" if kind == "risk" else f"{kind.split()[0]} {about}"


def settle(compiled: Compiled, store: Store) -> bool:
    """Work out the matters that are due. False if there were so many that some may be left."""
    room = _MATTERS_AT_ONCE
    while room > 0 and (due := verdict_rows.take_due(store.db, store.clock(), room)):
        room -= len(due)
        for matter in due:
            _settle(compiled, store, matter)
    return room > 0


def acknowledge(store: Store, alert_id: int, by: str, note: str) -> None:
    """The first acknowledgement stands."""
    alert = _find(store, alert_id, note)
    if alert["acknowledged_by"] is None:
        alert_rows.update(store.db, alert_id, acknowledged_by=by, note=note)
        chain.append(store, alert["farm"], "acknowledged", store.clock(), **_named(alert), by=by, note=note)


def close(store: Store, alert_id: int, by: str, note: str) -> None:
    """For an alert that no node will end, such as that of a sensor which has been taken out."""
    alert = _find(store, alert_id, note)
    if alert["withhold_until_ms"] is not None:
        raise ByreError("A withdrawal ends by itself. If its treatment is wrong, correct that record.")
    acknowledge(store, alert_id, by, note)
    if alert["until_ms"] is None:
        now_ms = store.clock()
        closed_ms = max(now_ms, alert["time_ms"]) if alert["time_ms"] < events.LAST_MS else now_ms
        alert_rows.update(store.db, alert_id, closed_ms=closed_ms, until_ms=closed_ms)
        chain.append(
            store, alert["farm"], "alert ended", closed_ms, **_named(alert), reason=f"closed by {by}"
        )


def check_note(note: str) -> None:
    if len(note) > MAX_NOTE:
        raise ByreError(f"A note has at most {MAX_NOTE} characters, and this has {len(note):,}; shorten it.")


def _settle(compiled: Compiled, store: Store, matter: Matter) -> None:
    db, now_ms = store.db, store.clock()
    sales = record_rows.standing(db, matter.farm, events.SALE, matter.subject)
    is_gone = bool(sales or matter.name == events.SALE) and _settle_sale(db, matter, sales)
    if matter.name == events.SALE:
        return
    name = matter.name.removeprefix("limit ")
    channel = compiled.named_channels.get(name) if name != matter.name else None
    records = record_rows.standing(db, matter.farm, name, matter.subject) if channel else []
    if channel and channel.is_withdrawal:  # no sale ends one, as the sale may be a mistake
        treatments = [(row["time_ms"], withdrawals.end_ms(channel, row), row["node"]) for row in records]
        found = spells.of_treatments(name, treatments, channel.counts_every or 1, now_ms)
        changes_ms = [spell.withhold_until_ms for spell in found]
    else:
        verdicts = [_verdict(row) for row in verdict_rows.of_matter(db, matter)]
        if channel:
            values = [spells.Value(row["time_ms"], row["node"], row["value"]) for row in records]
            verdicts += spells.of_values(name, channel, values, channel.lapse_ms(compiled.longest_gap_ms))
        places = defaultdict(list)  # each node has its own barn
        for verdict in verdicts:
            places["" if matter.subject else verdict.node].append(verdict)
        found = [spell for place in places.values() for spell in spells.of_verdicts(place, now_ms)]
        found = [spells.after_sales(spell, [row["time_ms"] for row in sales], is_gone) for spell in found]
        changes_ms = [each.time_ms for each in verdicts if each.recorded]
        changes_ms += [spell.start.lapse_ms for spell in found if spell.until_ms is None]
    _store(compiled, store, matter, found)
    if ahead := [time_ms for time_ms in changes_ms if time_ms and time_ms > now_ms]:
        verdict_rows.unsettle(db, matter, min(ahead))


def _settle_sale(db: sqlite3.Connection, matter: Matter, sales: list[sqlite3.Row]) -> bool:
    """Whether she is gone. A tag that still reads well after its sale is on another animal."""
    farm, subject, name = matter
    animal = animal_rows.find(db, farm, subject)
    seen_ms = max(animal["time_ms"] if animal else 0, verdict_rows.last_sign_ms(db, farm, subject))
    gone_ms = sales[-1]["time_ms"] if sales and seen_ms <= sales[-1]["time_ms"] + SOLD_GRACE_MS else None
    changed = gone_ms != (animal and animal["gone_ms"])
    if changed:
        animal_rows.set_gone(db, farm, subject, gone_ms)
    if changed or name == events.SALE:
        for other in set(verdict_rows.matters_of(db, farm, subject)) - {matter}:
            verdict_rows.unsettle(db, other)
    return gone_ms is not None


def _verdict(row: sqlite3.Row) -> Verdict:
    kind = "" if row["ended"] else row["kind"]
    return Verdict(row["order_ms"], row["time_ms"], row["node"], kind, row["about"], row["value"])


def _store(compiled: Compiled, store: Store, matter: Matter, found: list[Spell]) -> None:
    """An alert keeps its row, and so its acknowledgement, while some spell starts with it or overlaps it."""
    rows = defaultdict(list)
    for held in alert_rows.of_matter(store.db, matter):
        rows[held["time_ms"], held["kind"]].append(held)
    alike = (rows[spell.start.time_ms, spell.start.kind] for spell in found)
    pairs = [(spell, held.pop(0) if held else None) for spell, held in zip(found, alike, strict=True)]
    spare = [held for left in rows.values() for held in left]
    for spell, row in pairs:
        if not row and (row := next((each for each in spare if _overlap(spell, each)), None)):
            spare.remove(row)
        _store_spell(compiled, store, matter, spell, row)
    for row in spare:
        alert_rows.remove(store.db, row["id"])
        facts = _named(row) | {"reason": "it was a mistake, since corrected", "void": True}
        _log(store, matter, "alert ended", store.clock(), row["until_ms"] is not None, facts)


def _overlap(spell: Spell, row: sqlite3.Row) -> bool:
    end_ms = min(spell.until_ms or _FOR_EVER, row["until_ms"] or _FOR_EVER)
    return bool(row["kind"] == spell.start.kind and max(spell.start.time_ms, row["time_ms"]) < end_ms)


def _store_spell(
    compiled: Compiled, store: Store, matter: Matter, spell: Spell, row: sqlite3.Row | None
) -> None:
    db, now_ms, start = store.db, store.clock(), spell.start
    if (
        row
        and spell.withhold_until_ms is None
        and (row["closed_ms"] or _FOR_EVER) < (spell.until_ms or _FOR_EVER)
    ):
        spell = replace(spell, until_ms=max(row["closed_ms"], start.order_ms), reason="closed by hand")
    told = {"time_ms": start.time_ms, "about": start.about, "value": start.value}
    told["withhold_until_ms"] = spell.withhold_until_ms
    is_over, was_open = spell.until_ms is not None, bool(row and row["until_ms"] is None)
    restated = not row or any(row[key] != told[key] for key in told) or not (is_over or was_open)
    if row and not restated and row["until_ms"] == spell.until_ms:
        return
    alert_id = row["id"] if row else alert_rows.add(db, matter, start.node, start.kind, start.time_ms)
    alert_rows.update(db, alert_id, **told, until_ms=spell.until_ms)
    named = {"alert": alert_id, "subject": matter.subject, "kind": start.kind, "about": start.about}
    is_news = not row and spell.reason != spells.SOLD and (spell.until_ms or now_ms) > now_ms - _LONG_OVER_MS
    if restated:
        text = words.describe_alert(compiled, start.kind, start.about, start.value)
        facts = named | {"node": start.node, "value": start.value, "text": text}
        if until_ms := spell.withhold_until_ms:
            facts |= {"text": words.withhold(until_ms, store.zone, now_ms), "withhold_until_ms": until_ms}
        is_known = was_open and row is not None and row["withhold_until_ms"] == spell.withhold_until_ms
        is_history = is_known or (is_over and not is_news)
        time_ms = start.time_ms if events.FIRST_MS <= start.time_ms < events.LAST_MS else start.order_ms
        alert_rows.update(db, alert_id, entry=_log(store, matter, "alert", time_ms, is_history, facts))
    if spell.until_ms is not None:
        facts = named | {"reason": spell.reason}
        _log(store, matter, "alert ended", spell.until_ms, not (was_open or is_news), facts)


def _log(
    store: Store, matter: Matter, kind: str, time_ms: int, is_history: bool, facts: dict[str, Any]
) -> int:
    """No message is sent for an entry that is history."""
    return chain.append(
        store, matter.farm, kind, time_ms, **facts, **({"history": True} if is_history else {})
    )


def _find(store: Store, alert_id: int, note: str) -> sqlite3.Row:
    check_note(note)
    if alert := alert_rows.find(store.db, alert_id):
        return alert
    raise ByreError(f"There is no alert {alert_id}.")


def _named(alert: sqlite3.Row) -> dict[str, Any]:
    return {"alert": alert["id"], "subject": alert["subject"], "kind": alert["kind"], "about": alert["about"]}
