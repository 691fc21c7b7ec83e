"""Fixtures for the tests of both MQTT clients: a node, and brokers that are real or scripted."""

import base64
import hashlib
import socket
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from byre.system.broker import LocalBroker
from byre_emulation.boards.unix import UnixBoard
from support import run_on, wait_until

PROGRAM = """
import asyncio, gc, os
from byre_node.net import mqtt
from byre_node.boards import {board} as board

inbox = []

async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)

def signal(name):
    open(name, "w").close()

async def signalled(name):
    await until(lambda: name in os.listdir("."))

def start(port, topics=("in",), on_message=None, tls=None, name="node", **options):
    handler = on_message or (lambda *message: inbox.append(message))
    connect = lambda: board.open_stream("127.0.0.1", port, tls)
    client = mqtt.Client(connect, name, topics, handler, **options)
    tasks.append(asyncio.create_task(client.run()))
    return client

async def online(*args, **options):
    client = start(*args, **options)
    await client.up.wait()
    return client

async def main():
{body}

tasks = []
asyncio.run(main())
"""


class Node:
    """Runs the body of an async function, which asserts for itself. Files carry signals both ways."""

    def __init__(self, folder, runtime, pool):
        self.board = UnixBoard(folder, heap_bytes=128 * 1024)
        self.runtime = runtime
        self._pool = pool

    def run(self, body, timeout_s=90):
        source = PROGRAM.format(board=self.runtime, body=textwrap.indent(textwrap.dedent(body), "    "))
        if self.runtime == "unix":
            return run_on(self.board, source, timeout_s=timeout_s)
        done = subprocess.run(
            [sys.executable, "-c", source], cwd=self.board.flash, capture_output=True, timeout=timeout_s
        )
        assert (done.returncode, done.stderr.decode()) == (0, "")
        return done.stdout.decode()

    def start(self, body):
        self._running = self._pool.submit(self.run, body)
        return self._running

    def signal(self, name):
        (self.board.flash / name).touch()

    def wait_for(self, name):
        wait_until(
            lambda: (self.board.flash / name).exists() or (self._running.done() and self._running.result())
        )


@pytest.fixture(params=["unix", "cpython"])
def node(request, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        yield Node(tmp_path / "node", request.param, pool)


class Peer:
    """The server's end of one connection, for a test to script."""

    def __init__(self, connection):
        connection.settimeout(60)
        self.send = connection.sendall
        self.close = lambda: connection.shutdown(socket.SHUT_RDWR)
        self._file = connection.makefile("rb")

    def read(self):
        """The next packet's first byte and body."""
        header = self._file.read(2)
        while len(header) > 1 and header[-1] > 127:
            header += self._file.read(1)
        if len(header) < 2:
            raise EOFError
        size = sum((byte & 127) << 7 * index for index, byte in enumerate(header[1:]))
        return header[0], self._file.read(size)

    def greet(self):
        """Accept the login, and one subscription."""
        self.read()
        self.send(b"\x20\x02\0\0")
        self.send(b"\x90\x03" + self.read()[1][:2] + b"\1")

    def serve(self):
        """Behave like a healthy broker."""
        self.greet()
        while True:
            kind, body = self.read()
            if kind == 0xC0:
                self.send(b"\xd0\0")
            elif kind == 0x32:
                self.send(b"\x40\x02" + body[2 + body[1] :][:2])


@pytest.fixture
def mock_broker():
    """`mock_broker(*scripts)` gives a port. Each script plays one connection, which is then left open.

    Later connections find a healthy broker.
    """
    sockets = []

    def play(script, connection):
        try:
            script(Peer(connection))
        except (OSError, EOFError):
            connection.close()

    def accept(listener, scripts):
        while True:
            try:
                sockets.append(connection := listener.accept()[0])
            except OSError:
                return
            threading.Thread(target=play, args=(next(scripts, Peer.serve), connection), daemon=True).start()

    def listen(*scripts):
        sockets.append(listener := socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=accept, args=(listener, iter(scripts)), daemon=True).start()
        return listener.getsockname()[1]

    yield listen
    for each in sockets:
        try:
            each.shutdown(socket.SHUT_RDWR)
        except OSError:
            continue
        finally:
            each.close()


@pytest.fixture
def tls_broker(tmp_path):
    """A broker whose certificate names broker.test and 127.0.0.1, and the PEM text of its authority."""
    authority = trustme.CA()
    certificate = authority.issue_cert("broker.test", "127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    settings = [f"certfile {tmp_path / 'cert.pem'}", f"keyfile {tmp_path / 'key.pem'}"]
    with LocalBroker(tmp_path / "tls", settings) as broker:
        yield broker, authority.cert_pem.bytes().decode()


@pytest.fixture
def locked_broker(tmp_path):
    """A broker that admits only the user `farm`, with the password `sécret`."""
    salt = b"twelve bytes"
    digest = hashlib.pbkdf2_hmac("sha512", "sécret".encode(), salt, 101)
    passwords = tmp_path / "passwords"
    passwords.write_bytes(b"farm:$7$101$%s$%s\n" % (base64.b64encode(salt), base64.b64encode(digest)))
    with LocalBroker(tmp_path / "locked", ["allow_anonymous false", f"password_file {passwords}"]) as broker:
        yield broker
