"""Task files: read, checked, and compiled for the node. This is what every family of model shares."""

from byre.task.base import Compiled
from byre.task.loading import compile_task, example_names, load_task

__all__ = ["Compiled", "compile_task", "example_names", "load_task"]
