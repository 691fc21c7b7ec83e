"""Look after a node from afar: its recent log, its last crash, a restart, or a way out of safe mode.

logs: what it has noted lately. crash: why it last crashed. reboot: restart it, which also ends safe mode.
clear: erase its history, herd and model, and restart; its privacy ledger and alerts stay.
label: the name and password of its set-up page.
"""

import argparse
from contextlib import closing

from byre.errors import ByreError
from byre_cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    shared.add_site(parser)
    add("farm", metavar="FARM", help="a farm or a node")
    add("action", choices=("logs", "crash", "reboot", "clear", "label"))
    add("--wait", type=shared.whole(1, 86400), default=60, metavar="S", help="for its answer (default: 60 s)")


def run(arguments: argparse.Namespace) -> None:
    from byre.monitor.decode import printable
    from byre.site.folder import Site
    from byre.site.pause import is_served
    from byre.site.roster import Roster
    from byre.updates import orders, progress
    from byre.updates.queue import OrderQueue

    site = Site(arguments.site)
    enrolment = Roster(site).find(arguments.farm)
    node, status = enrolment.node, orders.statuses(site).get(enrolment.node, {})
    if arguments.action == "label":
        print("Wi-Fi: {}\nPassword: {}\nPage: http://192.168.4.1".format(*enrolment.setup_network))
        return
    if why := orders.obstacle(status):
        raise ByreError(f"{node} can't be reached from here: {why}.")
    if arguments.action == "crash":
        crash = status.get("crash")
        print(
            f"{node} last crashed with {printable(str(crash))}" if crash else f"{node} has told of no crash."
        )
        return
    if not is_served(site):
        raise ByreError(f"{arguments.site} is not being served; start `byre serve`, and try again.")
    with closing(OrderQueue(site)) as queue:
        number = orders.give(queue, enrolment, arguments.action, status["release"])
        answer = progress.await_answer(queue, node, number, arguments.wait)
    if not answer:
        raise ByreError(
            f"{node} did not answer in {arguments.wait} s; check that it is online, or --wait longer."
        )
    if answer["state"] != "done":
        raise ByreError(f"{node} refused, as {answer['detail']}; check this machine's clock.")
    if arguments.action != "logs":
        print(f"{node} is restarting.")
    for line in answer["detail"].splitlines():
        when, _, text = line.partition(" ")
        print(f"{progress.moment(when.isdecimal() and int(when[:12])):19}  {printable(text, 400)}")
