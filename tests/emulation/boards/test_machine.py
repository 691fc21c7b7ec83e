"""The board's CPU, clock, entropy and console."""

import hashlib
import subprocess
import sys
import time
import zlib

import psutil
import pytest

from byre.errors import ByreError
from support import run_on, wait_until

pytestmark = pytest.mark.board


def test_it_is_like_an_esp32(make_board):
    board = make_board(seed=bytes(range(32)), heap_bytes=64 * 1024, ticks_start_ms=-2000)
    script = """
import array, asyncio, binascii, errno, gc, hashlib, json, os, random, select, struct, sys, time
from byre_node.boards import emulated
start = time.ticks_ms()
print(os.getcwd(), sys.maxsize, 16777217.0 == 16777216.0, errno.ETIMEDOUT)
print(time.gmtime(0)[:3], time.gmtime()[0], time.time() < 100, time.time_ns() > 0)
print(emulated.entropy().hex())
print(hashlib.sha256(b"cow").digest().hex(), binascii.crc32(b"cow"), binascii.b2a_base64(b"cow"))
print(62000 < gc.mem_free() + gc.mem_alloc() <= 65536)
async def nap():
    await asyncio.sleep_ms(2000)
asyncio.run(nap())
print(time.ticks_ms() < start, time.ticks_diff(time.ticks_ms(), start) >= 2000)
"""
    assert run_on(board, script).splitlines() == [
        "/ 2147483647 True 116",
        "(2000, 1, 1) 2000 True True",
        bytes(range(32)).hex(),
        f"{hashlib.sha256(b'cow').hexdigest()} {zlib.crc32(b'cow')} b'Y293\\n'",
        "True",
        "True True",
    ]


def test_the_heap_is_chosen_at_each_boot(make_qemu):
    board = make_qemu()
    script = "print(len(bytearray(1000000)))"
    with pytest.raises(ByreError, match="MemoryError"):
        run_on(board, script)
    board.heap_bytes = 1 << 20
    assert run_on(board, script) == "1000000\n"
    board.heap_bytes += 1
    with pytest.raises(ByreError, match="no heap of 1048577 bytes"):
        board.start()


def test_machine_code_is_kept_outside_the_heap(make_qemu):
    script = """
import _board, gc
source = "@micropython.viper\\ndef f(x: int) -> int:\\n" + "    x = x * 3 + 1\\n" * 100 + "    return x"
gc.collect()
before = gc.mem_alloc()
exec(source)
gc.collect()
print(f(-1), gc.mem_alloc() - before < 800 < _board.native_code_bytes())
"""
    value = -1
    for _ in range(100):
        value = (value * 3 + 1 + 2**31) % 2**32 - 2**31
    assert run_on(make_qemu(), script) == f"{value} True\n"


def test_both_emulators_count_the_same_instructions(make_qemu, make_renode):
    script = """
import machine, time
machine.WDT(timeout=60000)
@micropython.viper
def spin(n: int):
    while n:
        n -= 1
def count(n):
    start = time.ticks_cpu()
    spin(n)
    return time.ticks_diff(time.ticks_cpu(), start)
count(0)
print(count(1000000), count(2000000), count(3000000))
start = time.ticks_cpu()
time.sleep_ms(200)
print(time.ticks_diff(time.ticks_cpu(), start) < 20000)
"""
    printed = run_on(make_qemu(count_instructions=True), script)
    one, two, three, sleep_is_free = printed.split()
    assert int(three) - int(two) == int(two) - int(one) >= 2_000_000
    assert sleep_is_free == "True"
    assert run_on(make_qemu(count_instructions=True), script) == printed
    assert run_on(make_renode(), script) == printed


def test_every_kind_of_reset_reboots_with_fresh_entropy(make_board):
    script = """
import machine, os, random
from byre_node.boards import emulated
cause = machine.reset_cause()
with open("boots", "a") as file:
    print(cause, os.urandom(40).hex(), emulated.entropy().hex(), random.getrandbits(30), file=file)
boots = len(open("boots").readlines())
if boots == 1:
    machine.reset()
if boots == 2:
    machine.WDT(timeout=50)
    while True:
        pass
"""
    board = make_board()
    run_on(board, script)
    run_on(board, script)
    causes, *randoms = zip(*map(bytes.split, board.read_files()["boots"].splitlines()), strict=True)
    assert causes == (b"1", b"2", b"3", b"1")
    assert [len(set(column)) for column in randoms] == [4, 4, 4]


def test_a_wild_pointer_resets_the_board(make_qemu):
    script = """
import machine
if machine.reset_cause() == machine.PWRON_RESET:
    machine.mem32[0x90000000] = 1
"""
    assert "address 90000000" in run_on(make_qemu(), script)


def test_mpremote_interrupts_a_busy_board(make_board, tmp_path):
    board = make_board()
    board.write_files({"main.py": b"print('busy')\nwhile True:\n    pass\n"})
    board.start()
    wait_until(lambda: "busy" in board.console_log.read_text())
    content = bytes(range(256)) * 4
    (tmp_path / "gift").write_bytes(content)
    command = ["connect", board.console_url(), "cp", "gift", ":gift", "+", "eval", "6 * 7"]
    done = subprocess.run(
        [sys.executable, "-m", "mpremote", *command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stdout.split()[-1:] == ["42"], done.stdout + done.stderr
    board.stop()
    assert not board.running
    assert b"KeyboardInterrupt" in board.console_log.read_bytes()
    assert board.read_files()["gift"] == content


def test_a_waiting_board_sleeps_and_keeps_the_hosts_time(make_qemu, broker):
    main = f"""
import asyncio, time, _modem
async def main():
    stream = await _modem.open_stream("127.0.0.1", {broker.port}, None, None)
    asyncio.create_task(stream.readinto(bytearray(1)))
    print("waiting")
    await asyncio.sleep(1.5)
    print("woke")
asyncio.run(main())
"""
    board = make_qemu()
    board.write_files({"main.py": main.encode()})
    began = time.monotonic()
    board.start()
    wait_until(lambda: "waiting" in board.console_log.read_text())
    (qemu,) = (child for child in psutil.Process().children() if child.name().startswith("qemu"))
    before = sum(qemu.cpu_times()[:2])
    wait_until(lambda: "woke" in board.console_log.read_text())
    assert time.monotonic() - began >= 1.5
    assert sum(qemu.cpu_times()[:2]) - before < 0.15


def test_the_uart_carries_more_than_the_modems_window(make_qemu):
    board, data = make_qemu(), bytes(range(256)) * 150
    main = f"""
import binascii, machine
uart, count, checksum = machine.UART(1, 9600, rx=4, tx=5, rxbuf=1024), 0, 0
while count < {len(data)}:
    if uart.any():
        piece = uart.read(uart.any())
        count, checksum = count + len(piece), binascii.crc32(piece, checksum)
print("checksum", checksum, uart.read(1))
"""
    board.write_files({"main.py": main.encode()})
    board.start()
    board.send_uart(data)
    wait_until(lambda: ">>>" in board.console_log.read_text())
    assert f"checksum {zlib.crc32(data)} None" in board.console_log.read_text()
