"""A farm's messages as plain text. No tag or note is in a subject, and none can begin a line of a body."""

from collections.abc import Iterable
from typing import NamedTuple

from byre.status import fleet, herd
from byre.status.morning import Cow, MorningList

_MOST_LINES = 50  # of a section, as a long text goes as many SMS
_MOST_WITHHELD = 500


class Message(NamedTuple):
    subject: str
    body: str


def of_list(found: MorningList, link: str) -> Message:
    withheld = [f"{name}: until {found.when(until_ms)}" for name, until_ms in found.withheld.items()]
    read = f"Readings up to {found.when(found.read_ms)}." if found.read_ms else ""
    return _message(
        f"{found.farm}, {found.day}: {found.headline}",
        _section("Look at", [_cow(cow) for cow in found.cows]) or found.if_empty,
        _section("Withhold milk", withheld, _MOST_WITHHELD) or "No milk is to be withheld.",
        _section("The whole herd", found.herd),
        _section("Not working", found.faults),
        read,
        link,
    )


def of_news(
    farm: str, alerts: list[herd.Alert], nodes: list[fleet.Node], is_last: bool, link: str
) -> Message:
    lines = [f"{alert.animal}: {alert.text}" if alert.animal else alert.text for alert in alerts]
    counted = f"{len(alerts):,} urgent alert{'s' * (len(alerts) > 1)}"
    parts = (counted * bool(alerts), "a node is not working" * bool(nodes))
    return _message(
        f"{farm}: {', and '.join(filter(None, parts))}",
        _section("Check now", lines),
        _section("Not working", [f"{node.trouble}. {node.advice}" for node in nodes]),
        "No more urgent alerts will be sent before your next list." * is_last,
        link,
    )


def _cow(cow: Cow) -> str:
    notes = "".join(f" ({alert.acknowledged_by}: {alert.note})" for alert in cow.alerts if alert.note)
    return f"{cow.animal}: {cow.reason}{notes}"


def _section(heading: str, lines: list[str], most: int = _MOST_LINES) -> str:
    more = [f"and {len(lines) - most:,} more, on the dashboard"] * (len(lines) > most)
    return "\n".join([f"{heading}:", *(f"- {_one_line(line)}" for line in lines[:most] + more)]) * bool(lines)


def _message(subject: str, *paragraphs: str) -> Message:
    return Message(_one_line(subject), "\n\n".join(filter(None, paragraphs)))


def _one_line(text: Iterable[str]) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
