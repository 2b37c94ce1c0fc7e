"""`graph-etl init`."""

from pathlib import Path

import click


@click.command()
@click.option("--example", type=click.Choice(["shop"]), required=True, help="Copy this example and its data.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default="graph.yaml", show_default=True)
def init(example: str, out: Path) -> None:
    """Write a model."""
    from graph_etl.examples import copy_example

    click.echo(f"Wrote {', '.join(map(str, copy_example(example, out)))}.\nNext: graph-etl load {out}")
