"""Give a farm's node its credentials and wiring; list, revoke or re-key nodes.

A running `byre serve` takes up each change at once.
"""

import argparse
import getpass
import json
import os
import shlex
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from byre.errors import ByreError
from byre_cli import arguments as shared
from byre_cli.columns import print_columns

if TYPE_CHECKING:
    from byre.site.folder import Site

_PASSWORD_VARIABLE = "BYRE_WIFI_PASSWORD"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    shared.add_site(parser)
    add("farm", nargs="?", metavar="FARM", help="the farm's name, or a node's; with none, list the nodes")
    add("--node", metavar="NAME", help="name the node, to give a farm several (default: after the farm)")
    add("--wifi", metavar="NETWORK", help=f"add it; its password is asked for, or in {_PASSWORD_VARIABLE}")
    add("--forget-wifi", action="append", default=[], metavar="NETWORK", help="drop one of its networks")
    add("--wiring", type=Path, metavar="FILE", help="what is wired to the board (default: a file to edit)")
    add("--gateway", type=Path, metavar="DIR", help="the node is a PC: write the folder for `byre gateway`")
    action = parser.add_mutually_exclusive_group().add_argument
    action("--list", action="store_true", help="list the nodes")
    action("--revoke", action="store_true", help="shut the node out; what is known of it stays")
    action(
        "--rekey", "--replace", action="store_true", help="new credentials, as for a new board; the old end"
    )


def run(arguments: argparse.Namespace) -> None:
    from byre.site.folder import Site
    from byre.site.mosquitto import reload_other_broker

    site = Site(arguments.site)
    changes = arguments.wifi is not None or arguments.forget_wifi or arguments.wiring or arguments.gateway
    if arguments.farm is None and (changes or arguments.revoke or arguments.rekey or arguments.node):
        raise ByreError("Name the farm or its node, as in `byre enroll SITE FARM`.")
    if changes and (arguments.list or arguments.revoke):
        raise ByreError("--list and --revoke go without --wifi, --wiring and --gateway; remove one.")
    if arguments.list or arguments.farm is None:
        _list(site)
        return
    _change(site, arguments, bool(changes))
    reload_other_broker(site)
    if site.settings.broker.url and not site.settings.broker.reload:
        print(f"This takes effect once your broker reloads the files in {site.broker_folder}.")


def _change(site: "Site", arguments: argparse.Namespace, changes: bool) -> None:
    from byre.gateway.runner import check_gateway, write_gateway
    from byre.site.roster import Roster, check_wifi, node_name

    roster, name = Roster(site), arguments.node or arguments.farm
    if arguments.revoke:
        print(f"Revoked {roster.revoke(name).node}.")
        return
    if arguments.gateway:
        check_gateway(site.compiled)
    wifi = [] if arguments.wifi is None else [check_wifi(arguments.wifi, _wifi_password(arguments.wifi))]
    known = roster.everyone().get(arguments.node or node_name(name))
    if (
        arguments.rekey
        or arguments.forget_wifi
        or (changes and known and arguments.farm in (known.farm, known.node))
    ):
        enrolment = roster.change(name, wifi, arguments.wiring, arguments.rekey, arguments.forget_wifi)
        print(f"{'Re-keyed' if arguments.rekey else 'Changed'} {enrolment.node}.")
    else:
        enrolment = roster.add(arguments.farm, arguments.node, wifi, arguments.wiring)
        print(f"Enrolled the node {enrolment.node} for {enrolment.farm}.")
    if arguments.gateway:
        write_gateway(site, enrolment, arguments.gateway)
        print(f"Next, with that folder on the farm's PC: byre gateway {shlex.quote(str(arguments.gateway))}")
    elif not site.compiled.runs_on_board:
        again = f"byre enroll {shlex.quote(str(arguments.site))} {enrolment.node} --gateway DIR"
        print(f"This task runs on a PC, not on a board. Next: {again}")
    else:
        print(f"Its wiring is in {roster.wiring_file(enrolment.node)}.")
        target = f"{shlex.quote(str(arguments.site))} {enrolment.node}"
        remotely = f", or with no cable: byre update {target}" if known and not arguments.rekey else ""
        print(f"Next: byre flash {target}{remotely}")


def _wifi_password(network: str) -> str:
    """Never an argument, which other users and the shell's history would see."""
    if _PASSWORD_VARIABLE in os.environ:
        return os.environ[_PASSWORD_VARIABLE]
    if not sys.stdin.isatty():
        raise ByreError(
            f"There is no terminal to ask for the Wi-Fi password; put it in {_PASSWORD_VARIABLE}."
        )
    return getpass.getpass(f"Password of {network} (Enter for an open network): ")


def _list(site: "Site") -> None:
    from byre.service.serving import describe
    from byre.site.roster import Roster

    everyone = Roster(site).everyone()
    with closing(site.store()) as store:
        statuses = {name: json.loads(row["status"]) for name, row in store.nodes().items()}
    rows = [("NODE", "FARM", "LAST KNOWN STATE")]
    for name, each in everyone.items():
        rows.append(
            (
                name,
                each.farm,
                describe(statuses.get(name, {}), site.compiled.id) if each.password else "revoked",
            )
        )
    print_columns(rows)
