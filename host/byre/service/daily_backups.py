"""While a site is served: a checked backup each day, of which the latest few are kept."""

import math
import shutil
import sqlite3
import time
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from byre.errors import ByreError
from byre.service.backup import back_up
from byre.site.folder import Site
from byre.site.recovery import daily_backups
from byre.system import Say

_LOOK_S = 60
_RETRY_S = 3600
_SPARE_BYTES = 100 << 20


def back_up_today(site: Site, now_ms: int) -> Path:
    """An old backup goes only once the new one is checked, so damage never pushes the good ones out."""
    path = _name(site, now_ms)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (path.parent / ".gitignore").exists():
        (path.parent / ".gitignore").write_text("*.zip\n")  # they hold the site's secrets
    needed = 2 * sum(each.stat().st_size for each in site.folder.glob("site.db*")) + _SPARE_BYTES
    if shutil.disk_usage(path.parent).free < needed:  # a full disk would stop the site itself
        raise ByreError(f"The disk of {path.parent} needs {needed >> 20:,} MB free; make room on it.")
    back_up(site, path, with_signing_key=False)
    others = [each for each in daily_backups(path.parent) if each != path]
    for old in others[: max(0, len(others) + 1 - site.settings.backups.keep)]:
        old.unlink()
    return path


def start_afresh(site: Site, now_ms: int) -> None:
    """After an erasure, as the daily backups still hold what was erased."""
    if held := daily_backups(site.backups):
        for old in set(held) - {back_up_today(site, now_ms)}:
            old.unlink(missing_ok=True)


def _name(site: Site, now_ms: int) -> Path:
    return site.backups / f"daily-{datetime.fromtimestamp(now_ms / 1000, UTC):%Y-%m-%d}.zip"


class DailyBackups:
    """They are made on another thread, so that no alert waits for one. `trouble` says why the last failed."""

    def __init__(self, site: Site, say: Say) -> None:
        self._site, self._say = site, say
        self._worker = ThreadPoolExecutor(1)
        self._making: Future[Path] | None = None
        self._look_at = -math.inf
        self.trouble = ""

    def close(self) -> None:
        self._worker.shutdown()

    def poll(self, now_ms: int) -> None:
        if self._making:
            if self._making.done():
                self._report(self._making)
                self._making = None
        elif self._site.settings.backups.keep and time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + _LOOK_S
            if not _name(self._site, now_ms).exists():
                self._making = self._worker.submit(back_up_today, self._site, now_ms)

    def _report(self, made: Future[Path]) -> None:
        try:
            self._say(f"backup: {made.result()}")
            self.trouble = ""
        except (ByreError, OSError, sqlite3.Error) as error:
            self._look_at = time.monotonic() + _RETRY_S
            self.trouble = f"Today's backup failed. {error}"
            self._say(self.trouble)
