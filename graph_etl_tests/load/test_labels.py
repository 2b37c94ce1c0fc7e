"""Extra labels, across crashes, mappings and models."""

import pytest

from graph_etl.graph.write import Writer
from graph_etl_tests.project import wipe

ROLES = "sources: {t: {csv: t.csv}}\nnodes: {C: {source: t, key: id, labels: [{column: role}]}}\n"


def labels(project):
    rows = project.graph.rows("MATCH (n) WHERE n.id IS NOT NULL RETURN n.id, labels(n) ORDER BY n.id")
    return [(key, *sorted(names)) for key, names in rows]


def test_a_label_that_a_killed_load_gave_is_taken_off(latest_project, monkeypatch):
    def write_and_die(*arguments, write=Writer.write):
        write(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "write", write_and_die)
        latest_project.write(ROLES, t="id,role\n1,Trial\n").load()
    assert labels(latest_project) == [("1", "C", "Trial")]
    latest_project.write(t="id,role\n1,Paid\n").load()
    assert labels(latest_project) == [("1", "C", "Paid")]


def test_a_label_is_taken_off_after_the_model_gets_a_name(latest_project):
    latest_project.write(ROLES, t="id,role\n1,Admin\n").load()
    latest_project.write(ROLES + "name: crm", t="id,role\n1,Guest\n").load()
    assert labels(latest_project) == [("1", "C", "Guest")]


def test_two_models_keep_each_others_labels(latest_project):
    for _ in range(2):
        latest_project.write(ROLES + "name: one", t="id,role,tier\n1,Admin,Gold\n").load()
        latest_project.write(ROLES.replace("role", "tier") + "name: two").load()
    assert labels(latest_project) == [("1", "Admin", "C", "Gold")]


@pytest.mark.parametrize("name", ["", "name: more,"])
def test_a_node_has_the_labels_of_all_its_mappings(latest_project, name):
    model = f"""
        sources: {{t: {{csv: t.csv}}}}
        nodes:
          C:
            - {{source: t, key: id, labels: {{column: status}}}}
            - {{{name} source: t, key: id, labels: {{column: tier}}}}
    """
    latest_project.write(model, t="id,status,tier\n1,Blocked,Gold\n2,Gold,Blocked\n3,Gold,\n").load()
    assert labels(latest_project) == [("1", "Blocked", "C", "Gold"), ("2", "Blocked", "C", "Gold"), ("3", "C", "Gold")]
    assert not any(outcome.counters for outcome in latest_project.load().values())


def test_a_label_that_is_another_entry_gives_one_node_in_either_order(latest_project):
    model = """
        sources: {staff: {csv: staff.csv}, people: {csv: people.csv}}
        nodes:
          Employee: {source: staff, key: id, properties: name, labels: [Person]}
          Person: {source: people, key: id, properties: name}
        relationships:
          BOSS: {source: staff, from: {Employee: id}, to: {Employee: boss}}
    """
    latest_project.write(model, staff="id,name,boss\n1,Staff,2\n2,,\n", people="id,name\n1,Ann\n2,Bob\n3,Cy\n")
    for order in (["Employee", "Person"], ["Person", "Employee"]):
        wipe(latest_project.graph)
        latest_project.load(order[0])
        planned = {name: each.counts for name, each in latest_project.plan(order[1], "BOSS").items()}
        assert {name: each.counts for name, each in latest_project.load(order[1], "BOSS").items()} == planned
        assert labels(latest_project) == [("1", "Employee", "Person"), ("2", "Employee", "Person"), ("3", "Person")]
        assert [node["name"] for node in latest_project.nodes("Person")] == ["Staff", "Bob", "Cy"]
        assert not any(outcome.counters for outcome in latest_project.load().values())


def test_each_label_column_merges_by_itself(latest_project):
    node = "{source: t, key: id, labels: [{column: role}, {column: tier}]}"
    model = f"sources: {{t: {{csv: t.csv, columns: {{v: integer}}, cursor: v}}}}\nnodes: {{C: {node}}}"
    latest_project.write(model, t="id,role,tier,v\n1,Admin,,1\n1,,Iron,2\n2,Admin,Iron,1\n2,Guest,,2\n").load()
    assert labels(latest_project) == [("1", "Admin", "C", "Iron"), ("2", "C", "Guest", "Iron")]


def test_in_a_log_only_the_newest_row_gives_a_label_by_where(latest_project):
    mappings = ", ".join(
        f"{{source: t, key: id, where: {{is: {name}}}, labels: {name}}}" for name in ("Staff", "Guest")
    )
    model = f"sources: {{t: {{csv: t.csv, columns: {{v: integer}}, cursor: v}}}}\nnodes: {{C: [{mappings}]}}"
    latest_project.write(model, t="id,is,v\n1,Staff,1\n").load()
    latest_project.write(t="id,is,v\n1,Staff,1\n1,Guest,2\n").load()
    assert labels(latest_project) == [("1", "C", "Guest")]
    assert latest_project.load(full=True)["C"].counters == {}
