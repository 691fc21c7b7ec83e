"""Oblivious trees on windows of sensor readings."""

from byre.task.compiler import compile_windowed as compile_task
from byre.task.schema import Task

__all__ = ["Task", "compile_task"]
