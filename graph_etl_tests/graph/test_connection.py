import socket
from dataclasses import replace
from urllib.parse import urlsplit

import neo4j
import pytest
from neo4j._sync.io import Bolt

from graph_etl import Neo4jResource
from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.graph import connection
from graph_etl.graph.connection import Graph
from graph_etl.settings import Neo4jSettings, neo4j_settings
from graph_etl_tests.project import run_command
from graph_etl_tests.proxy import relay

either_scheme = pytest.mark.parametrize("scheme", ["bolt", "neo4j"])


def through(graph, scheme, **change):
    return replace(graph.settings, uri=graph.settings.uri.replace("bolt", scheme), **change)


@either_scheme
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"password": "marker-wrong"}, "Check NEO4J_USERNAME and NEO4J_PASSWORD"),
        ({"password": None}, "NEO4J_PASSWORD is not set"),
        ({"database": "nope"}, "no database 'nope'"),
    ],
)
def test_a_wrong_setting_is_named(graph, scheme, change, message):
    with pytest.raises(GraphEtlError, match=message) as failure:
        Graph(through(graph, scheme, **change))
    assert "marker" not in str(failure.value)


@either_scheme
def test_a_server_that_is_down(scheme):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(GraphEtlError, match=r"cannot be reached: Connection refused\. Check NEO4J_URI"):
            Graph(Neo4jSettings(f"{scheme}://127.0.0.1:{unused.getsockname()[1]}"))


