"""The `byre` command."""
