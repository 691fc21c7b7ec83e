"""Subscribe to as much of a broker as it lets this login read."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from byre.errors import ByreError
from byre.monitor.traffic import Traffic
from byre.system import topics
from byre.system.mqtt import Link, SubscriptionRefused

SYSTEM, EVERYTHING = "$SYS/#", "#"
# What to ask for in place of a filter that is refused.
_NARROWER = {
    EVERYTHING: ["byre/#"],
    "byre/#": [topics.of_every_node(leaf) for leaf in (*topics.NODE_WRITES, topics.DOWN)],
}
_SETTLE_S = 0.2  # some brokers grant a subscription, and then close the connection


@contextmanager
def listening(wanted: Sequence[str], options: dict[str, Any]) -> Iterator[tuple[Link, Traffic]]:
    """With no `wanted` filters, to everything. `options` are for the `Link`."""
    filters, traffic = list(dict.fromkeys([SYSTEM, *(wanted or [EVERYTHING])])), Traffic()
    with ExitStack() as stack:
        try:
            link = stack.enter_context(_subscribed(filters, traffic.take, options))
        except SubscriptionRefused:
            traffic = Traffic()
            filters = _readable(filters, traffic.refused, options)
            if not filters:
                raise ByreError(
                    f"The broker lets this login read none of {', '.join(traffic.refused[:3])}; "
                    "name what it may read with --topic."
                ) from None
            link = stack.enter_context(_subscribed(filters, traffic.take, options))
        traffic.subscribed = filters
        yield link, traffic


@contextmanager
def _subscribed(
    filters: list[str], take: Callable[[str, bytes], None], options: dict[str, Any]
) -> Iterator[Link]:
    """At QoS 0, as a stock Mosquitto drops all but 1,000 of the QoS 1 messages that wait for a client."""
    with Link(topics=filters, on_message=take, qos=0, **options) as link:
        time.sleep(_SETTLE_S)
        if not link.connected:
            raise SubscriptionRefused("The broker closed the connection after a subscription.")
        yield link


def _readable(filters: list[str], refused: list[str], options: dict[str, Any]) -> list[str]:
    """Each is tried on a connection of its own, which a refusal may close."""
    found = []
    for each in filters:
        try:
            with _subscribed([each], lambda *_: None, options):
                found.append(each)
        except SubscriptionRefused:
            refused.append(each)
            found += _readable(_NARROWER.get(each, []), refused, options)
    return found
