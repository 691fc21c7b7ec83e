"""Files, processes, outside programs and MQTT."""

from collections.abc import Callable

Say = Callable[[str], object]  # tells the user one line
