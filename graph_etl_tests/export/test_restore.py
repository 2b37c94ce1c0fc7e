import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.export.restore import restore_graph
from graph_etl.export.run import export_graph
from graph_etl.graph.connection import Graph
from graph_etl.load.progress import Progress
from graph_etl_tests.export.graphs import assert_same, contents, described, only, picture
from graph_etl_tests.project import run_command, wipe

FORMAT_1 = Path(__file__).parent / "format_1"
# What the files in FORMAT_1 were exported from. Neither may change.
FORMAT_1_GRAPH = [
    "CREATE CONSTRAINT person_id FOR (n:Person) REQUIRE n.id IS UNIQUE",
    "CREATE CONSTRAINT film_key FOR (n:Film) REQUIRE (n.title, n.year) IS UNIQUE",
    "CREATE INDEX roles FOR ()-[r:ACTS_IN]-() ON r.role",
    """CREATE (ann:Person {id: 1, name: '=Ann', born: date('1980-02-29'), score: 1,
                          tags: ['x;y', 'p,q'], photo: $bytes}),
      (bob:Person:Director {id: 2, name: '', score: 0.0 / 0.0, tags: [],
                           home: point({latitude: 52.5, longitude: 13.4})}),
      (film:Film {title: '9" pan', year: 2001, length: duration('PT1H30M'), seen: datetime('2024-07-01T08:00Z'),
                  shown: datetime('2024-10-27T02:30:00.000000001+01:00[Europe/Berlin]')}),
      (bare {_id: true}),
      (ann)-[:ACTS_IN {role: 'a'}]->(film), (ann)-[:ACTS_IN {role: 'b'}]->(film),
      (bob)-[:LIKES]->(bob), (bare)-[:LIKES]->(film)""",
]


class Crash(Exception):
    pass


def crash_at(phase, done):
    def listener(step):
        if step.phase == phase and step.done >= done:
            raise Crash

    return Progress(listener)


def is_untouched(graph):
    return not graph.rows("MATCH (n) RETURN n") and not picture(graph)["schema"]


@pytest.mark.parametrize("name", ["csv", "parquet"])
def test_an_export_of_format_1_is_restored(latest_graph, name):
    for statement in FORMAT_1_GRAPH:
        latest_graph.rows(statement, bytes=b"\0\xff")
    wanted = picture(latest_graph)
    wipe(latest_graph)
    done = run_command("restore", FORMAT_1 / name, "--json")
    assert json.loads(done.stdout)["total"] == {
        "rows": 9,
        "nodes": 4,
        "relationships": 4,
        "constraints": 2,
        "indexes": 1,
    }
    assert_same(picture(latest_graph), wanted)


def test_every_kind_of_index_and_constraint_comes_back(graph):
    for statement in [
        "CONSTRAINT `a ``b` FOR ()-[e:R]-() REQUIRE (e.x, e.y) IS UNIQUE",
        "RANGE INDEX FOR (e:`x\\u005Cu0060`) ON (e.a, e.b)",
        "TEXT INDEX FOR ()-[e:R]-() ON e.t",
        "POINT INDEX FOR (e:A) ON e.p OPTIONS {indexConfig: {`spatial.cartesian.min`: [-5.0, -5.0]}}",
        "FULLTEXT INDEX f FOR (e:A|B) ON EACH [e.t, e.u] OPTIONS {indexConfig: {`fulltext.analyzer`: 'german'}}",
        "VECTOR INDEX v FOR (e:A) ON e.v OPTIONS {indexConfig: {`vector.dimensions`: 3}}",
    ]:
        graph.rows(f"CREATE {statement}")
    before = picture(graph)
    export_graph(graph, "out")
    wipe(graph)
    restore_graph(graph, "out")
    assert picture(graph)["schema"] == before["schema"] and len(before["schema"]) == 7


def test_a_constraint_that_cannot_be_made_is_named_and_the_data_is_restored(small_graph):
    before = picture(small_graph)
    export_graph(small_graph, "out")
    edited = json.loads(Path("out/schema.json").read_text())
    del edited["sha256"]
    edited["constraints"][0] |= {"name": "enterprise_only", "type": "key"}
    Path("out/schema.json").write_text(json.dumps(edited))
    wipe(small_graph)
    with pytest.raises(GraphEtlError, match=r"(?s)were restored, but not.*enterprise_only.*Enterprise Edition"):
        restore_graph(small_graph, "out")
    assert picture(small_graph)["relationships"] == before["relationships"]


