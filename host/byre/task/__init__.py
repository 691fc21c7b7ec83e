"""Task files: read, checked, and compiled for the node."""

from byre.task.loading import compile_task, example_names, load_task
from byre.windowed.task.compiler import Compiled
from byre.windowed.task.schema import Task

__all__ = ["Compiled", "Task", "compile_task", "example_names", "load_task"]
