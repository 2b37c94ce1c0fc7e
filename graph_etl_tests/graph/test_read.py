"""A whole label or type is read once, wherever its ids lie."""

import pytest

from graph_etl.graph import read, sparse_ids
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


def test_ids_that_deleting_left_sparse_are_listed_and_none_is_sought_in_vain(graph, monkeypatch):
    """The first node is a hub, with more relationships than one list may hold."""
    monkeypatch.setattr(read, "MOST_COLLECTED_IDS", 800)
    monkeypatch.setattr(sparse_ids, "BUCKET_IDS", 100)
    monkeypatch.setattr(sparse_ids, "SEEKS_PER_STEP", 1)
    graph.rows(
        "CREATE (hub:Hub) WITH hub UNWIND range(0, 15999) AS n CREATE (p:P {n: n}) "
        "WITH n, p, CASE WHEN n < 12000 THEN hub ELSE p END AS a CREATE (a)-[:R {n: n}]->(p)"
    )
    graph.rows("MATCH (p:P) WHERE p.n % 8 > 0 DETACH DELETE p")
    for entities in (Nodes("P"), Relationships("R"), Relationships("")):
        selection = read.everything(graph, entities)
        lists = list(selection.items)
        assert (sum(map(len, lists)), len(lists) > 2) == (2000, True)
        plan = graph.run(f"EXPLAIN {selection.match} RETURN e", {"ids": lists[0]}, replan=True).summary.plan
        assert "ByIdSeek" in str(plan)
        assert numbers(graph, entities) == list(range(0, 16000, 8))
    assert numbers(graph, Relationships("R", "Hub")) == list(range(0, 12000, 8))
