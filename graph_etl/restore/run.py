"""An export back into an empty database. Like a load, it compares first, and so it can resume."""

from dataclasses import dataclass

from graph_etl.archive.folder import Folder
from graph_etl.archive.manifest import File, Manifest, Pattern
from graph_etl.archive.reader import Archive, Stored, described
from graph_etl.errors import GraphEtlError
from graph_etl.graph import catalog, read, restoring, statements
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Field, Nodes, Relationships
from graph_etl.graph.lock import holders, locked
from graph_etl.graph.restoring import TAG, Marker, Mixed
from graph_etl.graph.state import delete_states, save_state
from graph_etl.graph.state_format import LoadState
from graph_etl.graph.write import Writer
from graph_etl.load.current_graph import read_entities
from graph_etl.load.sender import Sender
from graph_etl.safe_names import digest
from graph_etl.staging import sql
from graph_etl.staging.progress import Progress
from graph_etl.staging.workspace import open_workspace
from graph_etl.values.types import BOOLEAN, INTEGER, STRING, ValueType

LOCK = "restore"


@dataclass(frozen=True)
class RestoreResult:
    """What the graph holds now. A node with several labels is in several files."""

    files: list[File]
    nodes: int
    relationships: int
    constraints: int
    indexes: int


def restore_graph(graph: Graph, source: str, progress: Progress | None = None) -> RestoreResult:
    """Rebuild the graph that a folder or URL holds. Every fault in the files is found before the first write."""
    folder, progress = Folder(source), progress or Progress()
    manifest = described(folder)
    export = digest(repr([(file.kind, file.name, file.sha256) for file in manifest.files]), 32)
    states = _states(manifest, folder)
    _check_target(graph, export)
    with open_workspace() as workspace:
        archive = Archive(folder, [(file, file.path) for file in manifest.files], workspace, progress)
        if faults := [fault.message for fault in archive.faults()]:
            fix = "Nothing was restored. Export the whole graph again, without --label."
            raise GraphEtlError("\n".join([f"The files in {folder.shown} do not make one graph:", *faults, fix]))
        _shut_out_loads(graph, export, manifest)
        with locked(graph, LOCK, for_restore=True) as lock:
            marker, writer = _check_target(graph, export), Writer(lock)
            rebuild = _Rebuild(archive, Sender(workspace, writer, progress.advance))
            if not (marker and marker.written):
                # Old marks go before the first row, and the export's come after the last.
                delete_states(writer)
                # First, since a constraint admits values, such as NaN twice, that would keep it from being made.
                restoring.create_all(graph, manifest.constraints)
                progress.start("writing", rebuild.nodes + rebuild.relationships, writer.counters)
                rebuild.write()
                for name, state in states.items():
                    save_state(writer, name, state)
                writer.write_one(restoring.MARK, export=export, written=True)
            progress.start("finishing")
            rebuild.untag()
            lacking = restoring.create_all(graph, manifest.constraints + manifest.indexes)
            writer.write_one(restoring.UNMARK)
    lacking += [f"any {name} that the graph had: the export's user could not list them." for name in manifest.unread]
    if lacking:
        start = "All nodes and relationships were restored, but not these constraints and indexes:"
        raise GraphEtlError("\n".join([start, *lacking, "Create them by hand, or do without them."]))
    return RestoreResult(
        manifest.files, rebuild.nodes, rebuild.relationships, len(manifest.constraints), len(manifest.indexes)
    )


def _states(manifest: Manifest, folder: Folder) -> dict[str, LoadState]:
    stored = {"/".join(each.subject): each.state for each in (*manifest.empty, *manifest.files) if each.state}
    return {name: LoadState.parse(state, f"{name} in {folder.shown}") for name, state in stored.items()}


def _shut_out_loads(graph: Graph, export: str, manifest: Manifest) -> None:
    """Set the marker, which stops later loads, and wait for those that began before it."""
    with locked(graph, LOCK, for_restore=True) as lock:
        if _check_target(graph, export):
            return
        Writer(lock).write_one(restoring.MARK, export=export, written=False)
    # This user may not see every holder, but can wait for any lock.
    for name in sorted({"/".join(each.subject) for each in (*manifest.empty, *manifest.files)} | {*holders(graph)}):
        with locked(graph, name, for_restore=True):
            pass
    with locked(graph, LOCK, for_restore=True) as lock:
        if catalog.count_users_nodes(graph):
            Writer(lock).write_one(restoring.UNMARK)


