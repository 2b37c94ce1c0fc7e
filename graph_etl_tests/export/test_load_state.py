"""Load state travels with each file of an export."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.export.restore import restore_graph
from graph_etl.export.run import export_graph
from graph_etl.graph.lock import locked
from graph_etl.graph.restoring import read_marker
from graph_etl.graph.state import read_states
from graph_etl_tests.export.graphs import described, only, when
from graph_etl_tests.export.test_restore import FORMAT_1, Crash, crash_at
from graph_etl_tests.project import moved, wipe

ROLES = "{sources: {u: {csv: u.csv}}, nodes: {User: {source: u, key: id, labels: [{column: role}]}}}"
CURSORS = """
sources: {t: {csv: t.csv, cursor: v, columns: {v: integer}}}
nodes: {Person: {source: t, key: id, properties: [name]}, Copy: {source: t, key: id, properties: [name]}}
"""
OLD, NEW = "id,name,v\n1,a,1\n2,b,2\n3,c,3\n", "id,name,v\n1,A,4\n2,B,5\n3,c,3\n"


def names(project, label):
    return "".join(node["name"] for node in project.nodes(label))


def delete_users_nodes(graph):
    graph.rows("MATCH (n) WHERE NOT n:_GraphEtl DETACH DELETE n")


def labels(graph):
    return [set(each) for (each,) in graph.rows("MATCH (n:User) RETURN labels(n) ORDER BY n.id")]


def test_a_label_from_a_column_still_goes_after_a_restore(latest_project):
    graph = latest_project.graph
    latest_project.write(ROLES, u="id,role\n1,Admin\n").load()
    export_graph(graph, "out")
    wipe(graph)
    restore_graph(graph, "out")
    latest_project.write(u="id,role\n1,Guest\n").load()
    assert labels(graph) == [{"User", "Guest"}]


def test_a_label_that_a_load_gave_during_the_export_goes_too(latest_project):
    graph = latest_project.graph
    latest_project.write(ROLES, u="id,role\n1,Guest\n").load()
    roles = iter(["Trial", "Admin"])

    def load():
        if role := next(roles, None):
            latest_project.write(u=f"id,role\n1,{role}\n").load()

    export_graph(graph, "out", progress=when("reading Guest", load, {"reading nodes": load}))
    wipe(graph)
    restore_graph(graph, "out")
    assert labels(graph) == [{"User", "Admin"}]
    latest_project.write(u="id,role\n1,Guest\n").load()
    assert labels(graph) == [{"User", "Guest"}]


def test_each_file_brings_back_its_own_marks_in_place_of_newer_ones(latest_project):
    graph = latest_project.graph
    latest_project.write(CURSORS, t=OLD).load()
    export_graph(graph, "out")
    old = read_states(graph)
    latest_project.write(t=NEW).load()
    export_graph(graph, "out", only("Copy"))
    new = read_states(graph)
    delete_users_nodes(graph)
    restore_graph(graph, "out")
    assert read_states(graph) == {"node/Person": old["node/Person"], "node/Copy": new["node/Copy"]} != new
    outcomes = latest_project.load()
    assert (names(latest_project, "Person"), moved(outcomes["Copy"]).get("updated")) == ("ABc", None)


def test_a_label_without_nodes_keeps_its_state(latest_project):
    graph = latest_project.graph
    latest_project.write(CURSORS, t=OLD).load()
    graph.rows("MATCH (n:Copy) DELETE n")
    before = read_states(graph)
    export_graph(graph, "out")
    export_graph(graph, "out", only("Person"))
    assert [each.name for each in described("out").empty] == ["Copy"]
    wipe(graph)
    restore_graph(graph, "out")
    assert read_states(graph) == before


def test_state_of_format_1_is_exported_and_an_export_without_state_leaves_none(latest_graph):
    old = "CREATE (:_GraphEtl {asset: 'shop/node/Person/extra', format: 1, state: '{\"labels\": [\"Admin\"]}'})"
    latest_graph.rows(f"{old}, (:Person)")
    export_graph(latest_graph, "out")
    assert "Admin" in str(described("out").files[0].state)
    delete_users_nodes(latest_graph)
    latest_graph.rows("CREATE (:_GraphEtl {asset: 'relationship/GONE', format: 2, state: '{}'})")
    restore_graph(latest_graph, str(FORMAT_1 / "csv"))
    assert not latest_graph.rows("MATCH (n:_GraphEtl) RETURN n")


def test_an_unfinished_restore_has_no_marks_and_admits_no_load(latest_project):
    graph = latest_project.graph
    latest_project.write(CURSORS, t=OLD).load()
    export_graph(graph, "out")
    latest_project.write(t=NEW).load()
    delete_users_nodes(graph)
    with pytest.raises(Crash):
        restore_graph(graph, "out", crash_at("writing", 4))
    assert read_states(graph) == {}
    with pytest.raises(GraphEtlError, match="holds an unfinished restore"):
        latest_project.load()
    restore_graph(graph, "out")
    latest_project.load()
    assert names(latest_project, "Person") == names(latest_project, "Copy") == "ABc"


def test_a_restore_waits_for_a_load_and_leaves_what_that_wrote(small_graph):
    export_graph(small_graph, "out")
    wipe(small_graph)
    with ThreadPoolExecutor() as pool, locked(small_graph, "node/Product"):
        running = pool.submit(restore_graph, small_graph, "out")
        while not (read_marker(small_graph) or running.done()):
            time.sleep(0.05)
        small_graph.rows("CREATE (:Product {sku: 'pan'})")
    with pytest.raises(GraphEtlError, match=r"holds other data \(1 nodes\)"):
        running.result()
    assert not read_marker(small_graph)
