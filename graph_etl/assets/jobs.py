"""The jobs `load`, `nodes`, `relationships`, `export` and `plan`, and the schedule that launches `load`."""

from typing import Any

import dagster as dg

from graph_etl.assets.migration import preview_metadata
from graph_etl.assets.partitions import all_partitions_tags
from graph_etl.assets.run import Run, resource_key
from graph_etl.assets.specs import AssetPath, op_name, prefixed
from graph_etl.execution.executors import executor
from graph_etl.model.lineage import select
from graph_etl.model.model import Model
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
            window, entries = Window.chosen(model, config.partition, full=config.full), select(model, config.select)
            plan_all(run.runner, entries, window, report)
            ahead = preview_metadata(run, entries, report)
        metadata = plan_metadata(report, report.skipped(model, entries)) | ahead
        if report.errors:
            raise dg.Failure("\n".join(f"{name}: {error}" for name, error in report.errors.items()), metadata)
        context.add_output_metadata(metadata)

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


def load_schedule(model: Model, job: Any) -> dg.ScheduleDefinition:
    """The model's `schedule`. Each tick loads what `graph-etl load` does, so a missed tick loses nothing."""
    try:
        return dg.ScheduleDefinition(
            prefixed(model, "load_schedule"),
            job=job,
            cron_schedule=model.file.schedule,
            execution_fn=lambda _: dg.RunRequest(tags=all_partitions_tags(model)),
            execution_timezone="UTC",
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise model.error(("schedule",), "give a cron expression, such as '0 3 * * *'.") from None
