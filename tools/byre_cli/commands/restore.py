"""Bring a site back from a backup, in place while it runs or into a new folder.

What it replaces is first saved beside the backup. What is revoked, erased or spent stays so.
"""

import argparse
from pathlib import Path

from byre_cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_site(parser)
    parser.add_argument("file", type=Path, metavar="FILE.zip", help="from `byre backup`")


def run(arguments: argparse.Namespace) -> None:
    from byre.service.backup import restore
    from byre.updates.progress import moment

    restored = restore(arguments.site, arguments.file)
    print(f"Restored {arguments.site} as of {moment(restored.made_s)} UTC.")
    if restored.kept:
        print(f"What it replaced is saved in {restored.kept}.")
    if not restored.vetted:
        print(
            "The site that it came from is not here, so nothing is known of what followed. "
            "First repeat any `byre enroll --revoke`, `--rekey` or `byre leave` made since."
        )
