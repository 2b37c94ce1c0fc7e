"""Restores an export into an empty database. A restore compares before it writes, and so can resume."""

from dataclasses import dataclass

from graph_etl.archive.folder import Folder
from graph_etl.archive.manifest import Manifest, ManifestFile, Pattern
from graph_etl.archive.reader import Archive, StagedFile, read_archive, read_manifest
from graph_etl.errors import GraphEtlError
from graph_etl.graph import catalog, read, restoring, statements
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Field, Nodes, Relationships
from graph_etl.graph.lock import EXCLUSIVE_WORK, holders, locked
from graph_etl.graph.restoring import TAG, Marker, Mixed
from graph_etl.graph.state import delete_states, save_state
from graph_etl.graph.state_format import LoadState
from graph_etl.graph.write import Writer
from graph_etl.load.current_graph import read_entities
from graph_etl.load.sender import Sender
from graph_etl.safe_names import digest
from graph_etl.staging import sql
from graph_etl.staging.fields import column_names
from graph_etl.staging.progress import Progress
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.workspace import Workspace, open_workspace
from graph_etl.values.types import BOOLEAN, INTEGER, STRING, ValueType

LOCK = "restore"


@dataclass(frozen=True)
class RestoreResult:
    """What a restore put into the graph. A node with several labels is in several files."""

    files: list[ManifestFile]
    nodes: int
    relationships: int
    constraints: int
    indexes: int


def restore_graph(graph: Graph, source: str, progress: Progress | None = None) -> RestoreResult:
    """Rebuild the graph that a folder or URL holds. Every fault in the files is found before the first write."""
    folder, progress = Folder.at(source), progress or Progress()
    manifest = read_manifest(folder)
    export = digest(repr([(file.kind, file.name, file.sha256) for file in manifest.files]), 32)
    states = _states(manifest, folder)
    _check_target(graph, export)
    restoring.check_can_store(graph, {kind for file in manifest.files for one in file.columns for kind in one.kinds})
    with open_workspace() as workspace:
        archive = read_archive(folder, [(file, file.path) for file in manifest.files], workspace, progress)
        if faults := [fault.message for fault in archive.inconsistencies()]:
            fix = "Nothing was restored. Export the whole graph again, without --label."
            raise GraphEtlError("\n".join([f"The files in {folder.shown} do not make one graph:", *faults, fix]))
        nodes = sum(workspace.count(archive.primary_nodes(label)) for label in archive.labels)
        totals = nodes, sum(stored.file.rows for stored in archive.types)
        _block_loads(graph, export, manifest)
        with locked(graph, LOCK, despite=EXCLUSIVE_WORK) as lock:
            marker, writer = _check_target(graph, export), Writer(lock)
            rebuild = _Rebuild(archive, Sender(workspace, writer, progress.advance))
            if not (marker and marker.written):
                # Old load state is deleted before the first row, and the export's is saved after the last.
                delete_states(writer)
                # First, since a constraint admits values, such as NaN twice, that would keep it from being made.
                restoring.create_all(graph, manifest.constraints)
                progress.start("writing", sum(totals), writer.counters)
                rebuild.write(totals)
                for name, state in states.items():
                    save_state(writer, name, state)
                writer.write_one(restoring.MARK, export=export, written=True)
            progress.start("finishing")
            rebuild.untag()
            missing = restoring.create_all(graph, manifest.constraints + manifest.indexes)
            if not manifest.graph_type:
                writer.write_one(restoring.UNMARK)
    if manifest.graph_type:  # Setting one may drop the lock's constraint, which would wait for the lock's holder.
        missing += restoring.set_graph_type(graph, manifest.graph_type)
        with locked(graph, LOCK, despite=EXCLUSIVE_WORK) as lock:
            Writer(lock).write_one(restoring.UNMARK)
    missing += [f"any {name} that the graph had: the export's user could not list them." for name in manifest.unread]
    if missing:
        start = "All nodes and relationships were restored, but not these constraints and indexes:"
        raise GraphEtlError("\n".join([start, *missing, "Create them by hand, or do without them."]))
    return RestoreResult(manifest.files, *totals, len(manifest.constraints), len(manifest.indexes))


