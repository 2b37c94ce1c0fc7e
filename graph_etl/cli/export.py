"""`graph-etl export`: any graph to files."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from graph_etl.cli.shared import json_option, print_json, print_table, progress_bars, report_folder_unchanged
from graph_etl.errors import UsageError, nearest
from graph_etl.settings import log, neo4j_settings

if TYPE_CHECKING:
    from graph_etl.graph.connection import Graph


@click.command()
@click.option("--out", metavar="DIR", help="A folder or fsspec URL. Default: OUTPUT_DIR, else `export`.")
@click.option("--label", "names", multiple=True, metavar="NAME", help="Only this label or type. May be repeated.")
@click.option("--format", "file_format", type=click.Choice(["csv", "parquet"]), default="csv", show_default=True)
@click.option("--no-escape-formulas", is_flag=True, help="Put no ' before text that a spreadsheet would run.")
@click.option("--replace", is_flag=True, help="Replace an export even if the graph holds none of its labels.")
@json_option
def export(
    out: str | None, names: tuple[str, ...], file_format: str, no_escape_formulas: bool, replace: bool, as_json: bool
) -> None:
    """Write each label and relationship type to a file. Needs no model."""
    from graph_etl.export.run import ExportOptions, export_graph
    from graph_etl.graph.connection import Graph
    from graph_etl.staging.progress import Progress

    with report_folder_unchanged(), Graph(neo4j_settings(), read_only=True) as graph, progress_bars() as bar:
        options = ExportOptions(file_format, not no_escape_formulas, _chooser(graph, names), replace)
        result = export_graph(graph, out or os.environ.get("OUTPUT_DIR") or "export", options, Progress(bar("export")))
    for warning in result.warnings:
        log.warning(warning)
    for path in result.removed:
        log.info(f"Removed {path}, which an earlier export wrote.")
    assets = {f"{file.kind}/{file.name}": {"rows": file.rows, "path": file.path} for file in result.files}
    total = sum(file.rows for file in result.files)
    if as_json:
        print_json(
            {"assets": assets, "total": {"rows": total}, "schema": result.schema_path, "snapshot": result.snapshot}
        )
    else:
        rows = [[name, *asset.values()] for name, asset in assets.items()]
        print_table(["asset", "rows", "path"], rows, ["total", total, result.schema_path])


def _chooser(graph: "Graph", names: tuple[str, ...]) -> Callable[[str, str], bool] | None:
    from graph_etl.graph import catalog

    if not names:
        return None
    known = [*catalog.labels(graph), *catalog.relationship_types(graph)]
    if unknown := [name for name in names if name and name not in known]:
        lines = (f"--label: the graph has no label or type {name!r}. {nearest(name, known)}" for name in unknown)
        raise UsageError("\n".join(lines))
    return lambda _kind, name: name in names
