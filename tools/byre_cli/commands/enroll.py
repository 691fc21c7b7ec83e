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
from typing import TYPE_CHECKING, Any

from byre.errors import ByreError
from byre_cli import arguments as shared
from byre_cli.columns import print_columns

if TYPE_CHECKING:
    from byre.site.folder import Site
    from byre.site.roster import Enrolment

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
    text = "with --gateway: an export of the farm's, or a folder of them, to draft DIR/source.toml from"
    add("--sample", type=Path, action="append", default=[], metavar="FILE", help=f"{text}; may be repeated")
    add("--source", metavar="FILE", help="with --gateway: a source file to copy, or a preset's name")
    text = "with --gateway: a setting for DIR/source.toml, such as timezone=Europe/Berlin; may be repeated"
    add("--set", action="append", default=[], metavar="KEY=VALUE", help=text)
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
    if arguments.sample or arguments.source or arguments.set:
        _check_source(site, arguments)
    if arguments.list or arguments.farm is None:
        _list(site)
        return
    enrolment = _change(site, arguments, bool(changes))
    reload_other_broker(site)
    if site.settings.broker.url and not site.settings.broker.reload:
        print(f"This takes effect once your broker reloads the files in {site.broker_folder}.")
    if arguments.gateway:
        if site.compiled.family == "windowed":
            _write_source(site, arguments, enrolment.farm)
        print(f"Next, with that folder on the farm's PC: byre gateway {shlex.quote(str(arguments.gateway))}")


def _check_source(site: "Site", arguments: argparse.Namespace) -> None:
    """Before anything is enrolled."""
    from byre.windowed.source import load_source

    if not arguments.gateway:
        raise ByreError("--sample, --source and --set describe a gateway's exports; add --gateway DIR.")
    task = shared.windowed_task(site.compiled, "A source file")
    if arguments.source:
        load_source(task, arguments.source)
    if absent := [sample for sample in arguments.sample if not sample.exists()]:
        raise ByreError(f"{absent[0]} does not exist; check the path.")


def _write_source(site: "Site", arguments: argparse.Namespace, farm: str) -> None:
    from byre.drafting.source import learn_from, write_source
    from byre.service import notifying
    from byre.windowed.source import FILE_NAME, SourceFile

    compiled: Any = site.compiled
    file = SourceFile(arguments.gateway / FILE_NAME)
    write_source(compiled.task, file.path, farm, arguments.source, arguments.set)
    for sample in arguments.sample:
        try:
            learn_from(compiled, file, sample, print)
        except ByreError as error:
            raise ByreError(f"{str(error).rstrip('.')}. Then run this again.") from error
    if zone := file.farm_zone(compiled.task):
        notifying.suggest_zone(site, farm, zone)


def _change(site: "Site", arguments: argparse.Namespace, changes: bool) -> "Enrolment":
    from byre.gateway.runner import check_gateway, write_gateway
    from byre.site.roster import Roster, check_wifi, node_name

    roster, name = Roster(site), arguments.node or arguments.farm
    if arguments.revoke:
        revoked = roster.revoke(name)
        print(f"Revoked {revoked.node}.")
        return revoked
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
    elif not site.compiled.runs_on_board:
        again = f"byre enroll {shlex.quote(str(arguments.site))} {enrolment.node} --gateway DIR"
        print(f"This task runs on a PC, not on a board. Next: {again}")
    else:
        print(f"Its wiring is in {roster.wiring_file(enrolment.node)}.")
        target = f"{shlex.quote(str(arguments.site))} {enrolment.node}"
        remotely = f", or with no cable: byre update {target}" if known and not arguments.rekey else ""
        print(f"Next: byre flash {target}{remotely}")
    return enrolment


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
