"""The export assets. Each has a step, so that a failed label stops only its own file, but they share one pass."""

import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import dagster as dg

from graph_etl.assets.run import Run, resource_key
from graph_etl.assets.specs import AssetPath, op_name
from graph_etl.model.data_url import joined
from graph_etl.model.model import Model

if TYPE_CHECKING:
    from graph_etl.export.run import ExportedFile, ExportResult
    from graph_etl.staging.progress import Listener

MAX_DRAWN = 300  # Labels and links. More would take long to lay out, and swell the event log.
TURN_SECONDS = 0.5
_Event = dg.DagsterEventType


def export_assets(model: Model, specs: dict[AssetPath, dg.AssetSpec]) -> list[dg.AssetsDefinition]:
    """The export assets. The first step of a run exports for all whose upstream has succeeded by then."""
    exports = {path[1:]: spec for path, spec in specs.items() if path[0] == "export"}
    return [_export_asset(model, path, exports) for path in exports]


def _export_asset(model: Model, path: AssetPath, exports: dict[AssetPath, dg.AssetSpec]) -> dg.AssetsDefinition:
    spec, name = exports[path], "/".join(("export", *path))

    @dg.multi_asset(
        name=op_name(model, ("export", *path)),
        specs=[spec],
        required_resource_keys={resource_key(model)},
        op_tags={"dagster/priority": "-1"},  # After the loads, so that one pass serves all.
    )
    def export(context: dg.AssetExecutionContext) -> Iterator[Any]:
        from graph_etl.staging.outcome import Outcome

        run: Run = getattr(context.resources, resource_key(model))
        warnings: list[str] = []
        with run.watched(name, context.log) as listener:
            while (metadata := _exported_by_another_step(context)) is None:
                if batch := _batch_in_turn(context, path, exports):
                    exported, warnings = _export(model, run, batch, set(exports), listener)
                    metadata = exported.pop(path)
                    for other, shown in exported.items():
                        context.log_event(dg.AssetObservation(exports[other].key, metadata=shown))
                    break
                time.sleep(TURN_SECONDS)  # A step in another process is writing the folder.
        run.finished(name, Outcome(warnings=warnings), context.log)
        yield dg.MaterializeResult(asset_key=spec.key, metadata=metadata)

    return export


def _exported_by_another_step(context: dg.AssetExecutionContext) -> dict[str, Any] | None:
    """The metadata of this step's file, if the run has written that already."""
    for record in context.instance.fetch_observations(context.asset_key, 1).records:
        if record.run_id == context.run.run_id and record.asset_observation:
            return dict(record.asset_observation.metadata)
    return None


def _batch_in_turn(
    context: dg.AssetExecutionContext, path: AssetPath, exports: dict[AssetPath, dg.AssetSpec]
) -> list[AssetPath]:
    """The exports that this step is to write, or none while an export step that began before it is running."""
    ends = {_Event.STEP_SUCCESS, _Event.STEP_FAILURE, _Event.STEP_UP_FOR_RETRY}
    kinds = {_Event.ASSET_MATERIALIZATION_PLANNED, _Event.STEP_START, _Event.STEP_RESTARTED, *ends}
    steps: dict[dg.AssetKey, str | None] = {}
    states: dict[str | None, dg.DagsterEventType] = {}  # Each step's last event, in the order of those events.
    for event in (record.get_dagster_event() for record in context.instance.all_logs(context.run.run_id, kinds)):
        if event.asset_key:
            steps[event.asset_key] = event.step_key
        else:
            states.pop(event.step_key, None)
            states[event.step_key] = event.event_type
    planned = {other: spec for other, spec in exports.items() if spec.key in steps}
    own_steps = {steps[spec.key] for spec in planned.values()}
    running = [step for step, state in states.items() if step in own_steps and state not in ends]
    if running and running[0] != steps[context.asset_key]:
        return []
    if any(states.get(step) == _Event.STEP_FAILURE for step in own_steps):  # The shared pass would fail again.
        return [path]
    unfinished = {key for key, step in steps.items() if states.get(step) != _Event.STEP_SUCCESS}
    ready = [other for other, spec in planned.items() if unfinished.isdisjoint(dep.asset_key for dep in spec.deps)]
    return list(dict.fromkeys([path, *ready]))


