"""Gives freed memory back to the system."""

import ctypes
import sys


def give_back() -> None:
    """glibc keeps what was freed between two blocks that live on, which after a season's chunks is several
    times what the table itself takes. Other C libraries have no such call."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
