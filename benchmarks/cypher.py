"""The Cypher that a careful user would write for an entity, given to every peer that takes Cypher."""

from benchmarks.shapes import Entity

_CASTS = {
    "integer": "toInteger",
    "float": "toFloat",
    "boolean": "toBoolean",
    "date": "date",
    "datetime": "localdatetime",
}


def _value(entity: Entity, column: str) -> str:
    cast = _CASTS.get(entity.table.columns[column])
    return f"{cast}(row.{column})" if cast else f"row.{column}"


def constraint(node: Entity) -> str:
    """The uniqueness constraint that MERGE needs to be fast and safe."""
    return f"CREATE CONSTRAINT IF NOT EXISTS FOR (n:{node.name}) REQUIRE n.id IS UNIQUE"


def merge(entity: Entity) -> str:
    """Upsert the entity that `row` describes."""
    ends = [f"{label} {{id: {_value(entity, column)}}}" for label, column in entity.ends]
    if entity.is_node:
        query = f"MERGE (e:{ends[0]})"
    else:
        query = f"MATCH (a:{ends[0]}) MATCH (b:{ends[1]}) MERGE (a)-[e:{entity.name}]->(b)"
    assignments = ", ".join(f"e.{column} = {_value(entity, column)}" for column in entity.properties)
    return f"{query} SET {assignments}" if assignments else query


def load_csv(entity: Entity, settings: dict[str, int], version: str) -> str:
    """Upsert from the file at `$url`."""
    cypher_25 = not version.startswith("5.")
    # Neo4j 5 can neither avoid nor retry a deadlock, so there relationships go one batch at a time.
    concurrent = entity.is_node or (cypher_25 and settings["workers"] > 1)
    batches = f"{settings['workers']} CONCURRENT TRANSACTIONS" if concurrent else "TRANSACTIONS"
    batches += f" OF {settings['batch' if concurrent else 'serial_batch']} ROWS"
    if concurrent and not entity.is_node:
        if settings["disjoint"]:
            batches += f" DISJOINT BY ({', '.join(f'row.{key}' for key in entity.keys)})"
        batches += " ON ERROR RETRY FOR 300 SECONDS THEN FAIL"
    return (
        f"CYPHER {25 if cypher_25 else 5} LOAD CSV WITH HEADERS FROM $url AS row "
        f"CALL (row) {{ {merge(entity)} }} IN {batches}"
    )


def read(entity: Entity) -> tuple[str, dict[str, str]]:
    """A MATCH for all of the entity, and the expression that gives each of its columns."""
    properties = {column: f"e.{column}" for column in entity.properties}
    if entity.is_node:
        return f"MATCH (e:{entity.name})", {entity.keys[0]: "e.id"} | properties
    (start, start_key), (end, end_key) = entity.ends
    match = f"MATCH (a:{start})-[e:{entity.name}]->(b:{end})"
    return match, {start_key: "a.id", end_key: "b.id"} | properties
