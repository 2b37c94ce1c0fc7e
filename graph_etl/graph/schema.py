"""Constraints and indexes, found by label and properties because names prove nothing."""

from collections.abc import Sequence

import neo4j

from graph_etl.errors import GraphEtlError
from graph_etl.graph.catalog import Definition
from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.entities import Entities, Nodes
from graph_etl.graph.names import quote
from graph_etl.values.types import ValueType

INDEX_SECONDS = 3600


def ensure_unique(graph: Graph, nodes: Nodes, key: Sequence[str]) -> int:
    """Create a key's uniqueness constraint if it is missing, or explain why not. Returns how many were created."""
    if is_unique(graph, nodes, key):
        return 0
    try:
        made = graph.run(f"CREATE CONSTRAINT IF NOT EXISTS FOR {nodes.pattern} REQUIRE {_property_list(key)} IS UNIQUE")
    except ServerError as error:
        if is_unique(graph, nodes, key):
            return 0  # Another worker was faster.
        check_can_be_unique(graph, nodes, key)
        raise error from None
    return made.summary.counters.constraints_added


def check_can_be_unique(graph: Graph, nodes: Nodes, key: Sequence[str]) -> None:
    """Fail if a plain index or duplicate nodes would keep a key from getting its constraint."""
    if is_unique(graph, nodes, key) or ((index := _find(graph, nodes, key)) and index["is_unique"]):
        return
    if index and index["state"] != "POPULATING":  # A constraint that is being made has such an index too.
        raise GraphEtlError(
            f"The key {list(key)} of {nodes} needs a uniqueness constraint, but a plain index is in its "
            f"place. Run DROP INDEX {quote(index['name'])} and load again: the constraint brings its own index."
        )
    values = f"[{', '.join(f'e.{quote(name)}' for name in key)}]"
    duplicates = graph.rows(
        f"MATCH {nodes.pattern} WITH {values} AS key, count(*) AS n "
        "WHERE n > 1 AND all(value IN key WHERE value IS NOT NULL) RETURN key, n LIMIT 5"
    )
    if duplicates:
        examples = "; ".join(f"{n} with {dict(zip(key, found, strict=True))}" for found, n in duplicates)
        raise GraphEtlError(
            f"The graph holds {nodes} nodes that share a key: {examples}. "
            "Merge or delete them, or choose a `key` that tells them apart."
        )


def ensure_index(graph: Graph, entities: Entities, properties: Sequence[str]) -> int:
    """Create a range index if it is missing, and wait until it is online. Returns how many were created."""
    index, made = _find(graph, entities, properties), 0
    if not index:
        pattern = entities.pattern if isinstance(entities, Nodes) else f"()-[e:{quote(entities.type)}]-()"
        made = graph.run(
            f"CREATE INDEX IF NOT EXISTS FOR {pattern} ON {_property_list(properties)}"
        ).summary.counters.indexes_added
        index = _find(graph, entities, properties)
    if index and index["state"] != "ONLINE":
        graph.rows("CALL db.awaitIndex($name, $seconds)", name=index["name"], seconds=INDEX_SECONDS)
    return made


def is_indexed(graph: Graph, entities: Entities, properties: Sequence[str]) -> bool:
    """Whether some properties have a range index, which may be a constraint's."""
    return _find(graph, entities, properties) is not None


def drop(graph: Graph, definition: Definition) -> None:
    """Drop a constraint or an index, if it is still there."""
    graph.rows(f"DROP {'INDEX' if definition.type == 'range' else 'CONSTRAINT'} {quote(definition.name)} IF EXISTS")
    graph.unique_keys.clear()


def is_unique(graph: Graph, nodes: Nodes, key: Sequence[str]) -> bool:
    """Whether a key has a uniqueness constraint, and so an index. Only a positive answer is cached."""
    return (nodes.label, *key) in graph.unique_keys or list(key) in unique_keys(graph, nodes)


