"""Runs a migration with the database to itself, or finishes one that was interrupted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain

import pyarrow as pa

from graph_etl.changes.comparison import compare_model
from graph_etl.changes.listing import has_edits
from graph_etl.changes.reading import applied_states
from graph_etl.errors import GraphEtlError
from graph_etl.graph import edits, journal, restoring, schema
from graph_etl.graph.connection import Graph
from graph_etl.graph.journal import Journal
from graph_etl.graph.lock import holders, locked
from graph_etl.graph.state import delete_state, read_applied_states, save_state
from graph_etl.graph.state_format import LoadState
from graph_etl.graph.write import Writer
from graph_etl.load.sender import Sender
from graph_etl.migrate.planning import Migration, Options, plan_migration
from graph_etl.model.model import Model
from graph_etl.settings import log
from graph_etl.staging.messages import plural
from graph_etl.staging.progress import Progress
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace

LOCK = "migration"
STORED_ROWS = 25_000


class Migrator:
    """Migrates a graph to one model."""

    def __init__(self, graph: Graph, model: Model, options: Options, workspace: Workspace, progress: Progress) -> None:
        self._graph, self._model, self._options = graph, model, options
        self._workspace, self._progress = workspace, progress

    def preview(self) -> Migration:
        """What `run` would do now. This takes no lock and writes nothing, and its rows are not kept."""
        with self._workspace.scope() as workspace:
            return self._unfinished() or self._plan(workspace)

    def run(self, approve: Callable[[Migration], None] = lambda _: None) -> Migration:
        """Plan while no load can run, and carry the plan out unless `approve` raises."""
        if idle := self._with_nothing_to_do():
            approve(idle)
            return idle
        with locked(self._graph, LOCK, despite=[LOCK]) as lock, self._workspace.scope() as workspace:
            writer = Writer(lock)
            if migration := self._unfinished():
                approve(migration)
            else:
                with self._loads_blocked(writer):
                    approve(migration := self._plan(workspace))
                    self._store_rows(writer, workspace, migration)
                journal.save_journal(writer, migration.journal)
            try:
                self._carry_out(writer, workspace, migration)
            except GraphEtlError as error:
                cause = str(error).removesuffix(" Load again to finish.")
                raise GraphEtlError(f"{cause}\nThe migration is unfinished. Run it again to finish.") from None
        return migration

    def _with_nothing_to_do(self) -> Migration | None:
        """An empty migration keeps no load out, so that a deployment can always run the command."""
        if self._options.drop or journal.read_journal(self._graph) is not None:
            return None
        if has_edits(compare_model(self._model, applied_states(self._graph, self._model))):
            return None
        return migration if (migration := self.preview()).journal == Journal() else None

    def _unfinished(self) -> Migration | None:
        found = journal.read_journal(self._graph)
        return Migration(found, is_resumed=True) if found and found != Journal() else None

    def _plan(self, workspace: Workspace) -> Migration:
        return plan_migration(self._graph, self._model, self._options, workspace, self._progress)

    @contextmanager
    def _loads_blocked(self, writer: Writer) -> Iterator[None]:
        """Set the marker, which stops later loads, and wait for those that began before it. An error takes it off."""
        try:
            journal.clear(writer)
            # This user may not see every holder, but can wait for any lock.
            names = {*read_applied_states(self._graph), *(entry.state_name for entry in self._model.entries)}
            for name in sorted({*names, *holders(self._graph)} - {LOCK}):
                with locked(self._graph, name, despite=[LOCK]):
                    pass
            yield
        except BaseException:
            with suppress(GraphEtlError):
                journal.clear(writer)
                journal.unmark(writer)
            raise

    def _store_rows(self, writer: Writer, workspace: Workspace, migration: Migration) -> None:
        for number, rows in enumerate(migration.rows):
            for batch in workspace.batches(rows, STORED_ROWS):
                journal.store_rows(writer, number, batch)

    def _carry_out(self, writer: Writer, workspace: Workspace, migration: Migration) -> None:
        """Every part can be run again: the edits go by their receipts, and the rest is the same each time."""
        graph, planned = self._graph, migration.journal
        for definition in planned.dropped:
            schema.drop(graph, definition)
        self._progress.start("migrating", sum(step.size for step in planned.steps), writer.counters)
        sender = Sender(workspace, writer, self._progress.advance)
        for number, step in enumerate(planned.steps):
            rows = self._rows_left(workspace, number) if migration.is_resumed else migration.rows[number]
            size, deleted = workspace.count(rows), writer.counters["nodes_deleted"]
            self._progress.advance(step.size - size)
            statement = edits.statement(step.entities, step.edit, journal.receipt(number))
            if step.kind == "relationship" and (step.edit.deletes or step.edit.new_type):
                sender.by_ends(statement, rows)
            else:
                sender.in_order(statement, rows, "id")
            if (
                step.kind == "node"
                and step.edit.deletes
                and (kept := size + deleted - writer.counters["nodes_deleted"])
            ):
                log.warning(f"{plural(kept, f'{step.name} node')} changed during the migration, and were not deleted.")
        self._progress.start("indexing")
        if planned.made and (failures := restoring.create_all(graph, planned.made)):
            raise GraphEtlError("\n".join(["These could not be made:", *(f"  {one.strip()}" for one in failures)]))
        for name, stored in planned.states.items():
            if (state := LoadState.parse(stored, name)).assets:
                save_state(writer, name, state)
            else:
                delete_state(writer, name)
        journal.clear(writer)
        journal.unmark(writer)

    def _rows_left(self, workspace: Workspace, step: int) -> Relation:
        batches = (
            pa.table({"id": pa.array(ids, pa.int64())}) for ids in chain([[]], journal.done_ids(self._graph, step))
        )
        done, rows = workspace.store("done", batches), workspace.store("rows", journal.stored_rows(self._graph, step))
        return workspace.table("left", rows.anti_join(done, ["id"]))
