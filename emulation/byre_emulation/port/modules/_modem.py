"""The modem's counterpart of `asyncio.open_connection`."""

# mypy: ignore-errors
from asyncio import StreamReader, core

from _board import Socket


# A plain generator can be awaited in MicroPython, and only a generator can wait on the I/O queue.
def open_stream(host, port, name, ca):
    socket = Socket(host, port, name, ca)
    try:
        yield core._io_queue.queue_write(socket)
        socket.check_connected()
    except BaseException:  # cancellation too
        socket.close()
        raise
    return StreamReader(socket)
