"""The job `migrate`, and the changes of the model as the job `plan` shows them."""

from typing import TYPE_CHECKING, Any

import dagster as dg

from graph_etl.assets.run import Run, resource_key
from graph_etl.assets.specs import op_name, prefixed
from graph_etl.model.model import Entry, Model
from graph_etl.runs import RUN_TAG

if TYPE_CHECKING:
    from graph_etl.pipeline.report import Report


class MigrateConfig(dg.Config):
    """The options of `graph-etl migrate`. Launching the job stands for `--yes`."""

    drop: list[str] = []
    keep: bool = False
    forget: list[str] = []


def migrate_job(model: Model, resource: dg.ResourceDefinition) -> dg.JobDefinition:
    """A job that changes the graph in place to follow the model, and shows its steps on its output."""

    @dg.op(
        name=op_name(model, ("migrate", "graph")), required_resource_keys={resource_key(model)}, out=dg.Out(dg.Nothing)
    )
    def change_graph(context: dg.OpExecutionContext, config: MigrateConfig) -> None:
        from graph_etl.assets.metadata import table
        from graph_etl.migrate.planning import Options
        from graph_etl.migrate.run import Migrator
        from graph_etl.staging.progress import Progress

        run: Run = getattr(context.resources, resource_key(model))
        with run.watched("migrate", context.log) as listener:
            runner, options = run.runner, Options(tuple(config.drop), config.keep, tuple(config.forget))
            done = Migrator(runner.graph(), runner.model, options, runner.workspace, Progress(listener)).run()
        for note in done.notes:
            context.log.warning(note)
        steps = table(["step", "entities"], ((line.text, line.entities) for line in done.journal.lines))
        context.add_output_metadata({"steps": steps, "entities": sum(step.size for step in done.journal.steps)})

    @dg.job(
        name=prefixed(model, "migrate"),
        description="Changes the graph in place to follow the model. The job `plan` shows the changes first.",
        resource_defs={resource_key(model): resource},
        executor_def=dg.in_process_executor,
        run_tags=RUN_TAG,
    )
    def migrate() -> None:
        change_graph()

    return migrate


def preview_metadata(run: Run, entries: list[Entry], report: Report) -> dict[str, Any]:
    """The model's changes and the indexes that a load would make, each only if there are any."""
    from graph_etl.assets.metadata import table
    from graph_etl.changes.preview import preview

    changes, indexes = preview(run.runner.graph, run.runner.model, entries, report.outcomes)
    rows = ((change.text, change.entities, change.command) for change in changes)
    return ({"model_changes": table(["change", "entities", "done by"], rows)} if changes else {}) | (
        {"new_indexes": table(["index"], ([str(index)] for index in indexes))} if indexes else {}
    )