def test_an_export_that_could_not_list_the_constraints_does_not_pass_for_whole(small_graph):
    before = picture(small_graph)
    export_graph(small_graph, "out")
    assert described("out").unread == []
    partial = described("out").model_copy(update={"constraints": [], "unread": ["constraints"]})
    Path("out/schema.json").write_bytes(partial.to_bytes())
    wipe(small_graph)
    with pytest.raises(GraphEtlError, match=r"(?s)were restored, but not.*any constraints that the graph had"):
        restore_graph(small_graph, "out")
    assert picture(small_graph)["relationships"] == before["relationships"]


def test_a_database_with_other_data_is_refused(small_graph):
    export_graph(small_graph, "out")
    before = picture(small_graph)
    with pytest.raises(GraphEtlError, match=r"holds other data \(4 nodes\)"):
        restore_graph(small_graph, "out")
    assert_same(picture(small_graph), before)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("relationships/BOUGHT.csv", None, "BOUGHT.csv is missing"),
        ("schema.json", None, "schema.json is missing"),
        ("relationships/BOUGHT.csv", lambda old: old[:-10], "BOUGHT.csv is truncated"),
        ("schema.json", lambda old: old[:-10], "schema.json is damaged"),
        ("Product.csv", lambda old: old.replace(b"4.5", b"5.5"), "Product.csv was changed"),
        ("schema.json", lambda old: old.replace(b'"version": 2', b'"version": 3'), "schema.json is from a newer"),
    ],
)
def test_a_faulty_file_is_named_before_anything_is_written(small_graph, name, damage, message):
    export_graph(small_graph, "out")
    wipe(small_graph)
    path = Path("out", name)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(GraphEtlError, match=message):
        restore_graph(small_graph, "out")
    assert is_untouched(small_graph)


@pytest.mark.parametrize(
    ("change", "name", "message"),
    [
        (
            "MATCH (p:Product) SET p.sku = 'pot'",
            "BOUGHT",
            "BOUGHT.csv leads to the node 'pot', which Product.csv lacks",
        ),
        ("MATCH (n:Note) SET n.text = 'another'", "Note", "ABOUT.csv and Note.csv were exported from different"),
        ("MATCH (n:Vip) SET n.name = 'Rob'", "Vip", "Vip.csv and the files of its nodes' other labels"),
        ("MATCH (n:Vip) REMOVE n:Vip", "Customer", "Vip.csv and the files of its nodes' other labels"),
        (
            "MATCH (n:Note) CREATE (n)-[:ABOUT]->(:New)",
            "ABOUT",
            "ABOUT.csv leads to New nodes, which were not exported",
        ),
    ],
)
def test_files_that_disagree_are_refused_and_a_partial_export_renews_them(small_graph, change, name, message):
    export_graph(small_graph, "out")
    shutil.copytree("out", "mixed")
    small_graph.rows(change)
    wanted = picture(small_graph)
    export_graph(small_graph, "out", only(name))
    new = next(file for file in described("out").files if file.name == name)
    shutil.copy(Path("out", new.path), Path("mixed", new.path))
    files = [new if file.name == name else file for file in described("mixed").files]
    Path("mixed/schema.json").write_bytes(described("mixed").model_copy(update={"files": files}).to_bytes())
    wipe(small_graph)
    with pytest.raises(GraphEtlError, match=message):
        restore_graph(small_graph, "mixed")
    assert is_untouched(small_graph)
    restore_graph(small_graph, "out")
    assert_same(picture(small_graph), wanted)


def test_a_type_alone_is_exported_with_the_labels_of_its_ends(small_graph):
    assert {file.name for file in export_graph(small_graph, "out", only("ABOUT")).files} == {
        "ABOUT",
        "Note",
        "Customer",
    }
    wipe(small_graph)
    assert restore_graph(small_graph, "out").relationships == 1


