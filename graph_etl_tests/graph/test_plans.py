"""The speed of reads and writes rests on these plans."""

import pytest

from graph_etl.graph import read, statements
from graph_etl.graph.entities import Field, Nodes, Relationships
from graph_etl.graph.schema import ensure_unique
from graph_etl.graph.write import fenced
from graph_etl.values.types import STRING

LINKS = Relationships("T", "P", "P")
KEY, VALUE = [Field("k0", "k", STRING)], [Field("v0", "v", STRING)]
ENDS = [Field("a0", "k", STRING)], [Field("b0", "k", STRING)]


def operators(plan):
    return {plan["operatorType"].partition("@")[0]}.union(*map(operators, plan.get("children", ())))


@pytest.mark.parametrize(
    ("cypher", "wanted"),
    [
        (fenced(statements.create_relationships(LINKS, ENDS, VALUE)), "NodeByIdSeek"),
        (fenced(statements.create_relationships(LINKS, ENDS, VALUE, replacing=True)), "DirectedRelationshipByIdSeek"),
        (fenced(statements.update(Nodes("P"), KEY, VALUE, [])), "NodeByIdSeek"),
        (fenced(statements.update(LINKS, KEY, [], VALUE)), "DirectedRelationshipByIdSeek"),
        (fenced(statements.delete(LINKS, [])), "DirectedRelationshipByIdSeek"),
        (Nodes("P").by_id("IN range($low, $high)") + " RETURN e", "NodeByIdSeek"),
        (LINKS.by_id("IN range($low, $high)") + " RETURN e", "DirectedRelationshipByIdSeek"),
        (read.relationships_at(LINKS, "ab", []).match + " RETURN e", "Expand(Into)"),
        (read.nodes_by_key(Nodes("P"), KEY, []).match + " RETURN e", "NodeUniqueIndexSeek"),
    ],
    ids=range(9),
)
def test_statements_seek_and_never_scan(graph, cypher, wanted):
    ensure_unique(graph, Nodes("P"), ["k"])
    graph.rows("UNWIND range(1, 500) AS n CREATE (p:P {k: toString(n)})-[:T]->(p)")
    with graph.session() as session:
        found = operators(session.run(f"{graph.language} replan=force EXPLAIN {cypher}").consume().plan)
    assert wanted in found
    assert not [name for name in found if "Locking" in name or name == "Expand(All)" or name.endswith("Scan")]
