"""Reading a label or type in linear time and bounded memory, a column of many entities per record."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from graph_etl.graph import sparse_ids, vectors
from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.entities import TYPE_COLUMN, Entities, Field, Nodes, Relationships, SeveralTypes, guard, label_test
from graph_etl.graph.names import quote
from graph_etl.threads import map_ahead
from graph_etl.values.types import BOOLEAN, ValueType

CHUNK_VALUES = 150_000
CHUNK_ROWS = 25_000
NUMBERS_PER_VALUE = 4  # So many of a vector's numbers count as one value of a chunk.
HUB_PAGE = 200_000
MOST_COLLECTED_IDS = 1_000_000  # They take under 64 MiB on the server.
MOST_IDS_PER_ENTITY = 1.5  # Seeking more ids in vain costs as much as a scan.
WIDE = 6  # From here on, one read of all properties beats a walk along them for each.


@dataclass(frozen=True)
class Selection:
    """Clauses that find `e` (and `a` and `b`) for any slice of some items, and the parameters for a slice."""

    entities: Entities
    match: str
    items: Iterable[Any]
    parameters: Callable[[Any], dict[str, Any]]
    seeks: bool = True


def count(graph: Graph, entities: Entities) -> int:
    """How many there are: from the count store, unless a type also joins other labels."""
    return _count(graph, simplest(graph, entities))


def _count(graph: Graph, entities: Entities) -> int:
    return int(graph.rows(f"MATCH {entities.pattern} RETURN count(e)")[0][0])


def everything(graph: Graph, entities: Entities, total: int | None = None) -> Selection:
    """All of a label or type. Their ids lie close together, or one scan finds where. Seeks do the rest."""
    entities = simplest(graph, entities)
    total = _count(graph, entities) if total is None else total
    match = f"MATCH {entities.pattern}"
    if total <= CHUNK_VALUES // 100:
        return Selection(entities, match, [[None]] if total else [], lambda _: {}, seeks=False)
    spans = _packed_ids(graph, entities, total) or id_spans(graph, match)
    types = {"types": list(entities.types)} if isinstance(entities, SeveralTypes) else {}
    if (seeks := sum(map(len, spans))) > 3 * total:
        lists = (
            graph.rows(f"{match} RETURN collect(id(e))")[0]
            if total <= MOST_COLLECTED_IDS
            else sparse_ids.id_lists(graph, entities, seeks, MOST_COLLECTED_IDS)
        )
        if lists:
            # For `IN $ids` with a long list, the planner would scan the whole store for each chunk.
            return Selection(
                entities,
                f"UNWIND $ids AS sought {entities.by_id('= sought')}",
                lists,
                lambda some: {"ids": some} | types,
            )
    seek = entities.by_id("IN range($low, $high)")
    return Selection(entities, seek, spans, lambda span: {"low": span[0], "high": span[-1]} | types)


def _packed_ids(graph: Graph, entities: Entities, total: int) -> list[range]:
    """The range from the first id to the last, if it has few gaps. The lookup index has both ends at once."""
    indexed = entities if isinstance(entities, Nodes) else entities.between()
    calls = " ".join(
        f"CALL () {{ MATCH {indexed.pattern} WITH e ORDER BY e {order} LIMIT 1 RETURN id(e) AS {name} }}"
        for name, order in (("low", "ASC"), ("high", "DESC"))
    )
    bounds = graph.rows(f"{calls} RETURN low, high")
    return [range(low, high + 1) for low, high in bounds if total <= high + 1 - low <= total * MOST_IDS_PER_ENTITY]


def id_spans(graph: Graph, match: str) -> list[range]:
    """Short ranges that together hold the id of every `e` that some clauses find."""
    buckets = graph.rows(f"{match} RETURN id(e) / {CHUNK_ROWS} AS bucket, min(id(e)), max(id(e))")
    return [range(low, high + 1) for _, low, high in sorted(map(tuple, buckets))]


def nodes_by_key(nodes: Nodes, key: Sequence[Field], keys: Iterable[pa.RecordBatch]) -> Selection:
    """The nodes that have one of these keys."""
    properties = ", ".join(f"{quote(field.name)}: {field.sent}" for field in key)
    return _per_row(nodes, f"MATCH (e{label_test(nodes.label)} {{{properties}}})", keys)


def relationships_at(relationships: Relationships, ends: str, ids: Iterable[pa.RecordBatch]) -> Selection:
    """The relationships at nodes given by id. `ends` is `a`, `b` or `ab`, and names the columns of `ids`."""
    seeks = " ".join(f"MATCH ({end}) WHERE id({end}) = ${end}[i]" for end in ends)
    found = ", ".join(name for name in "eab" if name not in ends)
    # In a subquery, two known ends plan as Expand(Into), which walks from the one with fewer relationships.
    expand = f"CALL ({', '.join(ends)}) {{ MATCH (a)-[e{relationships.type_test}]->(b) RETURN {found} }}"
    labels = guard(("a", relationships.start), ("b", relationships.end))
    return _per_row(relationships, f"{seeks} {expand} {labels}", ids)


def attached(graph: Graph, node_ids: list[int]) -> Selection:
    """The relationships of some nodes, of any type; twice if both ends are among them."""
    some_nodes = Selection(Nodes(), Nodes().by_id("IN $ids"), [node_ids], lambda ids: {"ids": ids})

    def pages() -> Iterator[list[list[int]]]:
        """Lists of `[node, page, pages]` that together have a chunk of relationships. Hubs take many pages."""
        for ids, degrees in read_columns(graph, some_nodes, ["id(e)", "COUNT { (e)--() }"]):
            group, size = [], 0
            for node, degree in zip(ids, degrees, strict=True):
                parts = -(-degree // HUB_PAGE)
                for page in range(parts):
                    group.append([node, page, parts])
                    if (size := size + degree // parts) >= CHUNK_ROWS:
                        yield group
                        group, size = [], 0
            yield group

    match = (
        "UNWIND $pages AS page MATCH (n) WHERE id(n) = page[0] MATCH (n)-[e]-() WHERE id(e) % page[2] = page[1] "
        "WITH e, startNode(e) AS a, endNode(e) AS b"
    )
    return Selection(Relationships(""), match, pages(), lambda group: {"pages": group})


def classify_relationships(
    graph: Graph,
    selections: Iterable[Selection],
    known: Iterable[Relationships],
    scoped: Iterable[tuple[Relationships, Sequence[str]]],
) -> Iterator[list[Any]]:
    """Chunks of columns: `a`, `b`, the id, the type, and whether a relationship is among the `known`.

    For each of `scoped` there follows the text of some properties, or null for other relationships.
    """
    is_known = " OR ".join(sorted(simplest(graph, relationships).test for relationships in known)) or "false"
    expressions = ["id(e)", "type(e)", f"({is_known})"]
    for relationships, names in scoped:
        texts = ", ".join(f"toStringOrNull(e.{quote(name)})" for name in names)
        expressions.append(f"CASE WHEN {simplest(graph, relationships).test} THEN [{texts}] END")
    return (chunk for selection in selections for chunk in read_columns(graph, selection, expressions))


def with_other_properties(graph: Graph, entities: Entities, ids: list[int], names: Iterable[str]) -> list[int]:
    """Those of these ids whose entity has a property that is not named here."""
    cypher = f"{entities.by_id('IN $ids')} AND any(name IN keys(e) WHERE NOT name IN $names) RETURN collect(id(e))"
    return list(graph.run(cypher, {"ids": ids, "names": list(names)}, replan=True).records[0][0])


def read_columns(
    graph: Graph,
    selection: Selection,
    of_entity: Sequence[str],
    of_properties: Sequence[tuple[str, str]] = (),
    *,
    counting: bool = False,
    vector_kinds: Mapping[str, ValueType] | None = None,
) -> Iterator[list[Any]]:
    """Chunks of columns: the ids of `a` and `b` for relationships, and one for each expression.

    Those of `of_entity` are over `e`. The others each follow a property's name, and are over its value `v`.
    If `counting`, the number of properties that the chunk's entities have comes last.
    The properties in `vector_kinds` come as `vectors.to_digests` takes them.
    """
    kinds = vector_kinds or {}
    packed = [(name, vectors.packing(kinds[name], "v") if name in kinds else value) for name, value in of_properties]
    plain, width = _columns_query(selection, of_entity, of_properties, counting=counting)
    first, _ = _columns_query(selection, of_entity, packed if graph.has_vectors else of_properties, counting=counting)

    def fetch(part: Any, cypher: str = first) -> list[list[Any]]:
        try:
            return [list(graph.run(cypher, selection.parameters(part), replan=selection.seeks)[0][0])]
        except ServerError as error:
            if cypher != plain and error.code.endswith("ArgumentError"):  # A list has a number that no vector holds.
                return fetch(part, plain)
            if not error.is_out_of_memory or len(part) == 1:
                raise
            return fetch(part[: len(part) // 2]) + fetch(part[len(part) // 2 :])

    width += sum(kind.dimensions for kind in kinds.values()) // NUMBERS_PER_VALUE
    size = max(1, min(CHUNK_ROWS, CHUNK_VALUES // width))
    parts = (items[at : at + size] for items in selection.items for at in range(0, len(items), size))
    for chunks in map_ahead(fetch, parts, graph.writers + 1 if selection.seeks else 1):
        yield from (chunk for chunk in chunks if chunk[0])


def _columns_query(
    selection: Selection, of_entity: Sequence[str], of_properties: Sequence[tuple[str, str]], *, counting: bool
) -> tuple[str, int]:
    """The query of `read_columns`, and the number of its columns."""
    ends = "ab" if isinstance(selection.entities, Relationships) else ""
    holders = "[e IN es | properties(e)]" if counting or len(of_properties) >= WIDE else "es"
    # The server would read the store again for each mention of a property.
    values = [(f"[p IN ps | p.{quote(name)}]", expression) for name, expression in of_properties]
    columns = [
        *(f"{end}_ids" for end in ends),
        *(f"[e IN es | {expression}]" for expression in of_entity),
        *(column if expression == "v" else f"[v IN {column} | {expression}]" for column, expression in values),
        *["reduce(total = 0, p IN ps | total + size(keys(p)))"] * counting,
    ]
    collected = "".join(f", collect(id({end})) AS {end}_ids" for end in ends)
    returned = ", ".join(f"{column} AS c{n}" for n, column in enumerate(columns))
    return f"{selection.match} WITH collect(e) AS es{collected} WITH *, {holders} AS ps RETURN {returned}", len(columns)


def fields_schema(entities: Entities, fields: Sequence[Field]) -> pa.Schema:
    """`id` (with `a`, `b` and perhaps `t`), each field's column, and `other_COLUMN`: whether it has another kind."""
    columns = [(name, pa.int64()) for name in (["id"] if isinstance(entities, Nodes) else ["a", "b", "id"])]
    columns += [(TYPE_COLUMN, pa.string())] * isinstance(entities, SeveralTypes)
    for field in _labels_first(fields):
        columns += [(field.column, field.kind.arrow), (f"other_{field.column}", BOOLEAN.arrow)]
    return pa.schema(columns)


