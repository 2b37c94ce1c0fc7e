"""Runs jobs in this process, and looks at what the UI would show."""

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}


def lineage(definitions):
    specs = definitions.resolve_all_asset_specs()
    return {spec.key.to_user_string(): sorted(dep.asset_key.to_user_string() for dep in spec.deps) for spec in specs}


def shown(result):
    """Each materialization's metadata, by asset and partition."""
    events = (event.materialization for event in result.get_asset_materialization_events())
    return {
        "@".join(filter(None, (each.asset_key.to_user_string(), each.partition))): values(each.metadata)
        for each in events
    }


def values(metadata):
    return {name: entry.value for name, entry in metadata.items()}


def run(definitions, job="load", **options):
    return definitions.resolve_job_def(job).execute_in_process(QUIET, raise_on_error=False, **options)


def materialize(definitions, instance, names=None):
    """As the UI's button does, for these assets or for all."""
    keys = definitions.resolve_asset_graph().materializable_asset_keys
    chosen = [key for key in keys if names is None or key.to_user_string() in names]
    job = definitions.resolve_implicit_global_asset_job_def()
    return job.execute_in_process(QUIET, instance, raise_on_error=False, asset_selection=chosen)


def unsynced(definitions, instance):
    """The assets that the lineage page marks, by the code that the UI asks."""
    graph = definitions.resolve_asset_graph()
    resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    return {key.to_user_string() for key in graph.get_all_asset_keys() if resolver.get_status(key) == StaleStatus.STALE}


def warnings(instance, result):
    return [entry.user_message for entry in instance.all_logs(result.run_id) if entry.level == 30]


def tick(definitions, sensor, instance, cursor=None):
    """One tick of a sensor, whose observations are then stored as the daemon stores them."""
    context = dg.build_sensor_context(instance, cursor, definitions=definitions)
    result = definitions.resolve_sensor_def(sensor).evaluate_tick(context)
    for event in result.asset_events:
        instance.report_runless_asset_event(event)
    return result
