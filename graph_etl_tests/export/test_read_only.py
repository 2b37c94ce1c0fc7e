"""Where an export may not write: the database, and a file in its folder's place."""

from pathlib import Path

import pytest

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.export.run import export_graph
from graph_etl.graph.connection import Graph
from graph_etl.graph.lock import holders
from graph_etl.settings import Neo4jSettings
from graph_etl_tests.export.conftest import SHOP
from graph_etl_tests.export.graphs import contents
from graph_etl_tests.project import Project, moved


def opened(server, scheme="bolt", **options):
    running = server.start()
    return Graph(Neo4jSettings(running.uri.replace("bolt", scheme), running.username, running.password), **options)


def test_a_read_only_database_is_exported_and_planned_without_a_lock(own_neo4j, tmp_path):
    server = own_neo4j(tmp_path / "neo4j")
    try:
        with opened(server) as graph:  # No load has been here, so there is no constraint for the lock either.
            graph.rows("CREATE CONSTRAINT FOR (n:Customer) REQUIRE n.id IS UNIQUE")
            graph.rows(SHOP)
            export_graph(graph, "writable")
        server.stop()
        server.settings["server.databases.default_to_read_only"] = "true"
        with opened(server, read_only=True) as graph:
            export_graph(graph, "read_only")
            assert contents(Path("read_only")) == contents(Path("writable"))
            model = "{sources: {s: {csv: s.csv, columns: {id: integer}}}, nodes: {Customer: {source: s, key: id}}}"
            project = Project(tmp_path, graph).write(model, s="id\n9\n10\n11\n")
            assert moved(project.plan()["Customer"]) == {"read": 3, "created": 1, "unchanged": 2}
            with pytest.raises(GraphEtlError, match=r"(?i)read.only"):
                project.load()
            assert holders(graph) == {}
        with opened(server, "neo4j") as project.graph:
            assert moved(project.plan()["Customer"]) == {"read": 3, "created": 1, "unchanged": 2}
            with pytest.raises(GraphEtlError, match="is read-only"):
                project.load()
    finally:
        server.stop()


@pytest.mark.parametrize("out", ["mine.csv", "mine.csv/below"])
def test_a_file_in_the_folders_place_is_named_and_kept(latest_graph, out):
    Path("mine.csv").write_text("mine")
    with pytest.raises(UsageError, match=r"mine.csv is a file, and a folder is needed there. Name a folder"):
        export_graph(latest_graph, out)
    assert Path("mine.csv").read_text() == "mine"
