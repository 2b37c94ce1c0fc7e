"""The export assets: one op over the function that `graph-etl export` calls."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import dagster as dg

from graph_etl.assets.run import Run, resource_key
from graph_etl.assets.specs import AssetPath, op_name
from graph_etl.model.model import Model

if TYPE_CHECKING:
    from graph_etl.export.run import ExportResult

MAX_DRAWN = 300  # Labels and links. More would take long to lay out, and swell the event log.


def export_assets(model: Model, specs: dict[AssetPath, dg.AssetSpec]) -> dg.AssetsDefinition:
    """The export assets. Any selection of them is exported in one pass over the graph."""
    own = {path[1:]: spec for path, spec in specs.items() if path[0] == "export"}

    @dg.multi_asset(
        name=op_name(model, ("export", "files")),
        specs=list(own.values()),
        can_subset=True,
        required_resource_keys={resource_key(model)},
    )
    def export(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        from graph_etl.export.run import ExportOptions, export_graph
        from graph_etl.staging.outcome import Outcome
        from graph_etl.staging.progress import Progress

        run: Run = getattr(context.resources, resource_key(model))
        selected = [path for path, spec in own.items() if spec.key in context.selected_asset_keys]

        def choose(kind: str, name: str) -> bool:
            return ((kind, name) if (kind, name) in own else ("other",)) in selected

        settings = model.file.export
        options = ExportOptions(
            settings.format, settings.escape_formulas, None if len(selected) == len(own) else choose, settings.replace
        )
        with run.watched("export", context.log) as listener:
            result = export_graph(run.runner.graph(), _destination(model), options, Progress(listener))
            named = _named_properties(model, run)
            picture = _picture(run) if ("schema",) in selected else {}
        run.finished("export", Outcome(warnings=result.warnings), context.log)
        for path in selected:
            metadata = _metadata(path, set(own), result, named) | (picture if path == ("schema",) else {})
            yield dg.MaterializeResult(asset_key=own[path].key, metadata=metadata)

    return export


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
    return to if to and "://" in to else str(model.folder / (to or "export"))


def _metadata(
    path: AssetPath, own: set[AssetPath], result: ExportResult, named: set[tuple[AssetPath, str]]
) -> dict[str, Any]:
    from graph_etl.assets.metadata import table

    if path == ("schema",):
        return {"path": dg.MetadataValue.path(result.schema_path), "snapshot": result.snapshot}
    if path == ("other",):
        files = [file for file in result.files if (file.kind, file.name) not in own]
        listed = table(["name", "rows", "path"], ((file.name, file.rows, file.path) for file in files))
        return {"dagster/row_count": sum(file.rows for file in files), "files": listed}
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
