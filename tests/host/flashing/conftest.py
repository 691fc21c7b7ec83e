from support.sites import cli, daemon, micropython, query, served, site

__all__ = ["cli", "daemon", "micropython", "query", "served", "site"]
