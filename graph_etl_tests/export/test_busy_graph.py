"""An export that succeeds restores, whatever others write meanwhile."""

import itertools
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.export.run import ExportOptions, export_graph
from graph_etl.graph.lock import stable_ids
from graph_etl.restore.run import restore_graph
from graph_etl.staging.progress import Progress
from graph_etl_tests.export.graphs import build_random, contents, described, only, picture, when
from graph_etl_tests.project import run_command, wipe


@contextmanager
def application(graph, write):
    """Calls `write` with a seeded random generator again and again."""
    stop, has_written = threading.Event(), threading.Event()

    def work():
        rng = random.Random(1)
        while not stop.is_set():
            write(rng)
            has_written.set()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(work)
        try:
            assert has_written.wait(60)
            yield
        finally:
            stop.set()
            running.result()


def restored(graph):
    assert not described("out").snapshot
    wipe(graph)
    return restore_graph(graph, "out")


def count(graph, match):
    return graph.rows(f"MATCH {match} RETURN count(*)")[0][0]


def touch(graph):
    graph.rows("MERGE (s:_GraphEtl {asset: 'touched'}) SET s.n = rand()")


def test_a_quiet_graph_gives_a_snapshot(small_graph):
    result = export_graph(small_graph, "out")
    assert (result.snapshot, result.warnings) == (True, [])
    assert json.loads(Path("out/schema.json").read_text())["snapshot"] is True


def test_the_careful_read_gives_the_same_files_as_the_quick_one(graph):
    build_random(graph, 2)
    export_graph(graph, "quiet")
    export_graph(graph, "out", progress=Progress(lambda step: step.done or touch(graph)))
    quiet, busy = contents(Path("quiet")), contents(Path("out"))
    assert described("out") == described("quiet").model_copy(update={"snapshot": False})
    assert busy | {"schema.json": b""} == quiet | {"schema.json": b""}


def test_a_node_with_two_labels_keeps_changing(latest_graph):
    latest_graph.rows("CREATE CONSTRAINT FOR (n:Customer) REQUIRE n.id IS UNIQUE")
    latest_graph.rows("UNWIND range(1, 2000) AS id CREATE (:Customer:Party {id: id, a: 0, text: '0'})")
    change = "MATCH (n:Customer {id: 1}) SET n.a = n.a + 1 SET n.text = toString(n.a)"
    with application(latest_graph, lambda _: latest_graph.rows(change)):
        done = run_command("export", "--out", "out", "--json")
        assert json.loads(done.stdout)["snapshot"] is False and "no snapshot" in done.stderr
        assert {file.name for file in export_graph(latest_graph, "out", only("Party")).files} == {"Customer", "Party"}
    assert (
        restored(latest_graph).nodes == count(latest_graph, "(n:Customer:Party) WHERE n.text = toString(n.a)") == 2000
    )


def test_keyed_nodes_are_deleted_and_made_again(graph):
    graph.rows("CREATE CONSTRAINT FOR (n:Item) REQUIRE n.id IS UNIQUE")
    make = "CREATE (:Item {id: id, text: $pad + id})-[:HAS {id: id}]->(:Part {id: id})"
    graph.rows(f"UNWIND range(0, 2999) AS id {make}", pad="x" * 200)

    def remake(rng):
        delete = "MATCH (n:Item {id: id})-->(part) DETACH DELETE n, part"
        graph.rows(f"UNWIND $ids AS id {delete} {make}", ids=rng.sample(range(1500), 15), pad="x" * 200)

    with application(graph, remake):
        export_graph(graph, "out")
    restored(graph)
    assert count(graph, "(n:Item)") == count(graph, "(n:Item) WHERE substring(n.text, 200) = toString(n.id)") > 2970
    assert count(graph, "(n:Part) WHERE n.id IS NULL") == 0
    assert count(graph, "(a)-[r]->(b)") == count(graph, "(a:Item)-[r]->(b:Part) WHERE a.id = r.id = b.id")
    assert count(graph, "(a:Item)-->() WHERE a.id >= 1500") == 1500


