"""What loads take for granted of Neo4j, and its manual leaves open."""

import math

import pytest
from neo4j.exceptions import ClientError

from graph_etl.graph.connection import ServerError
from graph_etl.graph.entities import Nodes
from graph_etl.graph.schema import ensure_unique, is_unique

UNIQUE = "CREATE CONSTRAINT FOR (n:P) REQUIRE n.k IS UNIQUE"


@pytest.mark.parametrize("other", ["'1'", "true", "datetime('2024-01-01T13:00+01:00')"])
def test_a_key_of_another_type_or_zone_is_another_key(graph, other):
    ensure_unique(graph, Nodes("P"), ["k"])
    graph.rows("CREATE (:P {k: 1}), (:P {k: datetime('2024-01-01T12:00Z')})")
    assert graph.run(f"CREATE (:P {{k: {other}}})").summary.counters.nodes_created == 1


def test_an_integer_and_its_float_are_one_key(graph):
    ensure_unique(graph, Nodes("P"), ["k"])
    graph.rows("CREATE (:P {k: 1})")
    with pytest.raises(ServerError, match="ConstraintValidationFailed"):
        graph.rows("CREATE (:P {k: 1.0})")


def test_a_row_with_a_missing_or_null_end_vanishes_without_an_error(graph):
    graph.rows("CREATE (:P {k: 1})")
    made = graph.run("UNWIND [1, 2, null] AS k MATCH (a:P {k: k}) CREATE (a)-[:T]->(a)")
    assert made.summary.counters.relationships_created == 1


def test_null_removes_a_property_and_nan_does_not(graph):
    graph.rows("CREATE (a)-[:T {gone: 1, kept: $nan}]->(a)", nan=math.nan)
    ((left,),) = graph.rows("MATCH ()-[e:T]->() SET e.gone = null RETURN properties(e)")
    assert list(left) == ["kept"] and math.isnan(left["kept"])


def test_a_constraint_that_comes_after_duplicates_fails_and_leaves_them(graph):
    graph.rows("CREATE (:P {k: 1}), (:P {k: 1})")
    with pytest.raises(ServerError):
        graph.rows(UNIQUE)
    assert (is_unique(graph, Nodes("P"), ["k"]), graph.rows("MATCH (n:P) RETURN count(n)")[0][0]) == (False, 2)


def test_one_transaction_cannot_change_both_schema_and_data(graph):
    with graph.session() as session:
        transaction = session.begin_transaction()
        transaction.run("CREATE (:Q)").consume()
        with pytest.raises(ClientError, match="ForbiddenDueToTransactionType"):
            transaction.run(UNIQUE).consume()