def _states(manifest: Manifest, folder: Folder) -> dict[str, LoadState]:
    stored = {"/".join(entry.subject): entry.state for entry in (*manifest.empty, *manifest.files) if entry.state}
    return {name: LoadState.parse(state, f"{name} in {folder.shown}") for name, state in stored.items()}


def _block_loads(graph: Graph, export: str, manifest: Manifest) -> None:
    """Set the marker, which stops later loads, and wait for those that began before it."""
    with locked(graph, LOCK, despite=EXCLUSIVE_WORK) as lock:
        if _check_target(graph, export):
            return
        Writer(lock).write_one(restoring.MARK, export=export, written=False)
    # This user may not see every holder, but can wait for any lock.
    for name in sorted({"/".join(entry.subject) for entry in (*manifest.empty, *manifest.files)} | {*holders(graph)}):
        with locked(graph, name, despite=EXCLUSIVE_WORK):
            pass
    with locked(graph, LOCK, despite=EXCLUSIVE_WORK) as lock:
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


def _sent(fields: list[Field]) -> dict[str, str]:
    """SQL for each field's column, in a form that every server reads."""
    return {field.column: _readable(field.column, field.kind) for field in fields}


def _readable(value: str, kind: ValueType) -> str:
    """SQL that drops offsets with seconds, which Neo4j 5 prints but cannot read. The zone's name implies them."""
    if isinstance(kind, Mixed):
        parts = (f"k{n} := {_readable(f'{value}.k{n}', part)}" for n, part in enumerate(kind.kinds))
        return f"struct_pack({sql.listed(parts)})"
    if kind.scalar != "zoned_datetime":
        return value
    if kind.is_list:
        return f"list_transform({value}, lambda item: {_readable('item', kind.item)})"
    return rf"regexp_replace({value}, '[+-]\d\d:\d\d:\d\d\[', '[')"