def read_fields(graph: Graph, selection: Selection, fields: Sequence[Field]) -> Iterator[pa.RecordBatch]:
    """Batches as `fields_schema` describes them."""
    schema = fields_schema(selection.entities, fields)
    types = ["type(e)"] * isinstance(selection.entities, SeveralTypes)
    own = len(schema) - 2 * len(fields)
    ids = own - len(types)
    of_entity = ["id(e)", *types, *(f"e:{quote(field.name)}" for field in fields if field.is_label)]
    of_properties = [(field.name, field.kind.decode("v")) for field in fields if not field.is_label]
    kinds = {field.name: field.kind for field in fields if field.kind.dimensions}
    for chunk in read_columns(graph, selection, of_entity, of_properties, vector_kinds=kinds):
        arrays = [*map(id_array, chunk[:ids]), *(pa.array(names, pa.string()) for names in chunk[ids:own])]
        for field, column in zip(_labels_first(fields), chunk[own:], strict=True):
            values, others = vectors.to_digests(column) if field.kind.dimensions else field.kind.to_arrow(column)
            arrays += [values, pa.repeat(False, len(values)) if others is None else others]
        yield pa.record_batch(arrays, schema=schema)


def id_array(ids: list[int]) -> pa.Array:
    """Ids are never null, and `struct` packs them three times as fast as Arrow does."""
    return pa.Array.from_buffers(pa.int64(), len(ids), [None, pa.py_buffer(struct.pack(f"{len(ids)}q", *ids))])


