"""`graph-etl init`."""

import re
import shlex
from pathlib import Path
from typing import Any

import click

from graph_etl.errors import UsageError


def _one_character(_context: click.Context, _option: click.Parameter, given: str | None) -> str | None:
    """Read a character as neo4j-admin does, also as U+007C."""
    if given and re.fullmatch(r"U\+[0-9A-Fa-f]{4}", given):
        given = chr(int(given[2:], 16))
    if given is not None and (len(given) != 1 or not given.isascii() or given in "\r\n\0"):
        raise click.BadParameter("give one ASCII character, or its code such as U+007C.")
    return given


@click.command()
@click.argument("inputs", nargs=-1, metavar="[URL | VARIABLE | FILE...]")
@click.option("--example", type=click.Choice(["shop"]), help="Copy this example and its data.")
@click.option("--schema", "schemas", multiple=True, metavar="NAME", help="Only this SQL schema. May be repeated.")
@click.option("--nodes", multiple=True, metavar="[LABEL=]FILE,...", help="Node files, as neo4j-admin takes them.")
@click.option("--relationships", multiple=True, metavar="[TYPE=]FILE,...", help="Relationship files, likewise.")
@click.option(
    "--id-type", type=click.Choice(["string", "integer"], case_sensitive=False), help="The type of :ID columns."
)
@click.option(
    "--array-delimiter",
    metavar="CHARACTER",
    callback=_one_character,
    help="What stands between list items in those files.",
)
@click.option("--quote", metavar="CHARACTER", callback=_one_character, help="What stands around their fields.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default="graph.yaml", show_default=True)
@click.option("--json-schema", "only_schema", is_flag=True, help="Print the JSON Schema of models, and write nothing.")
def init(
    inputs: tuple[str, ...], example: str | None, schemas: tuple[str, ...], out: Path, only_schema: bool, **admin: Any
) -> None:
    """Write a model for a database, for files or for a graph.

    Name a database by its URL, such as postgresql://user@host/shop, or by an environment variable that holds
    the URL. Files are CSV, Parquet, JSON or Excel. A graph is node and edge files, a Data Importer model, or the
    folder of an export. No password is written, and no file is overwritten.
    """
    from graph_etl.infer.saving import copy_example, refuse_taken, save_model
    from graph_etl.model.json_schema import json_schema

    if bool(inputs or admin["nodes"] or admin["relationships"]) + bool(example) + only_schema != 1:
        raise UsageError("Give one of: a database URL, files, or --example shop. See: graph-etl init --help")
    if only_schema:
        click.echo(json_schema(), nl=False)
        return
    refuse_taken([out])
    if example:
        written, first_step = copy_example(example, out), ""
    else:
        from graph_etl.infer.draft import render
        from graph_etl.infer.graphs.bulk_files import ImportOptions
        from graph_etl.infer.inputs import draft_for

        draft = draft_for(inputs, out.resolve().parent, schemas, ImportOptions(**admin))
        written, first_step = save_model(out, render(draft), {}), draft.first_step
        click.echo(draft.summary)
    click.echo(f"Wrote {', '.join(map(str, written))}.")
    click.echo(f"Next: {first_step}graph-etl load {shlex.quote(str(out))}")
