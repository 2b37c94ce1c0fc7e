"""The jobs `load`, `nodes`, `relationships`, `export` and `plan`."""

from typing import Any

import dagster as dg

from graph_etl.assets.run import RUN_TAG, Run, resource_key
from graph_etl.assets.specs import Path, op_name, prefixed
from graph_etl.execution.executors import executor
from graph_etl.model.lineage import select
from graph_etl.model.model import Model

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


def asset_jobs(model: Model, specs: dict[Path, dg.AssetSpec]) -> dict[str, Any]:
    """Each job that has any assets, under its name without the model's prefix."""
    keys = {name: [spec.key for path, spec in specs.items() if path[0] in kinds] for name, (kinds, _) in _JOBS.items()}
    return {
        name: dg.define_asset_job(
            prefixed(model, name), keys[name], description=description, executor_def=executor(), run_tags=RUN_TAG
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
