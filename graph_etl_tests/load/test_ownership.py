"""A load removes only what its model wrote."""

import pytest

from graph_etl.staging.outcome import Refused
from graph_etl_tests.project import moved

POSTS = """
    databases: {{db: 'sqlite:///db.db'}}
    nodes:
      Comment: {{source: db.comments, key: id}}
      Post: {{key: id}}
      Photo: {{key: id}}
    relationships:
      ON:
        - {{source: db.comments, from: Comment, to: {{Post: post}}, {0} {1}}}
        - {{source: db.comments, from: Comment, to: {{Photo: photo}}, {0} {2}}}
"""
DECLARED = "cardinality: many-to-one,"


@pytest.fixture
def comments(latest_project):
    latest_project.graph.rows("CREATE (:Post {id: 7}), (:Photo {id: 8})")
    latest_project.sqlite(
        "CREATE TABLE comments (id INT PRIMARY KEY, kind TEXT, post INT, photo INT);"
        "INSERT INTO comments VALUES (1, 'post', 7, 8)"
    )
    return latest_project


@pytest.mark.parametrize("cardinality", [DECLARED, ""])
def test_a_to_one_moves_from_one_label_to_another_in_one_transaction(comments, cardinality):
    comments.write(POSTS.format(cardinality, "where: {kind: post}", "where: {kind: photo}")).load()
    for kind, target in (("photo", 8), ("post", 7)):
        comments.sqlite(f"UPDATE comments SET kind = '{kind}'")
        outcome = comments.load()["ON"]
        assert moved(outcome) == {"read": 2, "created": 1, "filtered": 1, "deleted": 1}
        assert comments.edges("ON") == [(1, target)]
        assert ["DELETE old" in each for each in outcome.statements] == [True]


def test_one_row_may_lead_to_two_labels_unless_the_model_says_to_one(comments):
    comments.write(POSTS.format("", "", "")).load()
    assert (comments.load()["ON"].failures, comments.edges("ON")) == ([], [(1, 7), (1, 8)])
    with pytest.raises(Refused, match="a Comment has several Post or Photo nodes"):
        comments.write(POSTS.format(DECLARED, "", "")).load()


def people(project, settings):
    return project.write(f"""
        databases: {{db: 'sqlite:///db.db'}}
        nodes: {{P: {{source: db.t, key: id, delete: missing, max_delete: 1}}}}
        relationships: {{KNOWS: {{source: db.t, from: P, to: {{P: friend}}, {settings}}}}}
    """)


@pytest.fixture
def three(latest_project):
    latest_project.sqlite(
        "CREATE TABLE t (id INT PRIMARY KEY, friend INT); INSERT INTO t VALUES (1, 2), (2, NULL), (3, NULL)"
    )
    return latest_project


def add(project, start, end, properties=""):
    project.graph.rows(f"MATCH (a:P {{id: {start}}}), (b:P {{id: {end}}}) CREATE (a)-[:KNOWS {{{properties}}}]->(b)")


@pytest.mark.parametrize("theirs", [[(1, 1), (1, 3)], [(2, 1), (2, 3)], [(2, 1, "since: 2020")]])
def test_an_implied_to_one_stops_at_what_someone_else_wrote(three, theirs):
    people(three, "").load()
    for each in theirs:
        add(three, *each)
    with pytest.raises(Refused, match=r"(?s)someone else .* P with id . to .* `scope`.*`cardinality: many-to-one`"):
        three.load()
    people(three, "scope: {origin: erp}").load()
    assert (three.load()["KNOWS"].failures, len(three.edges("KNOWS"))) == ([], 1 + len(theirs))


def test_scope_bounds_a_to_one_and_an_empty_reference_counts_as_a_delete(three):
    people(three, f"{DECLARED} scope: {{origin: erp}}, delete: missing, max_delete: 0").load()
    for ends in ((1, 2), (1, 3), (2, 3)):
        add(three, *ends, "origin: 'app'")
    before = three.snapshot()
    assert (three.load()["KNOWS"].failures, three.snapshot()) == ([], before)
    three.sqlite("UPDATE t SET friend = NULL")
    with pytest.raises(Refused, match=r"delete 1 of 1 KNOWS, more than `max_delete` \(0\)"):
        three.load()
    three.sqlite("UPDATE t SET friend = 3 WHERE id = 1")
    three.load()
    assert three.edges("KNOWS", "origin") == [(1, 2, "app"), (1, 3, "app"), (1, 3, "erp"), (2, 3, "app")]


