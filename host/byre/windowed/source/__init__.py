"""A farm's source file, which says how that farm's exports become the task's columns.

file.py      the file's settings, and how it is loaded
presets.py   what is known of each maker's export
reading.py   which settings fit an export, and reading it with them
"""

from byre.windowed.source.file import FILE_NAME, Source, SourceFile, load_source
from byre.windowed.source.reading import FarmFile, Reader, farm_files, read_files

__all__ = [
    "FILE_NAME",
    "FarmFile",
    "Reader",
    "Source",
    "SourceFile",
    "farm_files",
    "load_source",
    "read_files",
]
