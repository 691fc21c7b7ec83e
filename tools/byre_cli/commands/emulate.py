"""Boot an image from `byre flash --out` on an emulated ESP32-C3, to try a node with no board.

It joins the Wi-Fi that it was enrolled with, and finds its broker on this computer. Each line on standard
input arrives on its UART. The image is not changed, and what the node stores is gone when you press Ctrl-C.
"""

import argparse
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from byre.errors import ByreError
from byre_cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", type=Path, metavar="FILE.bin", help="from `byre flash --chip esp32c3 --out`")
    text = "let the time in which the board only waits pass N times as fast (default: 1)"
    parser.add_argument("--speed", type=shared.whole(1, 1000), default=1, metavar="N", help=text)


def run(arguments: argparse.Namespace) -> None:
    from byre_emulation.boards.esp32c3.board import FLASH_SIZES, Esp32c3Board

    with arguments.image.open("rb") as file:
        image = file.read(max(FLASH_SIZES) + 1)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="byre-emulate-")))
        board = Esp32c3Board(folder, idle_speed=arguments.speed)
        board.write_image(image)
        stack.callback(board.stop)
        board.start()
        threading.Thread(target=_pass_on_input, args=(board.send_uart,), daemon=True).start()
        console = stack.enter_context(board.console_log.open("rb"))
        with suppress(KeyboardInterrupt):  # which is how it is meant to end
            while board.running:
                sys.stdout.buffer.write(console.read())
                sys.stdout.buffer.flush()
                time.sleep(0.05)
            raise ByreError(f"The emulator stopped by itself. {board.emulator_log.read_text()}".strip())
    stats = board.stats()
    print(f"\nIn {stats.seconds:,.0f} s of its own time it erased {stats.erases:,} sectors of flash.")


def _pass_on_input(send: Callable[[bytes], None]) -> None:
    # Unbuffered, since Python can't exit while a thread waits on the buffered standard input.
    with open(0, "rb", buffering=0, closefd=False) as keys, suppress(OSError, RuntimeError):
        while data := keys.read(65536):
            send(data)
