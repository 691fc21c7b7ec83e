"""Check the tools, serial ports and clock, and a site's broker and certificates; say how to mend each."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a site to check too (default: this folder, if it is one)"
    parser.add_argument("site", nargs="?", type=Path, metavar="SITE", help=text)


def run(arguments: argparse.Namespace) -> int:
    from byre.service.doctor import examine
    from byre_emulation.boards.qemu import QemuBoard

    failed = False
    for name, finding in examine(arguments.site or (Path() if Path("byre.toml").exists() else None)):
        print(f"{finding.level:8}{name}: {finding.text}", flush=True)
        failed |= finding.level == "FAILED"
    if lack := QemuBoard.missing_tools():
        print(f"{'warning':8}emulation, which a site does not need: {lack}")
    return int(failed)