class _Rebuild:
    """Writes the nodes and relationships that the graph still lacks."""

    def __init__(self, archive: Archive, sender: Sender) -> None:
        self._archive, self._sender = archive, sender
        self._workspace, self._graph = sender.workspace, sender.writer.graph

    def write(self, totals: tuple[int, int]) -> None:
        """Fail unless the graph ends with `totals`, the export's numbers of nodes and relationships."""
        restored = {label: self._restored_nodes(label) for label in self._archive.labels}
        if sum(map(self._workspace.count, restored.values())) != catalog.count_users_nodes(self._graph):
            raise _occupied(self._graph, "other data beside an unfinished restore")
        for label, table in restored.items():
            self._sender.advance(self._workspace.count(table))
            self._create_nodes(label, self._archive.primary_nodes(label).anti_join(table, ["ref"]))
        end_labels = {label for stored in self._archive.types for label in stored.file.ends}
        ends = {label: self._restored_nodes(label) for label in end_labels}
        for stored in self._archive.types:
            with self._workspace.scope() as workspace:
                self._create_relationships(workspace, stored, ends)
        found = [read.count(self._graph, Relationships(name)) for name in catalog.relationship_types(self._graph)]
        if (catalog.count_users_nodes(self._graph), sum(found)) != totals:
            raise _occupied(self._graph, "changes that someone else made during the restore")

    def untag(self) -> None:
        """Remove the temporary property by which nodes without a usable key were found."""
        for label in self._archive.labels:
            if self._lookup_fields(label) == [TAG]:
                self._sender.in_order(restoring.UNTAG, self._read(label).where("tag IS NOT NULL").select("id"), "id")

    def _lookup_fields(self, label: str) -> list[Field]:
        """The fields that find a node again: a key that every server spells alike, or else a tag."""
        key = self._archive.labels[label].key
        return key if key and all(field.kind in (STRING, INTEGER) for field in key) else [TAG]

    def _read(self, label: str) -> Relation:
        selections = [catalog.nodes_of(self._graph, label)]
        return read_entities(self._workspace, self._graph, Nodes(), selections, self._lookup_fields(label))

    def _restored_nodes(self, label: str) -> Relation:
        """A table with `id`, `ref` and the lookup fields of the nodes that the graph has from a label's file."""
        lookup, current = column_names(self._lookup_fields(label)), self._read(label)
        exported = self._archive.primary_nodes(label).select("ref", *lookup)
        table = self._workspace.table("restored", current.select("id", *lookup).join(exported, lookup))
        self._workspace.drop(current)
        return table

    def _create_nodes(self, label: str, rows: Relation) -> None:
        stored, lookup = self._archive.labels[label], self._lookup_fields(label)
        fields = list(dict.fromkeys(lookup + stored.fields))
        columns, on_all = _sent(fields), [label] if label else []
        if stored.file.has("labels"):
            total = self._workspace.count(rows)
            names = rows.select(name="unnest(labels)").where(f"name <> {sql.constant(label)}")
            for name, count in sorted(self._workspace.rows(names.group_by("name", n="count(*)"))):
                if count == total:
                    on_all.append(name)
                else:
                    fields.append(Field(f"l{len(fields)}", name, BOOLEAN, is_label=True))
                    columns[fields[-1].column] = f"list_contains(labels, {sql.constant(name)})"
        order = sql.listed(column_names(lookup))
        self._sender.in_order(statements.create_nodes(on_all, fields), rows.select(**columns), order)

    def _create_relationships(self, workspace: Workspace, stored: StagedFile, ends: dict[str, Relation]) -> None:
        name, patterns = stored.file.name, stored.file.patterns
        wanted = [workspace.table("sendable", self._with_ends(stored, pattern, ends)) for pattern in patterns]
        done = self._finished_pairs(workspace, Relationships(name), wanted)
        for pattern, rows in zip(patterns, wanted, strict=True):
            statement = statements.create_relationships(
                Relationships(name, pattern.start or None, pattern.end or None),
                (self._end_fields("a", pattern.start), self._end_fields("b", pattern.end)),
                stored.fields,
            )
            self._sender.by_ends(statement, rows.anti_join(done, ["a", "b"]) if done else rows)

    def _end_fields(self, side: str, label: str) -> list[Field]:
        return [field._replace(column=f"{side}_{field.column}") for field in self._lookup_fields(label)]

    def _with_ends(self, stored: StagedFile, pattern: Pattern, ends: dict[str, Relation]) -> Relation:
        """A pattern's rows as they are sent, with the id and the lookup fields of both ends."""
        rows = stored.rows_of(pattern).select("a_ref", "b_ref", **_sent(stored.fields))
        for side, nodes in (("a", ends[pattern.start]), ("b", ends[pattern.end])):
            renamed = {side if column == "id" else f"{side}_{column}": column for column in nodes.columns}
            rows = rows.join(nodes.select(**renamed), [f"{side}_ref"])
        return rows.select(*(column for column in rows.columns if column not in ("a_ref", "b_ref")))

    def _finished_pairs(
        self, workspace: Workspace, relationships: Relationships, wanted: list[Relation]
    ) -> Relation | None:
        """The pairs of nodes whose relationships an earlier attempt wrote in full.

        Nothing tells parallel relationships apart, so those of an unfinished pair are deleted, to be written again.
        """
        if not read.count(self._graph, relationships):
            return None
        current = read_entities(
            workspace, self._graph, relationships, [read.everything(self._graph, relationships)], []
        )
        expected = union(rows.select("a", "b") for rows in wanted).group_by("a", "b", expected="count(*)")
        pairs = workspace.table("pairs", current.group_by("a", "b", found="count(*)").join(expected, ["a", "b"]))
        unfinished = current.semi_join(pairs.where("found < expected"), ["a", "b"]).select("id", "a", "b")
        Sender(workspace, self._sender.writer).by_ends(statements.delete(relationships, []), unfinished)
        finished = pairs.where("found >= expected")
        self._sender.advance(workspace.value(finished.select(n="coalesce(sum(found), 0)")))
        return finished