def _check_target(graph: Graph, export: str) -> Marker | None:
    marker, nodes = restoring.read_marker(graph), catalog.count_users_nodes(graph)
    if marker and marker.export == export:
        return marker
    if nodes:
        held = "an unfinished restore of another export" if marker else f"other data ({nodes:,} nodes)"
        raise _occupied(graph, held)
    return None


def _occupied(graph: Graph, held: str) -> GraphEtlError:
    return GraphEtlError(
        f"The database {graph.database!r} at {graph.settings.uri} holds {held}. "
        "Empty it, or name an empty one with NEO4J_URI and NEO4J_DATABASE."
    )


def _sent(field: Field, table: str = "") -> str:
    """SQL that selects a field in a form that every server reads."""
    return f"{_readable(table + field.column, field.kind)} AS {field.column}"


def _readable(value: str, kind: ValueType) -> str:
    """Neo4j 5 cannot read the offsets with seconds that it prints for old dates. The zone's name implies them."""
    if isinstance(kind, Mixed):
        parts = (f"k{n} := {_readable(f'{value}.k{n}', each)}" for n, each in enumerate(kind.kinds))
        return f"struct_pack({sql.listed(parts)})"
    if kind.scalar != "zoned_datetime":
        return value
    if kind.is_list:
        return f"list_transform({value}, lambda item: {_readable('item', kind.item)})"
    return rf"regexp_replace({value}, '[+-]\d\d:\d\d:\d\d\[', '[')"


