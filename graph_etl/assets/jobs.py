"""The jobs `load`, `nodes`, `relationships`, `export` and `plan`, and the schedule and sensor that launch `load`."""

import json
from typing import Any

import dagster as dg

from graph_etl.assets.partitions import all_partitions_tags, range_tags
from graph_etl.assets.run import Run, resource_key
from graph_etl.assets.specs import AssetPath, op_name, prefixed
from graph_etl.execution.executors import executor
from graph_etl.model.lineage import downstream, select
from graph_etl.model.model import Model
from graph_etl.model.sources import FILE_KINDS
from graph_etl.runs import RUN_TAG

_JOBS = {
    "load": (("node", "relationship", "output"), "Loads every label and type, and writes the outputs."),
    "nodes": (("node",), "Loads every label."),
    "relationships": (("relationship",), "Loads every relationship type."),
    "export": (("export",), "Writes the live graph to files."),
}


class PlanConfig(dg.Config):
    """The options of `graph-etl plan`."""

    select: list[str] = []
    partition: str | None = None
    full: bool = False


def asset_jobs(model: Model, specs: dict[AssetPath, dg.AssetSpec]) -> dict[str, Any]:
    """Each job that has any assets, under its name without the model's prefix."""
    keys = {name: [spec.key for path, spec in specs.items() if path[0] in kinds] for name, (kinds, _) in _JOBS.items()}
    return {
        name: dg.define_asset_job(
            prefixed(model, name), keys[name], description=description, executor_def=executor(RUN_TAG), run_tags=RUN_TAG
        )
        for name, (_, description) in _JOBS.items()
        if keys[name]
    }


def plan_job(model: Model, resource: dg.ResourceDefinition) -> dg.JobDefinition:
    """A job that materializes nothing, and shows on its output what `load` would change."""

    @dg.op(
        name=op_name(model, ("plan", "changes")), required_resource_keys={resource_key(model)}, out=dg.Out(dg.Nothing)
    )
    def changes(context: dg.OpExecutionContext, config: PlanConfig) -> None:
        from graph_etl.assets.metadata import plan_metadata
        from graph_etl.pipeline.report import Report, plan_all
        from graph_etl.staging.window import Window

        run: Run = getattr(context.resources, resource_key(model))
        report = Report()
        with run.watched("plan", context.log):
            window = Window.chosen(model, config.partition, full=config.full)
            plan_all(run.runner, select(model, config.select), window, report)
        if report.errors:
            raise dg.Failure(
                "\n".join(f"{name}: {error}" for name, error in report.errors.items()), plan_metadata(report)
            )
        context.add_output_metadata(plan_metadata(report))

    @dg.job(
        name=prefixed(model, "plan"),
        description="Shows what `load` would change. Writes nothing.",
        resource_defs={resource_key(model): resource},
        executor_def=dg.in_process_executor,
        run_tags=RUN_TAG,
    )
    def plan() -> None:
        changes()

    return plan


def schedules(model: Model, job: Any) -> list[dg.ScheduleDefinition]:
    """The model's `schedule`. Each tick loads what `graph-etl load` does, so a missed tick loses nothing."""
    if not model.file.schedule:
        return []

    def request(_: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return dg.RunRequest(tags=all_partitions_tags(model))

    try:
        return [
            dg.ScheduleDefinition(
                prefixed(model, "load_schedule"),
                job=job,
                cron_schedule=model.file.schedule,
                execution_fn=request,
                execution_timezone="UTC",
                default_status=dg.DefaultScheduleStatus.RUNNING,
            )
        ]
    except dg.DagsterInvalidDefinitionError:
        raise model.error(("schedule",), "give a cron expression, such as '0 3 * * *'.") from None


def file_sensors(model: Model, specs: dict[AssetPath, dg.AssetSpec], job: Any) -> list[dg.SensorDefinition]:
    """A sensor, off at first, that loads what depends on a changed local file once the file has stopped changing."""
    used = {name for entry in model.loaded_entries for name in entry.sources}
    files = {name: source.location for name, source in model.sources.items() if source.kind in FILE_KINDS}
    names = [name for name, location in files.items() if name in used and "://" not in location]

    def changed_files(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        from graph_etl.sources.files.paths import file_fingerprints

        before = json.loads(context.cursor or '{"seen": {}, "loaded": {}}')
        seen = {
            f"{name}\n{key or ''}": stamp for name in names for key, stamp in file_fingerprints(model, name).items()
        }
        # A file that changed since the last tick may be half written.
        settled = {
            place: stamp
            for place, stamp in seen.items()
            if before["seen"].get(place) == stamp != before["loaded"].get(place)
        }
        cursor = json.dumps({"seen": seen, "loaded": before["loaded"] | settled})
        if not settled:
            return dg.SensorResult(skip_reason="No file has changed and come to rest.", cursor=cursor)
        return dg.SensorResult(
            [_request(model, specs, [tuple(place.rsplit("\n", 1)) for place in settled])], cursor=cursor
        )

    description = "Loads the assets of a source whose files have changed, and their downstream."
    return (
        [dg.sensor(name=prefixed(model, "source_files"), job=job, description=description)(changed_files)]
        if names
        else []
    )


def _request(model: Model, specs: dict[AssetPath, dg.AssetSpec], changed: list[tuple[str, ...]]) -> dg.RunRequest:
    """One run for the changed sources, limited to some partitions only if each changed file is one partition."""
    entries = downstream(
        model, (entry for entry in model.loaded_entries if {name for name, _ in changed} & set(entry.sources))
    )
    tags = all_partitions_tags(model) if any(map(model.is_partitioned, entries)) else {}
    if model.partitions and all(key for _, key in changed):
        keys = {key for _, key in changed}
        tags = range_tags(list(filter(keys.__contains__, model.partitions.keys())))
    return dg.RunRequest(tags=tags, asset_selection=[specs[entry.path].key for entry in entries])
