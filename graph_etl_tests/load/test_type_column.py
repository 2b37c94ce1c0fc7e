"""A relationship type from a column: an open set, or listed types."""

import pandas as pd
import pytest

from graph_etl import GraphEtlError, Neo4jResource
from graph_etl.graph import read
from graph_etl.graph.lock import locked
from graph_etl.load.open_set import MOST_TYPES
from graph_etl.load.sender import Sender
from graph_etl.sources.validate import validate_model
from graph_etl.staging.outcome import Refused
from graph_etl_tests.migrate import commands
from graph_etl_tests.project import Project, moved

THINGS = "id\n1\n2\n3\n4\n"
MODEL = """
sources:
  things: {csv: things.csv}
  edges: {csv: edges.csv, SOURCE}
nodes:
  Thing: {source: things, key: id, NODE}
relationships:
  links: {source: edges, type: {column: p, VALUES}, from: {Thing: s}, to: {Thing: o}, KEYS}
  MORE
"""
DELETES = "delete: missing, max_delete: 100"


def write(project, edges=None, keys="", values="", source="", node="", more=""):
    """`edges` are rows of `s,p,o,w`, with spaces between them."""
    model = MODEL
    for name, text in {"KEYS": keys, "VALUES": values, "SOURCE": source, "NODE": node, "MORE": more}.items():
        model = model.replace(name, text)
    tables = {} if edges is None else {"edges": "\n".join(["s,p,o,w", *edges.split()]) + "\n"}
    return project.write(model, things=THINGS, **tables)


def triples(project, value="''"):
    """The graph's relationships, as text such as `1A2`."""
    found = project.graph.rows(
        f"MATCH (a)-[r]->(b) RETURN a.id + type(r) + b.id + coalesce({value}, '') AS t ORDER BY t"
    )
    return " ".join(text for (text,) in found)


def test_an_open_set_creates_updates_and_deletes_with_one_statement_each(project):
    write(project, "1,A,2,x 1,B,2,y 1,A,2,x 2,`$(\\u0060,3, 3,,,", f"properties: all, indexes: w, {DELETES}")
    planned, outcome = project.plan()["links"], project.load()["links"]
    assert moved(outcome) == moved(planned) == {"read": 5, "created": 3, "duplicates": 1, "no_reference": 1}
    assert (outcome.entities, len(outcome.statements), outcome.counters["indexes_added"]) == (3, 1, 3)
    assert triples(project, "r.w") == "1A2x 1B2y 2`$(\\u00603"
    assert project.graph.rows("MATCH ()-[r]->() WHERE r.p IS NOT NULL RETURN r") == []
    assert not project.load()["links"].statements

    project.write(edges="s,p,o,w\n1, B ,2,z\n1,C,2,x\n")
    planned, outcome = project.plan()["links"], project.load()["links"]
    assert moved(outcome) == moved(planned) == {"read": 2, "created": 1, "updated": 1, "deleted": 2}
    assert triples(project, "r.w") == "1B2z 1C2x"

    # A has left the rows and the graph, so it is no longer the set's.
    project.graph.rows("MATCH (a:Thing {id: '3'}) CREATE (a)-[:A]->(a)")
    assert moved(project.load()["links"]) == {"read": 2, "unchanged": 2}
    assert triples(project) == "1B2 1C2 3A3"


def test_listed_types_are_assets_and_another_value_is_invalid(project):
    values = "values: {LIKES: [likes, loves], KNOWS: knows}"
    write(project, "1,likes,2, 1,knows,2, 2,loves,3, 1,hates,2,", DELETES, values)
    with pytest.raises(Refused, match=r"edges.csv:5: p is 'hates', which is not under the `values` of `type`"):
        project.load()

    outcomes = write(project, None, DELETES, values, "on_invalid: skip").load()
    assert moved(outcomes["LIKES"]) == {"read": 4, "created": 2, "filtered": 1, "invalid": 1}
    assert moved(outcomes["KNOWS"]) == {"read": 4, "created": 1, "filtered": 2, "invalid": 1}
    assert triples(project) == "1KNOWS2 1LIKES2 2LIKES3"

    project.write(edges="s,p,o,w\n2,loves,3,\n1,hates,2,\n").load()
    assert triples(project) == "2LIKES3"


def test_many_listed_types_share_one_read_of_their_ends(latest_project, monkeypatch):
    types = "ABCDEF"
    edges = " ".join(f"{number},{name},{number + 6}," for number, name in enumerate(types, 1))
    project = write(latest_project, edges, values=f"values: [{', '.join(types)}]")
    project.write(things="id\n" + "".join(f"{number}\n" for number in range(1, 19))).load("Thing")
    lookups, by_key = [], read.nodes_by_key
    monkeypatch.setattr(read, "nodes_by_key", lambda *arguments: lookups.append(arguments) or by_key(*arguments))
    outcomes = project.load(*types)
    assert [moved(outcome) for outcome in outcomes.values()] == [{"read": 6, "created": 1, "filtered": 5}] * 6
    assert [project.edges(name) for name in types] == [[(str(number), str(number + 6))] for number in range(1, 7)]
    assert len(lookups) == 3


