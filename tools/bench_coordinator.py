"""One coordinator, real Mosquitto, and many protocol-level clients.

    python tools/bench_coordinator.py --clients 5000 --json

The clients live in another process, each with its own connection, and answer at once with synthetic sums of
the farms20 task. `round_seconds` is the slowest gradient round plus all the time that the coordinator takes
to cluster the fleet and prepare it, which it does once in a campaign. `peak_mb` is the coordinator's alone.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import resource
import struct
import sys
import tempfile
import time
from array import array
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the `byre` command has it

import numpy as np

from byre.coordinator.service import Coordinator
from byre.store.store import Store
from byre.system import topics
from byre.system.broker import LocalBroker
from byre.task import compile_task, load_task
from byre_node import frames, sparse
from byre_node.frames import SCORE_FORMAT
from byre_node.windowed.training import releases

ROUNDS = 10
SCORES = 50_000
_GROUPS = np.array([[-20, 10, 0, 15], [0, -15, 20, 0], [20, 10, -15, -15]]).repeat(2, axis=1)  # in levels
_COUNTS = np.array([330, 170, 0])


def packed(sums: np.ndarray) -> bytes:
    shift = max(0, int(np.abs(sums).max()).bit_length() - 15)
    levels = array("H", ((sums.astype(int) >> shift) + 32768).tolist())
    return struct.pack(frames.REPLY_FORMAT, 0, shift) + sparse.compress(levels, len(levels), 198)


def answers(clients: int, parameters: int) -> Callable[[int, int], bytes]:
    """The body of a client's reply to each kind of release."""
    rng, unit = np.random.default_rng(0), releases.UNIT
    bound, presence = releases.summary_weights(8)
    bell = 50 * unit * np.exp(-(np.linspace(-3, 3, releases.BINS) ** 2))
    summaries = []
    for client in range(clients):
        means = _GROUPS[client % 3] + rng.normal(0, 2, 8) + np.array([[0], [15], [0]])
        rows = np.c_[np.full(3, bound), means] * _COUNTS[:, None]
        summaries.append(packed(unit * np.r_[np.full(8, 500 * presence), rows.ravel()]))
    pools = {
        releases.Census: [packed(unit * _COUNTS[:2])],
        releases.Histogram: [packed(np.tile(bell, 8))],
        releases.Summary: summaries,
        releases.Evaluation: [packed(np.r_[np.roll(bell, -4), np.roll(bell, 4) / 2])],
        releases.Gradient: [packed(rng.normal(0, 2000, parameters)) for _ in range(97)],
    }
    return lambda client, kind: (pool := pools[releases.RELEASES[kind]])[client % len(pool)]


def field(text: str) -> bytes:
    return struct.pack(">H", len(text)) + text.encode()


def packet(kind: int, body: bytes) -> bytes:
    size = len(body)
    return bytes([kind, size] if size < 128 else [kind, size & 127 | 128, size >> 7]) + body


class Client(asyncio.Protocol):
    """As little MQTT as will do, so that the clients leave the machine to what is measured."""

    def __init__(self, number: int, answer: Callable[[int, int], bytes]) -> None:
        self.number, self._answer, self._buffer = number, answer, b""
        self.subscribed = asyncio.Event()

    def connection_made(self, transport: Any) -> None:
        self._transport, name = transport, f"node-{self.number}"
        transport.write(packet(0x10, field("MQTT") + b"\4\2\0\0" + field(name)))
        transport.write(packet(0x82, b"\0\1" + field(topics.of_node(name, topics.DOWN)) + b"\0"))

    def publish(self, leaf: str, frame: bytearray) -> None:
        self._transport.write(packet(0x30, field(topics.of_node(f"node-{self.number}", leaf)) + frame))

    def data_received(self, data: bytes) -> None:
        data = self._buffer + data
        while len(data) > 2:
            start, size = (2, data[1]) if data[1] < 128 else (3, data[1] & 127 | data[2] << 7)
            if len(data) < start + size:
                break
            if data[0] == 0x90:
                self.subscribed.set()
            elif data[0] == 0x30:
                frame = frames.Frame(data[start + 2 + data[start + 1] : start + size])
                if frame.kind in (frames.ASK, frames.ADOPT):
                    body = self._answer(self.number, frame.body[0]) if frame.kind == frames.ASK else b""
                    self.publish("up", frames.encode(frames.REPLY, frame.task, body, frame.step, frame.model))
            data = data[start + size :]
        self._buffer = data