def _labels_first(fields: Sequence[Field]) -> list[Field]:
    return sorted(fields, key=lambda field: not field.is_label)


def as_parameters(rows: pa.RecordBatch | pa.Table) -> dict[str, Any]:
    """A list per column, and the number of `rows`."""
    return {"rows": len(rows), **{name: _listed(rows[name]) for name in rows.column_names}}


class _Column(list[Any]):
    """The driver renders each parameter for its log, even with logging off. That took longer than sending it."""

    def __repr__(self) -> str:
        return f"<{len(self)} values>"


def _listed(column: Any) -> list[Any]:
    # NumPy makes the Python objects several times faster, but would turn integers beside nulls into floats.
    if pa.types.is_string(column.type) or (pa.types.is_primitive(column.type) and not column.null_count):
        return _Column(column.to_numpy(zero_copy_only=False).tolist())
    return _Column(column.to_pylist())


def _per_row(entities: Entities, match: str, rows: Iterable[pa.RecordBatch]) -> Selection:
    return Selection(entities, f"UNWIND range(0, $rows - 1) AS i {match}", rows, as_parameters)


def simplest[Some: Entities](graph: Graph, entities: Some) -> Some:
    """The same entities, without tests of end labels that the count store shows all of them to pass."""
    if isinstance(entities, Nodes) or not (entities.start or entities.end):
        return entities
    variants = [entities.between(*ends) for ends in ((), (None, entities.end), (entities.start,))]
    calls = " ".join(
        f"CALL () {{ MATCH {variant.pattern} RETURN count(e) AS n{n} }}" for n, variant in enumerate(variants)
    )
    total, to_end, from_start = graph.rows(f"{calls} RETURN n0, n1, n2")[0]
    start = entities.start if from_start < total else None
    return replace(entities, start=start, end=entities.end if to_end < total else None)
