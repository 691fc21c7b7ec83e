"""Reads tables as people save them, and writes tables that are safe to open in a spreadsheet."""

from byre.tables.cells import Fault
from byre.tables.reader import Paths, is_table_file, read_header, read_pieces, read_table, table_files
from byre.tables.spec import Column, Format
from byre.tables.table import Bookmark, Table
from byre.tables.writer import write_csv

__all__ = [
    "Bookmark",
    "Column",
    "Fault",
    "Format",
    "Paths",
    "Table",
    "is_table_file",
    "read_header",
    "read_pieces",
    "read_table",
    "table_files",
    "write_csv",
]
