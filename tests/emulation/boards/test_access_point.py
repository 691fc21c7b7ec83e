"""The emulated ESP32-C3's network, through Espressif's own Wi-Fi driver and lwIP."""

import hashlib
import random
import socketserver
import threading
import time

import pytest

from byre.system.processes import free_port
from support import wait_until
from support.c3 import result_of

pytestmark = pytest.mark.board

WIFI = ("The barn, é", "a long password")
JOIN = """
import hashlib, network, socket, time
radio = network.WLAN(network.STA_IF)
radio.active(True)
radio.config(pm=radio.PM_NONE)
def join(name, password):
    radio.disconnect()
    radio.connect(name, password)
    for _ in range(5):
        time.sleep(1)
        if radio.isconnected():
            break
    return radio.isconnected()
def connect(port, host="broker.example"):
    connection = socket.socket()
    connection.connect(socket.getaddrinfo(host, port)[0][-1])
    return connection
"""
DOWNLOAD = random.Random(0).randbytes(300_000)


@pytest.fixture
def server():
    """On "echo" it echoes; on "send" it sends DOWNLOAD, and closes. `ended` counts closed connections."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            if self.rfile.read(4) == b"send":
                self.wfile.write(DOWNLOAD)
                return
            while data := self.rfile.read1(4096):
                self.wfile.write(data)
            server.ended += 1

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.port, server.ended = True, server.server_address[1], 0
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_only_the_right_name_and_password_join(make_c3):
    tries = [(WIFI[0], "the wrong password"), (WIFI[0], ""), ("elsewhere", WIFI[1]), WIFI]
    source = f"result = [join(*each) for each in {tries}], radio.scan()[0][4] == radio.SEC_WPA2"
    assert result_of(make_c3(wifi=WIFI, idle_speed=50), JOIN + source) == ([False, False, False, True], True)


@pytest.mark.parametrize("wifi", [WIFI, ("open", "")], ids=["wpa2", "open"])
def test_streams_arrive_whole_and_end_properly(make_c3, server, wifi):
    source = f"""
import ntptime
join(*{wifi})
connection, digest = connect({server.port}), hashlib.sha256()
connection.write("send")
time.sleep(1)  # so that its window closes
while data := connection.read(1000):
    digest.update(data)
connection = connect({server.port})
connection.write("echo")
echoed = 0
for count in range(40):
    data = bytes([count]) * (count * 100 + 1)
    connection.write(data)
    echoed += connection.read(len(data)) == data
connection.close()
try:
    connect({free_port()})
except OSError as error:
    result = digest.digest(), echoed, error.errno, ntptime.time()
"""
    digest, echoed, errno, now_s = result_of(make_c3(wifi=wifi, idle_speed=5), JOIN + source)
    assert (digest, echoed, errno) == (hashlib.sha256(DOWNLOAD).digest(), 40, 104)
    assert now_s + 946_684_800 == pytest.approx(time.time(), abs=120)
    wait_until(lambda: server.ended == 1)


def test_one_board_loses_its_link_and_gets_it_back_while_another_keeps_its_own(make_c3, server):
    main = f"""
join("barn", "")
while True:
    connection = connect({server.port})
    connection.write("echo")
    print("<connected>")
    connection.settimeout(0.5)
    while radio.isconnected():
        try:
            connection.recv(1)
        except OSError as error:
            if error.errno == 104:
                print("<reset>")
                break
    if not radio.isconnected():
        print("<lost>")
    connection.close()
    while not radio.isconnected():
        time.sleep(0.2)
"""
    boards = one, other = make_c3(idle_speed=10), make_c3()

    def said(board):
        return [line for line in board.console_log.read_text().splitlines() if line.startswith("<")]

    for board in boards:
        board.write_files({"main.py": (JOIN + main).encode()})
        board.start()
    wait_until(lambda: said(one) and said(other))
    one.drop_connections()
    wait_until(lambda: len(said(one)) == 3)
    one.set_link(False)
    wait_until(lambda: len(said(one)) == 4)
    one.set_link(True)
    wait_until(lambda: len(said(one)) == 5)
    assert said(one) == ["<connected>", "<reset>", "<connected>", "<lost>", "<connected>"]
    assert said(other) == ["<connected>"]
