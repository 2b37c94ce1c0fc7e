"""The same warm-up before every contestant: a fresh JVM is slow for its first few hundred thousand rows."""

from itertools import pairwise

from neo4j import Driver, Session

from benchmarks import WORK, cypher
from benchmarks.shapes import Entity, Table

_ROWS, _BATCH = 30_000, 5_000
_TABLE = Table("warm", {"a": "id", "b": "id", "number": "integer", "day": "date"}, "number")
_NODE = Entity("Warm", _TABLE, (("Warm", "a"),), ("b", "number", "day"))
_RELATIONSHIP = Entity("WARM", _TABLE, (("Warm", "a"), ("Warm", "b")), ("number",))
_CONCURRENT = {"batch": 500, "workers": 2, "disjoint": True, "serial_batch": _BATCH}

_CREATE = "CREATE (:Warm {id: row.a + row.b, number: toFloat(row.number), day: date(row.day)})"
_BY_ID = "MATCH (a) WHERE id(a) = row[0] MATCH (b) WHERE id(b) = row[1] CREATE (a)-[:WARM {number: 1}]->(b)"
_READS = (
    "MATCH (n:Warm) RETURN collect([id(n), n.id, n.b, n.number])",
    "MATCH (a:Warm)-[r:WARM]->(b) RETURN collect([id(r), id(a), id(b), r.number])",
)


def _rows(stride: int) -> list[dict[str, str]]:
    return [{"a": f"n{i}", "b": f"n{i * stride % _ROWS}", "number": str(i), "day": "2024-02-29"} for i in range(_ROWS)]


def _unwind(session: Session, body: str, rows: list) -> None:
    for start in range(0, len(rows), _BATCH):
        session.run(f"UNWIND $rows AS row {body}", rows=rows[start : start + _BATCH]).consume()


def warm_up(driver: Driver, version: str) -> None:
    """Build and read a small graph in every way that a contestant does. The caller deletes it."""
    lines = [_TABLE.columns, *(row.values() for row in _rows(613))]
    (WORK / "warm.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    with driver.session() as session:
        session.run("CREATE CONSTRAINT warm FOR (n:Warm) REQUIRE n.id IS UNIQUE").consume()
        for body in (cypher.merge(_NODE), _CREATE, cypher.merge(_RELATIONSHIP)):
            _unwind(session, body, _rows(7919))
        for entity in (_NODE, _RELATIONSHIP):
            session.run(cypher.load_csv(entity, _CONCURRENT, version), url="file:///warm.csv").consume()
        ids = session.run("MATCH (n:Warm) RETURN collect(id(n))").value()[0]
        _unwind(session, _BY_ID, list(pairwise(ids)))
        for query in _READS:
            session.run(query).values()
