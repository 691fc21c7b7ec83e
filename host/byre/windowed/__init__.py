"""Tasks that score windows of sensor readings with trees."""

from byre.windowed.task.compiler import Compiled

__all__ = ["Compiled"]
