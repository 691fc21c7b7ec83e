"""Send a farm its morning list and urgent alerts by e-mail, SMS or push.

With no option, show its hours and channels. A change takes effect at once.
"""

import argparse
import getpass
import sys

from byre.errors import ByreError
from byre_cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_site(parser)
    add = parser.add_argument
    add("farm", metavar="FARM", help="the farm's name in full")
    add("--add", action="store_true", help="add a channel, whose Apprise URL is read from standard input")
    add("--remove", metavar="ID", help="remove a channel")
    add("--now", action="store_true", help="send the list at once")
    add("--at", metavar="HH:MM", help="when the list goes each day (at first 05:00)")
    add("--timezone", metavar="ZONE", help="the farm's, such as Europe/Dublin (at first the site's)")
    add("--quiet", nargs=2, metavar=("FROM", "UNTIL"), help="when urgent alerts wait (at first 22:00 05:00)")
    add("--cap", metavar="N", help="the most urgent messages in a day (at first 6)")


def run(arguments: argparse.Namespace) -> None:
    from byre.service import leaving, notifying
    from byre.site.folder import Site

    site = Site(arguments.site)
    farm = leaving.find_farm(site, arguments.farm)
    quiet_from, quiet_until = arguments.quiet or (None, None)
    fields = {"list_minute": arguments.at, "zone": arguments.timezone, "cap": arguments.cap}
    fields |= {"quiet_from": quiet_from, "quiet_until": quiet_until}
    if given := {name: text for name, text in fields.items() if text is not None}:
        notifying.set_timing(site, farm, given)
    if arguments.add:
        print(*notifying.add(site, farm, _read_url()), sep="\n")
    if arguments.remove:
        notifying.remove(site, farm, arguments.remove)
    for line in (notifying.send_now if arguments.now else notifying.describe)(site, farm):
        print(line, flush=True)


def _read_url() -> str:
    text = getpass.getpass("Apprise URL (not shown): ") if sys.stdin.isatty() else sys.stdin.read(1 << 16)
    if len(lines := text.removeprefix("\ufeff").strip().splitlines()) != 1:
        raise ByreError(f"Standard input has {len(lines)} lines; give it one Apprise URL.")
    return lines[0]
