"""The same warm-up before every contestant: a fresh JVM is slow for its first few hundred thousand rows."""

from itertools import pairwise

from neo4j import Driver

from benchmarks import WORK

_NODES, _BATCH = 40_000, 5_000

# Between them these cover how all contestants write and read: by key and by id, MERGE and CREATE.
_BATCHED = (
    "MERGE (n:Warm {id: row.a}) SET n.text = row.b, n.number = toInteger(row.n), n.day = date(row.day)",
    "CREATE (:Warm {id: 'x' + row.a, text: row.b, number: toFloat(row.n), day: date(row.day)})",
    "MATCH (a:Warm {id: row.a}) MATCH (b:Warm {id: row.b}) MERGE (a)-[r:WARM]->(b) SET r.number = row.n",
)
_BY_ID = (
    "UNWIND $pairs AS pair MATCH (a) WHERE id(a) = pair[0] MATCH (b) WHERE id(b) = pair[1] "
    "CREATE (a)-[:WARM {number: pair[0]}]->(b)"
)
_WHOLE = (
    "LOAD CSV WITH HEADERS FROM 'file:///warm.csv' AS row CALL (row) { MATCH (a:Warm {id: row.a}) "
    "MATCH (b:Warm {id: row.b}) MERGE (b)-[r:WARM]->(a) SET r.number = toInteger(row.n) } IN TRANSACTIONS",
    "MATCH (n:Warm) RETURN collect([id(n), n.id, n.text, n.number])",
    "MATCH (a:Warm)-[r:WARM]->(b) RETURN collect([id(r), id(a), id(b), r.number])",
)


def warm_up(driver: Driver) -> None:
    """Build and read a small graph, which the caller then deletes."""
    rows = [{"a": f"n{i}", "b": f"n{i * 7919 % _NODES}", "n": i, "day": "2024-02-29"} for i in range(_NODES)]
    lines = (f"{row['a']},{row['b']},{row['n']}\n" for row in rows)
    (WORK / "warm.csv").write_text("a,b,n\n" + "".join(lines))
    with driver.session() as session:
        session.run("CREATE CONSTRAINT warm FOR (n:Warm) REQUIRE n.id IS UNIQUE").consume()
        for body in _BATCHED:
            for start in range(0, _NODES, _BATCH):
                session.run(f"UNWIND $rows AS row {body}", rows=rows[start : start + _BATCH]).consume()
        ids = session.run("MATCH (n:Warm) RETURN collect(id(n))").value()[0]
        for start in range(0, _NODES, _BATCH):
            session.run(_BY_ID, pairs=list(pairwise(ids[start : start + _BATCH]))).consume()
        for query in _WHOLE:
            session.run(query).values()