def test_a_partial_export_renews_files_that_are_damaged_or_older_than_a_constraint(small_graph):
    small_graph.rows("CREATE (:Twin {n: 1}), (:Twin {n: 1}), (:A:Party {n: 1}), (:B:Party {n: 2}), (:Alone)")
    small_graph.rows("CREATE CONSTRAINT FOR (n:Party) REQUIRE n.n IS UNIQUE")
    export_graph(small_graph, "out", only("Twin", "A", "Product", "Note", "Alone"))
    Path("out/Product.csv").write_text("edited")
    Path("out/Note.csv").unlink()
    small_graph.rows("MATCH (t:Twin), (a:A), (b:B) SET t.n = id(t), a.n = 3, b.n = 1")
    small_graph.rows("CREATE CONSTRAINT FOR (n:Twin) REQUIRE n.n IS UNIQUE")
    renewed = {file.name for file in export_graph(small_graph, "out", only("B")).files}
    assert renewed == {"B", "A", "Party", "Twin", "Product", "Note"}
    wipe(small_graph)
    assert restore_graph(small_graph, "out").nodes == 7


def test_a_folder_of_format_1_that_is_partly_renewed_is_restored(latest_graph):
    shutil.copytree(FORMAT_1 / "csv", "out")
    restore_graph(latest_graph, "out")
    latest_graph.rows("MATCH (n:Film) SET n.rating = 5")
    wanted = picture(latest_graph)
    export_graph(latest_graph, "out", only("Film"))
    old = contents(FORMAT_1 / "csv")
    assert {name for name, content in contents(Path("out")).items() if content != old[name]} == {
        "Film.csv",
        "schema.json",
    }
    wipe(latest_graph)
    restore_graph(latest_graph, "out")
    assert_same(picture(latest_graph), wanted)


def test_an_unfinished_restore_does_not_replace_its_export(small_graph):
    export_graph(small_graph, "out")
    wipe(small_graph)
    with pytest.raises(Crash):
        restore_graph(small_graph, "out", crash_at("writing", 1))
    with pytest.raises(GraphEtlError, match=r"stays as it is.*holds an unfinished restore"):
        export_graph(small_graph, "out")


def test_one_label_alone_is_restored_with_its_nodes_other_labels(small_graph):
    export_graph(small_graph, "out", only("Vip"))
    wipe(small_graph)
    restore_graph(small_graph, "out")
    assert list(picture(small_graph)["nodes"].values()) == [1]
    assert small_graph.rows("MATCH (n:Vip:Customer) RETURN properties(n)")[0][0] == {"id": 9, "name": "Bob"}


def test_a_restore_resumes_wherever_it_stopped(latest_graph):
    latest_graph.rows("CREATE CONSTRAINT FOR (n:Keyed) REQUIRE n.id IS UNIQUE")
    latest_graph.rows(
        "UNWIND range(1, 6) AS n CREATE (a:Keyed {id: n}), (b:Twin), (a)-[:S]->(b) "
        "FOREACH (m IN range(1, 5) | CREATE (b)-[:R {m: m % 4}]->(a))"
    )
    before = picture(latest_graph)
    export_graph(latest_graph, "out")
    wipe(latest_graph)
    with Graph(replace(latest_graph.settings, batch_size=2, writers=1)) as slow:
        for phase, done in [("writing", 2), ("writing", 8), ("writing", 15), ("writing", 30), ("finishing", 2)]:
            with pytest.raises(Crash):
                restore_graph(slow, "out", crash_at(phase, done))
            assert picture(latest_graph) != before
        restore_graph(slow, "out")
    assert_same(picture(latest_graph), before)
    assert not latest_graph.rows("MATCH (n:_GraphEtl) RETURN n")


def test_an_unfinished_restore_admits_no_other_export_and_no_other_data(small_graph):
    export_graph(small_graph, "out")
    export_graph(small_graph, "other", only("Note"))
    wipe(small_graph)
    with pytest.raises(Crash):
        restore_graph(small_graph, "out", crash_at("writing", 1))
    with pytest.raises(GraphEtlError, match="an unfinished restore of another export"):
        restore_graph(small_graph, "other")
    small_graph.rows("CREATE (:Customer {id: 77})")
    with pytest.raises(GraphEtlError, match="other data beside an unfinished restore"):
        restore_graph(small_graph, "out")
