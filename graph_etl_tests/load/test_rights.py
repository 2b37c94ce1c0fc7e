"""Users with few privileges. Community has no roles, so a stand-in gives the answers that Neo4j's manual shows."""

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.export.run import export_graph
from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.lock import locked
from graph_etl.graph.rights import _PROBES, Privilege, Rights, hidden, sees_all

MODEL = """
    sources: {t: {csv: t.csv, columns: {v: {type: vector, dimensions: 2}}}}
    nodes: {P: {source: t, key: id, properties: [v], indexes: [{vector: v, similarity: euclidean}]}}
    relationships: {R: {source: t, from: {P: id}, to: {P: id}, properties: [w]}}
"""
ROWS = 'id,v,w\n1,"[1,2]",x\n'
READER = [Privilege("GRANTED", "match", "all_properties", "*", f"{entity}(*)") for entity in ("NODE", "RELATIONSHIP")]


def deny(action, segment, resource="graph", graph="*"):
    return Privilege("DENIED", action, resource, graph, segment)


def as_user(monkeypatch, privileges=READER, forbidden=()):
    """Have the server list these privileges, and refuse the statements that start so."""
    rows = Graph.rows

    def answer(graph, cypher, **parameters):
        if cypher.startswith(forbidden):
            raise ServerError("Schema operation is not allowed.", "Neo.ClientError.Security.Forbidden")
        return privileges if cypher.startswith("SHOW USER PRIVILEGES") else rows(graph, cypher, **parameters)

    monkeypatch.setattr(Rights, "has_roles", True)
    monkeypatch.setattr(Graph, "rows", answer)


@pytest.mark.parametrize(
    ("privileges", "unseen"),
    [
        ([], None),
        (READER, None),
        ([*READER, deny("traverse", "RELATIONSHIP(R)")], "R relationships"),
        ([*READER, deny("match", "RELATIONSHIP(*)", "all_properties")], "R relationships"),
        ([*READER, deny("match", "RELATIONSHIP(R)", "property(w)")], "R.w"),
        ([*READER, deny("read", "RELATIONSHIP(*)", "all_properties")], "R.w"),
        ([*READER, deny("match", "RELATIONSHIP(R)", "property(other)")], None),
        ([*READER, deny("traverse", "RELATIONSHIP(Other)"), deny("traverse", "NODE(R)")], None),
        (READER[:1], "R relationships"),
        ([READER[0], Privilege("GRANTED", "traverse", "graph", "*", "RELATIONSHIP(R)")], "R.w"),
        ([READER[0], Privilege("GRANTED", "match", "property(w)", "*", "RELATIONSHIP(R)")], None),
    ],
)
def test_what_privileges_hide(privileges, unseen):
    assert hidden(privileges, "RELATIONSHIP", "R", ["w"]) == unseen
    assert sees_all(privileges) == (privileges in ([], READER))


def test_the_probes_change_nothing_and_a_server_that_lists_no_privileges_hides_nothing(graph):
    assert not Rights(graph).has_roles
    with locked(graph, "node/P"):
        before, rights = graph.rows("SHOW INDEXES YIELD name"), Rights(graph)
        rights.has_roles = True
        assert (rights.may_create("CONSTRAINT"), rights.may_create("INDEX"), rights.privileges) == (True, True, [])
    assert graph.rows("SHOW INDEXES YIELD name") == before
    for probe in _PROBES.values():  # The kernel refuses them, and not the parser, which knows no privileges.
        with pytest.raises(ServerError, match=r"Schema\.RepeatedProperty"):
            graph.rows(probe)


@pytest.mark.empty_schema
def test_a_publisher_writes_nothing_until_an_architect_has_made_the_schema(latest_project, monkeypatch):
    project = latest_project.write(MODEL, t=ROWS)
    with locked(project.graph, "node/P"):
        as_user(monkeypatch, forbidden=("CREATE CONSTRAINT", "CREATE INDEX"))
    with pytest.raises(GraphEtlError, match="Grant the user CREATE CONSTRAINT and CREATE INDEX") as refusal:
        project.load()
    assert project.graph.rows("MATCH (n) RETURN n") == []

    for statement in str(refusal.value).splitlines()[1:]:
        project.graph.run(statement)
    counters = project.load()["P"].counters
    assert (counters["nodes_created"], {"constraints_added", "indexes_added"} & counters.keys()) == (1, set())


@pytest.mark.empty_schema
def test_a_hidden_type_is_not_loaded_and_an_export_warns(latest_project, monkeypatch):
    project, privileges = latest_project.write(MODEL, t=ROWS), [*READER, deny("traverse", "NODE(P)", graph="other")]
    as_user(monkeypatch, privileges)
    project.load("P")
    assert export_graph(project.graph, "all").warnings == []

    privileges.append(deny("traverse", "RELATIONSHIP(R)", graph="HOME"))
    with pytest.raises(GraphEtlError, match="may not read R relationships"):
        project.load("R")
    assert project.edges("R") == []
    assert "may be no whole backup" in export_graph(project.graph, "part").warnings[0]
