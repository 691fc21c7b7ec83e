"""Runs on the emulated board, and prints what the node's work costs there."""

import asyncio
import json
import struct
import time

import _board

from byre_node import frames, start
from byre_node.compat import lock_heap, tidy, unlock_heap, zeros
from byre_node.net.link import Link
from byre_node.windowed import model
from byre_node.windowed.node import Node

_SAVE_MS = 600000  # as `start` saves
ticks, elapsed = time.ticks_cpu, time.ticks_diff  # type: ignore[attr-defined]


def count_ticks(node: Node, warm_up: int, passes: int) -> dict[str, int]:
    """Each reading of those passes over the herd: to limits, features, score and causes, with its flash."""
    task, head = node.task, bytearray(26)
    # As a driver's are, the buffers are used again, so all the garbage collected is the node's own.
    values, burst = zeros("H", task.animal_channels + task.barn_channels), zeros("H", 3 * task.burst_samples)
    total = worst = 0
    erases = []
    with open("readings", "rb") as readings:
        for turn in range(warm_up + passes + 1):
            erases.append(_board.erases())
            for _ in range(task.max_subjects):
                assert readings.readinto(head) and readings.readinto(values) + readings.readinto(burst)
                time_ms, subject = struct.unpack_from("<q16s", head)
                began = ticks()
                node.pipeline.take(subject, time_ms, values, burst)
                took = elapsed(ticks(), began)
                node.scores.batch = bytearray()  # as the link would
                if warm_up <= turn < warm_up + passes:
                    total, worst = total + took, max(worst, took)
            if time_ms % _SAVE_MS < task.period_ms:
                node.save()
    assert node.scorer.probability
    return {
        "tick_instructions": total // (passes * task.max_subjects),
        "worst_tick_instructions": worst,
        "erases": erases[-1] - erases[warm_up],
        "last_erases": _board.erases() - erases[-1],
    }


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


def main(warm_up: int, passes: int) -> None:
    """The link stays down, so summaries of scores go to flash too."""
    node, settings = start.load(".")
    tidy(True)
    station = start.program_for(settings).station(node, Link(node.board, settings), settings)
    start.come_to_rest(node)
    counts = count_ticks(station.node, warm_up, passes)
    counts["trees_instructions"] = count_trees(node)
    counts["round_instructions"] = asyncio.run(count_round(node))
    counts["native_code_bytes"] = _board.native_code_bytes()
    print(json.dumps(counts))
