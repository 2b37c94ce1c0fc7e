"""Reads the chosen labels and types, and the labels that those types lead to."""

from collections.abc import Callable, Iterator

from graph_etl.export.nodes import Label
from graph_etl.export.relationships import Ends
from graph_etl.export.sheets import Sheet, Staged, stage
from graph_etl.graph import catalog, read
from graph_etl.graph.catalog import UNLABELLED, Definition
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Relationships
from graph_etl.graph.scan import Scan
from graph_etl.graph.snapshots import Snapshot
from graph_etl.load.progress import Progress
from graph_etl.load.workspace import Workspace


class Reading:
    """One pass over a graph that nobody writes. After `start`, `labels` and `types` are all that the graph has."""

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
        self.types: list[str] = []
        self.labels: list[str] = []

    def start(self) -> None:
        """Find the labels and types."""
        self.types = catalog.relationship_types(self._graph)
        self.labels = [*catalog.labels(self._graph), UNLABELLED]

    def sheets(self) -> Iterator[Sheet]:
        """Nodes, then relationships, so that each file can be written while the next is read."""
        types = [name for name in self.types if self._choose("relationship", name)]
        labels: dict[str, Label] = {}
        for name in self._needed(types):
            if name == UNLABELLED and Ends(self._workspace, labels).count() == catalog.count_users_nodes(self._graph):
                continue  # That saves a scan of all nodes.
            if staged := self._stage(name or "unlabelled nodes", catalog.nodes_of(self._graph, name)):
                labels[name] = Label.of(self._workspace, name, staged, self._constraints)
                yield labels[name].sheet
        ends = Ends(self._workspace, labels)
        for name in types:
            if staged := self._stage(name, read.everything(self._graph, Relationships(name))):
                yield ends.sheet(name, staged)

    def _needed(self, types: list[str]) -> list[str]:
        needed = {name for name in self.labels if self._choose("node", name)}
        for name in types if len(needed) < len(self.labels) else ():
            needed |= catalog.end_labels(self._graph, name)
        return [name for name in self.labels if name in needed]

    def _stage(self, name: str, selection: read.Selection) -> Staged | None:
        is_watched = self._progress.listener and name != "unlabelled nodes"
        self._progress.start(f"reading {name}", read.count(self._graph, selection.entities) if is_watched else None)
        return stage(self._workspace, Scan(self._graph, selection), self._advance)

    def _advance(self, rows: int) -> None:
        self._snapshot.poll()
        self._progress.advance(rows)
