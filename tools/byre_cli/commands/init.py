"""Make a site: its settings, certificate authority and broker configuration."""

import argparse
import shlex
import sys
import tempfile
import time
from pathlib import Path

from byre_cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("site", type=Path, metavar="SITE", help="a new folder")
    add("--task", help="a task file, or the name of an example (default: dairy-risk)")
    text = "start with the task and the model of this --out folder of `byre fleet`"
    add("--from", dest="run_folder", type=Path, metavar="RUN", help=text)
    add("--address", metavar="HOST", help="where the farms reach this machine (default: loopback only)")
    add("--port", type=shared.whole(1, 65535), help="the broker's port (default: 8883, if it is free)")
    add("--broker", metavar="URL", help="use a broker that you already run, such as mqtts://HOST:8883")


def run(arguments: argparse.Namespace) -> None:
    from byre.service.starting import Inheritance
    from byre.site.folder import check_vacant, create_site
    from byre.site.mosquitto import SiteBroker
    from byre.site.roster import Roster

    check_vacant(arguments.site)
    inherited = Inheritance(arguments.run_folder) if arguments.run_folder else None
    address = arguments.address
    if address is None and not arguments.broker and sys.stdin.isatty() and sys.stdout.isatty():
        address = _ask_address()
    with tempfile.TemporaryDirectory() as scratch:
        task = arguments.task or (inherited.write_task(Path(scratch)) if inherited else "dairy-risk")
        if inherited:
            inherited.check(task)
        site = create_site(arguments.site, task, address, arguments.port, arguments.broker)
    if inherited:
        inherited.hand_to(site)
    Roster(site).publish()
    SiteBroker(site).configure()
    print(f"Made the site {arguments.site} for the task {site.compiled.task.name}. Back this folder up.")
    if inherited:
        day = time.strftime("%Y-%m-%d", time.gmtime(inherited.spent_until_s - 1))
        print(f"It starts with the model of {arguments.run_folder}. Readings up to {day} have spent their")
        print("privacy on it, so its nodes will score those but never train on them.")
    if arguments.broker:
        print(
            f"Give your broker the accounts and rules in {site.broker_folder}; "
            "see docs/reference/deployment.md."
        )
    elif not address:
        print(f"It listens on loopback alone. For real boards, set broker.address in {site.settings_file}.")
    print(f"Next: byre enroll {shlex.quote(str(arguments.site))} FARM --wifi NETWORK")


def _ask_address() -> str | None:
    from byre.site.settings import check_address

    print("At which host name or IP address will the farms reach this machine? The broker will then listen")
    while True:
        try:
            answer = input("on the network. Press Enter to keep it to this machine for now: ").strip()
            return check_address(answer) if answer else None
        except EOFError:
            return None
        except ValueError as error:
            print(f"{error}. With an address the broker will listen")
