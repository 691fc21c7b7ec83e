"""Winsen ZE03 gas module, on a UART."""

from typing import ClassVar

from byre.site.parts.base import BaseSensor, Pin, Use


class Sensor(BaseSensor):
    uses: ClassVar[dict[str, Use]] = {"rx": "input", "tx": "output"}
    needs_uart = True

    channel: str = "nh3_ppm"
    rx: Pin
    tx: Pin