@pytest.mark.parametrize("values", ["", "values: [A, B]"])
def test_a_to_one_holds_for_each_type(project, values):
    write(project, "1,A,2, 1,B,2, 2,A,3, 2,B,4, 3,A,4,", "cardinality: many-to-one", values)
    project.load()
    project.write(edges="s,p,o,w\n1,A,3,\n1,B,2,\n2,A,,\n3,,,\n").load()
    assert triples(project) == "1A3 1B2 2B4 3A4"
    with pytest.raises(Refused, match="several Thing nodes"):
        project.write(edges="s,p,o,w\n1,A,3,\n1,A,2,\n").load()


def test_an_open_set_removes_only_in_types_that_were_empty_or_within_its_scope(latest_project):
    project = write(latest_project, "1,A,2, 1,B,2, 1,B,3,", DELETES, node=DELETES)
    project.load("Thing")
    project.graph.rows("MATCH (a:Thing {id: '4'}) CREATE (a)-[:B]->(a)")
    project.load()
    outcome = project.write(edges="s,p,o,w\n2,A,3,\n1,B,3,\n").load()["links"]
    assert triples(project) == "1B2 1B3 2A3 4B4"
    assert outcome.warnings[0].startswith("Nothing is deleted or replaced in B, which had relationships before links")
    with pytest.raises(Refused, match="from outside the model with them: 1 B"):
        project.write(things="id\n1\n2\n3\n").plan()

    write(project, None, f"{DELETES}, scope: {{by: us}}").load()
    assert not project.write(edges="s,p,o,w\n2,A,3,\n").load()["links"].warnings
    assert triples(project, "r.by") == "1B2 2A3us 4B4"


def test_a_value_that_cannot_be_a_type_makes_its_row_invalid(latest_project):
    more = """OWN: {source: things, from: {Thing: id}, to: {Thing: id}}
  later: {source: edges, type: {column: w}, from: {Thing: s}, to: {Thing: o}}"""
    edges = f"1,A,2,B 1,OWN,2,A 1,_GraphEtlX,2,B 1,,2,B 1,{'x' * 1001},2,B"
    project = write(latest_project, edges, source="on_invalid: skip", more=more)
    for outcomes in (project.plan(), project.load()):
        assert [row["reason"] for name in ("links", "later") for row in project.rejects(outcomes[name])] == [
            "p is 'OWN', which is a type that another entry loads. Change the value, or use `where`.",
            "the type p is not a name that may be used.",
            "the type p is empty.",
            "the type p is not a name that may be used.",
            "w is 'A', which is a type that another entry loads. Change the value, or use `where`.",
        ]
    assert triples(project) == "1A2 1B2 1OWN1 2OWN2 3OWN3 4OWN4"


def test_a_frame_loads_as_an_open_set(project):
    write(project, "").load("Thing")
    frame, ends = (
        pd.DataFrame({"s": ["1", "1"], "p": ["A", "B"], "o": ["2", "2"]}),
        [{"Thing": {"id": end}} for end in "so"],
    )
    assert Neo4jResource().write_relationships(frame, "links", *ends, type={"column": "p"})["created"] == 2
    assert triples(project) == "1A2 1B2"
    with pytest.raises(GraphEtlError, match="One call loads one asset"):
        Neo4jResource().write_relationships(frame, "links", *ends, type={"column": "p", "values": ["A", "B"]})


def test_an_open_set_has_a_limit(latest_project):
    project = write(latest_project, " ".join(f"1,T{number},2," for number in range(MOST_TYPES + 1)))
    with pytest.raises(GraphEtlError, match=r"relationships.links.type: p gives this entry over 1,000 types"):
        project.load()
    assert triples(project) == ""


def test_a_cursor_holds_until_any_type_has_lost_relationships_or_state(latest_project):
    project = write(latest_project, "1,A,2,1 1,B,2,2 2,A,3,3", source="cursor: w, columns: {w: integer}")
    project.load()
    project.write(edges="s,p,o,w\n1,A,2,1\n1,B,2,2\n2,A,3,3\n2,C,3,4\n")
    assert moved(project.load()["links"]) == {"read": 2, "created": 1, "unchanged": 1}
    assert moved(project.load()["links"]) == {"read": 1, "unchanged": 1}
    for loss in ("", "WITH 1 AS one MATCH (s:_GraphEtl {asset: 'relationship/B'}) DELETE s"):
        project.graph.rows(f"MATCH ()-[r:B]->() DELETE r {loss}")
        assert moved(project.load()["links"]) == {"read": 4, "created": 1, "unchanged": 3}


