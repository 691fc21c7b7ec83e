"""Reads tables as people save them, and writes tables that are safe to open in a spreadsheet."""

from byre.tables.reader import Table, read_header, read_table
from byre.tables.spec import Column, Format
from byre.tables.writer import write_csv

__all__ = ["Column", "Format", "Table", "read_header", "read_table", "write_csv"]
