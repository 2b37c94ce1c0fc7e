"""`graph-etl restore`: an export back into a graph."""

import click

from graph_etl.cli.shared import json_option, print_json, print_table, progress_bars
from graph_etl.settings import log, neo4j_settings


@click.command()
@click.argument("source", metavar="DIR")
@json_option
def restore(source: str, as_json: bool) -> None:
    """Rebuild an export in an empty database. After a crash, run it again to finish."""
    from graph_etl.graph.connection import Graph
    from graph_etl.restore.run import restore_graph
    from graph_etl.staging.progress import Progress

    with Graph(neo4j_settings()) as graph, progress_bars() as bar:
        result = restore_graph(graph, source, Progress(bar("restore")))
    assets = {f"{file.kind}/{file.name}": {"rows": file.rows} for file in result.files}
    total = {
        "rows": sum(file.rows for file in result.files),
        "nodes": result.nodes,
        "relationships": result.relationships,
        "constraints": result.constraints,
        "indexes": result.indexes,
    }
    if as_json:
        print_json({"assets": assets, "total": total})
        return
    print_table(
        ["asset", "rows"], [[name, asset["rows"]] for name, asset in assets.items()], ["total", total.pop("rows")]
    )
    log.info(f"Restored {', '.join(f'{name}: {count:,}' for name, count in total.items())}.")
