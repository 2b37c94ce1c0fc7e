import pytest

from graph_etl.model.faults import ModelError
from graph_etl.staging.outcome import Refused
from graph_etl_tests.project import moved


def model(node="delete: missing, max_delete: 100%", link="", source=""):
    return f"""
        sources:
          t: {{csv: t.csv, columns: {{n: integer}}, {source}}}
          links: {{csv: links.csv}}
        nodes:
          P: {{source: t, key: id, properties: n, {node}}}
        relationships:
          R: {{source: links, from: {{P: a}}, to: {{P: b}}, {link}}}
    """


THREE = "id,n\n1,1\n2,2\n3,3\n"


def ids(project):
    return "".join(node["id"] for node in project.nodes("P"))


def test_without_delete_what_is_missing_stays_and_is_counted(latest_project):
    latest_project.write(model(""), t=THREE).load("P")
    assert moved(latest_project.write(t="id,n\n1,1\n3,3\n").load("P")["P"]) == {
        "read": 2,
        "unchanged": 2,
        "only_in_graph": 1,
    }
    assert ids(latest_project) == "123"


def test_a_missing_node_goes_with_its_model_relationships_as_planned(project):
    project.write(model(), t=THREE, links="a,b\n1,2\n2,2\n1,3\n").load()
    project.graph.rows("CREATE (:P {note: 'no key, so not ours'})")
    project.write(t="id,n\n1,1\n3,3\n", links="a,b\n1,3\n")
    before, planned = project.snapshot(), project.plan()
    assert project.snapshot() == before
    loaded = project.load()
    assert {name: each.counts for name, each in loaded.items()} == {name: each.counts for name, each in planned.items()}
    assert loaded["P"].counters == {"nodes_deleted": 1, "relationships_deleted": 2}
    assert [each.entity for each in planned["P"].samples] == ["id '2'"]
    assert (len(project.nodes("P")), project.edges("R")) == (3, [("1", "3")])


@pytest.mark.parametrize("others", [0, 100], ids=["in one pass over all", "from each node"])
def test_attached_relationships_are_found_once_however_large_the_graph(project, others):
    rest = "".join(f"x{n},0\n" for n in range(others))
    links = "a,b\n1,2\n2,1\n2,2\n2,4\n4,3\n1,3\n"
    project.write(model(), t=f"{THREE}4,4\n{rest}", links=links).load()
    project.graph.rows("MATCH (n:P {id: '1'}) CREATE (n)-[:LIKES]->(:Other)")
    outcome = project.write(t=f"id,n\n1,1\n3,3\n{rest}").load("P")["P"]
    assert outcome.counters == {"nodes_deleted": 2, "relationships_deleted": 5}
    assert (project.edges("R"), project.edges("LIKES")) == ([("1", "3")], [("1", None)])


def test_too_many_deletes_are_refused_before_any_write(latest_project):
    latest_project.write(model("delete: missing"), t=THREE).load("P")
    with pytest.raises(Refused, match=r"delete 1 of 3 P, .* \(10%\) .* id '2'.\n.*`max_delete: 1`"):
        latest_project.write(t="id,n\n1,9\n3,3\n4,4\n").load("P")
    assert [node["n"] for node in latest_project.nodes("P")] == [1, 2, 3]


def test_other_peoples_relationships_need_detach(project):
    project.write(model(), t=THREE).load("P")
    project.graph.rows("MATCH (n:P {id: '2'}) CREATE (n)<-[:LIKES]-(o:Other), (n)-[:R]->(o)")
    with pytest.raises(Refused, match=r"1 LIKES, 1 R.\n.*`detach: true`"):
        project.write(t="id,n\n1,1\n3,3\n").load("P")
    assert ids(project) == "123"
    project.write(model("delete: missing, max_delete: 1, detach: true")).load("P")
    assert (ids(project), project.nodes("Other")) == ("13", [{}])


@pytest.mark.parametrize(
    ("rows", "left", "warning"),
    [
        ("id,n\n", "123", "is empty"),
        ("id,n\n1,1\n2,2,2\n", "123", "whose key cannot be read"),
        ("id,n\n1,1\n2,x\n", "12", None),
    ],
)
def test_only_a_whole_read_deletes_and_a_skipped_key_is_not_missing(latest_project, rows, left, warning):
    latest_project.write(model(source="on_invalid: skip"), t=THREE).load("P")
    outcome = latest_project.write(t=rows).load("P")["P"]
    assert ids(latest_project) == left
    assert [warning in each for each in outcome.warnings] == ([True] if warning else [])


def test_a_file_that_cannot_be_read_deletes_nothing(latest_project):
    latest_project.write(model().replace("t.csv", "'t*.csv'"), t1="id,n\n1,1\n", t2="id,n\n2,2\n").load("P")
    with pytest.raises(Exception, match=r"t2\.csv"):
        latest_project.write(t2=b"id,n\n\xff,2\n").load("P")
    assert ids(latest_project) == "12"


def test_scope_keeps_another_jobs_nodes(project):
    def mirror(region, rows):
        return project.write(model(f"delete: missing, max_delete: 50%, scope: {{region: {region}}}"), t=rows).load("P")[
            "P"
        ]

    mirror("east", "id,n\n1,1\n2,2\n")
    mirror("west", "id,n\n3,3\n4,4\n")
    assert moved(mirror("west", "id,n\n3,3\n")) == {"read": 1, "unchanged": 1, "deleted": 1}
    assert [(node["id"], node["region"]) for node in project.nodes("P")] == [
        ("1", "east"),
        ("2", "east"),
        ("3", "west"),
    ]


