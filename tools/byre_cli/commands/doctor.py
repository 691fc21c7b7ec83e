"""Check the tools, serial ports and clock, and a site's broker and certificates; say how to mend each."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a site to check too (default: this folder, if it is one)"
    parser.add_argument("site", nargs="?", type=Path, metavar="SITE", help=text)
    text = "first tell the site that this machine's clock is right, after a jump or a long stop"
    parser.add_argument("--trust-clock", action="store_true", help=text)


def run(arguments: argparse.Namespace) -> int:
    from byre.service.doctor import examine, trust_clock
    from byre.site.folder import Site
    from byre_emulation.boards.qemu import QemuBoard

    if arguments.trust_clock:
        trust_clock(Site(arguments.site or Path()))
    failed = False
    for name, finding in examine(arguments.site or (Path() if Path("byre.toml").exists() else None)):
        print(f"{finding.level:8}{name}: {finding.text}", flush=True)
        failed |= finding.level == "FAILED"
    if lack := QemuBoard.missing_tools():
        print(f"{'warning':8}emulation, which a site does not need: {lack}")
    return int(failed)
