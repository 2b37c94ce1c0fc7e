from dataclasses import replace

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import Graph
from graph_etl.model.parse import load_model
from graph_etl.pipeline.runner import Runner
from graph_etl.staging.outcome import Refused
from graph_etl_tests.project import moved

PEOPLE = "id\n1\n2\n3\n4\n"


def model(settings=""):
    return f"""
        sources:
          people: {{csv: people.csv, columns: {{id: integer}}}}
          links: {{csv: links.csv, on_invalid: skip}}
        nodes:
          P: {{source: people, key: id}}
        relationships:
          R: {{source: links, from: {{P: src}}, to: {{P: dst}}, {settings}}}
    """


def test_loading_twice_makes_one_edge_and_a_deleted_one_comes_back(project):
    project.write(model(), people=PEOPLE, links="src, dst\n1,2\n001, 2\n3,3\n4,\n")
    assert moved(project.load()["R"]) == {"read": 4, "created": 2, "duplicates": 1, "no_reference": 1}
    assert project.load()["R"].counters == {}
    project.graph.rows("MATCH ({id: 1})-[r:R]->() DELETE r")
    assert project.load()["R"].counters == {"relationships_created": 1}
    assert project.edges("R") == [(1, 2), (3, 3)]


def test_a_node_that_someone_adds_between_two_assets_of_a_run_is_found(latest_project):
    latest_project.write(model(), people=PEOPLE, links="src,dst\n1,9\n").load("P")
    loaded = load_model(latest_project.path)
    people, links = loaded.entries
    with Runner(loaded, lambda: latest_project.graph.settings) as runner:
        runner.load(people)
        latest_project.graph.rows("CREATE (:P {id: 9})")
        runner.load(links)
    assert latest_project.edges("R") == [(1, 9)]


def test_an_end_is_found_under_the_label_that_an_update_just_gave_it(latest_project):
    text = """
        sources: {people: {csv: people.csv}, links: {csv: links.csv}}
        nodes: {P: {source: people, key: id, labels: {column: role}}, Boss: {key: id}}
        relationships: {R: {source: links, from: {P: src}, to: {Boss: {id: dst}}, on_missing_node: skip}}
    """
    latest_project.write(text, people="id,role\n1,Boss\n2,\n").load("P")
    loaded = load_model(latest_project.write(people="id,role\n1,\n2,Boss\n", links="src,dst\n1,2\n").path)
    people, links = loaded.loaded_entries
    with Runner(loaded, lambda: latest_project.graph.settings) as runner:
        assert [runner.load(each).counts["created"] for each in (links, people, links)] == [0, 0, 1]


def test_a_missing_end_fails_before_any_write(latest_project):
    latest_project.write(model(), people=PEOPLE, links="src,dst\n1,2\n1,9\n")
    with pytest.raises(Refused, match=r"links.csv:3: there is no P with id 9"):
        latest_project.load()
    assert latest_project.edges("R") == []


def test_skipped_ends_are_all_saved(latest_project):
    links = "src,dst,note\n1,2,a\n1,9,b\n8,2,c\n2,3,d\n7,6,e\n"
    outcome = latest_project.write(model("on_missing_node: skip"), people=PEOPLE, links=links).load()["R"]
    assert moved(outcome) == {"read": 5, "created": 2, "missing_node": 3}
    assert [(row["line"], row["note"], row["reason"]) for row in latest_project.rejects(outcome)] == [
        ("3", "b", "there is no P with id 9."),
        ("4", "c", "there is no P with id 8."),
        ("6", "e", "there is no P with id 7, and there is no P with id 6."),
    ]


def test_an_end_is_never_rounded_to_a_key(latest_project):
    outcome = latest_project.write(model(), people=PEOPLE, links="src,dst\n1,2.4\n1,3.0\n").load()["R"]
    assert moved(outcome) == {"read": 2, "created": 1, "invalid": 1}
    assert latest_project.edges("R") == [(1, 3)]


def test_a_key_tells_parallel_edges_apart(project):
    project.write(model("properties: sum"), people=PEOPLE, links="pay,src,dst,sum\np1,1,2,5\np2,1,2,8\n")
    with pytest.raises(Refused, match=r"links.csv:3: P with id 1 to P with id 2 has sum '8'"):
        project.load()
    project.write(model("key: pay, properties: sum")).load()
    outcome = project.write(links="pay,src,dst,sum\np1,1,2,5\np2,1,2,9\n,1,2,1\n").load()["R"]
    assert moved(outcome) == {"read": 3, "updated": 1, "unchanged": 1, "invalid": 1}
    assert project.edges("R", "pay", "sum") == [(1, 2, "p1", "5"), (1, 2, "p2", "9")]


def test_parallel_edges_that_the_mapping_cannot_tell_apart_are_refused(project):
    project.write(model(), people=PEOPLE, links="src,dst\n1,2\n").load()
    project.graph.rows("MATCH (a {id: 1}), (b {id: 2}) CREATE (a)-[:R]->(b)")
    with pytest.raises(GraphEtlError, match=r"2 from P with id 1 to P with id 2. Give the mapping a `key`"):
        project.load()


