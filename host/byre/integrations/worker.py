"""An integration has a thread of its own, so that a slow peer never holds up the coordinator."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_log = logging.getLogger(__name__)


class Worker:
    name = ""
    idle_s = 0.5
    first_retry_s, last_retry_s = 1.0, 300.0
    close_s = 2.0  # how long a stop waits for it

    def work(self) -> bool:
        """Do one thing. True if there may be more at once. After an error it is called again, ever later."""
        raise NotImplementedError

    def longer(self, wait_s: float) -> float:
        """The wait after a failure, from that after the last one, or from 0."""
        return min(2 * wait_s or self.first_retry_s, self.last_retry_s)

    def close(self) -> None:
        pass


@contextmanager
def running(worker: Worker) -> Iterator[None]:
    stop = threading.Event()

    def run() -> None:
        wait_s = retry_s = 0.0
        while not stop.wait(wait_s):
            try:
                wait_s, retry_s = 0 if worker.work() else worker.idle_s, 0
            except Exception as error:
                wait_s = retry_s = worker.longer(retry_s)
                _log.warning("%s failed (%s); trying again in %g s.", worker.name, error, wait_s)
        worker.close()

    thread = threading.Thread(target=run, name=worker.name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(worker.close_s)
