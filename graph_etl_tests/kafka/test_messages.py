"""Plain JSON messages: offsets, tombstones, bad messages, and rows that wait."""

import time

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.export.run import export_graph
from graph_etl.graph.state import read_states
from graph_etl.restore.run import restore_graph
from graph_etl.staging.outcome import Refused
from graph_etl_tests.processes import wait_for
from graph_etl_tests.project import moved, wipe

MODEL = """
sources:
  people: {kafka: {servers_env: BROKERS, topic: PEOPLE, key: id}}
  towns: {kafka: {servers_env: BROKERS, topic: TOWNS, key: id}}
nodes:
  Person: {source: people, key: id, properties: name, delete: {when: _deleted}, max_delete: 9}
  Town: {source: towns, key: id, delete: {when: _deleted}, max_delete: 9}
relationships:
  LIVES_IN: {source: people, from: Person, to: {Town: town}, cardinality: many-to-one}
"""


@pytest.fixture
def topics(kafka, latest_project, monkeypatch):
    """The model above, on two new topics."""
    people, towns = kafka.topic(), kafka.topic()
    monkeypatch.setenv("BROKERS", kafka.servers)
    latest_project.write(MODEL.replace("PEOPLE", people).replace("TOWNS", towns))
    return people, towns


def person(id, name="Ann", town=None):
    return str(id), {"id": id, "name": name, "town": town}


def edit(project, old, new):
    project.write(project.path.read_text().replace(old, new))


def names(project):
    return {node["id"]: node.get("name") for node in project.nodes("Person")}


def test_the_last_message_wins_and_a_tombstone_deletes(kafka, latest_project, topics):
    project, (people, _) = latest_project, topics
    assert moved(project.load()["Person"]) == {}
    kafka.send(people, person(1), person(2), person(1, None), person(3), ("3", None), person(4), ("9", None))
    assert project.plan("Person")["Person"].counts["created"] == 3 and not names(project)
    assert moved(project.load()["Person"]) == {"read": 7, "created": 3, "duplicates": 2, "filtered": 2}
    assert names(project) == {1: None, 2: "Ann", 4: "Ann"}

    kafka.send(people, ("2", None))  # A slice of nothing but tombstones has no other column, and no type.
    assert moved(project.load()["Person"]) == {"read": 1, "filtered": 1, "deleted": 1}
    kafka.send(people, ("4", {"id": 4, "name": "Bo"}), timestamp=2000)
    kafka.send(people, ("4", {"id": 4, "name": "Cy"}), timestamp=1000)
    assert moved(project.load()["Person"]) == {"read": 2, "updated": 1, "duplicates": 1}
    states = read_states(project.graph)
    assert [moved(outcome) for outcome in project.load().values()] == [{}] * 3
    assert read_states(project.graph) == states and not kafka.admin.list_consumer_groups().result().valid

    project.graph.rows("MATCH (n:Person {id: 1}) DELETE n")
    assert project.load()["Person"].counts["created"] == 1 and names(project) == {1: None, 4: "Cy"}
    assert not project.load(full=True)["Person"].counters


