"""Write enrolled nodes to boards, and test each one.

A board that already has MicroPython gets the app alone, and keeps its history and privacy ledger.
"""

import argparse
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from byre.errors import ByreError
from byre_cli import arguments as shared

if TYPE_CHECKING:
    from byre.flashing.firmware import Firmware
    from byre.flashing.plan import NodeImage

_SIZES = {f"{size}MB": size << 20 for size in (4, 8, 16)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    shared.add_site(parser)
    add("farms", nargs="+", metavar="FARM", help="an enrolled farm or node; give several for several boards")
    add("--port", action="append", default=[], help="the serial port (default: found); one for each FARM")
    add(
        "--firmware",
        type=Path,
        metavar="FILE.bin",
        help="MicroPython's image (default: downloaded if needed)",
    )
    add("--wipe", action="store_true", help="erase the board's history and privacy ledger")
    add("--baud", type=shared.whole(9600, 2_000_000), default=460800, help="for writing (default: 460800)")
    add("--wait", type=shared.whole(0, 3600), default=30, metavar="S", help="for the link (default: 30 s)")
    add("--no-test", action="store_true", help="do not wait for the self-test")
    add("--ram-kb", type=shared.whole(64, 65536), metavar="N", help="the KiB of a board's PSRAM, to use it")
    add("--out", type=Path, metavar="FILE.bin", help="write one merged image, for offset 0, and no board")
    add("--chip", help="for --out: esp32, esp32s3 or esp32c3 (default: that of --firmware)")
    add("--flash-size", choices=_SIZES, type=str.upper, help="for --out (default: an image for any size)")


def run(arguments: argparse.Namespace) -> int:
    from byre.flashing.firmware import Firmware
    from byre.flashing.plan import NodeImage
    from byre.site.folder import Site
    from byre.site.settings import is_loopback

    site = Site(arguments.site)
    nodes = [NodeImage(site, name, arguments.ram_kb and arguments.ram_kb * 1024) for name in arguments.farms]
    if len({node.name for node in nodes}) < len(nodes):
        raise ByreError("A node is named twice; each board needs its own, from `byre enroll --node`.")
    firmware = arguments.firmware and Firmware.read(arguments.firmware)
    passed = (
        _write_file(nodes, firmware, arguments)
        if arguments.out
        else _write_boards(nodes, firmware, arguments)
    )
    if is_loopback(site.settings.broker.public[0]):
        print(f"Note: a real board can't reach loopback. Set broker.address in {site.settings_file}.")
    for node in nodes:
        print(f"For the label on {node.name}: byre care SITE {node.name} label")
        if not node.enrolment.wifi:
            print(
                f"Note: {node.name} knows no Wi-Fi; add one with `byre enroll SITE {node.name} --wifi NAME`."
            )
    return 0 if passed else 1


def _write_file(nodes: "list[NodeImage]", firmware: "Firmware | None", arguments: argparse.Namespace) -> bool:
    from byre.flashing.chips import chip_named
    from byre.flashing.firmware import choose
    from byre.flashing.plan import merged_image
    from byre.system.files import write_private

    if len(nodes) > 1 or arguments.port:
        raise ByreError("--out makes one node's image, and uses no board; give one FARM and no --port.")
    if arguments.out.exists() and not arguments.out.is_file():
        raise ByreError(f"--out {arguments.out} is not a file; give a name such as node.bin.")
    if arguments.firmware and arguments.out.resolve() == arguments.firmware.resolve():
        raise ByreError(f"--out {arguments.out} is the --firmware file; choose another name.")
    if not (firmware or arguments.chip):
        raise ByreError("--out has no board to ask; give --chip, or an image with --firmware.")
    [node], size = nodes, arguments.flash_size
    chip = firmware.chip if firmware and not arguments.chip else chip_named(arguments.chip)
    node.check_chip(chip)  # before a download, which takes time
    firmware, flash_bytes = choose(chip, firmware, node.ram_bytes), _SIZES[size or "4MB"]
    if not size:
        firmware = firmware.with_fixed_filesystem(flash_bytes)
    write_private(arguments.out, merged_image(node, firmware, flash_bytes))
    fits = f"exactly {size}" if size else "4MB or more"
    print(f"Wrote {arguments.out} for an {chip.name} with {fits} of flash. It holds passwords.")
    print(f"It replaces all that a board holds: esptool write-flash 0 {arguments.out}")
    return True


def _write_boards(
    nodes: "list[NodeImage]", firmware: "Firmware | None", arguments: argparse.Namespace
) -> bool:
    from byre.flashing.ports import board_ports, only_port

    if arguments.flash_size:
        raise ByreError("--flash-size is for --out; a board is asked for its own, so leave it out.")
    ports = arguments.port or (board_ports() if len(nodes) > 1 else [only_port()])
    if len(ports) == len(set(ports)) == len(nodes):
        return _flash(list(zip(nodes, ports, strict=True)), firmware, arguments)
    if len(ports) > 1 or not sys.stdin.isatty():
        raise ByreError(
            f"{len(nodes)} nodes need as many boards, not {len(set(ports))}; give a --port for each."
        )
    results = []
    for node in nodes:
        input(f"Plug in the board for {node.name}, and press Enter. ")
        results.append(_flash([(node, only_port(*arguments.port))], firmware, arguments))
    return all(results)


def _flash(
    pairs: "list[tuple[NodeImage, str]]", firmware: "Firmware | None", arguments: argparse.Namespace
) -> bool:
    """Every board is checked before any is written."""
    from byre.flashing.chips import chip_named
    from byre.flashing.console import Console, self_test
    from byre.flashing.loader import Loader
    from byre.flashing.plan import plan_for

    with ExitStack() as stack:
        plans = []
        for node, port in pairs:
            loader = stack.enter_context(closing(Loader(port, arguments.baud)))
            print(
                f"{node.name}: {loader.chip.name} with {loader.flash_bytes >> 20} MB on {loader.port}",
                flush=True,
            )
            if arguments.chip and chip_named(arguments.chip) != loader.chip:
                raise ByreError(
                    f"The board on {port} is an {loader.chip.name}; correct --chip, or leave it out."
                )
            plans.append((node, loader, plan_for(node, loader, firmware, arguments.wipe)))
        for node, loader, plan in plans:
            print(f"{node.name}: writing {plan.summary}", flush=True)
            for offset, data in plan.writes:
                loader.write(offset, data)
            print(f"{node.name}: written and verified", flush=True)
    passed = True
    for node, loader, _ in [] if arguments.no_test else plans:
        print(f"{node.name}: self-test", flush=True)
        with closing(Console(loader.port, loader.usb)) as console:
            if not self_test(console, print, arguments.wait, ram_bytes=node.ram_bytes):
                print(
                    f"{node.name}: flashed, but the self-test failed; mend that and run `byre logs --test`."
                )
                passed = False
    return passed
