"""What only a cluster or Aura would answer. The answers are those in the driver's and the server's source."""

import itertools
from dataclasses import replace

import neo4j
import pytest
from neo4j import exceptions as driver_errors

from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import Graph
from graph_etl.graph.explaining import explain
from graph_etl.settings import Neo4jSettings

AURA = Neo4jSettings("neo4j+s://0a1b2c3d.databases.neo4j.io")


def without_leader(graph, monkeypatch, tries, seconds):
    """The settings of a routed connection whose first tries find no leader."""
    ping, numbers = Graph._ping, itertools.count()

    def electing(self, access):
        if access == neo4j.WRITE_ACCESS and next(numbers) < tries:
            raise driver_errors.SessionExpired("Failed to obtain connection towards 'WRITE' server.")
        return ping(self, access)

    monkeypatch.setattr(Graph, "_ping", electing)
    uri = graph.settings.uri.replace("bolt", "neo4j")
    return replace(graph.settings, uri=uri, driver={"max_transaction_retry_time": seconds})


@pytest.mark.parametrize("read_only", [False, True])
def test_first_contact_waits_out_an_election(graph, monkeypatch, read_only):
    with Graph(without_leader(graph, monkeypatch, 4, 30), read_only=read_only) as routed:
        assert routed.run("CREATE ()", on_leader=True).summary.counters.nodes_created == 1


def test_only_reading_goes_on_when_no_leader_comes(latest_graph, monkeypatch, caplog):
    settings = without_leader(latest_graph, monkeypatch, 100, 0)
    with pytest.raises(GraphEtlError, match="its cluster has no leader"):
        Graph(settings)
    with Graph(settings, read_only=True) as reader:
        assert reader.run("RETURN 1", on_leader=True).records[0][0] == 1
    assert "may lack the latest writes" in caplog.text


def test_statements_use_the_newest_cypher_that_the_server_has(graph):
    ((version,),) = graph.rows("CALL dbms.components() YIELD versions RETURN versions[0] LIMIT 1")
    assert graph.run("RETURN 1").summary.query.startswith("CYPHER 5 " if version.startswith("5.") else "CYPHER 25 ")


@pytest.mark.parametrize(
    ("code", "message", "advice"),
    [
        (
            "Neo.ClientError.Statement.SyntaxError",
            "Schema operations are not supported on composite databases.",
            "In NEO4J_DATABASE, name the database behind",
        ),
        (
            "Neo.ClientError.Transaction.TransactionHookFailed",
            "You have exceeded the logical size limit of 200000 nodes in your database.",
            "is full: You have exceeded",
        ),
    ],
)
def test_a_refusal_names_the_way_out(code, message, advice):
    assert advice in explain(driver_errors.Neo4jError._hydrate_neo4j(code=code, message=message), AURA)


def test_an_aura_host_that_is_not_known_may_be_paused():
    assert "not paused" in explain(driver_errors.ServiceUnavailable("Failed to DNS resolve address"), AURA)