def test_a_deleted_node_takes_no_relationship_of_another_scope_without_detach(three):
    people(three, "scope: {origin: erp}").load()
    add(three, 2, 3, "origin: 'app'")
    three.sqlite("DELETE FROM t WHERE id = 3")
    with pytest.raises(Refused, match="from outside the model with them: 1 KNOWS"):
        three.load()
    three.sqlite("INSERT INTO t VALUES (3, NULL); DELETE FROM t WHERE id = 1")
    three.load()
    assert three.edges("KNOWS") == [(2, 3)]


def test_by_default_a_hundred_references_may_become_empty(three):
    three.sqlite(f"INSERT INTO t VALUES {', '.join(f'({n}, 1)' for n in range(4, 104))}")
    people(three, "").load()
    three.sqlite("UPDATE t SET friend = NULL")
    with pytest.raises(Refused, match=r"delete 101 of 101 KNOWS, more than `max_delete` \(100\)"):
        three.load()
    assert people(three, "max_delete: 101").plan()["KNOWS"].counts["deleted"] == 101
    three.sqlite("UPDATE t SET friend = 3 WHERE id = 1")
    assert people(three, "").load()["KNOWS"].counts["deleted"] == 101


@pytest.mark.parametrize("partitions", [None, ["a"]])
@pytest.mark.parametrize("source", ["csv: t.csv", "table: db.t"])
def test_an_empty_source_with_partitions_deletes_nothing(latest_project, source, partitions):
    latest_project.sqlite("CREATE TABLE t (id TEXT, p TEXT); INSERT INTO t VALUES ('1', 'a'), ('2', 'b')")
    model = f"""
        databases: {{db: 'sqlite:///db.db'}}
        sources: {{t: {{{source}, partition: {{values: [a, b], column: p}}}}}}
        nodes: {{P: {{source: t, key: id, properties: p, delete: missing, max_delete: 100%}}}}
    """
    latest_project.write(model, t="id,p\n1,a\n2,b\n").load()
    latest_project.sqlite("DELETE FROM t")
    outcome = latest_project.write(t="id,p\n").load(partitions=partitions)["P"]
    assert (outcome.warnings, len(latest_project.nodes("P"))) == (["Nothing counts as missing, because t is empty."], 2)


def test_max_delete_is_a_share_of_the_scope_after_a_cursor_too(latest_project):
    latest_project.graph.rows("UNWIND range(1, 100) AS n CREATE (:P {id: 'x' + n, shop: 'outlet'})")
    model = """
        sources: {t: {csv: t.csv, columns: {v: integer}, cursor: v}}
        nodes: {P: {source: t, key: id, delete: {when: gone}, scope: {shop: main}}}
    """
    latest_project.write(model, t="id,gone,v\n1,,1\n2,,1\n").load()
    with pytest.raises(Refused, match="delete 1 of 2 P"):
        latest_project.write(t="id,gone,v\n1,,1\n2,yes,2\n").load()


def test_a_missing_node_goes_whichever_mapping_stores_its_partition(latest_project):
    source, deletes = "partition: {values: [p], column: p}", "key: id, delete: missing, max_delete: 1"
    model = f"""
        sources: {{a: {{csv: a.csv, {source}}}, b: {{csv: b.csv, {source}}}}}
        nodes: {{P: [{{source: a, properties: {{pa: p}}, {deletes}}}, {{source: b, properties: {{pb: p}}, {deletes}}}]}}
    """
    latest_project.write(model, a="id,p\n1,p\n", b="id,p\n2,p\n3,p\n").load()
    assert latest_project.write(b="id,p\n2,p\n").load()["P"].counts["deleted"] == 1
