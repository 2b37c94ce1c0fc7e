"""One version of each node, or of each relationship of a type, from a graph that keeps changing."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from graph_etl.archive import cells
from graph_etl.archive.formats import StagedEntities
from graph_etl.errors import GraphEtlError
from graph_etl.export.tables import by_property, stage
from graph_etl.graph import read
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Field, Nodes
from graph_etl.graph.scan import LiveScan, by_ids, listing
from graph_etl.staging import sql
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import ValueType

MOST_READS = 100
_NONE = Relation(
    "(SELECT 0::BIGINT AS id, []::VARCHAR[] AS labels, 0::BIGINT AS a, 0::BIGINT AS b, 0 AS read_no WHERE false)",
    ("id", "labels", "a", "b", "read_no"),
)


class _Read(NamedTuple):
    """The result of one scan. `read_no` is higher for later reads."""

    staged: StagedEntities
    fields: list[Field]
    read_no: int


class LatestVersions:
    """The latest read of each entity. `rows` has their `id` and `read_no`, and `labels` or `a` and `b`."""

    def __init__(self, graph: Graph, workspace: Workspace, entities: Entities, advance: Callable[[int], None]) -> None:
        self._graph, self._workspace, self._entities, self._advance = graph, workspace, entities, advance
        self._reads: list[_Read] = []
        self._read_numbers = itertools.count(1)

    @property
    def rows(self) -> Relation:
        """A relation of the entities, without their properties."""
        own = ("id", "labels") if isinstance(self._entities, Nodes) else ("id", "a", "b")
        reads = (scanned.staged.relation.select(*own, read_no=str(scanned.read_no)) for scanned in self._reads)
        return union([_NONE.select(*own, "read_no"), *reads])

    def catch_up(self, selections: Iterable[read.Selection], kept: str = "false") -> None:
        """Read the entities that are new in some selections, and drop the vanished ones unless they pass `kept`."""
        listed = self._list(selections)
        self.drop(self.rows.anti_join(listed, ["id"]).where(f"NOT {kept}"))
        self._read(listed)

    def add(self, ids: Relation) -> None:
        """Read the entities whose `id` a query gives, unless they were read already or are gone."""
        self._read(self._list_unread(ids))

    def drop(self, ids: Relation) -> None:
        """Forget the entities whose `id` a query gives."""
        dropped = self._workspace.table("dropped", ids.select("id"))
        if self._workspace.count(dropped):
            for table in (table for scanned in self._reads for table in scanned.staged.tables):
                self._workspace.rows(f"DELETE FROM {table} WHERE id IN (FROM {dropped})")
        self._workspace.drop(dropped)

    def make_unique(self, keys: list[tuple[str, list[str]]]) -> bool:
        """Read again, until none is left, the entities that share a unique key with one that was read later.

        Each of `keys` is a label or type with its unique properties. Gives whether there were any such entities.
        """
        suspects = self._workspace.table("suspects", _NONE.select("id"))
        for attempt in range(MOST_READS):
            stale = {name: ids for name, key in keys if self._workspace.count(ids := self._outdated(name, key))}
            if not stale:
                return attempt > 0
            # Earlier suspects are read again too, since values that are swapped must be seen at one time.
            self._workspace.rows(f"INSERT INTO {suspects} FROM {union(stale.values())}")
            self.drop(suspects)
            self.add(suspects)
        raise self._too_busy(f"The unique properties of {', '.join(stale)} passed from one entity to another")

    def staged(self, name: str) -> StagedEntities | None:
        """The entities of a label or type, if there are any, with the properties that they have."""
        columns: dict[tuple[str, ValueType], str] = {}
        selects, total, row_bytes = [], 0, 0
        for scanned in self._reads:
            rows = self._rows_of(scanned, name)
            counts = sql.listed(["count(*)", *(f"count({field.column})" for field in scanned.fields)])
            ((count, *filled),) = self._workspace.rows(f"SELECT {counts} FROM {rows}")
            if not count:
                continue
            values = {
                columns.setdefault((field.name, field.kind), f"p{len(columns)}"): field.column
                for field in itertools.compress(scanned.fields, filled)
            }
            selects.append(
                rows.select(*(("id", "labels") if isinstance(self._entities, Nodes) else ("a", "b")), **values)
            )
            total, row_bytes = total + count, max(row_bytes, scanned.staged.row_bytes)
        properties = by_property(Field(column, *field) for field, column in columns.items())
        return StagedEntities(union(selects), [], total, row_bytes, properties) if total else None

    def _rows_of(self, scanned: _Read, name: str) -> Relation:
        if not isinstance(self._entities, Nodes):
            return scanned.staged.relation
        return scanned.staged.relation.where(
            f"list_contains(labels, {sql.constant(name)})" if name else "len(labels) = 0"
        )

    def _list(self, selections: Iterable[read.Selection]) -> Relation:
        nothing = by_ids(self._entities, [])
        batches = (
            batch for selection in itertools.chain([nothing], selections) for batch in listing(self._graph, selection)
        )
        return self._workspace.store("listed", batches)

    def _list_unread(self, ids: Relation) -> Relation:
        return self._list([by_ids(self._entities, self._ids(ids.anti_join(self.rows, ["id"])))])

    def _ids(self, rows: Relation, size: int = read.CHUNK_ROWS) -> Iterator[pa.Array]:
        return (batch["id"] for batch in self._workspace.batches(f"SELECT DISTINCT id FROM {rows} ORDER BY id", size))

    def _read(self, listed: Relation) -> None:
        """Read the listed entities. Those that change meanwhile are retried in smaller chunks, which take less time."""
        read_no = next(self._read_numbers)
        for attempt in range(MOST_READS):
            size = max(1, read.CHUNK_ROWS >> 2 * attempt)
            for (shape,) in self._workspace.rows(listed.anti_join(self.rows, ["id"]).group_by("shape")):
                unread = listed.anti_join(self.rows, ["id"]).where(f"shape = {sql.constant(shape)}")
                scan = LiveScan(self._graph, self._entities, self._ids(unread, size))
                if staged := stage(self._workspace, scan, self._advance):
                    self._reads.append(_Read(staged, scan.fields, read_no))
            left = self._list_unread(listed)
            self._workspace.drop(listed)
            if not self._workspace.count(listed := left):
                return
        raise self._too_busy(f"Some {self._entities} changed")

    def _outdated(self, name: str, key: list[str]) -> Relation:
        """A relation of the ids of all but the latest read of each key."""
        selects = [_NONE.select("id", "read_no", key="''")]
        for scanned in self._reads:
            if all(part in scanned.staged.properties for part in key):
                parts = sql.listed(_comparable(scanned.staged.properties[part]) for part in key)
                rows = (
                    self._rows_of(scanned, name)
                    .select("id", parts=f"[{parts}]")
                    .where(f"list_count(parts) = {len(key)}")
                )
                selects.append(rows.select("id", read_no=str(scanned.read_no), key="to_json(parts)"))
        later = "row_number() OVER (PARTITION BY key ORDER BY read_no DESC, id) > 1"
        return union(selects).select("id", is_outdated=later).where("is_outdated").select("id")

    @staticmethod
    def _too_busy(cause: str) -> GraphEtlError:
        return GraphEtlError(f"{cause} during each of {MOST_READS} reads. Export again when the graph is less busy.")


def _comparable(kinds: dict[ValueType, str]) -> str:
    """SQL for text that is equal where a uniqueness constraint finds values equal: 1 is 1.0, and NaN is nothing."""
    texts = []
    for kind, value in kinds.items():
        text, name = cells.text(value, kind), str(kind).replace("float", "integer")
        if kind.scalar == "float":
            text = rf"CASE WHEN NOT contains({text}, 'NaN') THEN regexp_replace({text}, '\.0\b', '', 'g') END"
        texts.append(f"'{name} ' || {text}")
    return f"coalesce({sql.listed(texts)})"
