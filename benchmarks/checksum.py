"""A count and a checksum per entity, worked out from the rows and from the graph, which have to agree."""

import duckdb
import pyarrow as pa
from neo4j import Driver

from benchmarks import cypher
from benchmarks.settings import CORES
from benchmarks.shapes import Entity
from graph_etl.threads import map_ahead

# A value as an integer, in SQL and in Cypher. Cypher has no hash function, so text counts by its length.
_NUMBER = {
    "id": ("substr({0}, 2)::BIGINT", "toInteger(substring({0}, 1))"),
    "string": ("length({0})", "size({0})"),
    "integer": ("{0}", "{0}"),
    "float": ("round({0} * 100)::BIGINT", "toInteger(round({0} * 100))"),
    "boolean": ("{0}::BIGINT", "toInteger({0} = true)"),
    "date": ("(year({0}::DATE) * 366 + dayofyear({0}::DATE))", "({0}.year * 366 + {0}.ordinalDay)"),
    "datetime": ("epoch({0}::TIMESTAMP)::BIGINT", "datetime({{datetime: {0}, timezone: 'Z'}}).epochSeconds"),
}
_SQL, _CYPHER = range(2)


def _aggregates(entity: Entity, values: dict[str, str], dialect: int) -> str:
    # The remainder ties a row's values together, so that swapping them between rows shows.
    terms = (
        f"{7919 * (place + 1) ** 2} * {_NUMBER[entity.table.columns[column]][dialect].format(values[column])}"
        for place, column in enumerate(entity.columns)
    )
    return f"count(*), sum(({' + '.join(terms)}) % 100003)"


def of_rows(entity: Entity, rows: pa.Table) -> list[int]:
    """What the graph should give once the rows are loaded."""
    relation = duckdb.from_arrow(rows.select(entity.columns))
    relation = relation.distinct() if entity.repeats else relation
    quoted = {column: f'"{column}"' for column in entity.columns}
    return list(relation.aggregate(_aggregates(entity, quoted, _SQL)).fetchall()[0])


def of_graph(entity: Entity, driver: Driver) -> list[int]:
    """What the graph gives."""
    match, values = cypher.read(entity)
    # One read of all properties is several times quicker than one for each.
    ends = "" if entity.is_node else "a, b, "
    query = (
        f"{match} WHERE id(e) % {CORES} = $part WITH {ends}properties(e) AS e "
        f"RETURN {_aggregates(entity, values, _CYPHER)}"
    )
    parts = map_ahead(lambda part: driver.execute_query(query, part=part).records[0], range(CORES), CORES)
    return [sum(each) for each in zip(*parts, strict=True)]
