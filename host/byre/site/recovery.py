"""Where a site's daily backups are, and what to tell someone whose site is damaged."""

import shlex
from pathlib import Path

DAILY = "daily-????-??-??.zip"


def daily_backups(folder: Path) -> list[Path]:
    """The oldest first."""
    return sorted(folder.glob(DAILY))


def way_back(site: Path, backups: Path) -> str:
    """The end of a sentence that names some damage."""
    restore = f"byre restore {shlex.quote(str(site))}"
    if kept := daily_backups(backups):
        return f"restore the latest backup with `{restore} {shlex.quote(str(kept[-1]))}`"
    return (
        f"restore a backup with `{restore} FILE.zip`, or if you have none, "
        f"give up its alerts, records and audit log with `{restore} --blank`"
    )
