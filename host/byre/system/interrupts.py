"""Put off Ctrl-C and SIGTERM until the program is at a place where it can stop cleanly."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def held_interrupts() -> Iterator[Callable[[], None]]:
    """Gives a function that raises KeyboardInterrupt once one has come. A second one raises at once.

    Raised just anywhere, as between starting a thread and noting it, it could leave the process running.
    """
    has_come = False

    def stop_if_asked() -> None:
        if has_come:
            raise KeyboardInterrupt

    def note(*_: object) -> None:
        nonlocal has_come
        stop_if_asked()
        has_come = True

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop_if_asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    stop_if_asked()
