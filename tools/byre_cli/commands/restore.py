"""Bring a site back from a backup, in place while it runs or into a new folder.

What it replaces is first saved beside the backup. What is revoked, erased or spent stays so.
"""

import argparse
from pathlib import Path

from byre_cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_site(parser)
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("file", nargs="?", type=Path, metavar="FILE.zip", help="a daily backup, or one from `byre backup`")
    source("--blank", action="store_true", help="with no backup, replace a lost database with an empty one")


def run(arguments: argparse.Namespace) -> None:
    from byre.service.backup import restore, start_blank
    from byre.site import signing
    from byre.site.folder import Site
    from byre.updates.progress import moment

    if arguments.blank:
        kept = start_blank(Site(arguments.site))
        print(f"{arguments.site} has an empty database. What it replaced is saved in {kept}.")
        return
    restored = restore(arguments.site, arguments.file)
    print(f"Restored {arguments.site} as of {moment(restored.made_s)} UTC.")
    if restored.kept:
        print(f"What it replaced is saved in {restored.kept}.")
    if (arguments.site / signing.FINGERPRINT).exists() and not (arguments.site / signing.KEY).exists():
        print("The site's signing key is not in it, so `byre update` needs --key FILE.")
    if not restored.vetted:
        print(
            "The site that it came from is not here, so nothing is known of what followed. "
            "First repeat any `byre enroll --revoke`, `--rekey` or `byre leave` made since."
        )
