from support.dashboards import dairy, quick_passwords
from support.sites import cli, daemon, micropython, query, served, site

__all__ = ["cli", "daemon", "dairy", "micropython", "query", "quick_passwords", "served", "site"]
