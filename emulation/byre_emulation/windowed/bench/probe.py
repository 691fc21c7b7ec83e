"""Runs on the emulated board, and prints what the node's work costs there."""

import asyncio
import json
import struct
import time

import _board

from byre_node import frames, start
from byre_node.compat import lock_heap, unlock_heap, zeros
from byre_node.windowed import model
from byre_node.windowed.node import Node

ticks, elapsed = time.ticks_cpu, time.ticks_diff  # type: ignore[attr-defined]


def count_ticks(node: Node, warm_up: int) -> list[int]:
    """Each reading after the warm-up: to limits, features, score and causes, with any writes to flash."""
    task, head = node.task, bytearray(26)
    # As a driver's are, the buffers are used again, so all the garbage collected is the node's own.
    values, burst = zeros("H", task.animal_channels + task.barn_channels), zeros("H", 3 * task.burst_samples)
    total = worst = count = 0
    with open("readings", "rb") as readings:
        while readings.readinto(head) and readings.readinto(values) + readings.readinto(burst):
            time_ms, subject = struct.unpack_from("<q16s", head)
            began = ticks()
            scored = node.pipeline.take(subject, time_ms, values, burst)
            took = elapsed(ticks(), began)
            node.scorer.batch = bytearray()  # as the link would
            warm_up -= 1
            if warm_up < 0:
                assert scored
                total, worst, count = total + took, max(worst, took), count + 1
    return [total // count, worst]


def count_trees(node: Node) -> int:
    node.model.use(model.LIVE)
    node.learner.look(node.pipeline.window, 0)
    walk = node.learner.walk  # type: ignore[attr-defined]
    for _ in range(2):  # the first fills the interpreter's caches
        began = ticks()
        idle = elapsed(ticks(), began)
        lock_heap()  # as the node does
        began = ticks()
        walk(255)
        took: int = elapsed(ticks(), began) - idle
        unlock_heap()
    return took


async def count_round(node: Node) -> int:
    """The counter wraps within a long round, so it is read whenever the round gives way."""
    with open("request", "rb") as file:
        request = frames.Frame(file.read())
    total, last = 0, ticks()
    answer = asyncio.create_task(node.trainer.answer(request))
    while not answer.done():
        await asyncio.sleep(0)
        now = ticks()
        total, last = total + elapsed(now, last), now
    assert frames.Frame(await answer).kind == frames.REPLY
    return total


def main(warm_up: int) -> None:
    node = start.load(".")[0]
    mean, worst = count_ticks(node, warm_up)
    counts = {"tick_instructions": mean, "worst_tick_instructions": worst}
    counts["trees_instructions"] = count_trees(node)
    counts["round_instructions"] = asyncio.run(count_round(node))
    counts["native_code_bytes"] = _board.native_code_bytes()
    print(json.dumps(counts))
