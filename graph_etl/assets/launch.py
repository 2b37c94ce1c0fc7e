"""Runs the `load` job in this process, as `graph-etl load` does."""

from collections.abc import Callable

import dagster as dg

from graph_etl.assets.entries import entry_asset
from graph_etl.assets.jobs import asset_jobs
from graph_etl.assets.partitions import FULL_TAG, all_partitions_tags, range_tags
from graph_etl.assets.run import resource_key, run_resource
from graph_etl.assets.specs import GraphEtlTranslator, asset_specs, prefixed
from graph_etl.errors import GraphEtlError
from graph_etl.model.model import Entry, Model
from graph_etl.pipeline.report import Report
from graph_etl.runs.instance import link_runs_to_dev, open_instance
from graph_etl.settings import Neo4jSettings
from graph_etl.staging.window import Window

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def launch_load(
    model: Model, entries: list[Entry], window: Window, settings: Callable[[], Neo4jSettings], report: Report
) -> str:
    """Build and materialize only these entries' assets, record each outcome in `report`, and return the run's id."""
    specs = asset_specs(model, GraphEtlTranslator())
    job = dg.Definitions(
        assets=[entry_asset(model, entry, specs, standalone=True) for entry in entries],
        jobs=[asset_jobs(model, {entry.path: specs[entry.path] for entry in entries})["load"]],
        resources={resource_key(model): run_resource(model, settings, [report])},
    ).resolve_job_def(prefixed(model, "load"))
    tags = {FULL_TAG: "true"} if window.full else {}
    if any(map(model.is_partitioned, entries)):
        tags |= range_tags(window.partitions) if window.partitions else all_partitions_tags(model)
    # The UI's job has every entry, so a re-execution needs to know which ones ran.
    selection = [specs[entry.path].key for entry in entries] if len(entries) < len(model.loaded_entries) else None
    with open_instance() as instance:
        link_runs_to_dev(instance, job.name)
        result = job.execute_in_process(_QUIET, instance, raise_on_error=False, tags=tags, asset_selection=selection)
    if any(
        isinstance(error, dg.DagsterExecutionInterruptedError | KeyboardInterrupt) for error in report.errors.values()
    ):
        raise KeyboardInterrupt
    if not result.success and not report.errors:
        causes = (getattr(event.event_specific_data, "error", None) for event in result.all_events)
        raise GraphEtlError(f"The run failed: {next(filter(None, causes), 'see it in the Dagster UI.')}")
    return result.run_id
