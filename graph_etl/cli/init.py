"""`graph-etl init`."""

import shlex
from pathlib import Path

import click

from graph_etl.errors import UsageError


@click.command()
@click.argument("inputs", nargs=-1, metavar="[URL | VARIABLE | FILE...]")
@click.option("--example", type=click.Choice(["shop"]), help="Copy this example and its data.")
@click.option("--schema", "schemas", multiple=True, metavar="NAME", help="Only this SQL schema. May be repeated.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default="graph.yaml", show_default=True)
@click.option("--json-schema", "only_schema", is_flag=True, help="Print the JSON Schema of models, and write nothing.")
def init(inputs: tuple[str, ...], example: str | None, schemas: tuple[str, ...], out: Path, only_schema: bool) -> None:
    """Write a model for a database or for files.

    Name a database by its URL, such as postgresql://user@host/shop, or by an environment variable that holds
    the URL. Files are CSV, Parquet, JSON or Excel. No password is written, and no file is overwritten.
    """
    from graph_etl.examples import copy_example
    from graph_etl.infer.saving import refuse_taken, save_model
    from graph_etl.model.json_schema import json_schema

    if bool(inputs) + bool(example) + only_schema != 1:
        raise UsageError("Give one of: a database URL, files, or --example shop. See: graph-etl init --help")
    if only_schema:
        click.echo(json_schema(), nl=False)
        return
    refuse_taken([out])
    if example:
        written, first_step = copy_example(example, out), ""
    else:
        from graph_etl.infer.draft import render
        from graph_etl.infer.inputs import draft_for

        draft = draft_for(inputs, out.resolve().parent, schemas)
        written, first_step = save_model(out, render(draft), {}), draft.first_step
        click.echo(draft.summary)
    click.echo(f"Wrote {', '.join(map(str, written))}.")
    click.echo(f"Next: {first_step}graph-etl load {shlex.quote(str(out))}")
