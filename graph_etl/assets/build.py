"""A model as Dagster definitions. Building them opens no connection and reads no data."""

import os
from functools import partial
from pathlib import Path

import dagster as dg

from graph_etl.assets.entries import entry_asset
from graph_etl.assets.exports import export_assets
from graph_etl.assets.jobs import asset_jobs, load_schedule, plan_job
from graph_etl.assets.migration import migrate_job
from graph_etl.assets.resource import Neo4jResource
from graph_etl.assets.run import resource_key, run_resource
from graph_etl.assets.sensor import file_sensors
from graph_etl.assets.sources import source_assets, version_sensors
from graph_etl.assets.specs import WHOLE, GraphEtlTranslator, asset_specs
from graph_etl.assets.topic_sensor import topic_sensors
from graph_etl.errors import UsageError
from graph_etl.execution.executors import executor_name
from graph_etl.model.parse import load_model
from graph_etl.settings import Neo4jSettings, read_dotenv


def build_definitions(
    model: str | Path,
    neo4j: Neo4jResource | None = None,
    translator: GraphEtlTranslator | None = None,
    data: str | Path | None = None,
) -> dg.Definitions:
    """The assets, checks, jobs, schedule and sensors of a model file, to use alone or with `Definitions.merge`.

    `data` is another folder for the model's relative paths.
    """
    loaded = load_model(model, data)
    specs = asset_specs(loaded, translator or GraphEtlTranslator())
    resource = run_resource(loaded, partial(_shared_settings, neo4j or Neo4jResource()), [])
    assets = [entry_asset(loaded, entry, specs, standalone=False) for entry in loaded.loaded_entries]
    wholes = [spec for path, spec in specs.items() if path[0] == WHOLE]
    jobs = asset_jobs(loaded, specs)
    return dg.Definitions(
        assets=[*source_assets(loaded, specs), *assets, *wholes, *export_assets(loaded, specs)],
        jobs=[*jobs.values(), plan_job(loaded, resource), migrate_job(loaded, resource)],
        schedules=[load_schedule(loaded, jobs["load"])] if "load" in jobs and loaded.file.schedule else [],
        sensors=[
            *version_sensors(loaded, specs),
            *file_sensors(loaded, specs, jobs["load"]),
            *topic_sensors(loaded, specs, jobs["load"]),
        ]
        if "load" in jobs
        else [],
        resources={resource_key(loaded): resource},
    )


def _shared_settings(neo4j: Neo4jResource) -> Neo4jSettings:
    """Workers that each started a local Neo4j would spread the graph over several."""
    read_dotenv()
    if executor_name() == "celery" and not (neo4j.uri or os.environ.get("NEO4J_URI")):
        raise UsageError("This Celery worker has no NEO4J_URI. Give every worker the NEO4J_ variables of one database.")
    return neo4j.settings()
