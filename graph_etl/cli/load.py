"""`graph-etl load`."""

from functools import cache
from pathlib import Path

import click

from graph_etl.cli import shared


@click.command()
@shared.run_options
def load(
    model: Path, select: tuple[str, ...], partition: str | None, full: bool, data: str | None, as_json: bool
) -> None:
    """Load the model's labels and types into Neo4j.

    This runs the Dagster job `load`, and the run shows in the UI.
    """
    checked, entries, window = shared.checked_selection(model, data, select, partition, full=full)

    from graph_etl.assets.launch import launch_load
    from graph_etl.cli.summary import print_summary
    from graph_etl.pipeline.report import Report
    from graph_etl.settings import neo4j_settings

    settings = cache(neo4j_settings)
    if any(entry.kind != "output" for entry in entries):
        settings()  # Before the bars, since a first start has bars of its own.
    with shared.progress_bars() as bars:
        run_id = launch_load(checked, entries, window, settings, report := Report(bars))
    print_summary(checked, entries, report, as_json=as_json, run_id=run_id)
