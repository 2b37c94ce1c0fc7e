"""What the graph holds, read into the workspace."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.graph import read, schema
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Field, Nodes, Relationships
from graph_etl.load.planned import PlannedChanges
from graph_etl.staging import sql
from graph_etl.staging.fields import column_names
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import STRING, ValueType

SEEK_COST = 6  # Finding one entity by key costs about as much as reading this many in bulk.


@dataclass(frozen=True)
class IdCache:
    """The ids and keys of the labels that a run has read whole, for its types to find their ends by."""

    workspace: Workspace
    sought: Counter[str] = field(default_factory=Counter)  # By label, how many nodes the run has looked up by key.
    _tables: dict[tuple[str, tuple[Field, ...]], tuple[int, Relation]] = field(default_factory=dict)

    def get(self, label: str, key: list[Field], count: int) -> Relation | None:
        """A label's cached ids, unless it had another `count` of nodes then."""
        counted, table = self._tables.get((label, tuple(key)), (-1, None))
        return table if counted == count else None

    def put(self, label: str, key: list[Field], count: int, nodes: Relation) -> None:
        """Cache the ids and keys of all nodes of a label. An older table stays, since its asset may still use it."""
        self._tables[label, tuple(key)] = count, self.workspace.table("ids", nodes.select("id", *column_names(key)))

    def invalidate(self, updated: Sequence[Field] | None = None) -> None:
        """Call this when nodes come or go, or with the fields that are updated, which may be a label or its key."""
        for label, key in list(self._tables):
            if updated is None or {value.name for value in updated} & {label, *(part.name for part in key)}:
                self.workspace.drop(self._tables.pop((label, key))[1])


@dataclass(frozen=True)
class CurrentGraph:
    """Reads for one asset, into its workspace. With no `graph`, the graph is empty but for the `planned` changes."""

    workspace: Workspace
    graph: Graph | None
    planned: PlannedChanges
    id_cache: IdCache
    advance: Callable[[int], None]

    def count(self, entities: Entities) -> int:
        """How many entities the graph really holds."""
        return read.count(self.graph, entities) if self.graph else 0

    def key_kinds(self, label: str, names: Sequence[str]) -> list[ValueType] | None:
        """The types that a label's key has, or its `unique` properties, if any node has those."""
        for asset in self.planned.creating(Nodes(label)):
            given = {field.name: field.kind for field in asset.key + asset.values if not field.is_label}
            if given.keys() >= set(names):
                return [given[name] for name in names]
        kinds = schema.stored_kinds(self.graph, Nodes(label), names) if self.graph else None
        return [kind or STRING for kind in kinds] if kinds else None

    def nodes(self, label: str, key: list[Field], values: list[Field], keys: Relation | None) -> tuple[Relation, bool]:
        """A table of a label's nodes, and whether it has all. Where that is cheaper, it has only those with `keys`."""
        total = self.count(Nodes(label))
        table, is_whole = self.read_nodes(label, key, values, keys, total)
        self._check_key_kinds(Nodes(label), key, table, is_whole=is_whole)
        if is_whole:
            self.id_cache.put(label, key, total, table)
        return table, is_whole

    def read_nodes(
        self, label: str, key: list[Field], values: list[Field], keys: Relation | None, total: int
    ) -> tuple[Relation, bool]:
        """As `nodes`, whatever types the `key` has in the graph. The label has `total` nodes."""
        nodes, graph, columns = Nodes(label), self.graph, column_names(key)
        selections, is_whole = [], True
        keys = None if self.planned.updates(key) else keys  # A seek would miss a value that is only planned.
        are_few = bool(keys and total and self.workspace.count(keys) * SEEK_COST < total)
        if graph and keys and are_few and schema.is_unique(graph, nodes, [part.name for part in key]):
            present = keys.where(sql.every(f"{column} IS NOT NULL" for column in columns)).group_by(*columns)
            selections, is_whole = [read.nodes_by_key(nodes, key, self.workspace.batches(present))], False
        elif graph and total:
            selections = [read.everything(graph, nodes, total)]
        table = read_entities(self.workspace, graph, nodes, selections, key + values, self.advance)
        self.planned.apply(table, nodes, key, values)
        return table, is_whole

    def ids(self, label: str, key: list[Field], keys: Relation | None) -> Relation:
        """As `nodes`, but only ids and keys, which an earlier asset of the run may have read already.

        Once a run's lookups have cost as much as reading the label would, the label is read whole, and so cached.
        """
        total, sought = self.count(Nodes(label)), self.id_cache.sought
        if cached := self.id_cache.get(label, key, total):
            return cached
        table, is_whole = self.nodes(label, key, [], keys if sought[label] * SEEK_COST < total else None)
        sought[label] = 0 if is_whole else sought[label] + self.workspace.count(table)
        return table

    def relationships(
        self, relationships: Relationships, key: list[Field], values: list[Field], near: dict[str, Relation]
    ) -> tuple[Relation, bool]:
        """A table of a type's relationships, and whether it has all.

        Where that is cheaper, it has only those `near` staged rows: under `a`, `b` or `ab`, a relation with such ids.
        """
        graph, total = self.graph, self.count(relationships.between())
        are_few = bool(near and total and sum(map(self.workspace.count, near.values())) * SEEK_COST < total)
        selections = [read.everything(graph, relationships)] if graph and total and not are_few else []
        for ends, rows in near.items() if are_few else ():
            real = rows.where(sql.every(f"{end} >= 0" for end in ends)).group_by(*ends)
            ids = self.workspace.batches(f"FROM {real} ORDER BY ALL")
            selections.append(read.relationships_at(relationships, ends, ids))
        table = read_entities(self.workspace, graph, relationships, selections, key + values, self.advance)
        if len(selections) > 1:
            table = self.workspace.table("current", table.group_by(*table.columns))
        self.planned.apply(table, relationships, key, values)
        return table, not are_few

    def _check_key_kinds(self, nodes: Nodes, key: list[Field], table: Relation, *, is_whole: bool) -> None:
        """A key of another type is another key to Neo4j, so loading would double the nodes."""
        if not self.graph:
            return
        unlike = table.where(sql.some(f"other_{part.column}" for part in key)).select("id").limit(3)
        ids = [node_id for (node_id,) in self.workspace.rows(unlike)]
        names, wanted = [part.name for part in key], [part.kind for part in key]
        if ids or (not is_whole and schema.stored_kinds(self.graph, nodes, names) not in (None, wanted)):
            raise GraphEtlError(
                f"The key of {nodes} is {sql.listed(f'{part.name} ({part.kind})' for part in key)}, but the graph has "
                f"{nodes} nodes whose key has another type: {schema.key_examples(self.graph, nodes, names, ids)}. "
                "Give the column that type under `columns`. To convert the keys that this model loaded, give it the "
                "new type there and run `graph-etl migrate`."
            )


def read_entities(
    workspace: Workspace,
    graph: Graph | None,
    entities: Entities,
    selections: list[read.Selection],
    fields: list[Field],
    advance: Callable[[int], None] = lambda _: None,
) -> Relation:
    """A table of some fields of whatever the selections find, as `read.fields_schema` describes it."""

    def batches() -> Iterator[pa.RecordBatch]:
        yield pa.RecordBatch.from_pylist([], read.fields_schema(entities, fields))
        for batch in (
            batch for selection in selections if graph for batch in read.read_fields(graph, selection, fields)
        ):
            advance(len(batch))
            yield batch

    return workspace.store("current", batches())
