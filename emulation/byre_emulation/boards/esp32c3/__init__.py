"""An emulated ESP32-C3 that runs the official MicroPython, with its Wi-Fi driver, TLS and heap.

`chip/` is the hardware, in C. `access_point` is the Wi-Fi network that it joins, and `router` the way
from there to the host's loopback ports.
"""

from byre_emulation.boards.esp32c3.board import Esp32c3Board

__all__ = ["Esp32c3Board"]
