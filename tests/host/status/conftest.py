from support.dashboards import dairy, quick_passwords, site

__all__ = ["dairy", "quick_passwords", "site"]
