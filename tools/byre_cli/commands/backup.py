"""Save a site in one file, while it runs. The file holds the site's keys and passwords."""

import argparse
from pathlib import Path

from byre_cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_site(parser)
    parser.add_argument("file", type=Path, metavar="FILE.zip", help="a new file")


def run(arguments: argparse.Namespace) -> None:
    from byre.service.backup import back_up
    from byre.site import signing
    from byre.site.folder import Site
    from byre.system.files import check_new

    site = Site(arguments.site)
    check_new(arguments.file)
    signing.fingerprint(site)  # the key is made now, or this backup could not update boards flashed after it
    back_up(site, arguments.file)
    print(f"Saved {arguments.site} in {arguments.file}. It holds keys and passwords, so keep it safe.")
    if not (site.folder / signing.KEY).exists():
        print("Note: the signing key is kept outside the site, and is not in the backup.")
    if not (site.folder / site.settings.task).resolve().is_relative_to(site.folder.resolve()):
        print(f"Note: the task {site.settings.task} is outside the site, and is not in the backup.")