@pytest.mark.parametrize("scheme", ["bolt", "neo4j", "neo4j+s"])
def test_a_port_that_accepts_and_never_answers(scheme, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(GraphEtlError, match="did not answer in time"):
        Graph(Neo4jSettings(f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"))


@either_scheme
def test_the_browsers_port_and_needless_tls(latest_graph, latest_neo4j_server, scheme):
    with pytest.raises(GraphEtlError, match=r"speaks HTTP\. Give the Bolt port"):
        Graph(Neo4jSettings(f"{scheme}://{urlsplit(latest_neo4j_server.start().browser).netloc}"))
    with pytest.raises(GraphEtlError, match="If it does not use TLS"):
        Graph(through(latest_graph, f"{scheme}+s"))


def test_a_server_that_is_too_old(graph, monkeypatch):
    monkeypatch.setattr(connection, "OLDEST_SERVER", (9999, 0))
    with pytest.raises(GraphEtlError, match=r"runs Neo4j/\d.* needs Neo4j 5\.26 or later"):
        Graph(graph.settings)


@pytest.mark.parametrize("version", [b"\0\0\4\4", b"\0\0\0\1"], ids=["Neo4j 4.4", "Neo4j 3"])
def test_a_server_that_speaks_an_old_protocol(latest_graph, monkeypatch, version):
    monkeypatch.setattr(Bolt, "get_handshake", lambda: version + bytes(12))  # Offered nothing newer, it acts as old.
    with pytest.raises(GraphEtlError, match=r"runs an old version.* needs Neo4j 5\.26 or later"):
        Graph(latest_graph.settings)


def test_a_routed_reader_starts_from_the_leaders_bookmark(graph, monkeypatch):
    with graph.session() as writer:
        writer.run("CREATE ()").consume()
        written = writer.last_bookmarks().raw_values
    sessions, session = [], neo4j.Driver.session

    def watched(driver, **config):
        sessions.append((config["default_access_mode"], set(config["bookmark_manager"].get_bookmarks())))
        return session(driver, **config)

    monkeypatch.setattr(neo4j.Driver, "session", watched)
    with Graph(through(graph, "neo4j"), read_only=True) as reader:
        assert reader.rows("MATCH (n) RETURN count(n)")[0][0] == 1
    assert sessions == [(neo4j.WRITE_ACCESS, set()), (neo4j.READ_ACCESS, written)]


def test_every_driver_option_is_taken_from_the_environment(latest_project, monkeypatch):
    options = {
        "connection_timeout": ("7", 7),
        "connection_acquisition_timeout": ("8.5", 8.5),
        "connection_write_timeout": ("9", 9),
        "liveness_check_timeout": ("0", 0),
        "max_connection_lifetime": ("-1", -1),
        "max_connection_pool_size": ("2", 2),
        "max_transaction_retry_time": ("3", 3),
        "encrypted": ("no", False),
        "keep_alive": ("off", False),
        "user_agent": ("mine/1", "mine/1"),
        "telemetry_disabled": ("true", True),
        "notifications_min_severity": ("warning", "WARNING"),
        "notifications_disabled_categories": ("hint, generic", ["HINT", "GENERIC"]),
        "notifications_disabled_classifications": ("DEPRECATION", ["DEPRECATION"]),
        "warn_notification_severity": ("off", "OFF"),
    }
    for name, (text, _) in options.items():
        monkeypatch.setenv(f"NEO4J_DRIVER_{name.upper()}", text)
    assert neo4j_settings().driver == {name: value for name, (_, value) in options.items()}
    assert neo4j_settings(latest_project.graph.settings.uri).driver == {}
    with Graph(neo4j_settings(batch_size=1, writers=4)) as latest_project.graph:
        latest_project.write("{sources: {s: {csv: s.csv}}, nodes: {A: {source: s, key: id}}}", s="id\n1\n2\n3\n")
        assert (latest_project.load()["A"].counts["created"], latest_project.graph.writers) == (3, 1)
    agents = "CALL dbms.listConnections() YIELD userAgent RETURN userAgent"
    assert "mine/1" in Neo4jResource().query(agents).userAgent.tolist()
    assert "yours/2" in Neo4jResource(driver={"user_agent": "yours/2"}).query(agents).userAgent.tolist()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("CONNECTION_TIMEOUT", "soon", "NEO4J_DRIVER_CONNECTION_TIMEOUT is 'soon'. Input should be a valid number"),
        ("CONNECTION_TIMEOUT", "inf", "finite"),
        ("MAX_CONNECTION_POOL_SIZE", "1", "greater than or equal to 2"),
        ("KEEPALIVE", "1", "Did you mean 'NEO4J_DRIVER_KEEP_ALIVE'"),
    ],
)
def test_a_wrong_driver_option_is_named(latest_graph, monkeypatch, name, value, message):
    monkeypatch.setenv(f"NEO4J_DRIVER_{name}", value)
    with pytest.raises(UsageError, match=message):
        neo4j_settings()


def test_retries_end_when_the_option_says(latest_graph):
    tries = []

    def cuts(sent):
        tries.extend([sent] * (b"CREATE" in sent))
        return b"CREATE" in sent

    with relay(latest_graph.settings.uri, cuts) as uri:
        settings = replace(latest_graph.settings, uri=uri, driver={"max_transaction_retry_time": 0})
        with Graph(settings) as graph, pytest.raises(GraphEtlError, match="cannot be reached"):
            graph.rows("CREATE ()")
    assert len(tries) == 2


def test_the_log_level_and_the_servers_notifications(latest_graph, monkeypatch, tmp_path):
    latest_graph.rows("CREATE (:A)")
    monkeypatch.setenv("NEO4J_DRIVER_NOTIFICATIONS_MIN_SEVERITY", "WARNING")
    monkeypatch.setenv("LOG_FILE", "log.txt")
    monkeypatch.setenv("GRAPH_ETL_LOG_LEVEL", "error")
    quiet = run_command("export", "--out", "out")
    assert (quiet.returncode, quiet.stderr, (tmp_path / "log.txt").read_text()) == (0, "", "")
    monkeypatch.setenv("GRAPH_ETL_LOG_LEVEL", "Warning")
    assert "id is deprecated" in run_command("export", "--out", "out").stderr
    monkeypatch.setenv("GRAPH_ETL_LOG_LEVEL", "loud")
    refused = run_command("export", "--out", "out")
    assert (refused.returncode, refused.stderr.count("\n"), "one of debug, info" in refused.stderr) == (2, 1, True)


@pytest.mark.parametrize("uri", ["", "bolt://", "bolt://127.0.0.1:port", "bolt://127.0.0.1:65536"])
def test_an_address_that_cannot_work_is_refused(uri):
    with pytest.raises(UsageError, match="NEO4J_URI must look like"):
        Neo4jSettings(uri)


@pytest.mark.parametrize("uri", ["neo4j+s://host", "bolt://[::1]:7687", "neo4j://host:65535/?policy=eu"])
def test_an_address_that_can_work_is_taken(uri):
    assert Neo4jSettings(uri).uri == uri


def test_credentials_need_a_uri_and_stay_out_of_it(monkeypatch):
    monkeypatch.setenv("NEO4J_PASSWORD", "marker")
    with pytest.raises(UsageError, match="NEO4J_URI is not set"):
        neo4j_settings()
    with pytest.raises(UsageError, match="NEO4J_URI must look like") as failure:
        neo4j_settings("bolt://neo4j:marker@127.0.0.1")
    assert "marker" not in str(failure.value)
    with pytest.raises(UsageError, match="not the Browser's"):
        neo4j_settings("http://127.0.0.1:7474")
    assert neo4j_settings("bolt://127.0.0.1").password is None
