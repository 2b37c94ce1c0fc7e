"""The Dagster instance that the commands and the UI share."""

import os
from pathlib import Path

import dagster as dg

from graph_etl.settings import home

_SETTINGS = "telemetry:\n  enabled: false\nnux:\n  enabled: false\n"


def dagster_home() -> Path:
    """DAGSTER_HOME, or else a folder of ours, in which Dagster reports nothing home."""
    if given := os.environ.get("DAGSTER_HOME"):
        return Path(given).expanduser().resolve()
    settings = home() / "dagster" / "dagster.yaml"
    if not settings.exists():
        settings.parent.mkdir(exist_ok=True)
        settings.write_text(_SETTINGS)
    return settings.parent


def open_instance() -> dg.DagsterInstance:
    """The instance for a command. It does not capture the terminal's output, which would break progress bars."""
    folder = dagster_home()
    no_capture = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
    overrides: dict[str, object] = {"compute_logs": no_capture}
    if not any(b"storage" in file.read_bytes() for file in folder.glob("dagster.yaml")):
        config = {"base_dir": str(folder / "history" / "runs")}
        overrides["event_log_storage"] = {
            "module": "graph_etl.assets.event_log",
            "class": "OpenEventLog",
            "config": config,
        }
    return dg.DagsterInstance.local_temp(str(folder), overrides=overrides)
