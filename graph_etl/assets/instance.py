"""The Dagster instance that the commands and the UI share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from sqlalchemy.exc import OperationalError

from graph_etl.errors import GraphEtlError
from graph_etl.settings import home

# By default a launched run waits up to five seconds in the queue.
_SETTINGS = "telemetry:\n  enabled: false\nnux:\n  enabled: false\nrun_queue:\n  dequeue_interval_seconds: 1\n"


def dagster_home() -> Path:
    """DAGSTER_HOME, or else a folder of ours, in which Dagster reports nothing home."""
    if given := os.environ.get("DAGSTER_HOME"):
        return Path(given).expanduser().resolve()
    settings = home() / "dagster" / "dagster.yaml"
    if not settings.exists() or not settings.stat().st_size:  # A full disk leaves it empty.
        settings.parent.mkdir(exist_ok=True)
        settings.write_text(_SETTINGS)
    return settings.parent


@contextmanager
def open_instance() -> Iterator[dg.DagsterInstance]:
    """The instance for a command. It does not capture the terminal's output, which would break progress bars."""
    folder = dagster_home()
    no_capture = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
    overrides: dict[str, object] = {"compute_logs": no_capture}
    if not any(b"storage" in file.read_bytes() for file in folder.glob("dagster.yaml")):
        os.environ.setdefault("DAGSTER_EVENT_BATCH_SIZE", "500")
        config = {"base_dir": str(folder / "history" / "runs")}
        overrides["event_log_storage"] = {
            "module": "graph_etl.assets.event_log",
            "class": "OpenEventLog",
            "config": config,
        }
    try:
        with dg.DagsterInstance.local_temp(str(folder), overrides=overrides) as instance:
            yield instance
    except OperationalError as error:
        raise GraphEtlError(
            f"The run history in {folder} cannot be used: {str(error.orig).splitlines()[0]}. If its disk is full, "
            "make room. What was written to Neo4j is sound; run the command again to finish."
        ) from None
