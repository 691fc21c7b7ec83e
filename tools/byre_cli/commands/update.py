"""Send nodes this Byre's firmware and the site's task, limits, wiring and networks, over their link.

One farm tries it first. A node keeps it only if it boots, reconnects and scores, and a failure stops the
rollout. `byre serve` does the sending, so an update outlasts this command and waits for offline nodes.
"""

import argparse
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from byre.errors import ByreError
from byre_cli import arguments as shared
from byre_cli.columns import print_columns

if TYPE_CHECKING:
    from byre.site.folder import Site
    from byre.updates.queue import OrderQueue

_UNFINISHED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    shared.add_site(parser)
    add("farms", nargs="*", metavar="FARM", help="farms or nodes (default: all)")
    add("--key", type=Path, metavar="FILE", help="the signing key, if it is kept outside the site")
    add("--network-only", action="store_true", help="send the Wi-Fi and broker settings, and nothing else")
    add(
        "--trial",
        type=shared.whole(5, 86400),
        default=900,
        metavar="S",
        help="to prove itself (default: 900 s)",
    )
    add("--wait", type=shared.whole(0, 10**6), default=3600, metavar="S", help="at most (default: 3600 s)")
    only = parser.add_mutually_exclusive_group().add_argument
    only("--first", metavar="FARM", help="the farm that tries it first (default: one that is online)")
    only("--together", action="store_true", help="send it to all at once")
    only("--status", action="store_true", help="show each node's version, and send nothing")
    only("--cancel", action="store_true", help="stop the updates that are still on their way")


def run(arguments: argparse.Namespace) -> int:
    from byre.site.folder import Site
    from byre.site.pause import is_served
    from byre.updates import progress
    from byre.updates.queue import FAILED, OPEN, OrderQueue

    site, states = Site(arguments.site), []
    if arguments.cancel and arguments.farms:
        raise ByreError("--cancel stops the updates of all farms; leave their names out.")
    with closing(OrderQueue(site)) as queue:
        if arguments.cancel:
            print(f"Cancelled at {queue.cancel()} nodes.")
        elif not arguments.status:
            number = _begin(site, queue, arguments)
            states = progress.follow(
                site, queue, number, arguments.wait, lambda line: print(line, flush=True)
            )
        print_columns(progress.versions(site, queue))
    if set(states) & {*FAILED, "stopped"}:
        raise ByreError("The update was stopped, and nodes that lack it run what they ran; see why above.")
    if set(states) & set(OPEN):
        when = "as each node comes within reach" if is_served(site) else "once `byre serve` runs"
        print(f"The update goes on {when}; follow it with --status.")
        return _UNFINISHED if arguments.wait else 0
    return 0


def _begin(site: "Site", queue: "OrderQueue", arguments: argparse.Namespace) -> int:
    from byre.site.roster import Roster
    from byre.site.signing import SigningKey
    from byre.updates import orders

    roster, statuses = Roster(site), orders.statuses(site)
    named = [each.node for name in arguments.farms for each in roster.find_all(name)]
    key, updates = None if arguments.network_only else SigningKey(site, arguments.key), []
    chosen = {node: statuses.get(node, {}) for node in named or statuses}
    ahead = orders.out_of_step(queue, chosen)
    for node, status in chosen.items():
        if why := orders.obstacle(status):
            if named:
                raise ByreError(f"{node} can't be updated from here: {why}.")
            print(f"{node}: left out, as {why}")
        elif node in ahead:
            print(f"{node}: left out, as its last update is dated in the future; update it by itself")
        else:
            updates.append(orders.prepare(site, node, statuses[node], key))
    if not updates:
        raise ByreError("No node can be updated; flash one, and let it connect to `byre serve` once.")
    farms = [update.enrolment.farm for update in updates]
    away = {each.enrolment.farm for each in updates if not statuses[each.enrolment.node].get("online")}
    first = roster.find_all(arguments.first)[0].farm if arguments.first else min(farms, key=away.__contains__)
    if first not in farms:
        raise ByreError(f"--first {arguments.first} is not among the farms to update; name one that is.")
    if len(set(farms)) > 1 and not arguments.together:
        print(f"{first} goes first.", flush=True)
    return orders.roll_out(site, queue, updates, None if arguments.together else first, arguments.trial)
