"""Those trees, with attention over their modalities."""

from byre.families.trees import Task, compile_task

__all__ = ["Task", "compile_task"]
