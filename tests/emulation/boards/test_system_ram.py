"""The QEMU board's growing heap, and how well its accounts follow those of the official image."""

import contextlib
import json
import socket
import ssl
import threading
import time

import pytest
import trustme

from byre_emulation.boards.script import ScriptError
from support import run_on

pytestmark = pytest.mark.board

PRELUDE = """
import _thread, asyncio, esp32, gc, json, machine, sys, time
if sys.platform == "esp32":
    from byre_node.boards import emulated_c3 as board
    machine.RTC().datetime(NOW)
else:
    from byre_node.boards import emulated as board
def free():
    time.sleep(0.2)
    return sum(region[1] for region in esp32.idf_heap_info(esp32.HEAP_DATA))
def heap():
    return gc.mem_alloc() + gc.mem_free() - max(region[2] for region in esp32.idf_heap_info(4))
async def connect(port, tls=None):
    stream = await board.open_stream("127.0.0.1", port, tls)
    stream.write(b"moo")
    await stream.drain()
    await stream.readinto(bytearray(3))
    return stream
def grow():
    kept, before = None, heap()
    while heap() < before + 1000:
        kept = (bytearray(480), kept)
    return kept
"""

STEPS = """
async def main():
    seen = {"boot": free(), "first heap": heap()}
    board.wake_radio()
    stream = await connect(PLAIN)
    seen["joined, with a socket"] = free()
    import byre_node.kernels.window, byre_node.kernels.trees
    seen["machine code"] = free()
    lock = _thread.allocate_lock()
    lock.acquire()
    _thread.stack_size(60000)
    _thread.start_new_thread(lock.acquire, ())
    seen["thread"] = free()
    kept = grow()
    lock.release()
    seen["grown"], seen["second heap"] = free(), heap()
    uart = machine.UART(1, 9600, rx=4, tx=5, rxbuf=4096)
    seen["uart"] = free()
    secure = await connect(SECURE, TLS)
    seen["tls"] = free()
    await secure.wait_closed()
    seen["closed"] = free()
    print(json.dumps(seen))
asyncio.run(main())
"""


@pytest.fixture
def script():
    """Puts the prelude before a script, with the ports of two echo servers, one of them behind TLS."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("broker.test").configure_cert(context)

    def echo(listener, secure):
        with contextlib.suppress(OSError):
            plain = listener.accept()[0]
            with context.wrap_socket(plain, server_side=True) if secure else plain as connection:
                while data := connection.recv(100):
                    connection.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as plain, socket.create_server(("127.0.0.1", 0)) as secure:

        def complete(source):
            for listener in (plain, secure):
                threading.Thread(target=echo, args=(listener, listener is secure), daemon=True).start()
            names = {
                "PLAIN": plain.getsockname()[1],
                "SECURE": secure.getsockname()[1],
                "TLS": {"ca": authority.cert_pem.bytes().decode(), "name": "broker.test"},
                "NOW": (*time.gmtime()[:3], 0, 0, 0, 0, 0),
            }
            return "".join(f"{name} = {value!r}\n" for name, value in names.items()) + PRELUDE + source

        yield complete


def last_line(printed):
    """The board's own lines, about its heap, come before it."""
    return printed.splitlines()[-1]


def test_a_heap_that_doubles_starves_tls(make_qemu, script):
    source = """
import byre_node.kernels.window, byre_node.kernels.trees
board.wake_radio()
uart = machine.UART(1, 9600, rxbuf=8192)
first = heap()
kept = grow()
print(first, heap())
asyncio.run(connect(SECURE, TLS))
"""
    with pytest.raises(ScriptError, match=r"(?s)\n6[34]\d\d\d 12[78]\d\d\d\n.*ENOMEM"):
        run_on(make_qemu(growing_heap=True), script(source))


def test_an_empty_area_is_given_back(make_qemu, script):
    source = "before = free()\nlarge = [bytearray(70000)]\nduring = free()\nlarge.clear()\n"
    source += "for _ in range(3): gc.collect(); json.dumps([1] * 9)\nprint(before - during, before - free())"
    taken, kept = map(int, last_line(run_on(make_qemu(growing_heap=True), script(source))).split())
    assert taken > 70000
    assert kept == 0


def test_a_fixed_heap_has_no_system_ram_and_does_not_grow(make_qemu):
    with pytest.raises(ScriptError, match="ImportError"):
        run_on(make_qemu(), "import esp32")
    with pytest.raises(ScriptError, match="MemoryError"):
        run_on(make_qemu(heap_bytes=65536), "bytearray(70000)")


def test_each_step_costs_what_it_does_on_the_official_image(make_c3, make_qemu, script):
    real = json.loads(run_on(make_c3(idle_speed=5), script(STEPS)))
    modelled = json.loads(last_line(run_on(make_qemu(growing_heap=True), script(STEPS))))
    print(real, modelled)
    assert modelled == pytest.approx(real, abs=2560)  # a large block is rounded by up to 2,048
