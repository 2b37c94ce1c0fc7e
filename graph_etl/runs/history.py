"""Past runs, from Dagster's own storage."""

import datetime as dt
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.graph.connection import COUNTERS
from graph_etl.runs import RUN_TAG
from graph_etl.staging.outcome import COUNTS

_Event = dg.DagsterEventType
_STATUSES = {_Event.STEP_START: "running", _Event.STEP_SUCCESS: "success", _Event.STEP_FAILURE: "failure"}


@dataclass(frozen=True)
class PastRun:
    """One run in the history. `seconds` is None until the run ends."""

    id: str
    job: str
    status: str
    started: dt.datetime
    seconds: float | None
    is_finished: bool


@dataclass
class PastAsset:
    """An asset's result in one run. `rows` is the asset's row count after the run."""

    status: str
    seconds: float | None = None
    rows: int | None = None
    counts: dict[str, int] = field(default_factory=dict)
    counters: dict[str, int] = field(default_factory=dict)
    error: str | None = None


def past_runs(instance: dg.DagsterInstance, limit: int | None = None) -> list[PastRun]:
    """The runs that included any graph-etl asset, newest first. The instance may hold other projects' runs too."""
    return [
        PastRun(
            record.dagster_run.run_id,
            record.dagster_run.job_name,
            record.dagster_run.status.value.lower(),
            dt.datetime.fromtimestamp(record.start_time or record.create_timestamp.timestamp(), dt.UTC),
            record.end_time - record.start_time if record.end_time and record.start_time else None,
            record.dagster_run.is_finished,
        )
        for record in instance.get_run_records(dg.RunsFilter(tags=RUN_TAG), limit)
    ]


def named_run(runs: list[PastRun], start: str) -> PastRun:
    """The one run whose id starts with `start`."""
    found = [run for run in runs if start and run.id.startswith(start)]
    if len(found) != 1:
        cause = f"{len(found)} runs have ids that start with" if found else "No run has the id"
        raise UsageError(f"{cause} {start!r}. See: graph-etl runs list")
    return found[0]


def past_assets(instance: dg.DagsterInstance, run: PastRun) -> dict[str, PastAsset]:
    """Each asset that the run was to materialize, in the order in which they began."""
    reports = {_Event.ASSET_MATERIALIZATION, _Event.ASSET_OBSERVATION}
    kinds = {*_STATUSES, *reports, _Event.ASSET_MATERIALIZATION_PLANNED, _Event.RUN_FAILURE}
    assets: dict[str, PastAsset] = {}
    by_step: dict[str | None, list[str]] = {}
    began: dict[str | None, float] = {}
    for record in instance.all_logs(run.id, kinds):
        event = record.get_dagster_event()
        name = event.asset_key.to_user_string() if event.asset_key else ""
        if made := record.asset_materialization or record.asset_observation:
            if name in assets:  # A step also reports on its sources.
                _read_metadata(assets[name], {key: entry.value for key, entry in made.metadata.items()})
        elif name and name not in assets:
            assets[name] = PastAsset("skipped" if run.is_finished else "open")
            by_step.setdefault(event.step_key, []).append(name)
        elif event.event_type in _STATUSES:
            seconds = record.timestamp - began.setdefault(event.step_key, record.timestamp)
            for asset in map(assets.__getitem__, by_step.get(event.step_key, ())):
                asset.status, asset.seconds = _STATUSES[event.event_type], seconds
                asset.error = _error(event) or asset.error  # A worker may finish a step that its run has given up.
                if asset.status == "running":
                    asset.status, asset.seconds = "aborted" if run.is_finished else "running", None
        elif cause := _executor_error(event):
            for asset in assets.values():
                if asset.status in ("skipped", "aborted"):
                    asset.status, asset.error = "failure", cause
    return {name: assets[name] for step in (*began, *by_step) for name in by_step.get(step, ())}


def total(assets: dict[str, PastAsset]) -> dict[str, int]:
    """The counts summed over labels and types, as `load` sums them."""
    summed = [asset for name, asset in assets.items() if name.split("/")[-2:-1] != ["output"]]
    return {name: sum(asset.counts.get(name, 0) for asset in summed) for name in COUNTS}


def _read_metadata(asset: PastAsset, metadata: dict[str, Any]) -> None:
    """Copy an event's counts. The last event has those of the whole run, which 0.3 kept under `run_counts`."""
    asset.counters |= {name: metadata[name] for name in COUNTERS if isinstance(metadata.get(name), int)}
    if "dagster/row_count" in metadata:
        counts = metadata.get("run_counts", metadata)
        asset.counts = {name: counts[name] for name in COUNTS if name in counts}
        asset.rows = metadata["dagster/row_count"]
        asset.counters |= metadata.get("server_counters", {})


def _error(event: dg.DagsterEvent) -> str | None:
    if not event.is_step_failure:
        return None
    failure = event.step_failure_data
    if failure.user_failure_data and failure.user_failure_data.description:
        return failure.user_failure_data.description
    if failure.error and failure.error.cls_name in ("DagsterExecutionInterruptedError", "KeyboardInterrupt"):
        return "It was interrupted. What it had written by then is kept, and is in none of these counts."
    return (failure.error.cause or failure.error).message.strip() if failure.error else None


def _executor_error(event: dg.DagsterEvent) -> str | None:
    """Why graph-etl's executor ended the run, such as that no Celery worker answered."""
    error = event.job_failure_data.error if event.is_run_failure else None
    return error.message.partition(": ")[2].strip() if error and error.cls_name == GraphEtlError.__name__ else None
