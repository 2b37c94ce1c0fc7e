"""Reads every property of a label or type without being told their names or types.

`db.schema.nodeTypeProperties` is one more scan, always of the whole graph, and is out of date as soon as someone
writes. So a chunk is read with the columns known so far and with the number of its properties, and only a
chunk that these do not account for is introspected.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from neo4j.exceptions import BrokenRecordError

from graph_etl.errors import GraphEtlError
from graph_etl.graph import read
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Field, Nodes
from graph_etl.graph.names import OURS, is_ours
from graph_etl.graph.newer_types import exported_kind, staged
from graph_etl.threads import map_ahead
from graph_etl.values.types import KINDS, STRING, ValueType

EMPTY_LIST = ValueType("nothing", is_list=True)  # Fits any list type, so it has a boolean column of its own.
BYTES, TEXTS = ValueType("bytes"), ValueType("string", is_list=True)
POINT, POINTS = ValueType("point"), ValueType("point", is_list=True)
CHUNK_BYTES = 8 * 2**20
FIRST_ROWS = 1000
ATTEMPTS = 20

Shape = dict[str, ValueType | None]  # None where the values differ in kind.
Columns = dict[tuple[str, ValueType], pa.Array]
_ID, _LABELS = f"{OURS}Id", f"{OURS}Labels"
_FIRST_LABEL = f"CASE labels(e) WHEN [] THEN '' ELSE [name IN labels(e) WHERE NOT name STARTS WITH '{OURS}'][0] END"
# NaN equals nothing, so two values that both hold one count as the same.
_SAME_PROPERTIES = (
    "(before = after OR (size(keys(before)) = size(keys(after)) AND all(name IN keys(before) WHERE "
    "before[name] = after[name] OR (before[name] <> before[name] AND after[name] <> after[name]))))"
)
LISTING = pa.schema([("id", pa.int64()), ("shape", pa.string())])


class Scan:
    """Batches of `id` and `labels`, or of `a` and `b`, and a column for each kind of each property.

    `labels` is null for a node with only one. Later batches may have more columns; `fields` lists them all.
    """

    def __init__(self, graph: Graph, selection: read.Selection) -> None:
        self.fields: list[Field] = []
        self._graph, self._selection = graph, selection
        self._is_of_nodes = isinstance(selection.entities, Nodes)
        self._identity = ["id(e)", "CASE WHEN size(labels(e)) > 1 THEN labels(e) END"] if self._is_of_nodes else []
        self._shape: Shape = {}
        self._shape_lock = threading.Lock()
        self._rows = FIRST_ROWS

    def __iter__(self) -> Iterator[pa.Table]:
        parts = self._parts()
        for first in parts:  # Read alone, so that later chunks start with known columns and a fitting size.
            yield from map(self._table, self._read(first))
            break
        for chunks in map_ahead(self._read, parts, self._graph.writers + 1):
            yield from map(self._table, chunks)

    def _parts(self) -> Iterator[Any]:
        for items in self._selection.items:
            start = 0
            while part := items[start : start + self._rows]:
                yield part
                start += len(part)

    def _table(self, chunk: tuple[dict[str, pa.Array], Columns]) -> pa.Table:
        own, columns = chunk
        known = {(field.name, field.kind) for field in self.fields}
        for (name, kind), values in columns.items():
            if (name, kind) not in known and not is_ours(name) and values.null_count < len(values):
                self.fields.append(Field(f"v{len(self.fields)}", name, kind))
        arrays, rows = {}, len(next(iter(own.values())))
        for field in self.fields:
            values = columns.get((field.name, field.kind))
            arrays[field.column] = pa.nulls(rows, _arrow(field.kind)) if values is None else values
        table = pa.table(own | arrays)
        by_values = read.CHUNK_VALUES // (len(self._shape) + 4)
        self._rows = max(1, min(read.CHUNK_ROWS, by_values, CHUNK_BYTES * len(table) // table.nbytes))
        return table

    def _read(self, part: Any) -> list[tuple[dict[str, pa.Array], Columns]]:
        for _ in range(ATTEMPTS):
            try:
                return list(self._read_as(dict(self._shape), part))
            except _ShapeMismatch, BrokenRecordError:  # The driver cannot hold every date that it may be sent.
                self._introspect(part)
        raise GraphEtlError(f"The properties of {self._selection.entities} keep changing. Stop other writers first.")

    def _own_columns(self, values: list[list[Any]]) -> dict[str, pa.Array]:
        if self._is_of_nodes:
            return {"id": read.id_array(values[0]), "labels": pa.array(values[1], TEXTS.arrow)}
        return dict(zip(("a", "b", "id"), map(read.id_array, values), strict=False))

    def _read_as(self, shape: Shape, part: Any) -> Iterator[tuple[dict[str, pa.Array], Columns]]:
        expressions = [(name, _decoded(kind)) for name, kind in shape.items()]
        selection = replace(self._selection, items=[part])
        for *found, stored in read.read_columns(self._graph, selection, self._identity, expressions, counting=True):
            own, chunk = found[: len(found) - len(shape)], found[len(found) - len(shape) :]
            columns: Columns = {}
            for (name, kind), values in zip(shape.items(), chunk, strict=True):
                columns |= self._typed(name, kind, values) if kind else self._split_by_type(name, values)
            if stored != sum(len(column) - column.null_count for column in columns.values()):
                raise _ShapeMismatch
            yield self._own_columns(own), columns

    def _typed(self, name: str, kind: ValueType, values: list[Any]) -> Columns:
        array, others = kind.to_arrow(values)
        if others is not None:
            with self._shape_lock:
                self._shape[name] = None
        if not kind.is_list:
            return {(name, kind): array}
        is_empty = pc.equal(pc.list_value_length(array), 0)
        return {(name, kind): pc.if_else(is_empty, None, array), (name, EMPTY_LIST): pc.if_else(is_empty, True, None)}

    def _split_by_type(self, name: str, tagged: list[Any]) -> Columns:
        by_kind: dict[ValueType, list[Any]] = defaultdict(lambda: [None] * len(tagged))
        for row, (value_type, value) in enumerate(tagged):
            if value_type != "NULL":
                kind = self._kind(name, value_type, value)
                by_kind[kind][row] = True if kind == EMPTY_LIST else staged(value, kind)
        return {(name, kind): pa.array(values, _arrow(kind)) for kind, values in by_kind.items()}

    def _introspect(self, part: Any) -> None:
        found = self._graph.run(
            f"{self._selection.match} UNWIND keys(e) AS name WITH name, e[name] AS value "
            "RETURN name, valueType(value), head(collect(CASE WHEN value IS :: LIST<INTEGER> THEN value END))",
            self._selection.parameters(part),
            replan=self._selection.seeks,
        )
        kinds = [(name, self._kind(name, value_type, example)) for name, value_type, example in found.records]
        with self._shape_lock:
            for name, kind in sorted(kinds, key=lambda pair: pair[1] == EMPTY_LIST):
                known = self._shape.setdefault(name, TEXTS if kind == EMPTY_LIST else kind)
                if known and known != kind and not (known.is_list and kind == EMPTY_LIST):
                    self._shape[name] = None

    def _kind(self, name: str, value_type: str, value: Any) -> ValueType:
        if isinstance(value, bytes):  # Cypher calls a byte array a list of integers.
            return BYTES
        if kind := EMPTY_LIST if value == [] else exported_kind(value_type):
            return kind
        raise GraphEtlError(
            f"{self._selection.entities}.{name} holds a {value_type.replace(' NOT NULL', '')}, which graph-etl cannot "
            "export. Convert it to a list or to text, or leave its label out with --label."
        )


class _ShapeMismatch(Exception):
    """A chunk has a property, or a kind of value, that its columns did not allow for."""


def _arrow(kind: ValueType) -> pa.DataType:
    return pa.bool_() if kind == EMPTY_LIST else kind.arrow


def _decoded(kind: ValueType | None) -> str:
    """Cypher for the staged form of a value `v` of one kind; of any kind, for its type and that form."""
    if kind:
        # No bytes at all would pass for any kind of list.
        return f"CASE WHEN v = [] THEN v ELSE {kind.decode('v')} END" if kind.is_list else kind.decode("v")
    temporals = [temporal.cypher for temporal in KINDS if temporal.arrow == pa.string() and temporal != STRING]
    lists = " | ".join(f"LIST<{temporal}>" for temporal in temporals)  # To Neo4j 5, no stored list is a LIST<A | B>.
    cases = (
        f"WHEN v IS :: {' | '.join(temporals)} THEN toString(v) WHEN v IS :: {lists} THEN [x IN v | toString(x)] "
        f"WHEN v IS :: POINT THEN {POINT.decode('v')} WHEN v IS :: LIST<POINT> THEN {POINTS.decode('v')}"
    )
    return f"[valueType(v), CASE WHEN v IS NULL OR v = [] THEN v {cases} ELSE v END]"


def listing(graph: Graph, selection: read.Selection) -> Iterator[pa.Table]:
    """Yield batches of `id` and `shape`, a node's first label. Nodes of one shape tend to have the same properties."""
    yield LISTING.empty_table()
    shape = _FIRST_LABEL if isinstance(selection.entities, Nodes) else "''"
    for *_, ids, shapes in read.read_columns(graph, selection, ["id(e)", shape]):
        yield pa.table([ids, shapes], LISTING).drop_null()


