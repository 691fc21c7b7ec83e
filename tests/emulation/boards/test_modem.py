"""The board's network, against servers of the test's own."""

import contextlib
import hashlib
import random
import socket
import ssl
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from support import run_on, wait_until

pytestmark = pytest.mark.board

PRELUDE = """
import asyncio, errno, gc, hashlib, machine
from byre_node.boards.emulated import open_stream
def connect(port, tls=None):
    return open_stream("127.0.0.1", port, tls)
async def read(stream):
    buffer = bytearray(64)
    return bytes(buffer[: await stream.readinto(memoryview(buffer))])
async def ask(stream, data):
    stream.write(data)
    await stream.drain()
    return await read(stream)
async def outcome(action):
    try:
        return await action
    except OSError as error:
        return errno.errorcode.get(error.errno, error.errno)
    except asyncio.TimeoutError:
        return "timeout"
"""


def run(board, script, files=None):
    return run_on(board, f"{PRELUDE}{script}\nasyncio.run(main())", files).splitlines()


@pytest.fixture
def serve():
    """`serve(handler)` gives a port, and calls the handler in a thread with each connection to it."""
    servers = []

    def handle(handler, connection):
        with contextlib.suppress(OSError), connection:
            handler(connection)

    def accept(server, handler):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=handle, args=(handler, server.accept()[0]), daemon=True).start()

    def start(handler):
        servers.append(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=accept, args=(servers[-1], handler), daemon=True).start()
        return servers[-1].getsockname()[1]

    yield start
    for server in servers:
        with contextlib.suppress(OSError), server:
            server.shutdown(socket.SHUT_RDWR)


def echo(connection):
    while data := connection.recv(65536):
        connection.sendall(data)


def test_a_download_larger_than_the_heap_shares_the_link(make_board, serve, broker):
    content = random.Random(0).randbytes(60_000)
    source = serve(lambda connection: connection.sendall(content))
    script = f"""
async def download(stream):
    digest, buffer = hashlib.sha256(), memoryview(bytearray(1001))
    while count := await stream.readinto(buffer):
        digest.update(buffer[:count])
    return digest.digest().hex()
async def main():
    unread = await connect({source})
    task = asyncio.create_task(download(await connect({source})))
    mqtt = await connect({broker.port})
    print((await ask(mqtt, b"\\x10\\x0d\\0\\x04MQTT\\x04\\x02\\0\\x3c\\0\\x01a")).hex())
    print((await ask(mqtt, b"\\xc0\\0")).hex())
    print(await task, await download(unread))
"""
    digest = hashlib.sha256(content).hexdigest()
    assert run(make_board(heap_bytes=32768), script) == ["20020000", "d000", f"{digest} {digest}"]


def test_an_upload_arrives_whole_though_the_board_closes_at_once(make_board, serve):
    received = []
    sink = serve(lambda connection: received.append(connection.makefile("rb").read()))
    told = serve(lambda connection: wait_until(lambda: received))
    script = f"""
async def main():
    stream = await connect({sink})
    for size in [1] * 1000 + [9000, 0, 3, 20000]:
        stream.write(bytes([size & 255]) * size)
        await stream.drain()
    await stream.wait_closed()
    await read(await connect({told}))
"""
    run(make_board(), script)
    assert received == [b"".join(bytes([size & 255]) * size for size in [1] * 1000 + [9000, 3, 20000])]


