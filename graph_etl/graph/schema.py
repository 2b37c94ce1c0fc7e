"""Constraints and indexes, found by label and properties because names prove nothing."""

from collections.abc import Sequence

import neo4j

from graph_etl.errors import GraphEtlError
from graph_etl.graph.catalog import Definition
from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.entities import Nodes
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
    if examples := duplicates(graph, nodes, key):
        raise GraphEtlError(
            f"The graph holds {nodes} nodes that share a key: {examples}. "
            "Merge or delete them, or choose a `key` that tells them apart."
        )


def duplicates(graph: Graph, nodes: Nodes, properties: Sequence[str]) -> str:
    """In words, a few of the values that several nodes have for some properties. Else ''."""
    values = f"[{', '.join(f'e.{quote(name)}' for name in properties)}]"
    shared = graph.rows(
        f"MATCH {nodes.pattern} WITH {values} AS key, count(*) AS n "
        "WHERE n > 1 AND all(value IN key WHERE value IS NOT NULL) RETURN key, n LIMIT 5"
    )
    return "; ".join(f"{n} with {dict(zip(properties, found, strict=True))}" for found, n in shared)


def drop(graph: Graph, definition: Definition) -> None:
    """Drop a uniqueness constraint or an index, if it is still there."""
    graph.rows(f"DROP {'CONSTRAINT' if definition.is_unique else 'INDEX'} {quote(definition.name)} IF EXISTS")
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


def _find(graph: Graph, nodes: Nodes, properties: Sequence[str]) -> neo4j.Record | None:
    found = graph.rows(
        "SHOW RANGE INDEXES YIELD name, entityType, labelsOrTypes, properties, owningConstraint, state "
        "WHERE entityType = 'NODE' AND labelsOrTypes = [$name] AND properties = $properties "
        "RETURN name, owningConstraint IS NOT NULL AS is_unique, state",
        name=nodes.label,
        properties=list(properties),
    )
    return found[0] if found else None