def unique_keys(graph: Graph, nodes: Nodes) -> list[list[str]]:
    """The properties of each uniqueness constraint on a label. Refreshes the graph's cache of constraints."""
    found = graph.rows(
        "SHOW RANGE INDEXES YIELD entityType, labelsOrTypes, properties, owningConstraint "
        "WHERE entityType = 'NODE' AND owningConstraint IS NOT NULL RETURN labelsOrTypes + properties"
    )
    graph.unique_keys = {tuple(names) for (names,) in found}
    return sorted(names for label, *names in graph.unique_keys if label == nodes.label)


def count_lacking(graph: Graph, nodes: Nodes, *, having: Sequence[str], lacking: Sequence[str]) -> int:
    """How many nodes have all the properties in `having`, and lack any in `lacking`."""
    return int(
        graph.rows(f"MATCH {nodes.pattern} WHERE {_has(having)} AND NOT ({_has(lacking)}) RETURN count(e)")[0][0]
    )


def sample_lacking(graph: Graph, nodes: Nodes, key: Sequence[str], size: int) -> list[tuple[str, list[str], int]]:
    """For a sample of the nodes that lack a key: each property, its values as text, and the sample's size."""
    found = graph.rows(
        f"MATCH {nodes.pattern} WHERE NOT ({_has(key)}) WITH e LIMIT $size WITH collect(e) AS sample "
        "UNWIND sample AS e UNWIND keys(e) AS name "
        "RETURN name, collect(toStringOrNull(e[name])), size(sample) ORDER BY name",
        size=size,
    )
    return [(name, values, taken) for name, values, taken in found]


def stored_kinds(graph: Graph, nodes: Nodes, key: Sequence[str]) -> list[ValueType | None] | None:
    """The value types of a key's properties on one node that has the key, or None if no node has."""
    values = [f"e.{quote(name)}" for name in key]
    returned = ", ".join(f"valueType({value}), {value}" for value in values)
    for found in graph.rows(f"MATCH {nodes.pattern} WHERE {_has(key)} RETURN [{returned}] LIMIT 1"):
        pairs = zip(found[0][::2], found[0][1::2], strict=True)
        # Cypher calls a byte array a list of integers.
        return [ValueType("bytes") if isinstance(value, bytes) else ValueType.of_cypher(name) for name, value in pairs]
    return None


def key_examples(graph: Graph, nodes: Nodes, key: Sequence[str], ids: list[int]) -> str:
    """The keys of the nodes with these ids, or else of any few, with their types."""
    values = ", ".join(f"e.{quote(name)}" for name in key)
    match = nodes.by_id("IN $ids") if ids else f"MATCH {nodes.pattern} WHERE e.{quote(key[0])} IS NOT NULL"
    found = graph.rows(f"{match} WITH e LIMIT 3 UNWIND [{values}] AS value RETURN value, valueType(value)", ids=ids)
    return ", ".join(f"{value!r} ({name.replace(' NOT NULL', '').lower()})" for value, name in found)


def _has(properties: Sequence[str]) -> str:
    return " AND ".join(f"e.{quote(name)} IS NOT NULL" for name in properties)


def _property_list(properties: Sequence[str]) -> str:
    return f"({', '.join(f'e.{quote(name)}' for name in properties)})"


def _find(graph: Graph, entities: Entities, properties: Sequence[str]) -> neo4j.Record | None:
    found = graph.rows(
        "SHOW RANGE INDEXES YIELD name, entityType, labelsOrTypes, properties, owningConstraint, state "
        "WHERE entityType = $entity AND labelsOrTypes = [$name] AND properties = $properties "
        "RETURN name, owningConstraint IS NOT NULL AS is_unique, state",
        entity="NODE" if isinstance(entities, Nodes) else "RELATIONSHIP",
        name=str(entities),
        properties=list(properties),
    )
    return found[0] if found else None