def test_a_to_one_reference_is_replaced_or_removed_and_a_skipped_row_changes_nothing(project):
    settings = "cardinality: many-to-one, on_missing_node: skip"
    project.write(model(settings), people=PEOPLE, links="src,dst\n1,2\n2,3\n3,4\n4,1\n").load()
    project.graph.rows("MATCH (a:P {id: 1}) CREATE (a)-[:R]->(:Other {id: 0}), (a)-[:S]->(a)")
    outcome = project.write(links="src,dst\n1,3\n2,\n3,9\n3,\n4,1\n4,\n").load()["R"]
    assert moved(outcome) == {
        "read": 6,
        "created": 1,
        "unchanged": 1,
        "no_reference": 3,
        "missing_node": 1,
        "deleted": 2,
        "only_in_graph": 1,
    }
    assert (project.edges("R"), project.edges("S")) == ([(1, 0), (1, 3), (3, 4), (4, 1)], [(1, 1)])
    assert "DELETE old" in outcome.statements[0] and "CREATE" in outcome.statements[0]


def test_a_skipped_row_does_not_revive_the_neighbour_that_an_empty_reference_superseded(latest_project):
    settings = "cardinality: many-to-one, on_missing_node: skip, on_conflict: last"
    latest_project.write(model(settings), people=PEOPLE, links="src,dst\n2,3\n").load()
    outcome = latest_project.write(links="src,dst\n1,2\n1,\n1,9\n2,4\n2,\n2,9\n").load()["R"]
    assert moved(outcome) == {"read": 6, "duplicates": 2, "no_reference": 2, "missing_node": 2, "only_in_graph": 1}
    assert latest_project.edges("R") == [(2, 3)]


def test_one_to_one_replaces_on_both_sides(project):
    project.write(model("cardinality: one-to-one"), people=PEOPLE, links="src,dst\n1,3\n2,4\n").load()
    assert moved(project.write(links="src,dst\n1,4\n").load()["R"]) == {"read": 1, "created": 1, "deleted": 2}
    assert project.edges("R") == [(1, 4)]


def test_rows_against_the_cardinality_fail_unless_a_rule_picks_one(latest_project):
    latest_project.write(model("cardinality: one-to-many"), people=PEOPLE, links="src,dst\n1,3\n2,3\n")
    with pytest.raises(Refused, match=r"links.csv:3: P with id 3 has P with id 2"):
        latest_project.load()
    outcome = latest_project.write(model("cardinality: one-to-many, on_conflict: last")).load()["R"]
    assert (moved(outcome), latest_project.edges("R")) == ({"read": 2, "created": 1, "duplicates": 1}, [(2, 3)])


def test_others_edges_against_the_cardinality_are_reported_and_kept(project):
    project.write(model("cardinality: many-to-one"), people=PEOPLE, links="src,dst\n1,2\n").load()
    project.graph.rows("MATCH (a:P {id: 3}), (b:P) WHERE b.id < 3 CREATE (a)-[:R]->(b)")
    (failure,) = project.load()["R"].failures
    assert "1 P node that no row mentions: P with id 3" in failure
    assert len(project.edges("R")) == 3


def test_a_primary_key_implies_to_one_and_big_ids_stay_exact(latest_project):
    big = 9007199254740993
    latest_project.sqlite(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, parent_id BIGINT);"
        f"INSERT INTO t VALUES ({big - 1}, NULL), ({big}, NULL), (1, {big})"
    )
    latest_project.write("""
        databases: {db: {url: 'sqlite:///db.db'}}
        nodes: {T: {source: db.t, key: id}}
        relationships: {CHILD_OF: {source: db.t, from: T, to: {T: parent_id}}}
    """).load()
    assert latest_project.edges("CHILD_OF") == [(1, big)]
    latest_project.sqlite(f"UPDATE t SET parent_id = {big - 1} WHERE id = 1")
    latest_project.load()
    assert latest_project.edges("CHILD_OF") == [(1, big - 1)]


def test_four_writers_put_exactly_the_edges_onto_three_hubs(project):
    project.graph.settings = type(project.graph.settings)(
        **vars(project.graph.settings) | {"writers": 4, "batch_size": 50}
    )
    people = "id\n" + "".join(f"{n}\n" for n in range(2003))
    project.write(model(), people=people, links="src,dst\n" + "".join(f"{n + 3},{n % 3}\n" for n in range(2000)))
    assert project.load()["R"].counters == {"relationships_created": 2000}
    assert project.edges("R") == [(n + 3, n % 3) for n in range(2000)]
    assert moved(project.load()["R"]) == {"read": 2000, "unchanged": 2000}
    outcome = project.write(links="src,dst\n3,0\n3,1\n").load()["R"]
    assert moved(outcome) == {"read": 2, "created": 1, "unchanged": 1, "only_in_graph": 1999}


@pytest.mark.parametrize("cardinality", ["many-to-one", "one-to-many", "many-to-many"])
def test_to_one_relationships_in_many_batches_that_share_a_hub(project, cardinality):
    ends = ["Pet", "{Owner: owner}"][:: 1 if cardinality == "many-to-one" else -1]
    owners = {pet: 0 if pet % 2 else pet % 37 for pet in range(1500)}
    project.write(
        f"""
        sources:
          pets: {{csv: pets.csv, columns: {{id: integer, owner: integer}}}}
        nodes:
          Pet: {{source: pets, key: id, properties: []}}
          Owner: {{source: pets, key: {{id: owner}}, properties: []}}
        relationships:
          R: {{source: pets, from: {ends[0]}, to: {ends[1]}, cardinality: {cardinality}}}
        """,
        pets="id,owner\n" + "".join(f"{pet},{owner}\n" for pet, owner in owners.items()),
    )
    with Graph(replace(project.graph.settings, writers=4, batch_size=50)) as project.graph:
        assert moved(project.load()["R"]) == {"read": 1500, "created": 1500}
        assert project.edges("R") == sorted(pair if ends[0] == "Pet" else pair[::-1] for pair in owners.items())
