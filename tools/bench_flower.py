"""Flower's round with clients that do no work, to set beside bench_coordinator.py.

    pip install flwr  # best in an environment of its own; this file does not import Byre
    python tools/bench_flower.py --clients 500

FedAvg over gRPC on loopback, with a model of as many parameters as the farms20 task's. The clients live in
another process, each with its own connection, and return the parameters that they are given.
"""

import argparse
import json
import logging
import multiprocessing
import os
import socket
import statistics
import threading
import time
from typing import Any

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"

import flwr
import numpy as np

PARAMETERS = 512
ROUNDS = 6
logging.getLogger("flwr").setLevel(logging.ERROR)


class Idle(flwr.client.NumPyClient):  # type: ignore[misc]
    def fit(self, parameters: Any, config: Any) -> tuple[Any, int, dict[str, Any]]:
        return parameters, 500, {}


def run_clients(count: int, address: str) -> None:
    time.sleep(2)  # for the server
    for _ in range(count):
        options = {"server_address": address, "client": Idle().to_client(), "insecure": True}
        threading.Thread(target=flwr.client.start_client, kwargs=options).start()
        time.sleep(0.01)  # if hundreds connect at once, the run may never start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clients", type=int, default=500)
    clients = parser.parse_args().clients
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    multiprocessing.get_context("spawn").Process(
        target=run_clients, args=(clients, address), daemon=True
    ).start()
    ends: list[float] = []
    strategy = flwr.server.strategy.FedAvg(
        fraction_evaluate=0,
        min_fit_clients=clients,
        min_available_clients=clients,
        initial_parameters=flwr.common.ndarrays_to_parameters([np.zeros(PARAMETERS, np.float32)]),
        evaluate_fn=lambda *_: ends.append(time.perf_counter()),
    )
    flwr.server.start_server(
        server_address=address, config=flwr.server.ServerConfig(ROUNDS), strategy=strategy
    )
    seconds = statistics.median(np.diff(ends[1:]))  # the first round waits for the clients
    print(json.dumps({"flower": flwr.__version__, "clients": clients, "round_seconds": round(seconds, 3)}))


if __name__ == "__main__":
    main()
