import os

import pytest
from hypothesis import HealthCheck, settings

from graph_etl.graph.connection import Graph
from graph_etl.settings import Neo4jSettings
from graph_etl_tests.project import Project, wipe

pytest_plugins = [
    "graph_etl_tests.kafka.fixtures",
    "graph_etl_tests.object_store",
    "graph_etl_tests.scheduling",
    "graph_etl_tests.servers",
]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test sees the developer's database, settings or working folder."""
    for name in list(os.environ):
        if name.startswith(("NEO4J_", "DAGSTER_", "CELERY_")) or name in (
            "LOG_FILE",
            "OUTPUT_DIR",
            "REPORTER_DATABASE",
            "GRAPH_ETL_MODEL",
            "GRAPH_ETL_EXECUTOR",
            "GRAPH_ETL_BROKER",
            "GRAPH_ETL_REJECTS",
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GRAPH_ETL_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def schema_users():
    """For each server, the module whose constraints and indexes may stay for its next test."""
    return {}


def emptied(server, request, monkeypatch):
    """A change of schema makes Neo4j plan every statement anew, which is most of the time of a small load.

    So the tests of one file under `load/` share their constraints, unless they have the mark `empty_schema`.
    """
    shares = request.path.parent.name == "load" and not request.node.get_closest_marker("empty_schema")
    users = request.getfixturevalue("schema_users")
    keeps_schema = shares and users.get(server) == request.path
    users[server] = request.path if shares else None
    running = server.start()
    for name in ("uri", "username", "password"):
        monkeypatch.setenv(f"NEO4J_{name.upper()}", getattr(running, name))
    with Graph(Neo4jSettings(running.uri, running.username, running.password)) as graph:
        wipe(graph, schema=not keeps_schema)
        yield graph


@pytest.fixture
def graph(neo4j_server, request, monkeypatch):
    """An empty database on the version under test, which the NEO4J_ variables name."""
    yield from emptied(neo4j_server, request, monkeypatch)


@pytest.fixture
def latest_graph(latest_neo4j_server, request, monkeypatch):
    """The same on the newest version alone, for behaviour that does not depend on the server."""
    yield from emptied(latest_neo4j_server, request, monkeypatch)


@pytest.fixture
def project(tmp_path, graph):
    return Project(tmp_path, graph)


@pytest.fixture
def latest_project(tmp_path, latest_graph):
    return Project(tmp_path, latest_graph)
