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
from graph_etl.load.compare import Difference
from graph_etl.load.workspace import Workspace

SEEK_COST = 6  # Finding one entity by key costs about as much as reading this many in bulk.


@dataclass(frozen=True)
class Planned:
    """What a load would change. `table` has the keys and values of new entities, whose `id`s are negative.

    `updated` is as in `Difference`, and `deleted` has ids.
    """

    entities: Entities
    key: list[Field]
    values: list[Field]
    table: str
    updated: str | None = None
    deleted: str | None = None

    def having(self, entities: Entities) -> str | None:
        """SQL for whether a new entity is among some nodes or relationships, if any may be."""
        label = entities.label if isinstance(entities, Nodes) else None
        extra = (each.column for each in self.values if each.is_label and each.name == label)
        return "true" if entities == self.entities else next(extra, None)

    def same_fields(self, fields: Sequence[Field]) -> dict[str, str]:
        """For the column of each of these fields that the load gives too, the column that holds it here."""
        given = {each._replace(column=""): each.column for each in self.key + self.values}
        return {each.column: given[same] for each in fields if (same := each._replace(column="")) in given}


@dataclass
class Holdings:
    """Tables of `id` (with `a` and `b`) and fields, as `read.read_fields` gives them. No graph is an empty one."""

    workspace: Workspace
    graph: Graph | None
    advance: Callable[[int], None] = lambda _: None
    planned: list[Planned] = field(default_factory=list)
    growth: Counter[Entities] = field(default_factory=Counter)  # What a plan would add to each label and type.
    _known_ids: dict[tuple[str, tuple[Field, ...]], tuple[int, str]] = field(default_factory=dict)

    def count(self, entities: Entities) -> int:
        """How many the graph really holds."""
        return read.count(self.graph, entities) if self.graph else 0

    def key_kinds(self, label: str, names: Sequence[str]) -> list[Kind] | None:
        """The kinds that a label's key has, if it has any nodes."""
        for planned in self._planned(Nodes(label)):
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
        self._apply_plan(nodes, table, key, values)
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
        self, relationships: Relationships, key: list[Field], near: dict[str, str] | None, values: Sequence[Field] = ()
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
        table = self.store(relationships, selections, [*key, *values])
        if len(selections) > 1:
            table = self.workspace.table("current", f"SELECT DISTINCT * FROM {table}")
        self._apply_plan(relationships, table, key, list(values))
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

    def pretend(self, difference: Difference, *, is_read_later: bool = True) -> None:
        """Let the rest of a plan see a difference as written."""
        entities, layout, sizes = difference.entities, difference.layout, difference.sizes
        whole = entities if isinstance(entities, Nodes) else Relationships(entities.type)
        self.growth[whole] += sizes["created"] - sizes.get("deleted", 0)
        if not is_read_later:
            return

        def kept(query: str) -> str:
            return self.workspace.keep(self.workspace.table("planned", query))

        # Far from the ids of any other planned entities, and of any real ones.
        ids = f"-({len(self.planned)}::BIGINT << 40) - row_number() OVER ()"
        columns = sql.listed([*difference.identity, *(each.column for each in layout.values)])
        created = kept(f"SELECT {ids} AS id, {columns} FROM {difference.created}")
        updated = kept(f"FROM {difference.updated}") if sizes["updated"] else None
        deleted = kept(f"SELECT id FROM {difference.deleted}") if sizes.get("deleted") else None
        self.planned.append(Planned(entities, layout.key, layout.values, created, updated, deleted))

    def _planned(self, entities: Entities) -> list[Planned]:
        return [planned for planned in self.planned if planned.having(entities)]

    def _apply_plan(self, entities: Entities, table: str, key: list[Field], values: list[Field]) -> None:
        for planned in (each for each in self.planned if type(each.entities) is type(entities)):
            same = planned.same_fields(values)
            if condition := planned.having(entities):
                given = {each.name: each.column for each in planned.key}
                selected = ["id"] if isinstance(entities, Nodes) else ["id", "a", "b"]
                selected += [f"{given[each.name]} AS {each.column}" for each in key]
                selected += [f"{theirs} AS {ours}" for ours, theirs in same.items()]
                selected += [f"false AS other_{each.column}" for each in key + values]
                rows = f"SELECT {sql.listed(selected)} FROM {planned.table} WHERE {condition}"
                self.workspace.rows(f"INSERT INTO {table} BY NAME {rows}")
            for ours, theirs in same.items() if planned.updated else ():
                if theirs not in (each.column for each in planned.key):
                    self.workspace.rows(
                        f"UPDATE {table} t SET {ours} = u.{theirs}, other_{ours} = false FROM {planned.updated} u "
                        f"WHERE t.id = u.id AND u.set_{theirs}"
                    )
            if planned.deleted:
                self.workspace.rows(f"DELETE FROM {table} WHERE id IN (FROM {planned.deleted})")

    def drop_doomed(self, table: str, *columns: str) -> None:
        """Take out the rows that have, in one of these columns, a node that the plan has deleted."""
        for doomed in (each.deleted for each in self.planned if each.deleted and isinstance(each.entities, Nodes)):
            self.workspace.rows(f"DELETE FROM {table} WHERE {sql.some(f'{c} IN (FROM {doomed})' for c in columns)}")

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