def test_marked_rows_delete_nodes_and_relationships(project):
    when = "delete: {when: gone}, max_delete: 1"
    project.write(model(when, when), t="id,n,gone\n1,1,\n2,2,no\n3,3,0\n", links="a,b,gone\n1,2,\n1,3,\n3,1,\n").load()
    project.write(t="id,n,gone\n1,1,\n2,2,yes\n9,9,yes\n", links="a,b,gone\n1,2,yes\n1,3,yes\n")
    outcomes = project.load()
    assert moved(outcomes["P"]) == {"read": 3, "unchanged": 1, "filtered": 2, "deleted": 1, "only_in_graph": 1}
    assert moved(outcomes["R"]) == {"read": 2, "filtered": 2, "deleted": 1, "only_in_graph": 1}
    assert (ids(project), project.edges("R")) == ("13", [("3", "1")])


def test_missing_relationships_go_only_between_the_mappings_labels(project):
    project.write(model("", "delete: missing, max_delete: 50%"), t=THREE, links="a,b\n1,2\n1,3\n").load()
    project.graph.rows("MATCH (n:P {id: '1'}) CREATE (n)-[:R]->(:Other {id: '0'})")
    assert project.write(links="a,b\n1,3\n").load()["R"].counters == {"relationships_deleted": 1}
    assert project.edges("R") == [("1", "0"), ("1", "3")]


def test_a_hub_is_deleted_in_bounded_transactions(project, monkeypatch):
    monkeypatch.setattr("graph_etl.graph.read.HUB_PAGE", 100)
    leaves = "".join(f"{n},0\n" for n in range(1, 1001))
    project.write(model(), t="id,n\n0,0\n" + leaves, links="a,b\n" + leaves).load()
    assert project.write(t="id,n\n" + leaves).load("P")["P"].counters == {
        "nodes_deleted": 1,
        "relationships_deleted": 1000,
    }


def test_a_row_that_deletes_its_node_asks_for_no_relationship(latest_project):
    latest_project.write(
        """
        sources: {t: {csv: t.csv}}
        nodes: {P: {source: t, key: id, delete: {when: gone}, max_delete: 1}}
        relationships: {R: {source: t, from: P, to: {P: up}}}
        """,
        t="id,up,gone\n1,1,\n2,1,\n",
    ).load()
    outcome = latest_project.write(t="id,up,gone\n1,1,\n2,1,yes\n").load()["R"]
    assert (moved(outcome), latest_project.edges("R")) == ({"read": 2, "unchanged": 1, "filtered": 1}, [("1", "1")])


def test_no_mapping_makes_nodes_that_delete_would_take_again(latest_project):
    model = """
        sources: {t: {csv: t.csv}, u: {csv: u.csv, on_invalid: skip}}
        nodes:
          P: [{source: t, key: id, delete: missing}, {name: more, source: u, key: id, properties: kind}]
          Q: {source: u, key: id, labels: {column: kind}}
    """
    outcomes = latest_project.write(model, t="id\n1\n", u="id,kind\n1,Fine\n2,P\n").load()
    assert moved(outcomes["P/more"]) == {"read": 2, "updated": 1, "missing_node": 1}
    assert "another entry loads" in outcomes["Q"].first_rejects[0].reason
    assert [outcome.counters for outcome in latest_project.load().values()] == [{}] * 3


def test_a_tombstone_that_another_mapping_overrules_gives_nothing(latest_project):
    model = """
        sources: {old: {csv: old.csv}, new: {csv: new.csv}}
        nodes:
          P:
            - {source: old, key: id, properties: city, labels: [Old, {column: role}], delete: {when: gone}}
            - {source: new, key: id, properties: name, delete: {when: gone}}
    """
    project = latest_project.write(
        model, old="id,city,role,gone\n1,Oslo,Guest,false\n", new="id,name,gone\n1,Ann,false\n"
    )
    project.load()
    assert project.snapshot() == [repr((["Guest", "Old", "P"], [("city", "Oslo"), ("id", "1"), ("name", "Ann")]))]
    project.write(old="id,city,role,gone\n1,Oslo,Guest,true\n").load()
    assert project.snapshot() == [repr((["P"], [("id", "1"), ("name", "Ann")]))]


def test_conditions_mark_the_deleted_rows_of_a_change_log(latest_project):
    model = """
        sources: {log: {csv: log.csv, columns: {v: integer, age: integer}, cursor: v}}
        nodes:
          P: {source: log, key: id, properties: age, delete: {when: {op: [d, t], age: {max: 99}}}, max_delete: 9}
        relationships:
          BOSS: {source: log, from: P, to: {P: boss}}
    """
    log = "v,op,id,age,boss\n1,c,1,30,\n2,c,2,40,1\n3,,3,50,1\n"
    project = latest_project.write(model, log=log)
    project.load()
    project.write(log=f"{log}4, d ,2,40,1\n5,d,3,100,1\n6,t,9,1,1\n")
    assert project.load()["P"].counters == {"nodes_deleted": 1, "relationships_deleted": 1, "properties_set": 1}
    assert (ids(project), project.edges("BOSS")) == ("13", [("3", "1")])
    assert [outcome.counters for outcome in project.load(full=True).values()] == [{}] * 2
    with pytest.raises(ModelError, match=r"nodes\.P\.delete\.when\.age: 'old' is not"):
        project.write(model.replace("{max: 99}", "old")).load()
