"""What the unix port hides: a 32-bit heap, and ticks that wrap."""

import pytest

from byre_emulation.boards.qemu import QemuBoard
from support import require, run_on

SCRIPT = """
import asyncio, gc, time
import byre_node.compat
from byre_node.boards import emulated

def used():
    gc.collect()
    return gc.mem_alloc()

async def main():
    stream = await emulated.open_stream("127.0.0.1", {port})
    async def connect():
        return stream
    asyncio.Event  # loads on first use, and is not the client's cost
    before = used()
    from byre_node.net.mqtt import Client
    client = Client(connect, "node", ["in"], max, keepalive_s=4)
    asyncio.create_task(client.run())
    await client.up.wait()
    print(used() - before)
    assert time.ticks_ms() > 1 << 29
    while not 2500 < time.ticks_ms() < 1 << 29:
        assert await client.publish("in", b"x", 1)
        await asyncio.sleep(0.1)
    assert client.sessions == 1 and client.error is None

asyncio.run(main())
"""


@pytest.mark.board
def test_the_client_is_small_and_lives_through_a_ticks_wrap(tmp_path, broker):
    require(QemuBoard.missing_tools())
    board = QemuBoard(tmp_path / "board", ticks_start_ms=-5000)
    assert int(run_on(board, SCRIPT.format(port=broker.port))) < 7 * 1024