def by_ids(entities: Entities, ids: Iterable[pa.Array]) -> read.Selection:
    """The selection of the entities with these ids, which stay valid only within `lock.stable_ids`."""
    return read.Selection(entities, entities.by_id("IN $ids"), ids, lambda some: {"ids": some.to_pylist()})


class LiveScan(Scan):
    """A scan that leaves out each entity that changed or went while it was read. Batches always have `id`.

    Neo4j reads an entity's labels and properties piece by piece and without a lock, so one read may mix two versions.
    This scan reads a chunk twice in one statement, and keeps the entities on which the reads agree.
    The ids stay valid only within `lock.stable_ids`.
    """

    def __init__(self, graph: Graph, entities: Entities, ids: Iterable[pa.Array]) -> None:
        labels, ends = ("labels(e)", "") if isinstance(entities, Nodes) else ("null", "a, b, ")
        match = (
            f"{entities.by_id('IN $ids')} WITH collect([id(e), properties(e), {labels}]) AS reads UNWIND reads AS read "
            f"{entities.by_id('= read[0]')} WITH {ends}read, read[1] AS before, properties(e) AS after "
            f"WHERE coalesce(read[2] = {labels}, true) AND {_SAME_PROPERTIES} "
            f"WITH {ends}before {{.*, {_ID}: read[0]{f', {_LABELS}: read[2]' if not ends else ''}}} AS e"
        )
        super().__init__(graph, replace(by_ids(entities, ids), match=match))
        self._identity = [f"e.{_ID}", f"e.{_LABELS}"] if self._is_of_nodes else [f"e.{_ID}"]
