"""What the graph holds, brought into the workspace. In a plan, earlier assets' changes count as made."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.graph import read, schema
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Field, Nodes, Relationships
from graph_etl.graph.values import STRING, Kind
from graph_etl.load import sql
from graph_etl.load.workspace import Workspace

SEEK_COST = 6  # Finding one entity by key costs about as much as reading this many in bulk.


@dataclass(frozen=True)
class Planned:
    """Nodes that a load would create: a table of negative `id`s, keys and values."""

    label: str
    key: list[Field]
    values: list[Field]
    table: str

    def having(self, label: str) -> str | None:
        """SQL for whether one of these nodes has a label, if any may."""
        extra = (each.column for each in self.values if each.is_label and each.name == label)
        return "true" if label == self.label else next(extra, None)


@dataclass
class Holdings:
    """Tables of `id` (with `a` and `b`) and fields, as `read.read_fields` gives them. No graph is an empty one."""

    workspace: Workspace
    graph: Graph | None
    advance: Callable[[int], None] = lambda _: None
    planned: list[Planned] = field(default_factory=list)
    doomed: list[str] = field(default_factory=list)
    growth: Counter[Entities] = field(default_factory=Counter)  # What a plan would add to each label and type.
    _known_ids: dict[tuple[str, tuple[Field, ...]], tuple[int, str]] = field(default_factory=dict)

    def count(self, entities: Entities) -> int:
        """How many the graph really holds."""
        return read.count(self.graph, entities) if self.graph else 0

    def key_kinds(self, label: str, names: Sequence[str]) -> list[Kind] | None:
        """The kinds that a label's key has, if it has any nodes."""
        for planned in self._planned(label):
            return [next(each.kind for each in planned.key if each.name == name) for name in names]
        kinds = schema.stored_kinds(self.graph, Nodes(label), names) if self.graph else None
        return [kind or STRING for kind in kinds] if kinds else None

    def nodes(self, label: str, key: list[Field], values: list[Field], keys: str | None) -> tuple[str, bool]:
        """A label's nodes, and whether it is all of them: where that is cheaper, only those that `keys` has."""
        nodes, graph = Nodes(label), self.graph
        total, columns = self.count(nodes), sql.listed(each.column for each in key)
        is_slice = bool(keys and total and self.workspace.count(keys) * SEEK_COST < total)
        selection = None
        if graph and is_slice and schema.is_unique(graph, nodes, [each.name for each in key]):
            present = sql.every(f"{each.column} IS NOT NULL" for each in key)
            selection = read.nodes_by_key(
                nodes, key, self.workspace.batches(f"SELECT DISTINCT {columns} FROM {keys} WHERE {present}")
            )
        elif graph and total:
            selection, is_slice = read.everything(graph, nodes, total), False
        table = self.store(nodes, [selection] if selection else [], key + values)
        self._check_key_kinds(nodes, key, table, is_slice)
        for planned in self._planned(label):
            given = {each.name: each.column for each in planned.key}
            selected = [f"{given[each.name]} AS {each.column}" for each in key]
            selected += [f"false AS other_{each.column}" for each in key + values]
            rows = f"SELECT id, {sql.listed(selected)} FROM {planned.table} WHERE {planned.having(label)}"
            self.workspace.rows(f"INSERT INTO {table} BY NAME {rows}")
        self.drop_doomed(table, "id")
        if not is_slice:
            self._forget((label, tuple(key)))
            ids = self.workspace.keep(self.workspace.table("ids", f"SELECT id, {columns} FROM {table}"))
            self._known_ids[label, tuple(key)] = total, ids
        return table, not is_slice

    def ids(self, label: str, key: list[Field], keys: str | None) -> str:
        """As `nodes`, but only ids and keys, which an earlier asset of the run may have read already."""
        total, known = self._known_ids.get((label, tuple(key)), (-1, ""))
        return known if total == self.count(Nodes(label)) else self.nodes(label, key, [], keys)[0]

    def relationships(
        self, relationships: Relationships, fields: list[Field], near: dict[str, str] | None
    ) -> tuple[str, bool]:
        """A type's relationships, and whether it is all of them.

        Where that is cheaper, only those `near` staged rows: under `a`, `b` or `ab`, a relation with such ids.
        """
        graph, total = self.graph, self.count(Relationships(relationships.type))
        is_slice = bool(near and total and sum(map(self.workspace.count, near.values())) * SEEK_COST < total)
        selections = [read.everything(graph, relationships)] if graph and total and not is_slice else []
        for ends, rows in near.items() if near and is_slice else ():
            known = sql.every(f"{end} >= 0" for end in ends)
            ids = self.workspace.batches(f"SELECT DISTINCT {sql.listed(ends)} FROM {rows} WHERE {known} ORDER BY ALL")
            selections.append(read.relationships_at(relationships, ends, ids))
        table = self.store(relationships, selections, fields)
        if len(selections) > 1:
            table = self.workspace.table("current", f"SELECT DISTINCT * FROM {table}")
        self.drop_doomed(table, "a", "b")
        return table, not is_slice

    def forget_ids(self, updated: Sequence[Field] | None = None) -> None:
        """Call this when nodes come or go, or with the fields that are updated, which may be a label or its key."""
        for label, key in list(self._known_ids):
            if updated is None or {each.name for each in updated} & {label, *(each.name for each in key)}:
                self._forget((label, key))

    def _forget(self, known: tuple[str, tuple[Field, ...]]) -> None:
        if known in self._known_ids:
            self.workspace.drop(self._known_ids.pop(known)[1])

    def _planned(self, label: str) -> list[Planned]:
        return [planned for planned in self.planned if planned.having(label)]

    def drop_doomed(self, table: str, *columns: str) -> None:
        """Take out the rows that have, in one of these columns, a node that the plan has deleted."""
        for doomed in self.doomed:
            self.workspace.rows(
                f"DELETE FROM {table} WHERE {sql.some(f'{c} IN (SELECT id FROM {doomed})' for c in columns)}"
            )

    def store(self, entities: Entities, selections: list[read.Selection], fields: list[Field]) -> str:
        """A table of these fields of whatever the selections find."""
        graph = self.graph
        batches = (batch for each in selections if graph for batch in read.read_fields(graph, each, fields))
        empty = pa.RecordBatch.from_pylist([], read.fields_schema(entities, fields))
        return self.workspace.store("current", chain([empty], self._counted(batches)))

    def _counted(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            self.advance(len(batch))
            yield batch

    def _check_key_kinds(self, nodes: Nodes, key: list[Field], table: str, is_slice: bool) -> None:
        """A key of another type is another key to Neo4j, so loading would double the nodes."""
        if not self.graph:
            return
        others = sql.some(f"other_{each.column}" for each in key)
        ids = [found for (found,) in self.workspace.rows(f"SELECT id FROM {table} WHERE {others} LIMIT 3")]
        names, wanted = [each.name for each in key], [each.kind for each in key]
        if ids or (is_slice and schema.stored_kinds(self.graph, nodes, names) not in (None, wanted)):
            raise GraphEtlError(
                f"The key of {nodes} is {sql.listed(f'{each.name} ({each.kind})' for each in key)}, but the graph has "
                f"{nodes} nodes whose key has another type: {schema.key_examples(self.graph, nodes, names, ids)}. "
                "Give the column that type under `columns`, or convert or delete those nodes."
            )
