import pytest

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl_tests.project import moved, wipe


def model(cursor="at", node="", link=""):
    return f"""
        databases: {{db: {{url: 'sqlite:///db.db'}}}}
        sources:
          t: {{table: db.t, cursor: {cursor}}}
        nodes:
          P: {{source: t, key: id, properties: n, {node}}}
          Q: {{key: id}}
        relationships:
          R: {{source: t, from: P, to: {{Q: q}}, {link}}}
    """


@pytest.fixture
def synced(latest_project):
    latest_project.sqlite("""
        CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, q INTEGER, at DATETIME);
        INSERT INTO t VALUES (1, 1, NULL, '2024-01-01 09:00:00'), (2, 2, NULL, '2024-01-01 10:05:00');
    """)
    return latest_project


def add(project, key, at, q="NULL"):
    project.sqlite(f"INSERT OR REPLACE INTO t VALUES ({key}, 0, {q}, {at!r})".replace("None", "NULL"))


def keys(project):
    return [node["id"] for node in project.nodes("P")]


def test_only_new_rows_are_read_with_the_boundary_and_null_cursors(synced):
    synced.write(model()).load()
    add(synced, 3, None)
    add(synced, 4, "2024-01-01 10:05:00")
    assert moved(synced.load()["P"]) == {"read": 3, "created": 2, "unchanged": 1}
    assert keys(synced) == [1, 2, 3, 4]


def test_lag_finds_a_late_commit_and_full_finds_the_rest(synced):
    synced.write(model("{column: at, lag: 10m}")).load()
    add(synced, 3, "2024-01-01 10:04:00")
    add(synced, 4, "2024-01-01 09:54:00")
    synced.load()
    assert keys(synced) == [1, 2, 3]
    assert moved(synced.load(full=True)["P"]) == {"read": 4, "created": 1, "unchanged": 3}


def test_a_row_from_the_future_hides_no_other(synced):
    add(synced, 3, "2999-01-01 00:00:00")
    synced.write(model()).load()
    add(synced, 4, "2024-06-01 00:00:00")
    synced.load()
    assert keys(synced) == [1, 2, 3, 4]


@pytest.mark.empty_schema
def test_a_failed_load_leaves_the_mark(synced):
    synced.write(model(node="indexes: n")).load()
    synced.graph.rows("CREATE CONSTRAINT FOR (p:P) REQUIRE (p.n, p.one) IS UNIQUE")
    synced.graph.rows("MATCH (p:P) SET p.one = 1")
    synced.sqlite("UPDATE t SET n = 2, at = '2024-02-01 00:00:00' WHERE id = 1")
    add(synced, 3, "2024-03-01 00:00:00")
    with pytest.raises(GraphEtlError, match="ConstraintValidationFailed"):
        synced.load()
    synced.graph.rows("MATCH (p:P) REMOVE p.one")
    assert synced.load()["P"].counts["updated"] == 1


def test_a_node_that_arrives_late_gets_its_relationship(synced):
    add(synced, 0, "2024-01-01 08:00:00", q=7)
    assert synced.write(model(link="on_missing_node: skip")).load()["R"].counts["missing_node"] == 1
    synced.graph.rows("CREATE (:Q {id: 7})")
    outcomes = synced.load()
    assert (outcomes["P"].counts["read"], synced.edges("R")) == (1, [(0, 7)])
    assert synced.load()["R"].counts["read"] == 1


@pytest.mark.parametrize("change", ["mapping", "graph", "label"])
def test_everything_is_read_again_after_a_change_or_a_wipe(synced, change):
    synced.write(model()).load()
    assert synced.load()["P"].counts["read"] == 1
    if change == "mapping":
        synced.write(model().replace("properties: n", "properties: [n, q]"))
    elif change == "graph":
        wipe(synced.graph)
    else:
        synced.graph.rows("MATCH (p:P {id: 1}) DELETE p")
    assert synced.load()["P"].counts["read"] == 2
    assert keys(synced) == [1, 2]


def test_a_slice_never_deletes(synced):
    synced.write(model(node="delete: missing, max_delete: 1")).load()
    synced.sqlite("DELETE FROM t WHERE id = 1")
    assert "`--full`" in synced.load()["P"].warnings[0]
    assert keys(synced) == [1, 2]
    synced.load(full=True)
    assert keys(synced) == [2]


def test_a_cursor_of_text_is_refused(latest_project):
    latest_project.write("{sources: {t: {csv: t.csv, cursor: v}}, nodes: {P: {source: t, key: id}}}", t="id,v\n1,9\n")
    with pytest.raises(UsageError, match="v is a string"):
        latest_project.load()
    assert latest_project.nodes("P") == []


def test_two_sliced_mappings_share_a_property_by_its_latest(latest_project):
    mapping = "key: id, properties: [v, at], on_conflict: {latest: at}"
    latest_project.write(
        f"""
        sources:
          a: {{csv: a.csv, columns: {{at: integer}}, cursor: at}}
          b: {{csv: b.csv, columns: {{at: integer}}, cursor: at}}
        nodes: {{P: [{{source: a, {mapping}}}, {{source: b, {mapping}}}]}}
        """,
        a="id,v,at\n1,newest,9\n2,x,10\n",
        b="id,v,at\n1,old,1\n",
    ).load()
    latest_project.write(b="id,v,at\n1,newer,5\n").load()
    assert latest_project.nodes("P")[0] == {"id": "1", "v": "newest", "at": 9}


def test_a_plan_knows_that_deleted_nodes_make_a_type_read_everything_again(latest_project):
    text = """
        sources: {p: {csv: p.csv}, k: {csv: k.csv, columns: {at: integer}, cursor: at}}
        nodes: {P: {source: p, key: id, delete: missing, max_delete: 1}}
        relationships: {K: {source: k, from: {P: a}, to: {P: b}, on_missing_node: skip}}
    """
    latest_project.write(text, p="id\n1\n2\n3\n", k="a,b,at\n1,2,1\n2,3,2\n").load()
    latest_project.write(p="id\n2\n3\n")
    for outcomes in (latest_project.plan(), latest_project.load()):
        assert moved(outcomes["K"]) == {"read": 2, "unchanged": 1, "missing_node": 1}
        assert outcomes["P"].warnings == ["Deleting 1 P node also deletes relationships: 1 K."]
