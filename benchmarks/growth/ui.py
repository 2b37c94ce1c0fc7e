"""A run launched as the Dagster UI launches it."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dagster import DagsterRunStatus
from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

from benchmarks import WORK
from benchmarks.contestants import PRODUCT
from benchmarks.dataset import Dataset
from benchmarks.growth.study import Finding, Study, case, ratio
from benchmarks.process import GRAPH_ETL, Failure, environment
from benchmarks.race import start_empty


@contextmanager
def _dev(model: Path, env: Mapping[str, str]) -> Iterator[DagsterGraphQLClient]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [GRAPH_ETL, "dev", model, "--port", str(port)]
    with (
        (WORK / "dev.log").open("w") as log,
        subprocess.Popen(command, env=environment(env), stdout=log, stderr=log, start_new_session=True) as dev,
    ):
        try:
            yield _client(port, dev)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(dev.pid, signal.SIGINT)


def _client(port: int, dev: subprocess.Popen[bytes]) -> DagsterGraphQLClient:
    """Wait until the UI lists the job, which is when a user could launch it."""
    client = DagsterGraphQLClient("127.0.0.1", port)
    deadline = time.monotonic() + 120
    while dev.poll() is None and time.monotonic() < deadline:
        with suppress(DagsterGraphQLClientError):
            if client._get_repo_locations_and_names_with_pipeline("load"):
                return client
        time.sleep(0.5)
    raise Failure(f"the UI did not start; see {WORK / 'dev.log'}")


@case(1_000_000)
def ui(study: Study, dataset: Dataset) -> Iterator[Finding]:
    """From the launch until the UI shows success, against the command."""
    command = study.timing("first", dataset).seconds
    start_empty(study.arena, PRODUCT, dataset)
    # A new home has the instance's settings as this version writes them.
    with (
        TemporaryDirectory(dir=WORK) as home,
        _dev(dataset.model, study.arena.environment(dataset) | {"GRAPH_ETL_HOME": home}) as client,
    ):
        started = time.perf_counter()
        run = client.submit_job_execution("load")
        while (status := client.get_run_status(run)) != DagsterRunStatus.SUCCESS:
            if status in (DagsterRunStatus.FAILURE, DagsterRunStatus.CANCELED):
                raise Failure(f"the run failed; see {WORK / 'dev.log'}")
            time.sleep(0.25)
        seconds = time.perf_counter() - started
    study.arena.check(dataset)
    yield ratio(f"a run from the UI over the command at {dataset.size:,}", seconds, command, 1.1)
