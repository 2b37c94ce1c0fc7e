"""A graph is adopted through its export: the model that `init` writes changes nothing in it."""

from pathlib import Path

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.export.run import ExportOptions, export_graph
from graph_etl_tests.export.graphs import assert_same, build_random, picture
from graph_etl_tests.infer.models import MODEL, comments, run_init
from graph_etl_tests.project import wipe

SCHEMA = [
    "CREATE CONSTRAINT FOR (n:Person) REQUIRE n.id IS UNIQUE",
    "CREATE CONSTRAINT FOR (n:Seat) REQUIRE (n.row, n.number) IS UNIQUE",
    "CREATE CONSTRAINT FOR (n:Person) REQUIRE n.email IS UNIQUE",
    "CREATE INDEX FOR (n:Person) ON n.name",
    "CREATE FULLTEXT INDEX words FOR (n:Person) ON EACH [n.name, n.tags]",
    "CREATE POINT INDEX homes FOR (n:Person) ON n.home",
]
GRAPH = """
CREATE (a:Person:Staff {id: 1, name: '=1+1', tags: [' a', '', '[b]'], none: [], note: '', x: 1.234, raw: $raw,
    at: datetime('2024-07-01T10:00:00.12[Europe/Berlin]'), local: localdatetime('2024-07-01T10:00:00.5'),
    home: point({x: 1, y: 2, z: 3}), days: [date('2024-02-29')], took: duration('P1MT2S'), ` odd `: true}),
  (b:Person {id: 2, name: 'Total', email: 'b@example.org', x: -0.0}),
  (:Person:Team {id: 3, code: 'z'}),
  (s:Seat {row: 'a', number: 1}), (t:Team {code: 'x'}), (u:Team {code: 'y'}),
  (a)-[:PAYS {day: date('2024-01-01')}]->(b), (a)-[:PAYS {day: date('2024-01-02')}]->(b),
  (a)-[:HAS {since: datetime('2020-01-01T00:00Z'), tags: ['']}]->(s), (a)-[:HAS {x: 0.5}]->(t), (u)-[:HAS]->(b)
"""


def adopt(project, **options):
    """Export, run init, and load. The load must write nothing."""
    export_graph(project.graph, "export", ExportOptions(**options))
    printed = run_init("export")
    before = picture(project.graph)
    changes = {name: outcome.samples for name, outcome in project.load().items() if outcome.samples}
    assert changes == {}
    assert_same(picture(project.graph) | {"schema": []}, before | {"schema": []})
    return printed, before


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_the_model_gives_the_graph_and_changes_nothing_in_it(latest_project, file_format):
    graph = latest_project.graph
    for statement in SCHEMA:
        graph.rows(statement)
    graph.rows(GRAPH, raw=b"\0\xff")
    printed, before = adopt(latest_project, format=file_format)
    assert "Team has no key. A load gives its code a uniqueness constraint." in printed
    assert "Left out" not in printed, comments()
    wipe(graph)
    latest_project.load()
    assert_same(picture(graph) | {"schema": []}, before | {"schema": []})
    old, new = ({(rule["type"], *rule["properties"]) for rule in each["schema"]} for each in (before, picture(graph)))
    assert old < new and {rule[1:] for rule in new - old} == {("code",)}


def test_what_a_load_would_change_is_left_out_and_named(latest_project):
    latest_project.write("sources: {s: {csv: s.csv}}\nnodes: {A: {source: s, key: {id: k}}}", s="k\n1\n").load()
    MODEL.unlink()
    latest_project.graph.rows(
        "MATCH (a:A) SET a.old = date('-0044-03-15'), a.mixed = 1, a.v = [point({x: 1, y: 2})] "
        "CREATE (b:A {id: '2', mixed: 'x'}), (c:B {age: 1}), (), (a)-[:X]->(b), (a)-[:X]->(b), (a)-[:Y]->(c)"
    )
    adopt(latest_project)
    for words in (
        "old of A: a load would change",
        "mixed of A: it has several types",
        "v of A: no column",
        "B: it has no key",
    ):
        assert words in comments()
    for words in ("Nodes without a label", "X from A to A: some join the same two", "Y from A to B: the nodes"):
        assert words in comments()


@pytest.mark.parametrize("seed", range(2))
def test_any_graph_stays_as_it_is(latest_project, seed):
    build_random(latest_project.graph, seed, nodes=12, relationships=8)
    latest_project.graph.rows("CREATE (:Sure {id: 1})")
    adopt(latest_project, format=["csv", "parquet"][seed % 2])


def test_a_graphs_address_leads_to_the_export():
    with pytest.raises(GraphEtlError, match="graph-etl export --out export && graph-etl init export") as refusal:
        run_init("neo4j+s://me:hunter2@localhost:7687")
    assert "hunter2" not in str(refusal.value)
    assert not Path("graph.yaml").exists()
