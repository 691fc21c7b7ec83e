"""A fed node reads far faster than a farm's, so it must keep pace with its link."""

import asyncio
from types import SimpleNamespace

from byre.windowed.readings import frame_readings
from byre_emulation.fleet.feed import Feed
from byre_node.windowed import feed
from support.rig import Farm, small_table, small_task


class Stream(SimpleNamespace):
    """The part of MicroPython's stream that the feed uses."""

    async def readinto(self, buffer):
        data = await self.reader.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    async def wait_closed(self):
        self.close()


async def open_stream(host, port):
    reader, writer = await asyncio.open_connection(host, port)
    return Stream(reader=reader, write=writer.write, drain=writer.drain, close=writer.close)


def scores_that_fit(folder, link_every_s):
    """For each score, whether there was room for it. The link takes the waiting ones this often."""
    compiled = small_task()
    node, fitted = Farm(compiled, folder).give_model().node, []
    node.board.open_stream, add = open_stream, node.scores.add
    node.scores.add = lambda *score: fitted.append(add(*score))

    async def link():
        while True:
            await asyncio.sleep(link_every_s)
            node.scores.batch = bytearray()

    async def run(server):
        source = server.open()
        server.push(source["feed"], frame_readings(compiled, small_table(1, 100), "test"), pause=True)
        async with asyncio.timeout(60), asyncio.TaskGroup() as group:
            jobs = group.create_task(feed.run(node, source)), group.create_task(link())
            while server.backlog():
                await asyncio.sleep(0.01)
            for job in jobs:
                job.cancel()

    with Feed(compiled) as server:
        asyncio.run(run(server))
    return fitted


def test_no_score_is_dropped_while_the_link_is_slow(tmp_path):
    fitted = scores_that_fit(tmp_path, 0.05)
    assert len(fitted) > 90 and all(fitted)


def test_it_reads_on_when_the_link_is_down(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "_LINK_WAITS", 3)
    fitted = scores_that_fit(tmp_path, 3600)
    assert len(fitted) > 90 and not fitted[-1]