def test_unique_values_keep_changing_hands(latest_graph):
    latest_graph.rows("CREATE CONSTRAINT FOR (n:Player) REQUIRE n.rank IS UNIQUE")
    latest_graph.rows("CREATE CONSTRAINT FOR ()-[r:SITS]-() REQUIRE r.seat IS UNIQUE")
    latest_graph.rows("UNWIND range(0, 2999) AS n CREATE (p:Player {id: n, rank: n})-[:SITS {seat: n}]->(p)")
    swap = (
        "MATCH (a:Player {rank: $x})-[r]->(), (b:Player {rank: $y})-[s]->() REMOVE a.rank, r.seat "
        "SET b.rank = $x, s.seat = $x SET a.rank = toFloat($y), r.seat = $y"
    )
    with application(
        latest_graph, lambda rng: latest_graph.rows(swap, x=rng.randrange(20), y=rng.randrange(2980, 3000))
    ):
        export_graph(latest_graph, "out")
    result = restored(latest_graph)
    assert (result.nodes, result.relationships) == (3000, 3000)


def test_an_id_that_is_reused_makes_no_relationship_that_never_existed(graph):
    make = "UNWIND range(1, 200) AS n CREATE (:A {pair: $turn + n})-[:R]->(:B {pair: $turn + n})"
    graph.rows(make, turn=0)
    turns = itertools.count(1000, 1000)

    def reload():
        graph.rows("MATCH (n) DETACH DELETE n")
        graph.rows(make, turn=next(turns))

    export_graph(graph, "out", progress=when("reading R", reload))
    assert restored(graph).relationships == count(graph, "(a:A)-[:R]->(b:B) WHERE a.pair = b.pair") == 200


def test_the_server_reuses_ids_only_when_they_need_not_be_stable(graph):
    def remade():
        return set(
            graph.rows(
                "MATCH (n) DELETE n WITH count(*) AS _ UNWIND range(1, 500) AS i CREATE (n) RETURN collect(id(n))"
            )[0][0]
        )

    seen, tries = set(), 0
    while seen.isdisjoint(ids := remade()):
        seen, tries = seen | ids, tries + 1
    with stable_ids(graph):
        batches = [remade() for _ in range(2 * tries)]
    assert len(set().union(*batches)) == 500 * len(batches)


def test_an_export_whose_ids_may_have_been_reused_fails(small_graph):
    def end_it():
        # An idle transaction's query is '' in Cypher 5, and null in Cypher 25.
        idle = "SHOW TRANSACTIONS YIELD transactionId AS id, currentQuery WHERE coalesce(currentQuery, '') = ''"
        for ids in filter(None, small_graph.rows(f"{idle} RETURN collect(id)")[0]):
            small_graph.rows("TERMINATE TRANSACTIONS $ids", ids=ids)

    progress = when("reading Product", lambda: touch(small_graph), {"reading nodes": end_it})
    with pytest.raises(GraphEtlError, match="keeps ids from being reused"):
        export_graph(small_graph, "out", progress=progress)


@pytest.mark.parametrize("options", [ExportOptions(), only("BOUGHT")])
def test_ends_come_and_go(small_graph, options):
    export_graph(small_graph, "out")

    def sell():
        small_graph.rows("MATCH (p:Product) WHERE p.sku <> 'pan' DETACH DELETE p")
        small_graph.rows("MATCH (c:Customer {id: 9}) CREATE (c)-[:BOUGHT]->(:Product {sku: randomUUID()})")

    export_graph(small_graph, "out", options, when("reading BOUGHT", sell))
    wanted = picture(small_graph)["relationships"]
    restored(small_graph)
    assert picture(small_graph)["relationships"] == wanted


def test_a_node_that_changes_its_label_is_there_once(latest_graph):
    latest_graph.rows("CREATE (:A), (:B {moves: true})-[:R]->(:B)")
    flip = "MATCH (n {moves: true}) WITH n, n:A AS was REMOVE n:A:B SET n:$(CASE WHEN was THEN 'B' ELSE 'A' END)"
    export_graph(latest_graph, "out", progress=Progress(lambda step: step.done or latest_graph.rows(flip)))
    result = restored(latest_graph)
    assert (result.nodes, result.relationships, count(latest_graph, "({moves: true})")) == (3, 1, 1)
