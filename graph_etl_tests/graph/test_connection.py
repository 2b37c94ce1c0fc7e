import socket
from dataclasses import replace

import pytest

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.graph import read
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Field, Nodes
from graph_etl.graph.values import INTEGER
from graph_etl.settings import Neo4jSettings, neo4j_settings


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"password": "marker-wrong"}, "Check NEO4J_USERNAME and NEO4J_PASSWORD"),
        ({"password": None}, "NEO4J_PASSWORD is not set"),
        ({"database": "nope"}, "no database 'nope'"),
    ],
)
def test_a_wrong_setting_is_named(graph, change, message):
    with pytest.raises(GraphEtlError, match=message) as failure:
        Graph(replace(graph.settings, **change))
    assert "marker" not in str(failure.value)


def test_a_server_that_is_down():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(GraphEtlError, match=r"cannot be reached: .* Check NEO4J_URI"):
            Graph(Neo4jSettings(f"bolt://127.0.0.1:{unused.getsockname()[1]}"))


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


@pytest.mark.parametrize("every", [1, 5])
def test_a_whole_label_is_read_once_whether_dense_or_scattered(graph, every, monkeypatch):
    monkeypatch.setattr(read, "CHUNK_ROWS", 700)
    graph.rows(
        f"UNWIND range(0, {2000 * every - 1}) AS n CREATE (e:Any {{n: n}}) WITH e WHERE e.n % {every} = 0 SET e:P"
    )
    batches = read.read_fields(graph, read.everything(graph, Nodes("P")), [Field("v", "n", INTEGER)])
    assert sorted(n for batch in batches for n in batch["v"].to_pylist()) == list(range(0, 2000 * every, every))