def test_large_batches_read_like_small_ones(kafka, latest_project):
    """From the third batch on, Arrow parses those that are like the earlier ones."""
    topic = kafka.topic()
    project = latest_project.write(f"""
        sources: {{t: {{kafka: {{servers: "{kafka.servers}", topic: {topic}}}, on_invalid: skip}}}}
        nodes: {{N: {{source: t, key: id, properties: {{at: _offset, b: a.b}}, delete: {{when: _deleted}}}}}}
    """)
    values = [{"id": number % 3, "a": {"b": number}} for number in range(900)]
    values[500], values[700], values[897], values[898] = "{", None, {"a": {"b": -1}}, {"id": 1}
    kafka.send(topic, *(({"id": number % 3}, value) for number, value in enumerate(values)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("graph_etl.sources.limits.BATCH_ROWS", 110)
        assert moved(project.load()["N"]) == {"read": 900, "created": 3, "duplicates": 896, "invalid": 1}
    assert project.nodes("N") == [{"id": 0, "at": 897, "b": -1}, {"id": 1, "at": 898}, {"id": 2, "at": 899, "b": 899}]


def test_a_tombstone_deletes_whichever_listed_type_its_row_had(kafka, latest_project):
    topic = kafka.topic()
    project = latest_project.write(f"""
        sources: {{t: {{kafka: {{servers: "{kafka.servers}", topic: {topic}}}}}}}
        nodes: {{N: {{source: t, key: {{id: a}}}}}}
        relationships:
          links: {{source: t, type: {{column: kind, values: [X, Y]}}, from: {{N: a}}, to: {{N: b}},
                  delete: {{when: _deleted}}, max_delete: 9}}
    """)
    kafka.send(topic, ({"a": 1, "b": 2}, {"kind": "X"}), ({"a": 2, "b": 1}, {"kind": "Y"}))
    project.load()
    kafka.send(topic, ({"a": 2, "b": 1}, None))
    project.load()
    assert (project.edges("X"), project.edges("Y")) == ([(1, 2)], [])


def test_only_committed_messages_count(kafka, latest_project, topics):
    project, (people, _) = latest_project, topics
    producer = kafka.new_producer({"transactional.id": people})
    producer.init_transactions(60)
    for id, end in ((1, producer.commit_transaction), (2, producer.abort_transaction), (3, None)):
        producer.begin_transaction()
        kafka.send(people, person(id), producer=producer)
        if end:
            end(60)
    kafka.send(people, person(4))  # It lies behind the open transaction.
    assert wait_for(lambda: project.load("Person") and names(project)) == {1: "Ann"}
    producer.commit_transaction(60)
    wait_for(lambda: project.load("Person") and len(names(project)) > 1)
    assert list(names(project)) == [1, 3, 4]


def test_a_bad_message_is_an_invalid_row_with_its_partition_and_offset(kafka, latest_project):
    topic, source = kafka.topic(2), "columns: {id: integer, name: {required: true}}"
    project = latest_project.write(f"""
        sources: {{people: {{kafka: {{servers: "{kafka.servers}", topic: {topic}}}, {source}}}}}
        nodes: {{Person: {{source: people, key: id, properties: all, delete: {{when: _deleted}}}}}}
    """)
    deep, nameless = '{"a":' * 300 + "1" + "}" * 300, {"id": 3}
    bad = ["{oops", b"\0\xff", "[1]", {"id": "x", "name": "X"}, nameless, '{"id":4,"name":"\\ud800"}', deep, ""]
    kafka.send(topic, ({"id": 1}, {"name": "Ann"}), ({"id": 2}, None), partition=0)
    kafka.send(topic, *((None, value) for value in bad), ("no columns", None), (None, None), partition=1)
    with pytest.raises(Refused, match=f"10 invalid rows:\n  {topic} partition 1 offset 0: this message is not valid"):
        project.load()
    edit(project, "columns:", "on_invalid: skip, columns:")
    outcome = project.load()["Person"]
    assert moved(outcome) == {"read": 12, "created": 1, "filtered": 1, "invalid": 10}
    rejects = project.rejects(outcome)
    assert [(row["file"], row["line"]) for row in rejects] == [(f"{topic} partition 1", str(n)) for n in range(10)]
    assert "has only its key, and needs id" in rejects[8]["reason"]
    assert project.nodes("Person") == [{"id": 1, "name": "Ann"}] and not moved(project.load()["Person"])


def test_a_relationship_waits_for_its_end_through_retention_and_a_restore(kafka, latest_project, topics):
    project, (people, towns) = latest_project, topics
    kafka.send(towns, ("oslo", {}))
    kafka.send(people, person(1, town="oslo"), person(2, town="rome"), person(3, "Private", "rome"))
    assert moved(project.load()["LIVES_IN"]) == {"read": 3, "created": 1, "missing_node": 2}
    (mark,) = read_states(project.graph)["relationship/LIVES_IN"].assets[0].marks.values()
    assert [column.name for column in mark.topic.columns] == ["id", "town"]
    kafka.expire(people, 3)
    export_graph(project.graph, "out")
    wipe(project.graph)
    restore_graph(project.graph, "out")

    kafka.send(people, person(1, town="bern"), person(2, town="oslo"))
    outcome = project.load()["LIVES_IN"]
    assert moved(outcome) == {"read": 4, "created": 1, "deleted": 1, "duplicates": 1, "missing_node": 2}
    assert {place for place, _ in outcome.first_rejects} == {f"{people} partition 0 offset {n}" for n in (2, 3)}
    kafka.send(towns, ("rome", {}))
    edit(project, "cardinality", "description: '', properties: name, cardinality")  # A waiting row outlives an edit.
    project.load()
    assert project.edges("LIVES_IN") == [(2, "oslo"), (3, "rome")]

    kafka.send(towns, ("oslo", None), ("bern", {}))
    assert moved(project.load()["LIVES_IN"]) == {"read": 1, "created": 1}  # A delete alone reads nothing again.
    kafka.send(towns, ("oslo", {}))
    project.load()
    assert project.edges("LIVES_IN") == [(1, "bern"), (2, "oslo"), (3, "rome")]


def test_only_so_many_rows_wait(kafka, latest_project, topics, monkeypatch):
    project, (people, towns) = latest_project, topics
    monkeypatch.setattr("graph_etl.staging.waiting_rows.MOST_WAITING_ROWS", 2)
    kafka.send(people, *(person(id, town="oslo") for id in range(3)))
    with pytest.raises(GraphEtlError, match=r"3 rows with an end that is not in the graph, and at most 2 rows"):
        project.load()
    edit(project, "cardinality", "on_missing_node: skip, cardinality")
    assert "the oldest 1 were given up" in " ".join(project.load()["LIVES_IN"].warnings)
    kafka.send(towns, ("oslo", {}))
    project.load()
    assert project.edges("LIVES_IN") == [(1, "oslo"), (2, "oslo")]


def test_unread_offsets_that_are_gone_are_an_error(kafka, latest_project, topics):
    project, (people, _) = latest_project, topics
    kafka.send(people, person(1), person(2))
    kafka.expire(people, 1)
    assert "It was read from offset 1 in partition 0" in project.load("Person")["Person"].warnings[0]
    kafka.send(people, person(3), person(4))
    kafka.expire(people, 3)
    for change in ("", "indexes: name, "):
        edit(project, "properties: name", f"{change}properties: name")
        with pytest.raises(GraphEtlError, match=r"Partition 0 .* has lost the unread offsets 2 to 2.*`--full`"):
            project.load("Person")
    project.load("Person", full=True)
    assert list(names(project)) == [2, 4] and not project.load("Person")["Person"].warnings

    kafka.admin.delete_topics([people])[people].result()
    wait_for(lambda: people not in kafka.admin.list_topics().topics)
    kafka.send(kafka.topic(name=people), person(5), producer=kafka.new_producer({}))
    assert "is not the topic of that name" in project.load("Person")["Person"].warnings[0]
    assert list(names(project)) == [2, 4, 5]


def test_paths_message_columns_and_rules_across_loads(kafka, latest_project):
    topic = kafka.topic()
    project = latest_project.write(f"""
        sources: {{log: {{kafka: {{servers: "{kafka.servers}", topic: {topic}}}}}}}
        nodes:
          Event: {{source: log, key: {{id: _offset}}, properties: {{user: _key, at: _timestamp, mail: who.mail}}}}
          Newest: {{source: log, key: {{id: _key}}, properties: [v, x], on_conflict: {{latest: v}}}}
          Unstored: {{source: log, key: {{id: _key}}, properties: x, on_conflict: {{latest: v}}}}
          First: {{source: log, key: {{id: _key}}, properties: x, on_conflict: first}}
          Shared:
            - {{source: log, key: {{id: _key}}, properties: x, where: {{v: 5}}}}
            - {{source: log, key: {{id: _key}}, properties: x, where: {{v: 1}}}}
    """)
    for value in ({"v": 2, "x": 0.5, "who": {"mail": "m"}}, {"v": 5, "x": 2}, {"v": 1}):
        kafka.send(topic, ("ann", value), timestamp=int(time.time() * 1000))
        assert moved(project.load()["Event"]) == {"read": 1, "created": 1}
    assert [project.nodes(label)[0].get("x") for label in ("Newest", "Unstored", "First", "Shared")] == [2, 2, 0.5, 2]
    first = project.nodes("Event")[0]
    assert (first["user"], first["mail"], first["at"].tzinfo is None) == ("ann", "m", False)
    assert not any(outcome.counters for outcome in project.load(full=True).values())
