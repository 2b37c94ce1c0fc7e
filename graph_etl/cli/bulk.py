"""`graph-etl bulk`: files for `neo4j-admin database import`."""

import os
from pathlib import Path

import click

from graph_etl.cli import shared
from graph_etl.settings import log


@click.command()
@shared.model_argument
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The folder to write.")
@shared.data_option
@shared.json_option
def bulk(model: Path, out: Path, data: str | None, as_json: bool) -> None:
    """Write a first load as files for `neo4j-admin database import`. Needs no Neo4j."""
    from graph_etl.bulk.run import write_bulk
    from graph_etl.cli.summary import print_summary
    from graph_etl.pipeline.report import Report

    checked, entries, _ = shared.checked_selection(model, data, (), None, full=True)
    with shared.report_folder_unchanged(), shared.progress_bars() as bars:
        result = write_bulk(checked, out, os.environ.get("NEO4J_DATABASE") or "neo4j", bars)
    more = {name: getattr(result, name) for name in ("files", "command", "arguments", "constraints", "left_out")}
    written = [entry for entry in entries if str(entry) in result.outcomes]
    print_summary(checked, written, Report(outcomes=result.outcomes), as_json=as_json, **more)
    if result.left_out:
        log.warning(f"Left out, to be added by `graph-etl load` after the import: {', '.join(result.left_out)}.")
    if not as_json:
        click.echo(f"\nStop Neo4j, and import into a database that does not exist yet:\n\n{result.command}")
        click.echo(f"\nThen start it and run these, which are also in {result.constraints_path}:\n")
        click.echo("\n".join(result.constraints))
