"""A command is a module here with `add_arguments(parser)` and `run(arguments)`; its docstring is its help.

All are imported for every `byre --help`, so each imports what is slow inside `run`.
"""
