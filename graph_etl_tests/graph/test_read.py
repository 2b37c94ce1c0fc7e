"""A whole label or type is read once, wherever its ids lie."""

import pytest

from graph_etl.graph import read
from graph_etl.graph.entities import Field, Nodes, Relationships
from graph_etl.values.types import INTEGER


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(read, "CHUNK_ROWS", 700)


@pytest.fixture(params=["with lookup indexes", "without"])
def lookups(request, graph):
    found = graph.rows("SHOW LOOKUP INDEXES YIELD name, createStatement") if request.param == "without" else []
    for name, _ in found:
        graph.rows(f"DROP INDEX `{name}`")
    yield
    for _, statement in found:
        graph.rows(statement)
    graph.rows("CALL db.awaitIndexes()")


def numbers(graph, entities):
    batches = read.read_fields(graph, read.everything(graph, entities), [Field("v", "n", INTEGER)])
    return sorted(n for batch in batches for n in batch["v"].to_pylist())


@pytest.mark.parametrize(("chosen", "of"), [(1, 1), (4, 5), (1, 5)])
def test_packed_gapped_and_scattered_entities_are_each_read_once(graph, lookups, chosen, of):
    total = 2000 * of // chosen
    graph.rows(
        f"UNWIND range(0, {total - 1}) AS n CREATE (a:Any {{n: n}})-[:R {{n: n}}]->(a) "
        f"WITH a WHERE a.n % {of} < {chosen} SET a:P"
    )
    expected = [n for n in range(total) if n % of < chosen]
    assert numbers(graph, Nodes("P")) == expected
    assert numbers(graph, Relationships("R", "P", "P")) == expected
    assert numbers(graph, Relationships("R")) == list(range(total))
