"""Show long work on standard error: a bar on a terminal, and otherwise a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LINE_S = 5


@contextmanager
def show_progress() -> Iterator[Callable[[str, int, int], None]]:
    if not sys.stderr.isatty():
        yield _lines()
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bars:
        bar = bars.add_task("Preparing", total=None)
        yield lambda label, done, total: bars.update(bar, description=label, completed=done, total=total)


def _lines() -> Callable[[str, int, int], None]:
    shown, shown_at = "", 0.0

    def show(label: str, done: int, total: int) -> None:
        nonlocal shown, shown_at
        if label != shown or time.monotonic() - shown_at > _LINE_S:
            shown, shown_at = label, time.monotonic()
            print(f"{label}: {done:,} of {total:,}", file=sys.stderr, flush=True)

    return show
