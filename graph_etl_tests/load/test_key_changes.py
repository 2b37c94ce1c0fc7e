"""A load never makes an entity a second time because its key has changed."""

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.graph.write import Writer
from graph_etl.staging.outcome import Refused
from graph_etl_tests.project import moved

ROWS = "id,team,email\n1,a,x\n2,b,y\n"


def model(key, properties="team"):
    return f"sources: {{t: {{csv: t.csv}}}}\nnodes: {{P: {{source: t, key: {key}, properties: {properties}}}}}"


pytestmark = pytest.mark.empty_schema


def constraints(project):
    return project.graph.rows("SHOW CONSTRAINTS YIELD name, labelsOrTypes WHERE labelsOrTypes = ['P'] RETURN name")


def assert_refused(project, cause):
    before = project.snapshot(), constraints(project)
    for step in (project.plan, project.load):
        with pytest.raises(GraphEtlError, match=cause):
            step()
    assert (project.snapshot(), constraints(project)) == before


@pytest.mark.parametrize("has_state", [True, False])
@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("{personId: id}", r"2 P nodes with \['id'\] and without that key"),
        ("email", "would double"),
        ("[id, email]", "would double"),
        ("[id, team]", r"still keeps \['id'\] unique"),
    ],
)
def test_a_changed_key_is_refused_before_any_write(latest_project, has_state, key, cause):
    latest_project.write(model("id"), t=ROWS).load()
    if not has_state:
        latest_project.graph.rows("MATCH (state:_GraphEtl) DELETE state")
    assert_refused(latest_project.write(model(key), t=ROWS + "1,c,z\n"), "graph-etl migrate" if has_state else cause)


def test_a_renamed_key_is_seen_with_no_state_and_no_constraint_and_the_way_out_works(project):
    project.graph.rows("CREATE (:P {id: '1', team: 'a'}), (:P {id: '2', team: 'b'})")
    assert_refused(project.write(model("{personId: id}"), t=ROWS), r"SET e.`personId` = e.`id`")
    project.graph.rows("MATCH (e:P) SET e.personId = e.id")
    assert moved(project.load()["P"]) == {"read": 2, "unchanged": 2}


def test_nodes_that_are_other_things_do_not_stop_a_first_load(latest_project):
    latest_project.graph.rows("CREATE (:P {note: 'made by hand', tags: ['1']})")
    assert latest_project.write(model("id"), t=ROWS).load()["P"].counts["created"] == 2


def test_a_key_from_another_column_is_refused_and_a_renamed_column_is_not(latest_project):
    latest_project.write(model("id"), t=ROWS).load()
    assert_refused(latest_project.write(model("{id: email}")), "changes from id to {id: email}")
    assert_refused(latest_project.write(model("{id: no}"), t="no,team\n7,a\n"), r"was loaded from \['id'\]")
    outcome = latest_project.write(model("{id: no}"), t=ROWS.replace("id", "no") + "3,c,z\n").load()["P"]
    assert moved(outcome) == {"read": 3, "created": 1, "unchanged": 2}


@pytest.mark.parametrize("has_state", [True, False])
@pytest.mark.parametrize("before", ["", "key: team"])
def test_a_relationships_changed_key_is_refused(latest_project, before, has_state):
    link = "\nrelationships: {R: {source: t, from: {P: id}, to: {P: id}, %s}}"
    latest_project.write(model("id") + link % before, t=ROWS).load()
    if not has_state:
        latest_project.graph.rows("MATCH (state:_GraphEtl) DELETE state")
    cause = "graph-etl migrate" if has_state else "2 relationships without it"
    assert_refused(latest_project.write(model("id") + link % "key: email"), cause)


def test_a_key_that_an_application_merges_during_a_first_load_stays_one_node(project, monkeypatch):
    def merge_and_write(*arguments, write=Writer.write):
        project.graph.rows("MERGE (p:P {id: '1'}) SET p.theirs = true")
        write(*arguments)

    with monkeypatch.context() as patch, pytest.raises(GraphEtlError, match="load again"):
        patch.setattr(Writer, "write", merge_and_write)
        project.write(model("id"), t=ROWS).load()
    project.load()
    assert project.nodes("P") == [{"id": "1", "team": "a", "theirs": True}, {"id": "2", "team": "b"}]


def test_copying_the_old_key_is_advised_only_where_it_holds_the_new_values(latest_project):
    latest_project.write(model("id"), t=ROWS).load()
    latest_project.graph.rows("MATCH (state:_GraphEtl) DELETE state")
    with pytest.raises(Refused, match=r"give those nodes the new one\. If"):
        latest_project.write(model("email")).load()
