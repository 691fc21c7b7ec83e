"""The emulated RV32IMC board, under QEMU or Renode. Its network is a modem on the host.

`_board` and `_modem` are in the board's image. They are imported late so that CPython can load this file.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.board import Stream


def wake_radio() -> None:
    """It has none, but with a growing heap it takes the system RAM that an ESP32's would."""
    import _board

    _board.wake_radio()


def entropy() -> bytes:
    import _board

    return _board.seed() or os.urandom(32)


async def open_stream(host: str, port: int, tls: "dict[str, Any] | None" = None) -> "Stream":
    import _modem

    name, ca = (None, None) if tls is None else (tls["name"] or host, tls["ca"])
    stream: Stream = await _modem.open_stream(host, port, name, ca)
    return stream
