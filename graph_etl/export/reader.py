"""Reads the chosen labels and types, and the labels that those types lead to, from a quiet or a busy graph."""

from collections.abc import Callable, Iterator

from graph_etl.archive.formats import ExportTable, StagedEntities
from graph_etl.export.tables import EndNodes, LabelTable, stage
from graph_etl.export.versions import LatestVersions
from graph_etl.graph import catalog, read
from graph_etl.graph.catalog import UNLABELLED, Definition
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Nodes, Relationships
from graph_etl.graph.lock import stable_ids
from graph_etl.graph.names import is_ours
from graph_etl.graph.scan import Scan
from graph_etl.graph.snapshots import Snapshot
from graph_etl.staging import sql
from graph_etl.staging.progress import Progress
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace

PASSES = 2  # The second pass reads only what was created during the first, so little can change meanwhile.
MOST_NODE_PASSES = 10


class GraphReader:
    """Reads a graph that nobody writes, in one pass. `start` sets `labels` and `types` to all that the graph has."""

    def __init__(
        self,
        graph: Graph,
        workspace: Workspace,
        choose: Callable[[str, str], bool],
        constraints: list[Definition],
        progress: Progress,
        snapshot: Snapshot,
    ) -> None:
        self._graph, self._workspace, self._choose = graph, workspace, choose
        self._constraints, self._progress, self._snapshot = constraints, progress, snapshot

    def start(self) -> None:
        """Find the labels and types."""
        self.types = catalog.relationship_types(self._graph)
        self.labels = [*catalog.labels(self._graph), UNLABELLED]

    def tables(self) -> Iterator[ExportTable]:
        """The tables of labels and then of types, lazily, so that one file is written while the next is read."""
        types = [name for name in self.types if self._choose("relationship", name)]
        labels: dict[str, LabelTable] = {}
        for name in self._needed(types):
            if name == UNLABELLED and EndNodes(self._workspace, labels).count() == catalog.count_users_nodes(
                self._graph
            ):
                continue  # No node is left, which saves a scan of all nodes.
            if staged := self._stage(name or "unlabelled nodes", catalog.nodes_of(self._graph, name)):
                labels[name] = LabelTable.of(self._workspace, name, staged, self._constraints)
                yield labels[name].table
        ends = EndNodes(self._workspace, labels)
        for name in types:
            if staged := self._stage(name, read.everything(self._graph, Relationships(name))):
                yield ends.table(name, staged)

    def _needed(self, types: list[str]) -> list[str]:
        needed = {name for name in self.labels if self._choose("node", name)}
        for name in types if len(needed) < len(self.labels) else ():
            needed |= catalog.end_labels(self._graph, name)
        return [name for name in self.labels if name in needed]

    def _stage(self, name: str, selection: read.Selection) -> StagedEntities | None:
        is_watched = self._progress.listener and name != "unlabelled nodes"
        self._progress.start(f"reading {name}", read.count(self._graph, selection.entities) if is_watched else None)
        return stage(self._workspace, Scan(self._graph, selection), self._advance)

    def _advance(self, rows: int) -> None:
        self._snapshot.poll()
        self._progress.advance(rows)


class LiveGraphReader(GraphReader):
    """Reads a graph that others are writing. Every entity that lasts through the whole read is exported once."""

    def start(self) -> None:
        """Read everything, since only then is it known which labels and types there are."""
        self._nodes = self._versions(Nodes())
        self._by_type: dict[str, LatestVersions] = {}
        with stable_ids(self._graph):
            for _ in range(PASSES):
                super().start()
                self._catch_up()
            self._nodes.make_unique(self._unique_keys("node"))
        for versions in self._by_type.values():  # Deleting a node deleted its relationships.
            nodes = self._nodes.rows.select("id")
            versions.drop(versions.rows.where(f"a NOT IN {nodes} OR b NOT IN {nodes}"))
        self.labels = sorted({*self.labels, *self._labels_of(self._nodes.rows)})
        self.types = sorted({*self.types, *self._by_type})

    def tables(self) -> Iterator[ExportTable]:
        needed = {name for name in self.labels if self._choose("node", name)}
        for versions in self._by_type.values():
            needed |= self._labels_of(self._nodes.rows.semi_join(_ends(versions), ["id"]))
        labels: dict[str, LabelTable] = {}
        for name in sorted(needed):
            if staged := self._nodes.staged(name):
                labels[name] = LabelTable.of(self._workspace, name, staged, self._constraints)
                yield labels[name].table
        ends = EndNodes(self._workspace, labels)
        for name, versions in self._by_type.items():
            if staged := versions.staged(name):
                yield ends.table(name, staged)

    def _catch_up(self) -> None:
        types = [name for name in sorted({*self.types, *self._by_type}) if self._choose("relationship", name)]
        needed = self._needed([name for name in types if name in self.types])
        self._progress.start("reading nodes")
        self._catch_up_with_nodes(needed)
        for name in types:
            self._progress.start(f"reading {name}")
            relationships = self._by_type.setdefault(name, self._versions(Relationships(name)))
            relationships.catch_up([read.everything(self._graph, Relationships(name))])
            relationships.make_unique([key for key in self._unique_keys("relationship") if key[0] == name])
            self._nodes.add(_ends(relationships))

    def _catch_up_with_nodes(self, labels: list[str]) -> None:
        """Read new nodes, in passes, since a key that is deleted and created again can slip through one pass.

        A deleted node with a key stays until its successor is read. While successors turn up, the passes go on
        until one finds no further key.
        """
        keys = self._unique_keys("node")
        has_key = f"list_has_any(labels, {sql.constant([name for name, _ in keys])}::VARCHAR[])"
        for _ in range(MOST_NODE_PASSES):
            before = self._workspace.count(self._nodes.rows.where(has_key))
            selections = (catalog.nodes_of(self._graph, name) for name in labels)
            is_whole = labels == self.labels
            self._nodes.catch_up([read.everything(self._graph, Nodes())] if is_whole else selections, kept=has_key)
            had_successors = self._nodes.make_unique(keys)
            if not had_successors or self._workspace.count(self._nodes.rows.where(has_key)) <= before:
                return

    def _versions(self, entities: Entities) -> LatestVersions:
        return LatestVersions(self._graph, self._workspace, entities, self._progress.advance)

    def _unique_keys(self, entity: str) -> list[tuple[str, list[str]]]:
        return [
            (constraint.on[0], constraint.properties)
            for constraint in self._constraints
            if constraint.entity == entity and constraint.is_unique
        ]

    def _labels_of(self, nodes: Relation) -> set[str]:
        found = self._workspace.rows(nodes.group_by("labels"))
        return {name for (labels,) in found for name in labels or [UNLABELLED] if not is_ours(name)}


def _ends(relationships: LatestVersions) -> Relation:
    return relationships.rows.select(id="unnest([a, b])")
