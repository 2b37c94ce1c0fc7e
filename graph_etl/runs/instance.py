"""The Dagster instance that the commands and the UI share."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from sqlalchemy.exc import OperationalError

from graph_etl.errors import GraphEtlError
from graph_etl.runs.event_log import OpenEventLog
from graph_etl.settings import home

CODE_LOCATION = "graph_etl.definitions"
# By default a launched run waits up to five seconds in the queue.
_SETTINGS = "telemetry:\n  enabled: false\nnux:\n  enabled: false\nrun_queue:\n  dequeue_interval_seconds: 1\n"


def dagster_home() -> Path:
    """DAGSTER_HOME, or else a folder under GRAPH_ETL_HOME with Dagster's telemetry turned off."""
    if given := os.environ.get("DAGSTER_HOME"):
        return Path(given).expanduser().resolve()
    settings = home() / "dagster" / "dagster.yaml"
    if not settings.exists() or not settings.stat().st_size:  # A full disk leaves it empty.
        settings.parent.mkdir(exist_ok=True)
        settings.write_text(_SETTINGS)
    return settings.parent


def dev_home() -> Path:
    """The Dagster home for `graph-etl dev`, whose processes can learn of our event log only from dagster.yaml.

    A user's own DAGSTER_HOME is never edited.
    """
    folder = dagster_home()
    if not os.environ.get("DAGSTER_HOME") and (event_log := _event_log_setting(folder)):
        settings = _read_settings(folder)
        settings.update(event_log)
        YAML().dump(settings, folder / "dagster.yaml")
    return folder


@contextmanager
def open_instance() -> Iterator[dg.DagsterInstance]:
    """Open the Dagster instance for a command, without capturing output, which would break progress bars."""
    folder = dagster_home()
    # Dagster documents this path for dagster.yaml, and exports the class under no other.
    no_capture = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
    overrides = {"compute_logs": no_capture, **_event_log_setting(folder)}
    try:
        with dg.DagsterInstance.local_temp(str(folder), overrides=overrides) as instance:
            yield instance
    except OperationalError as error:
        raise GraphEtlError(
            f"The run history in {folder} cannot be used: {str(error.orig).splitlines()[0]}. If its disk is full, "
            "make room. What was written to Neo4j is sound; run the command again to finish."
        ) from None


def link_runs_to_dev(instance: dg.DagsterInstance, job: str) -> None:
    """Make an instance's new runs name their job in `graph-etl dev`, without which the UI cannot re-execute them."""
    # Dagster exports no class for an origin, and takes none for a run in this process. This is the form that it stores.
    location = {"__class__": "RegisteredRepositoryLocationOrigin", "location_name": CODE_LOCATION}
    repository = {
        "__class__": "ExternalRepositoryOrigin",
        "repository_location_origin": location,
        "repository_name": "__repository__",
    }
    stored = {"__class__": "ExternalPipelineOrigin", "external_repository_origin": repository, "pipeline_name": job}
    origin: Any = dg.deserialize_value(json.dumps(stored))
    instance.create_run_for_job = partial(instance.create_run_for_job, remote_job_origin=origin)  # type: ignore[method-assign]


def _event_log_setting(folder: Path) -> dict[str, Any]:
    """The setting that selects `OpenEventLog`, or nothing if the home names another storage for events."""
    settings = _read_settings(folder)
    ours = {"module": OpenEventLog.__module__, "class": OpenEventLog.__name__}
    if "storage" in settings or not settings.get("event_log_storage", ours).get("module", "").startswith("graph_etl."):
        return {}
    return {"event_log_storage": ours | {"config": {"base_dir": str(folder / "history" / "runs")}}}


def _read_settings(folder: Path) -> Any:
    file = folder / "dagster.yaml"
    try:
        return (file.exists() and YAML().load(file)) or {}
    except YAMLError:  # Its text would quote the file, which may hold a password.
        raise GraphEtlError(f"{file} is not valid YAML, or repeats a key. Correct it.") from None
