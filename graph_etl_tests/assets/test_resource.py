import datetime as dt

import dagster as dg
import pandas as pd
import pytest

from graph_etl import GraphEtlError, Neo4jResource

BIG = 9007199254740993


def test_frames_go_in_through_the_loader_and_come_back(project):
    neo4j = Neo4jResource()
    people = pd.DataFrame({"id": [1, BIG], "kg": [2.5, float("nan")], "born": [dt.date(2000, 1, 2), None]})
    assert neo4j.write_nodes(people, "P", key="id")["created"] == 2
    assert neo4j.write_nodes(people, "P", key="id")["unchanged"] == 2
    links = pd.DataFrame({"id": [1, 1], "other": pd.array([BIG, None], "Int64"), "w": [1, 2]})
    counts = neo4j.write_relationships(links, "R", {"P": "id"}, {"P": {"id": "other"}})
    assert (counts["created"], counts["no_reference"], project.edges("R", "w")) == (1, 1, [(1, BIG, 1)])
    frame = neo4j.query(
        "MATCH (p:P) WHERE p.id > $low OPTIONAL MATCH (p)-->(o) RETURN p, o.id AS other ORDER BY p.id", {"low": 0}
    )
    assert frame.other.tolist() == [BIG, pd.NA]
    assert frame.p.tolist() == [{"id": 1, "kg": 2.5, "born": dt.date(2000, 1, 2)}, {"id": BIG}]
    with pytest.raises(GraphEtlError, match="there is no P with id 7"):
        neo4j.write_relationships(links.assign(other=7), "R", {"P": "id"}, {"P": {"id": "other"}}, properties=[])
    with pytest.raises(GraphEtlError, match="may only read"):
        neo4j.query("CREATE ()")


def test_own_statements_are_counted_and_stop_at_a_failure(project):
    neo4j = Neo4jResource()
    statements = [
        "CREATE CONSTRAINT one FOR (n:A) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX two FOR (n:A) ON (n.name)",
        "UNWIND $ids AS id CALL (id) { CREATE (:A {id: id})-[:R]->() } IN TRANSACTIONS OF 1 ROW",
        "MATCH (a:A {id: 1})-->(b) REMOVE a:A DETACH DELETE b",
        "CALL db.createLabel('ByAProcedure')",
        "DROP CONSTRAINT one",
        "DROP INDEX two",
    ]
    assert neo4j.execute(statements, {"ids": [1, 2]}) == {
        **dict.fromkeys(["constraints_added", "constraints_removed", "indexes_added", "indexes_removed"], 1),
        **dict.fromkeys(["labels_removed", "nodes_deleted", "relationships_deleted"], 1),
        **dict.fromkeys(["labels_added", "properties_set", "relationships_created"], 2),
        "nodes_created": 4,
    }
    with pytest.raises(GraphEtlError, match=r"Statement 2 of 3 failed, and those before it are committed.* by zero"):
        neo4j.execute(["CREATE (:B {id: 1})", "CREATE (:B {id: 1 / $zero})", "CREATE (:B {id: 3})"], {"zero": 0})
    assert project.nodes("B") == [{"id": 1}]


@pytest.mark.parametrize("is_literal", [True, False])
def test_a_password_works_and_is_not_in_what_dagster_stores(latest_graph, is_literal):
    given = latest_graph.settings
    resource = Neo4jResource(
        uri=given.uri, username=given.username, password=given.password if is_literal else dg.EnvVar("NEO4J_PASSWORD")
    )

    @dg.asset
    def mine(neo4j: Neo4jResource):
        with neo4j.get_driver() as driver:
            return driver.execute_query("RETURN 1").records[0][0], repr(neo4j)

    job = dg.Definitions([mine], jobs=[dg.define_asset_job("job")], resources={"neo4j": resource}).resolve_job_def(
        "job"
    )
    answer, text = job.execute_in_process().output_for_node("mine")
    stored = dg.serialize_value(job.get_job_snapshot())
    assert answer == resource.query("RETURN 1 AS n").n[0] == 1
    assert given.uri in stored and given.password not in stored + text
