"""A network on spectra, whose hidden units start as PLS components."""

from byre.families.pls import Task, compile_task

__all__ = ["Task", "compile_task"]
