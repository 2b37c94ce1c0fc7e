"""Reads a graph that others are writing, so that the files still make one graph."""

from collections.abc import Iterator

from graph_etl.export.nodes import Label
from graph_etl.export.reading import Reading
from graph_etl.export.relationships import Ends
from graph_etl.export.sheets import Sheet
from graph_etl.export.versions import Versions
from graph_etl.graph import catalog, read
from graph_etl.graph.catalog import UNLABELLED
from graph_etl.graph.entities import Entities, Nodes, Relationships
from graph_etl.graph.lock import stable_ids
from graph_etl.graph.names import is_ours
from graph_etl.load import sql

PASSES = 2  # The second only reads what was made during the first, so it leaves little time for more changes.
MOST_NODE_PASSES = 10


class LiveReading(Reading):
    """Each entity is read once, whatever its labels. Entities that last through the whole read are all there."""

    def start(self) -> None:
        """Read everything, since only then is it known which labels and types there are."""
        self._nodes = self._versions(Nodes())
        self._by_type: dict[str, Versions] = {}
        with stable_ids(self._graph):
            for _ in range(PASSES):
                super().start()
                self._catch_up()
            self._nodes.make_unique(self._unique_keys("node"))
        for each in self._by_type.values():  # An end that is gone took its relationships along.
            nodes = f"(SELECT id FROM {self._nodes.rows})"
            each.drop(f"SELECT id FROM {each.rows} WHERE a NOT IN {nodes} OR b NOT IN {nodes}")
        self.labels = sorted({*self.labels, *self._labels_of(self._nodes.rows)})
        self.types = sorted({*self.types, *self._by_type})

    def sheets(self) -> Iterator[Sheet]:
        needed = {name for name in self.labels if self._choose("node", name)}
        for each in self._by_type.values():
            needed |= self._labels_of(f"{self._nodes.rows} SEMI JOIN ({_ends(each)}) USING (id)")
        labels: dict[str, Label] = {}
        for name in sorted(needed):
            if staged := self._nodes.staged(name):
                labels[name] = Label.of(self._workspace, name, staged, self._constraints)
                yield labels[name].sheet
        ends = Ends(self._workspace, labels)
        for name, each in self._by_type.items():
            if staged := each.staged(name):
                yield ends.sheet(name, staged)

    def _catch_up(self) -> None:
        types = [name for name in sorted({*self.types, *self._by_type}) if self._choose("relationship", name)]
        needed = self._needed([name for name in types if name in self.types])
        self._progress.start("reading nodes")
        self._catch_up_with_nodes(needed)
        for name in types:
            self._progress.start(f"reading {name}")
            relationships = self._by_type.setdefault(name, self._versions(Relationships(name)))
            relationships.catch_up([read.everything(self._graph, Relationships(name))])
            relationships.make_unique([each for each in self._unique_keys("relationship") if each[0] == name])
            self._nodes.add(_ends(relationships))

    def _catch_up_with_nodes(self, labels: list[str]) -> None:
        """A key that is deleted and made again can slip through a pass. So a deleted node with a key stays until its
        successor is read, and while successors turn up, passes go on until one finds no further key."""
        keys = self._unique_keys("node")
        has_key = f"list_has_any(labels, {sql.constant([name for name, _ in keys])}::VARCHAR[])"
        for _ in range(MOST_NODE_PASSES):
            before = self._workspace.count(f"{self._nodes.rows} WHERE {has_key}")
            selections = (catalog.nodes_of(self._graph, name) for name in labels)
            is_whole = labels == self.labels
            self._nodes.catch_up([read.everything(self._graph, Nodes())] if is_whole else selections, kept=has_key)
            had_successors = self._nodes.make_unique(keys)
            if not had_successors or self._workspace.count(f"{self._nodes.rows} WHERE {has_key}") <= before:
                return

    def _versions(self, entities: Entities) -> Versions:
        return Versions(self._graph, self._workspace, entities, self._progress.advance)

    def _unique_keys(self, entity: str) -> list[tuple[str, list[str]]]:
        return [(each.on[0], each.properties) for each in self._constraints if each.entity == entity and each.is_unique]

    def _labels_of(self, nodes: str) -> set[str]:
        found = self._workspace.rows(f"SELECT DISTINCT labels FROM {nodes}")
        return {name for (labels,) in found for name in labels or [UNLABELLED] if not is_ours(name)}


def _ends(relationships: Versions) -> str:
    return f"SELECT unnest([a, b]) AS id FROM {relationships.rows}"
