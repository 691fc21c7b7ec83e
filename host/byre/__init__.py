"""The host: tasks, tables and the coordinator."""
