"""The emulated ESP32-C3's hardware, as the official MicroPython sees it."""

import hashlib
import random

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from byre.build.compile import compile_app
from byre.build.image import app_files
from byre.errors import ByreError
from byre.task import compile_task, load_task
from byre_emulation.boards.esp32c3 import Esp32c3Board
from support import wait_until
from support.c3 import result_of

pytestmark = pytest.mark.board


def console(board):
    return board.console_log.read_text(errors="replace")


@pytest.mark.parametrize("megabytes", [4, 8, 16])
def test_files_reach_the_board_and_come_back_on_each_size_of_flash(make_c3, megabytes):
    board = make_c3(flash_bytes=megabytes << 20)
    board.write_files({"deep/in": b"moo"})
    source = """
import os
with open("out", "wb") as file:
    file.write(open("deep/in", "rb").read() * 4000)
result = os.statvfs("/")[2]
"""
    assert result_of(board, source) * 4096 == (megabytes - 2) << 20
    assert board.read_files()["out"] == b"moo" * 4000
    stats = board.stats()
    assert stats.erases == 3  # the sectors that 12,000 bytes need
    assert min(stats.sector_erases) >= 512
    assert stats.programmed_bytes > 12000


def test_arithmetic_and_the_crypto_units_agree_with_the_host(make_c3):
    generator = random.Random(0)
    data, key = generator.randbytes(4096), generator.randbytes(32)
    numbers = [generator.getrandbits(bits) - 2 ** (bits - 1) for bits in (8, 29, 31, 32, 33, 64, 200)]
    sums = f"[(a * b, a // b, a % b, a ^ b, a >> 7, a < b) for a in {numbers} for b in {numbers}]"
    source = f"""
import cryptolib, hashlib
data, key = {data!r}, {key!r}
result = {sums}, hashlib.sha256(data).digest(), hashlib.sha1(data).digest()
result += (cryptolib.aes(key, 2, key[:16]).encrypt(data[:64]),)
"""
    encrypted = Cipher(algorithms.AES(key), modes.CBC(key[:16])).encryptor().update(data[:64])
    expected = eval(sums), hashlib.sha256(data).digest(), hashlib.sha1(data).digest(), encrypted
    assert result_of(make_c3(), source) == expected


def test_only_the_fleets_board_layer_takes_the_seed(make_c3):

    source = """
import os
from byre_node.boards import emulated_c3, esp32
result = emulated_c3.entropy(), esp32.entropy(), os.urandom(32)
"""
    seed, app = bytes(range(224, 256)), compile_app("rv32imc", linked=False)
    results = []
    for board in (make_c3(seed=seed), make_c3(seed=seed), make_c3()):
        board.write_files(app)
        results += result_of(board, source)
    assert results[0] == results[3] == seed
    assert len(set(results)) == len(results) - 1
    assert not [
        name
        for name in app_files(compile_task(load_task("dairy-risk")), "rv32imc", {})
        if "emulated_c3" in name
    ]


def test_each_kind_of_reset_is_told_apart(make_c3):
    board = make_c3(idle_speed=100)
    main = """
import machine, time
cause = machine.reset_cause()
print("cause", cause)
if cause == machine.PWRON_RESET:
    machine.reset()
elif cause == machine.HARD_RESET:
    dog = machine.WDT(timeout=5000)
    for _ in range(20):
        time.sleep(1)
        dog.feed()
    print("fed")
    time.sleep(60)
print("end")
"""
    board.write_files({"main.py": main.encode()})
    board.start()
    wait_until(lambda: "\nend" in console(board))
    said = [line for line in console(board).splitlines() if line.startswith(("cause", "fed"))]
    assert said == ["cause 1", "cause 2", "fed", "cause 3"]
    assert board.stats().resets == 2
    assert board.stats().seconds > 25


@pytest.mark.parametrize("baud", [9600, 115200])
def test_the_uart_carries_bytes_at_its_baud_rate(make_c3, baud):
    board, data = make_c3(idle_speed=50), random.Random(baud).randbytes(12000)
    main = f"""
import machine, time
uart = machine.UART(1, {baud}, rx=4, tx=5, rxbuf=16384)
uart.write("ready")
while not uart.any():
    time.sleep_ms(20)
start = time.ticks_ms()
while uart.any() < {len(data)}:
    time.sleep_ms(20)
print("took", time.ticks_ms() - start, "ms")
uart.write(uart.read())
"""
    board.write_files({"main.py": main.encode()})
    board.start()
    wait_until(lambda: board.uart_output == b"ready")
    board.send_uart(data)
    wait_until(lambda: board.uart_output == b"ready" + data)
    took_ms = int(console(board).split("took ")[1].split()[0])
    assert took_ms == pytest.approx(len(data) * 10_000 / baud, abs=200)
    assert (board.stats().uart_bytes, board.stats().uart_lost_bytes) == (len(data), 0)


def test_the_console_takes_keys_and_idle_time_can_be_hurried(make_c3):
    board = make_c3(idle_speed=1000)
    board.start()
    wait_until(lambda: ">>>" in console(board))
    board.type(b"import time; time.sleep(600); print(6 * 7, 'moos')\r")
    wait_until(lambda: "42 moos" in console(board))
    assert board.stats().seconds > 600


def test_nothing_answers_on_the_i2c_bus(make_c3):
    source = "import machine\nresult = machine.I2C(0, sda=6, scl=7).scan(), machine.ADC(2).read()"
    assert result_of(make_c3(idle_speed=20), source) == ([], 0)


@pytest.mark.parametrize("image", [b"", b"moo" * 100_000, b"\xe9" + bytes(17 << 20)], ids=len)
def test_what_is_no_image_is_refused_and_the_flash_is_kept(tmp_path, image):
    board = Esp32c3Board(tmp_path)
    board.flash.write_bytes(b"as it was")
    with pytest.raises(ByreError, match="byre flash --chip esp32c3"):
        board.write_image(image)
    assert board.flash.read_bytes() == b"as it was"
