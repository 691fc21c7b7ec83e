"""Feed readings to emulated nodes over TCP, in the form that `byre_node.windowed.feed` reads."""

import secrets
import socket
import socketserver
import struct
import threading
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from byre.task.base import Compiled
from byre_emulation.fleet.family import family_of

_HELLO = struct.Struct("<II16s")  # the queue, the minute from which it needs readings, and the secret
_PIECE = 2048  # readings
_SEND_BUFFER_BYTES = 65536  # small, so that what has been sent is a fair measure of progress


@dataclass
class _Queue:
    batches: list[tuple[Any, bytes]] = field(default_factory=list)  # each with the mark that follows, if any
    sent: int = 0  # readings of the first batch
    stored: int = 0  # on the node itself, which takes them before that batch
    connection: socket.socket | None = None  # the one that is current


class Feed:
    """A node that reconnects, after a power cut say, gets its unfinished batch from where it has got to."""

    host = "127.0.0.1"

    def __init__(self, compiled: Compiled) -> None:
        self._pack = partial(family_of(compiled).pack, compiled)
        self._queues: dict[int, _Queue] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._secret = secrets.token_hex(8)  # or another user of the machine could ask for the readings

    def __enter__(self) -> Self:
        feed = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                try:
                    feed._serve(self.request)
                except OSError:
                    return  # the node has gone

        class Server(socketserver.ThreadingTCPServer):
            daemon_threads, request_queue_size = True, socket.SOMAXCONN

        self._server = Server((self.host, 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._server.shutdown()
        self._server.server_close()

    def open(self) -> dict[str, Any]:
        """A new node's source settings. Their `feed` names its queue."""
        token, port = len(self._queues), self._server.server_address[1]
        self._queues[token] = _Queue()
        return {"driver": "packed", "host": self.host, "port": port, "feed": token, "secret": self._secret}

    def push(self, token: int, readings: Any, pause: bool = False, stored: int = 0) -> None:
        """With `pause`, the node then closes its training units, and the batch is done once it says so."""
        self._add(token, readings, self._pack(None) if pause else b"", stored)

    def ask(self, token: int, mark: bytes) -> None:
        """Send a record that is no reading. It counts in the backlog until the node has answered it."""
        self._add(token, (), mark, 0)

    def _add(self, token: int, readings: Any, mark: bytes, stored: int) -> None:
        with self._changed:
            self._queues[token].batches.append((readings, mark))
            self._queues[token].stored += stored
            self._changed.notify_all()

    def backlog(self) -> int:
        """Readings still to go; 0 only when every batch is done."""
        with self._changed:
            waiting = [queue for queue in self._queues.values() if queue.batches]
            return sum(
                max(1, sum(len(batch) for batch, _ in queue.batches) + queue.stored - queue.sent)
                for queue in waiting
            )

    def _serve(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        hello = connection.recv(_HELLO.size, socket.MSG_WAITALL)
        token, minute, secret = _HELLO.unpack(hello.ljust(_HELLO.size))
        if (queue := self._queues.get(token)) is None or not secrets.compare_digest(
            secret, self._secret.encode()
        ):
            return
        with self._changed:
            resumes, queue.connection = queue.connection is not None, connection
            self._changed.notify_all()
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: queue.batches or self._closed or queue.connection is not connection
                )
                if self._closed or queue.connection is not connection:
                    return
                readings, mark = queue.batches[0]
            has_begun = resumes and len(readings)
            start = int(np.searchsorted(readings.times_ms, minute * 60000)) if has_begun else 0
            resumes = False
            for at in range(start, len(readings), _PIECE):
                queue.sent = at
                connection.sendall(self._pack(readings[at : at + _PIECE]))
            if mark:
                connection.sendall(mark)
                if not connection.recv(1):
                    return
            with self._changed:
                if queue.connection is connection:
                    queue.sent = queue.stored = 0
                    del queue.batches[0]