def run_clients(count: int, port: int, task_id: int, parameters: int, pipe: Connection) -> None:
    async def run() -> None:
        loop, answer = asyncio.get_running_loop(), answers(count, parameters)
        clients = [Client(number, answer) for number in range(count)]
        for client in clients:
            await loop.create_connection(lambda client=client: client, "127.0.0.1", port)  # type: ignore[misc]
            await client.subscribed.wait()
        pipe.send("connected")
        await loop.run_in_executor(None, pipe.recv)
        start_ms = int(time.time() * 1000) - 300_000 * (SCORES // count + 1)
        score = struct.pack(SCORE_FORMAT, 0, 0, 1000, 4) + b"herd" + bytes([0, 255, 130, 128, 128, 128])
        for i in range(SCORES):  # one to a message, which is the worst case
            body = struct.pack("<q", start_ms + i // count * 300_000) + score
            clients[i % count].publish("scores", frames.encode(frames.SCORES, task_id, body))
            await asyncio.sleep(0)
        await loop.run_in_executor(None, pipe.recv)

    asyncio.run(run())


def time_rounds(coordinator: Coordinator) -> dict[str, float]:
    """A round lasts from the start of the poll that opens it until that of the poll that closes it."""
    engine, seconds = coordinator.engine, defaultdict(list)
    coordinator.train(insist=True)
    began = time.perf_counter()
    while phase := engine.phase:
        before = time.perf_counter()
        coordinator.poll(0.002)
        if engine.phase is not phase:
            seconds[phase.label].append(before - began)
            began = before
    # The first gradient round opens with the clustering, and so is a round with clustering included.
    gradients = seconds["gradient"]
    return {"round_seconds": max(gradients), "plain_round_seconds": float(np.median(gradients[1:]))}


def time_scores(coordinator: Coordinator, pipe: Connection) -> dict[str, float]:
    taken, take = 0, coordinator.handlers["scores"]

    def count(node: str, payload: bytes) -> None:
        nonlocal taken
        take(node, payload)
        taken += 1

    coordinator.handlers["scores"] = count
    pipe.send("scores")
    began = heard = time.perf_counter()
    while taken < SCORES and time.perf_counter() - heard < 10:
        before = taken
        coordinator.poll()
        heard = time.perf_counter() if taken > before else heard
    return {"scores_per_second": taken / (heard - began), "scores_lost": SCORES - taken}


def bench(clients: int) -> dict[str, float]:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, max(1024, 2 * clients + 256)), hard))
    compiled = compile_task(load_task("farms20", [f"strategy.rounds={ROUNDS}"]))
    with tempfile.TemporaryDirectory() as scratch, LocalBroker(Path(scratch)) as broker:
        pipe, theirs = multiprocessing.Pipe()
        arguments = clients, broker.port, compiled.id, compiled.parameters, theirs
        others = multiprocessing.get_context("spawn").Process(target=run_clients, args=arguments, daemon=True)
        others.start()
        with closing(Store(Path(scratch, "site.db"))) as store:
            for number in range(clients):
                store.add_node(f"node-{number}", f"farm-{number}")
            with Coordinator(compiled, store, broker.host, broker.port, retry_s=120) as coordinator:
                pipe.recv()
                figures = time_rounds(coordinator) | time_scores(coordinator, pipe)
                standings = coordinator.engine.outcome.nodes.values() if coordinator.engine.outcome else ()
        pipe.send("done")
        others.join()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1 << 20 if sys.platform == "darwin" else 1 << 10
    )
    found = {
        "clusters": len({standing.cluster for standing in standings} - {None}),
        "set_aside": sum(standing.excluded is not None for standing in standings),
    }
    return {
        "clients": clients,
        **{key: round(value, 3) for key, value in figures.items()},
        "peak_mb": round(peak),
        **found,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clients", type=int, default=500)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    figures = bench(arguments.clients)
    print(
        json.dumps(figures)
        if arguments.json
        else "\n".join(f"{key}: {value}" for key, value in figures.items())
    )


if __name__ == "__main__":
    main()
