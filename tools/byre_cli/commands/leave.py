"""Export all that a site holds about a farm, and with --erase then erase it.

Other farms' audit logs are untouched. A running `byre serve` pauses for the erasure.
"""

import argparse
import time
from pathlib import Path

from byre_cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_site(parser)
    parser.add_argument("farm", metavar="FARM", help="the farm's name in full")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.zip", help="the export: a new file")
    parser.add_argument("--erase", action="store_true", help="then erase the farm and shut its nodes out")


def run(arguments: argparse.Namespace) -> None:
    from byre.service import daily_backups, leaving
    from byre.site import pause
    from byre.site.folder import Site
    from byre.system.files import check_new

    site = Site(arguments.site)
    farm = leaving.find_farm(site, arguments.farm)
    check_new(arguments.out)
    if not arguments.erase:
        leaving.export(site, farm, arguments.out)
        print(f"Exported {farm} to {arguments.out}. Nothing is erased without --erase.")
        return
    with pause.paused(site.folder):  # so that nothing arrives between the two
        leaving.export(site, farm, arguments.out)
        print(f"Exported {farm} to {arguments.out}.", flush=True)
        leaving.erase(site, farm, int(time.time()))
        daily_backups.start_afresh(site, int(1000 * time.time()))
    print(f"Erased {farm}, from the daily backups too. Other backups still hold it: replace and delete them.")
