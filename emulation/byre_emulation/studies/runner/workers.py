"""Runs jobs on this machine's cores or on a Dask cluster, and yields each result as it comes."""

import logging
from collections.abc import Generator
from typing import Any

import joblib

from byre.errors import ByreError
from byre_emulation.studies.runner.spec import Job

Results = Generator[tuple[str, Any], None, None]
_CONNECT_S = 10
_FIRST_WORKER_S = 60


def _named(name: str, job: Job) -> tuple[str, Any]:
    return name, job()


def on_cores(jobs: dict[str, Job], workers: int | None) -> Results:
    count = min(workers or joblib.cpu_count(), len(jobs))
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        pool = joblib.Parallel(count, return_as="generator_unordered", batch_size=1)
        yield from pool(joblib.delayed(_named)(name, job) for name, job in jobs.items())


def on_cluster(jobs: dict[str, Job], address: str) -> Results:
    try:
        import distributed
    except ImportError:
        raise ByreError("--cluster needs Dask; install it with `pip install 'byre[cluster]'`.") from None
    dask: Any = distributed
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client = dask.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ByreError(f"no Dask scheduler answers at {address}; give --cluster tcp://HOST:PORT.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
        except TimeoutError:
            raise ByreError(f"{address} has no worker; start one with `dask worker {address}`.") from None
        futures = [client.submit(_named, name, job, pure=False) for name, job in jobs.items()]
        for future in dask.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except (dask.KilledWorker, dask.client.FutureCancelledError) as error:
                raise ByreError(f"{address} lost a job ({error}); run the study again to resume.") from error
