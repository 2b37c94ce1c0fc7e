"""`graph-etl migrate`: the model's changes, made to the graph in place."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graph_etl.cli import shared
from graph_etl.errors import GraphEtlError
from graph_etl.settings import log, neo4j_settings

if TYPE_CHECKING:
    from graph_etl.migrate.planning import Migration
    from graph_etl.migrate.run import Migrator
    from graph_etl.staging.progress import Progress


@click.command()
@shared.model_argument
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--keep", is_flag=True, help="Leave the old things in the graph, and forget them.")
@click.option(
    "--drop",
    multiple=True,
    metavar="NAME",
    help="Delete this label or type, which has left the model. May be repeated.",
)
@click.option(
    "--forget", multiple=True, metavar="MODEL", help="Forget what this other model, which is no longer in use, claims."
)
@shared.data_option
def migrate(
    model: Path, yes: bool, keep: bool, drop: tuple[str, ...], forget: tuple[str, ...], data: str | None
) -> None:
    """Change the graph in place to follow the model: rename, reverse, convert keys, and remove what was dropped.

    After a crash, run it again to finish.
    """
    from graph_etl.graph.connection import Graph
    from graph_etl.migrate.planning import Options
    from graph_etl.migrate.run import Migrator
    from graph_etl.model.parse import load_model
    from graph_etl.staging.progress import Progress
    from graph_etl.staging.workspace import open_workspace

    parsed = load_model(model, data).with_partitions_resolved()
    with Graph(neo4j_settings()) as graph, open_workspace() as workspace:
        progress = Progress()
        migrator = Migrator(graph, parsed, Options(drop, keep, forget), workspace, progress)
        approve = _show if yes else partial(_check_same, _ask(migrator, progress))
        with shared.progress_bars() as bar:
            progress.listener = bar("migrate")
            done = migrator.run(approve)
    log.info("The graph is migrated." if done.journal.lines else "There is nothing to migrate.")


def _ask(migrator: Migrator, progress: Progress) -> Migration:
    """Show the steps while loads may still run, and go on only if the user agrees."""
    with shared.progress_bars() as bar:
        progress.listener = bar("migrate")
        shown = migrator.preview()
    _show(shown)
    if shown.journal.lines:
        click.confirm("Go on?", abort=True)
    return shown


def _show(migration: Migration) -> None:
    if migration.is_resumed:
        log.info("An earlier migration was interrupted. This finishes it.")
    if lines := migration.journal.lines:
        shared.print_table(["step", "entities"], [[line.text, line.entities] for line in lines])
    for note in migration.notes:
        log.warning(note)


def _check_same(shown: Migration, planned: Migration) -> None:
    """Counts may move on a live graph while the user thinks. The steps may not."""
    if [line.text for line in shown.journal.lines] != [line.text for line in planned.journal.lines]:
        raise GraphEtlError("The graph has changed since the steps were shown. Nothing was changed. Run this again.")
