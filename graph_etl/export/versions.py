"""One version of each node, or of each relationship of a type, from a graph that keeps changing."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.export import cells
from graph_etl.export.sheets import Staged, by_property, stage
from graph_etl.graph import read
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Field, Nodes
from graph_etl.graph.live_scan import LiveScan, by_ids, listing
from graph_etl.graph.values import Kind
from graph_etl.load import sql
from graph_etl.load.workspace import Workspace

MOST_READS = 100
_NONE = "SELECT 0::BIGINT AS id, []::VARCHAR[] AS labels, 0::BIGINT AS a, 0::BIGINT AS b, 0 AS turn WHERE false"


class _Read(NamedTuple):
    """What one scan gave. `turn` is higher for later reads."""

    staged: Staged
    fields: list[Field]
    turn: int


class Versions:
    """The latest read of each entity. `rows` has their `id` and `turn`, and `labels` or `a` and `b`."""

    def __init__(self, graph: Graph, workspace: Workspace, entities: Entities, advance: Callable[[int], None]) -> None:
        self._graph, self._workspace, self._entities, self._advance = graph, workspace, entities, advance
        self._reads: list[_Read] = []
        self._turns = itertools.count(1)

    @property
    def rows(self) -> str:
        """A relation of the entities, without their properties."""
        own = "id, labels" if isinstance(self._entities, Nodes) else "id, a, b"
        reads = (f"SELECT {own}, {each.turn} AS turn FROM {each.staged.relation}" for each in self._reads)
        return sql.union([f"SELECT {own}, turn FROM ({_NONE})", *reads])

    def catch_up(self, selections: Iterable[read.Selection], kept: str = "false") -> None:
        """Read the entities that are new in some selections, and drop the vanished ones unless they pass `kept`."""
        listed = self._list(selections)
        self.drop(f"SELECT id FROM {self.rows} ANTI JOIN {listed} USING (id) WHERE NOT {kept}")
        self._read(listed)

    def add(self, ids: str) -> None:
        """Read the entities whose `id` a query gives, unless they were read already or are gone."""
        self._read(self._list([by_ids(self._entities, self._ids(f"({ids}) ANTI JOIN {self.rows} USING (id)"))]))

    def drop(self, ids: str) -> None:
        """Forget the entities whose `id` a query gives."""
        dropped = self._workspace.table("dropped", ids)
        if self._workspace.count(dropped):
            for table in (table for each in self._reads for table in each.staged.tables):
                self._workspace.rows(f"DELETE FROM {table} WHERE id IN (FROM {dropped})")
        self._workspace.drop(dropped)

    def make_unique(self, keys: list[tuple[str, list[str]]]) -> bool:
        """Read again, until none is left, the entities that share a unique key with one that was read later.

        Each of `keys` is a label or type with its unique properties. Gives whether there were any such entities.
        """
        suspects = self._workspace.table("suspects", f"SELECT id FROM ({_NONE})")
        for attempt in range(MOST_READS):
            stale = {name: ids for name, key in keys if self._workspace.count(ids := self._outdated(name, key))}
            if not stale:
                return attempt > 0
            # Earlier suspects are read again too, since values that are swapped must be seen at one time.
            self._workspace.rows(f"INSERT INTO {suspects} FROM {sql.union(stale.values())}")
            self.drop(f"FROM {suspects}")
            self.add(f"FROM {suspects}")
        raise self._too_busy(f"The unique properties of {', '.join(stale)} passed from one entity to another")

    def staged(self, name: str) -> Staged | None:
        """The entities of a label or type, if there are any, with the properties that they have."""
        columns: dict[tuple[str, Kind], str] = {}
        selects, total, row_bytes = [], 0, 0
        for each in self._reads:
            rows = self._rows_of(each, name)
            counts = sql.listed(["count(*)", *(f"count({field.column})" for field in each.fields)])
            ((count, *filled),) = self._workspace.rows(f"SELECT {counts} FROM {rows}")
            if not count:
                continue
            values = ["id, labels" if isinstance(self._entities, Nodes) else "a, b"]
            for field in itertools.compress(each.fields, filled):
                values.append(f"{field.column} AS {columns.setdefault((field.name, field.kind), f'p{len(columns)}')}")
            selects.append(f"SELECT {sql.listed(values)} FROM {rows}")
            total, row_bytes = total + count, max(row_bytes, each.staged.row_bytes)
        properties = by_property(Field(column, *field) for field, column in columns.items())
        return Staged(f"({' UNION ALL BY NAME '.join(selects)})", [], total, row_bytes, properties) if total else None

    def _rows_of(self, scanned: _Read, name: str) -> str:
        if not isinstance(self._entities, Nodes):
            return scanned.staged.relation
        return f"{scanned.staged.relation} WHERE " + (
            f"list_contains(labels, {sql.constant(name)})" if name else "len(labels) = 0"
        )

    def _list(self, selections: Iterable[read.Selection]) -> str:
        nothing = by_ids(self._entities, [])
        batches = (batch for each in itertools.chain([nothing], selections) for batch in listing(self._graph, each))
        return self._workspace.store("listed", batches)

    def _ids(self, rows: str, size: int = read.CHUNK_ROWS) -> Iterator[pa.Array]:
        return (batch["id"] for batch in self._workspace.batches(f"SELECT DISTINCT id FROM {rows} ORDER BY id", size))

    def _read(self, listed: str) -> None:
        """Entities that change while they are read are tried again in smaller chunks, which take less time."""
        turn = next(self._turns)
        for attempt in range(MOST_READS):
            size = max(1, read.CHUNK_ROWS >> 2 * attempt)
            shapes = self._workspace.rows(f"SELECT DISTINCT shape FROM {listed} ANTI JOIN {self.rows} USING (id)")
            for (shape,) in shapes:
                unread = f"{listed} ANTI JOIN {self.rows} USING (id) WHERE shape = {sql.constant(shape)}"
                scan = LiveScan(self._graph, self._entities, self._ids(unread, size))
                if staged := stage(self._workspace, scan, self._advance):
                    self._reads.append(_Read(staged, scan.fields, turn))
            left = self._list([by_ids(self._entities, self._ids(f"{listed} ANTI JOIN {self.rows} USING (id)"))])
            self._workspace.drop(listed)
            if not self._workspace.count(listed := left):
                return
        raise self._too_busy(f"Some {self._entities} changed")

    def _outdated(self, name: str, key: list[str]) -> str:
        """A relation of the ids of all but the latest read of each key."""
        selects = [f"SELECT id, turn, '' AS key FROM ({_NONE})"]
        for each in self._reads:
            if all(part in each.staged.properties for part in key):
                parts = sql.listed(_comparable(each.staged.properties[part]) for part in key)
                rows = f"(SELECT id, [{parts}] AS parts FROM {self._rows_of(each, name)})"
                selects.append(
                    f"SELECT id, {each.turn}, to_json(parts) FROM {rows} WHERE list_count(parts) = {len(key)}"
                )
        later = "row_number() OVER (PARTITION BY key ORDER BY turn DESC, id) > 1"
        return f"(SELECT id FROM {sql.union(selects)} QUALIFY {later})"

    @staticmethod
    def _too_busy(cause: str) -> GraphEtlError:
        return GraphEtlError(f"{cause} during each of {MOST_READS} reads. Export again when the graph is less busy.")


def _comparable(kinds: dict[Kind, str]) -> str:
    """SQL for text that is equal where a uniqueness constraint finds values equal: 1 is 1.0, and NaN is nothing."""
    texts = []
    for kind, value in kinds.items():
        text, name = cells.text(value, kind), str(kind).replace("float", "integer")
        if kind.scalar == "float":
            text = rf"CASE WHEN NOT contains({text}, 'NaN') THEN regexp_replace({text}, '\.0\b', '', 'g') END"
        texts.append(f"'{name} ' || {text}")
    return f"coalesce({sql.listed(texts)})"
