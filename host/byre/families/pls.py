"""Partial least squares on spectra."""

from byre.spectra.compiler import compile_spectra as compile_task
from byre.spectra.schema import Task

__all__ = ["Task", "compile_task"]
