from support.browser import browser
from support.dashboards import dairy, quick_passwords, site

__all__ = ["browser", "dairy", "quick_passwords", "site"]