class _Rebuild:
    """Writes what the graph still lacks."""

    def __init__(self, archive: Archive, sender: Sender) -> None:
        self._archive, self._sender = archive, sender
        self._workspace, self._graph = sender.workspace, sender.writer.graph
        self._placed: dict[str, str] = {}
        self.nodes = sum(self._workspace.count(archive.at_home(label)) for label in archive.labels)
        self.relationships = sum(each.file.rows for each in archive.types)

    def write(self) -> None:
        placed = {label: self._find(label) for label in self._archive.labels}
        if sum(map(self._workspace.count, placed.values())) != catalog.count_users_nodes(self._graph):
            raise _occupied(self._graph, "other data beside an unfinished restore")
        for label, table in placed.items():
            self._sender.advance(self._workspace.count(table))
            self._create_nodes(label, f"(FROM {self._archive.at_home(label)} ANTI JOIN {table} USING (ref))")
        ends = {label for each in self._archive.types for label in each.file.ends}
        self._placed = {label: self._find(label) for label in ends}
        for stored in self._archive.types:
            with self._workspace.scratch():
                self._create_relationships(stored)
        found = [read.count(self._graph, Relationships(name)) for name in catalog.relationship_types(self._graph)]
        if (catalog.count_users_nodes(self._graph), sum(found)) != (self.nodes, self.relationships):
            raise _occupied(self._graph, "changes that someone else made during the restore")

    def untag(self) -> None:
        for label in self._archive.labels:
            if self._marks(label) == [TAG]:
                tagged = f"(SELECT id FROM {self._read(label)} WHERE tag IS NOT NULL)"
                self._sender.in_order(restoring.UNTAG, tagged, "id")

    def _marks(self, label: str) -> list[Field]:
        """What finds a node again: a key that every server spells alike, or else a tag."""
        key = self._archive.labels[label].key
        return key if key and all(each.kind in (STRING, INTEGER) for each in key) else [TAG]

    def _read(self, label: str) -> str:
        return read_entities(
            self._workspace, self._graph, Nodes(), [catalog.nodes_of(self._graph, label)], self._marks(label)
        )

    def _find(self, label: str) -> str:
        """A table of `id`, `ref` and the marks of the nodes that the graph has from a label's file."""
        marks, held = sql.listed(each.column for each in self._marks(label)), self._read(label)
        found = f"SELECT g.id, ref, {marks} FROM {held} g JOIN {self._archive.at_home(label)} USING ({marks})"
        table = self._workspace.table("placed", found)
        self._workspace.drop(held)
        return table

    def _create_nodes(self, label: str, rows: str) -> None:
        stored, marks = self._archive.labels[label], self._marks(label)
        fields = list(dict.fromkeys(marks + stored.fields))
        columns, on_all = list(map(_sent, fields)), [label] * bool(label)
        if stored.has("labels"):
            total = self._workspace.count(rows)
            names = f"(SELECT unnest(labels) AS name FROM {rows}) WHERE name <> {sql.constant(label)}"
            for name, count in self._workspace.rows(f"SELECT name, count(*) FROM {names} GROUP BY 1 ORDER BY 1"):
                if count == total:
                    on_all.append(name)
                    continue
                fields.append(Field(f"l{len(fields)}", name, BOOLEAN, is_label=True))
                columns.append(f"list_contains(labels, {sql.constant(name)}) AS {fields[-1].column}")
        order = sql.listed(each.column for each in marks)
        self._sender.in_order(
            statements.create_nodes(on_all, fields), f"(SELECT {sql.listed(columns)} FROM {rows})", order
        )

    def _create_relationships(self, stored: Stored) -> None:
        name = stored.file.name
        wanted = [(pattern, self._between(stored, pattern)) for pattern in stored.file.patterns]
        done = self._finished_pairs(name, [rows for _, rows in wanted])
        for pattern, rows in wanted:
            statement = statements.create_relationships(
                Relationships(name, pattern.start or None, pattern.end or None),
                (self._guard("a", pattern.start), self._guard("b", pattern.end)),
                stored.fields,
            )
            self._sender.by_ends(statement, f"(FROM {rows} ANTI JOIN {done} USING (a, b))" if done else rows)

    def _guard(self, side: str, label: str) -> list[Field]:
        return [each._replace(column=f"{side}_{each.column}") for each in self._marks(label)]

    def _between(self, stored: Stored, pattern: Pattern) -> str:
        """A relation of a pattern's rows as they are sent."""
        columns, joins = [_sent(each, "r.") for each in stored.fields], ""
        for side, label in (("a", pattern.start), ("b", pattern.end)):
            marks = (f"{side}_node.{each.column} AS {side}_{each.column}" for each in self._marks(label))
            columns += [f"{side}_node.id AS {side}", *marks]
            joins += f" JOIN {self._placed[label]} {side}_node ON r.{side}_ref = {side}_node.ref"
        return self._workspace.table(
            "sendable", f"SELECT {sql.listed(columns)} FROM {stored.rows_of(pattern)} r{joins}"
        )

    def _finished_pairs(self, name: str, wanted: list[str]) -> str | None:
        """The pairs of nodes that an earlier try finished. Nothing tells parallel relationships apart,
        so those of a pair that has only some are deleted, to be written again."""
        relationships = Relationships(name)
        if not read.count(self._graph, relationships):
            return None
        held = read_entities(
            self._workspace, self._graph, relationships, [read.everything(self._graph, relationships)], []
        )
        ends = " UNION ALL ".join(f"SELECT a, b FROM {rows}" for rows in wanted)
        pairs = self._workspace.table(
            "pairs",
            f"SELECT a, b, h.n, h.n >= w.n AS is_done FROM (SELECT a, b, count(*) AS n FROM {held} GROUP BY ALL) h "
            f"JOIN (SELECT a, b, count(*) AS n FROM ({ends}) GROUP BY ALL) w USING (a, b)",
        )
        unfinished = f"(SELECT id, a, b FROM {held} SEMI JOIN (FROM {pairs} WHERE NOT is_done) USING (a, b))"
        Sender(self._workspace, self._sender.writer).by_ends(statements.delete(relationships, []), unfinished)
        self._sender.advance(self._workspace.value(f"SELECT coalesce(sum(n), 0) FROM {pairs} WHERE is_done"))
        return f"(FROM {pairs} WHERE is_done)"
