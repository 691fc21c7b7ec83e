"""Oblivious trees on windows of sensor readings."""

from byre.windowed.task.compiler import compile_windowed as compile_task
from byre.windowed.task.schema import Task

__all__ = ["Task", "compile_task"]
