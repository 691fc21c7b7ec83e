"""The alarm pin and the status LED, which need neither a network nor a clock."""

from byre_node.compat import seldom

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


@seldom
def _output(number: "int | None") -> "Any":
    """A function that sets the pin."""
    if number is not None:
        try:
            from machine import Pin

            return Pin(number, Pin.OUT, value=0).value
        except (ImportError, ValueError):
            print("byre: this board has no output pin", number)
    return bool


class Signals:
    @seldom
    def __init__(self, settings: "dict[str, Any]") -> None:
        self.sound = _output(settings["alarm_pin"])
        self.light = _output(settings["led_pin"])
