"""`graph-etl validate`."""

from pathlib import Path

import click

from graph_etl.cli import shared


@click.command()
@shared.model_argument
@shared.data_option
@shared.json_option
def validate(model: Path, data: str | None, as_json: bool) -> None:
    """Check the model against its sources' columns.

    This needs no Neo4j and reads no rows. `plan` checks the rows too.
    """
    from graph_etl.sources.validate import validate_model

    checked = validate_model(model, data)
    if as_json:
        shared.print_json(
            {
                "sources": list(checked.sources),
                "assets": {str(entry): {"sources": entry.sources} for entry in checked.loaded_entries},
            }
        )
    else:
        counts = (
            f"sources: {len(checked.sources)}, labels: {len(checked.file.nodes)}, types: {len(checked.fixed_types)}"
        )
        if open_sets := sum(entry.is_open_set for entry in checked.entries):
            counts += f", open sets of types: {open_sets}"
        click.echo(f"{model} is valid ({counts}).")