def _export(
    model: Model, run: Run, batch: list[AssetPath], own: set[AssetPath], listener: Listener
) -> tuple[dict[AssetPath, dict[str, Any]], list[str]]:
    """Write a batch's files in one pass over the graph. Gives each one's metadata, and the warnings."""
    from graph_etl.changes.open_sets import types_in_graph
    from graph_etl.export.run import ExportOptions, export_graph
    from graph_etl.staging.progress import Progress

    open_sets = types_in_graph(run.runner.graph(), model)
    shared: set[AssetPath] = {("other",), *(entry.path for entry in open_sets)}  # The assets that have several files.
    owners = {path: path for path in own - shared}
    owners |= {("relationship", name): entry.path for entry, names in open_sets.items() for name in names}

    def owner(kind: str, name: str) -> AssetPath:
        return owners.get((kind, name), ("other",))

    def choose(kind: str, name: str) -> bool:
        return owner(kind, name) in batch

    def shown(path: AssetPath) -> dict[str, Any]:
        if path in shared:
            return _listing([file for file in result.files if owner(file.kind, file.name) == path])
        return _metadata(path, result, named) | (_picture(run) if path == ("schema",) else {})

    settings, chosen = model.file.export, None if len(batch) == len(own) else choose
    options = ExportOptions(settings.format, settings.escape_formulas, chosen, settings.replace)
    result = export_graph(run.runner.graph(), _destination(model), options, Progress(listener))
    named = _named_properties(model, run)
    added = [file.path for file in result.files if not choose(file.kind, file.name)]
    notes = [f"Also wrote {', '.join(added)}, since the folder would not restore otherwise."] if added else []
    return {path: shown(path) for path in batch}, [*notes, *result.warnings]


def _picture(run: Run) -> dict[str, Any]:
    from graph_etl.pictures.drawing import markdown
    from graph_etl.pictures.live import live_shape

    shape = live_shape(run.runner.graph())
    if len(shape.labels) + len(shape.links) > MAX_DRAWN:
        return {"picture": "The graph is too large to draw here. Run: graph-etl schema --live --out schema.html"}
    return {"picture": dg.MetadataValue.md(markdown(shape))}


def _destination(model: Model) -> str:
    to = model.file.export.to
    if not to and (given := os.environ.get("OUTPUT_DIR")):
        return given
    if model.data_url:
        to = joined(model.data_url, to or "export")
    return to if to and "://" in to else str(model.folder / (to or "export"))


def _listing(files: list[ExportedFile]) -> dict[str, Any]:
    from graph_etl.assets.metadata import table

    listed = table(["name", "rows", "path"], ((file.name, file.rows, file.path) for file in files))
    return {"dagster/row_count": sum(file.rows for file in files), "files": listed}


def _metadata(path: AssetPath, result: ExportResult, named: set[tuple[AssetPath, str]]) -> dict[str, Any]:
    from graph_etl.assets.metadata import table

    if path == ("schema",):
        return {"path": dg.MetadataValue.path(result.schema_path), "snapshot": result.snapshot}
    for file in (file for file in result.files if (file.kind, file.name) == path):
        # Dagster stores a preview and shows it to all its users, so other applications' properties stay out.
        previewed = [column for column, properties in file.shown_properties.items() if properties <= named]
        return {
            "path": dg.MetadataValue.path(file.path),
            "dagster/row_count": file.rows,
            "dagster/column_schema": dg.TableSchema([dg.TableColumn(*column) for column in file.columns.items()]),
            "preview": table(previewed, ([row[name] for name in previewed] for row in file.preview)),
        }
    return {"dagster/row_count": 0}


def _named_properties(model: Model, run: Run) -> set[tuple[AssetPath, str]]:
    """The model's properties, with their label or type. `properties: all` names the columns that loads have seen."""
    from graph_etl.graph.state import read_state

    named: set[tuple[AssetPath, str]] = set()
    for entry in model.entries:
        takes_all = any(mapping.properties is None for mapping in entry.mappings)
        loads = read_state(run.runner.graph(), f"{entry.kind}/{entry.name}").assets if takes_all else []
        for mapping in entry.mappings:
            columns = [column for load in loads for column in load.columns.get(mapping.source or "", ())]
            names = [*mapping.key, *mapping.fields(columns)]
            named |= {((entry.kind, label), name) for label in entry.labels or [entry.name] for name in names}
    return named