def test_an_open_set_holds_the_lock_of_each_type_and_claims_it_before_the_data(latest_project, monkeypatch):
    project = write(latest_project, "1,A,2, 1,B,2,", DELETES)
    project.load("Thing")
    with monkeypatch.context() as patch, locked(project.graph, "relationship/B"):
        patch.setenv("GRAPH_ETL_LOCK_SECONDS", "1")
        with pytest.raises(GraphEtlError, match="relationship/B is still being loaded by process"):
            project.load("links")

    def write_and_die(*arguments):
        by_ends(*arguments)
        raise KeyboardInterrupt

    by_ends = Sender.by_ends
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Sender, "by_ends", write_and_die)
        project.load("links")
    assert moved(project.write(edges="s,p,o,w\n1,A,2,\n").load()["links"]) == {"read": 1, "unchanged": 1, "deleted": 1}


def test_the_next_holder_of_any_of_its_locks_fences_a_writer_out(latest_graph):
    with locked(latest_graph, "relationship/links", also=["relationship/A"]) as lock:
        lock.raise_fences()
        lock.has_fences = False  # As if its process had died.
    with locked(latest_graph, "relationship/A"):
        assert latest_graph.rows("MATCH (f:_GraphEtlFence) RETURN f") == []


def test_migrations_go_from_entries_to_listed_types_to_an_open_set_and_back(latest_project):
    source = "cursor: w, columns: {w: integer}"
    project = write(latest_project, "1,a,2,1 2,b,3,2 3,b,4,3", "properties: w", source=source)
    listed = project.path.read_text().replace("column: p,", "column: p, values: {A: a, b: b}")
    keys = "source: edges, from: {Thing: s}, to: {Thing: o}, properties: w"
    entries = [f"  {name}: {{{keys}, where: {{p: {name.lower()}}}}}" for name in "Ab"]
    project.write("\n".join([listed.partition("  links:")[0], *entries])).load()
    assert commands.is_settled(project.write(listed))

    write(project, None, "properties: w", source=source)
    with pytest.raises(GraphEtlError, match="A from Thing to Thing is renamed to a"):
        project.load()
    commands.migrate()
    assert commands.is_settled(project)

    turned = project.path.read_text().replace("links", "triples").replace("properties: w", "properties: {at: w}")
    project.write(turned.replace("from: {Thing: s}, to: {Thing: o}", "to: {Thing: s}, from: {Thing: o}"))
    assert commands.migrate() == {
        "reverse a from Thing to Thing": 1,
        "rename a.w to at": 1,
        "reverse b from Thing to Thing": 2,
        "rename b.w to at": 2,
    }
    assert triples(project, "toString(r.at)") == "2a11 3b22 4b33"
    assert moved(project.load()["triples"]) == {"read": 1, "unchanged": 1}

    project.write(project.path.read_text().replace("properties: {at: w}", "key: {at: w}"))
    commands.migrate()
    assert commands.is_settled(project)

    # The set claimed c while that was empty, and the others with their relationships.
    project.write(edges="s,p,o,w\n1,c,2,4\n").load()
    project.write(listed.partition("relationships:")[0])
    assert commands.migrate("--drop", "triples") == {"remove c from Thing to Thing": 1}
    assert triples(project) == "2a1 3b2 4b3"


@pytest.mark.parametrize(
    ("keys", "values", "more", "fault"),
    [
        ("name: x", "", "", "links: an open set of types is one asset"),
        ("renamed_from: X", "values: [A, B]", "", "`renamed_from` is for one type"),
        ("indexes: {range: w, name: x}", "", "", "each type gets an index of its own"),
        ("", "values: []", "", "links.type: `values` is empty"),
        ("", "values: [{A: a}]", "", r"links.type.values: give \[TYPE"),
        ("", "values: {A: ' '}", "", "the value of 'A' is empty"),
        ("", "values: [_GraphEtl]", "", "graph-etl's own"),
        ("", "colum: p", "", "links.type.colum: unknown key. Did you mean 'column'"),
        ("", "values: [A]", "A: {source: edges, from: {Thing: s}, to: {Thing: o}}", "another entry loads A too"),
        ("", "", "A: {source: edges, type: A, from: {Thing: s}, to: {Thing: o}}", "A.type: give {column: name}"),
        ("", "", "A: {source: edges, type: {column: q}, from: {Thing: s}, to: {Thing: o}}", "A.type: edges has no"),
    ],
)
def test_a_faulty_type_is_refused(tmp_path, keys, values, more, fault):
    project = write(Project(tmp_path, None), "", keys, values, more=more)
    with pytest.raises(GraphEtlError, match=fault):
        validate_model(project.path)