def test_failures_have_their_errors(make_qemu, serve):
    def reset(connection):
        connection.recv(1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        script = f"""
async def main():
    print(await outcome(connect({deaf.getsockname()[1]})))
    stream = await connect({serve(reset)})
    print(await outcome(ask(stream, b"x")), await outcome(ask(stream, b"x")))
    await stream.wait_closed()
    print(await outcome(read(stream)))
    port = {serve(echo)}
    streams = await asyncio.gather(*[connect(port) for _ in range(6)])
    print(await outcome(connect(port)))
    print(await asyncio.gather(*[ask(stream, bytes([65 + i])) for i, stream in enumerate(streams)]))
"""
        assert run(make_qemu(), script) == [
            "ECONNREFUSED",
            "ECONNRESET ECONNRESET",
            "EBADF",
            "23",  # ENFILE, which MicroPython has no name for
            str([b"A", b"B", b"C", b"D", b"E", b"F"]),
        ]


def test_cancellation_loses_no_data_and_leaks_nothing(make_qemu, serve):
    silent = serve(lambda connection: connection.makefile("rb").read())
    script = f"""
async def main():
    stream = await connect({serve(echo)})
    tls = {{"ca": open("ca.pem").read(), "name": "barn.test"}}
    async def stall():
        assert await outcome(asyncio.wait_for_ms(connect({silent}, tls), 10)) == "timeout"
        assert await outcome(asyncio.wait_for_ms(read(stream), 1)) == "timeout"
        assert await ask(stream, b"moo") == b"moo"
    used = []
    for _ in range(2):
        for _ in range(15):
            await stall()
        gc.collect()
        used.append(gc.mem_alloc())
    print(used[1] - used[0])
"""
    (growth,) = run(make_qemu(), script, {"ca.pem": trustme.CA().cert_pem.bytes()})
    assert int(growth) < 15 * 16  # less than a block for each round


def test_tls_checks_the_authority_and_the_name(make_qemu, serve):
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("barn.test").configure_cert(context)

    def secure_echo(connection):
        with context.wrap_socket(connection, server_side=True) as secure:
            echo(secure)

    script = f"""
async def attempt(ca, name):
    return await ask(await connect({serve(secure_echo)}, {{"ca": ca, "name": name}}), b"moo")
async def main():
    ours, theirs = open("ours").read(), open("theirs").read()
    barn = "barn.test"
    for ca, name in (ours, barn), (theirs, barn), (ours, "shed.test"), (ours, ""), ("", barn), ("ö", barn):
        print(await outcome(attempt(ca, name)))
"""
    files = {"ours": authority.cert_pem.bytes(), "theirs": trustme.CA().cert_pem.bytes()}
    assert run(make_qemu(), script, files) == ["b'moo'"] + ["EACCES"] * 5


def test_the_host_can_cut_the_link_and_drop_connections(make_qemu, serve):
    board = make_qemu()

    def obey(connection):
        connection.recv(1)
        board.set_link(False)
        connection.sendall(b"held")
        echo(connection)

    script = f"""
async def main():
    port = {serve(echo)}
    stream = await connect({serve(obey)})
    print(await outcome(asyncio.wait_for_ms(ask(stream, b"x"), 300)))
    while not isinstance(result := await outcome(connect(port)), str):
        await result.wait_closed()
    print(result)
    print(await read(stream))
    print(await outcome(read(stream)))
    print(await ask(await connect(port), b"moo"))
"""
    board.console_log.touch()
    with ThreadPoolExecutor() as pool:
        printed = pool.submit(run, board, script)
        wait_until(lambda: "EHOSTUNREACH" in board.console_log.read_text())
        board.set_link(True)
        wait_until(lambda: "held" in board.console_log.read_text())
        board.drop_connections()
        assert printed.result() == ["timeout", "EHOSTUNREACH", "b'held'", "ECONNRESET", "b'moo'"]


def test_a_reboot_in_mid_download_frees_every_connection(make_board, serve):
    ended = []

    def flood(connection):
        try:
            while True:
                connection.sendall(bytes(4096))
        finally:
            ended.append(connection)

    told = serve(lambda connection: wait_until(lambda: len(ended) == 2))
    script = f"""
async def main():
    if machine.reset_cause() == machine.PWRON_RESET:
        streams = await asyncio.gather(*map(connect, [{serve(echo)}] * 4 + [{serve(flood)}] * 2))
        await read(streams[-1])
        machine.reset()
    print(await ask(await connect({serve(echo)}), b"moo"), await read(await connect({told})))
"""
    assert run(make_board(), script)[-1] == "b'moo' b''"
    assert len(ended) == 2
