"""`graph-etl neo4j`: start, stop, inspect and wipe the local Neo4j."""

import json
from typing import TYPE_CHECKING

import click

from graph_etl.settings import local_neo4j

if TYPE_CHECKING:
    from graph_etl.local.server import Running


@click.group()
def neo4j() -> None:
    """Manage the local Neo4j, which is used when no NEO4J_ variable is set."""


@neo4j.command()
def start() -> None:
    """Start the local Neo4j, downloading it the first time."""
    server = local_neo4j()
    if not server.status():
        click.echo(f"Starting Neo4j {server.version} in {server.home}...", err=True)
    _describe(server.start())


@neo4j.command()
def stop() -> None:
    """Stop the local Neo4j. Its graph is kept."""
    server = local_neo4j()
    was_running = server.status()
    server.stop()
    click.echo("Stopped the local Neo4j." if was_running else "The local Neo4j is not running.")


@neo4j.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def status(as_json: bool) -> None:
    """Say whether the local Neo4j runs, and how to reach it."""
    running = local_neo4j().status()
    if as_json:
        names = ("uri", "username", "password_file", "browser")
        fields = {name: str(getattr(running, name)) if running else None for name in names}
        click.echo(json.dumps({"running": running is not None, **fields}))
    elif running:
        _describe(running)
    else:
        click.echo("The local Neo4j is not running. Start it with `graph-etl neo4j start`.")


@neo4j.command()
@click.option("--yes", is_flag=True, help="Do not ask.")
def reset(yes: bool) -> None:
    """Stop the local Neo4j and delete its graph."""
    server = local_neo4j()
    if not yes:
        click.confirm(f"Delete the graph in {server.home}?", abort=True, err=True)
    server.reset()
    click.echo("The local Neo4j is stopped and empty.")


@neo4j.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, required=True, type=click.UNPROCESSED)
def admin(arguments: tuple[str, ...]) -> None:
    """Run neo4j-admin on the local Neo4j. Most of its commands need the server stopped."""
    click.echo(local_neo4j().admin(*arguments))


def _describe(running: "Running") -> None:
    click.echo(
        "The local Neo4j is running. Stop it with `graph-etl neo4j stop`.\n"
        f"  URI       {running.uri}\n"
        f"  Browser   {running.browser}\n"
        f"  Username  {running.username}\n"
        f"  Password  in {running.password_file}"
    )
