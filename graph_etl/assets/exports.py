"""The export assets: one op over the function that `graph-etl export` calls."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import dagster as dg

from graph_etl.assets.run import Run, resource_key
from graph_etl.assets.specs import Path, op_name
from graph_etl.model.model import Model

if TYPE_CHECKING:
    from graph_etl.export.run import ExportResult

MOST_DRAWN = 300  # Labels and links. More would take long to lay out, and swell the event log.


def export_assets(model: Model, specs: dict[Path, dg.AssetSpec]) -> dg.AssetsDefinition:
    """Any selection of them is one pass over the graph."""
    own = {path[1:]: spec for path, spec in specs.items() if path[0] == "export"}

    @dg.multi_asset(
        name=op_name(model, ("export", "files")),
        specs=list(own.values()),
        can_subset=True,
        required_resource_keys={resource_key(model)},
    )
    def export(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        from graph_etl.export.run import ExportOptions, export_graph
        from graph_etl.load.outcome import Outcome
        from graph_etl.load.progress import Progress

        run: Run = getattr(context.resources, resource_key(model))
        selected = [path for path, spec in own.items() if spec.key in context.selected_asset_keys]

        def choose(kind: str, name: str) -> bool:
            return ((kind, name) if (kind, name) in own else ("other",)) in selected

        settings = model.file.export
        options = ExportOptions(
            settings.format, settings.escape_formulas, None if len(selected) == len(own) else choose
        )
        with run.watched("export", context.log) as listener:
            result = export_graph(run.loader.graph(), _destination(model), options, Progress(listener))
            picture = _picture(run) if ("schema",) in selected else {}
        run.finished("export", Outcome(), context.log)
        for path in selected:
            metadata = _metadata(path, set(own), result) | (picture if path == ("schema",) else {})
            yield dg.MaterializeResult(asset_key=own[path].key, metadata=metadata)

    return export


def _picture(run: Run) -> dict[str, Any]:
    from graph_etl.pictures.drawing import markdown
    from graph_etl.pictures.live import live_shape

    shape = live_shape(run.loader.graph())
    if len(shape.labels) + len(shape.links) > MOST_DRAWN:
        return {"picture": "The graph is too large to draw here. Run: graph-etl schema --live --out schema.html"}
    return {"picture": dg.MetadataValue.md(markdown(shape))}


def _destination(model: Model) -> str:
    to = model.file.export.to
    if not to and (given := os.environ.get("OUTPUT_DIR")):
        return given
    return to if to and "://" in to else str(model.folder / (to or "export"))


def _metadata(path: Path, named: set[Path], result: "ExportResult") -> dict[str, Any]:
    from graph_etl.assets.metadata import table

    if path == ("schema",):
        return {"path": dg.MetadataValue.path(result.schema_path)}
    if path == ("other",):
        files = [file for file in result.files if (file.kind, file.name) not in named]
        listed = table(["name", "rows", "path"], ((file.name, file.rows, file.path) for file in files))
        return {"dagster/row_count": sum(file.rows for file in files), "files": listed}
    for file in (file for file in result.files if (file.kind, file.name) == path):
        return {
            "path": dg.MetadataValue.path(file.path),
            "dagster/row_count": file.rows,
            "dagster/column_schema": dg.TableSchema([dg.TableColumn(*each) for each in file.columns.items()]),
            "preview": table(list(file.columns), ([row.get(name) for name in file.columns] for row in file.preview)),
        }
    return {"dagster/row_count": 0}
