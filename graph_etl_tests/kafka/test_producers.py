"""What other producers write: Java's binary keys, and Kafka Connect's records with schemas. And mistakes about them."""

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.infer.topics import draft_topics
from graph_etl_tests.kafka.events import decimal, event
from graph_etl_tests.kafka.test_commands import call

DELETING = "nodes: {N: {source: t, key: id, properties: PROPERTIES, delete: {when: _deleted}, max_delete: 9}}"


def topic_for(kafka, project, settings, properties):
    topic = kafka.topic()
    source = f'{{kafka: {{servers: "{kafka.servers}", topic: {topic}, {settings}}}}}'
    project.write(f"sources: {{t: {source}}}\n" + DELETING.replace("PROPERTIES", properties))
    return topic


def drafted_key(kafka, topic):
    (source,) = draft_topics([f"kafka://{kafka.servers}/{topic}"]).sources.values()
    return source.content["kafka"].get("key")


def test_binary_keys_are_numbers_and_fill_a_column_of_integers(kafka, latest_project):
    project, topic = latest_project, topic_for(kafka, latest_project, "key: id", "all")
    kafka.send(topic, *((id.to_bytes(4), {"v": 1, "id": id}) for id in (7, 190, 400)))
    assert drafted_key(kafka, topic) == "id"
    kafka.send(topic, ((7).to_bytes(8), None), ((400).to_bytes(4), None), ("8", {"v": 2}))  # 400 is 0x190.
    project.load()
    kafka.send(topic, ("9", {"v": 3}))
    project.load()
    assert project.nodes("N") == [{"id": 8, "v": 2}, {"id": 9, "v": 3}, {"id": 190, "v": 1}]
    call("plan", "--exit-code")  # `_deleted` is no property that `all` has yet to load.

    kafka.send(topic, ("9", {"v": "many"}))
    assert "t.v now has text, so all its values are read as text" in str(project.load()["N"].warnings)
    assert [node["v"] for node in project.nodes("N")] == ["2", "many", "1"]


def test_records_with_schemas_are_unwrapped_and_decoded(kafka, latest_project):
    project = latest_project
    topic = topic_for(kafka, project, "key: id", "[day, {price: lines.0.price}]")
    project.write(project.path.read_text().replace("t: {kafka", "t: {on_invalid: skip, kafka"))
    price = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    lines = {"field": "lines", "type": "array", "items": {"type": "struct", "fields": [{"field": "price", **price}]}}
    id_field, day = {"field": "id", "type": "int32"}, {"type": "int32", "name": "org.apache.kafka.connect.data.Date"}
    schema = {"type": "struct", "fields": [id_field, {"field": "day", **day}, lines]}

    def key(id):
        return {"schema": {"type": "int32"}, "payload": id}

    def record(id, price="B88="):
        return key(id), {"schema": schema, "payload": {"id": id, "day": 19782, "lines": [{"price": price}]}}

    kafka.send(topic, record(1), record(2), record(3))
    assert drafted_key(kafka, topic) == "id"
    project.load()
    struct_key = {"schema": {"type": "struct", "fields": [id_field]}, "payload": {"id": 3}}
    kafka.send(topic, (key(2), None), (struct_key, None), record(4, "?"))
    (reject,) = project.rejects(project.load()["N"])
    assert "is not encoded as Decimal(2)" in reject["reason"]
    found = project.graph.rows("MATCH (n:N) RETURN n.id, toString(n.day), n.price")
    assert list(map(tuple, found)) == [(1, "2024-02-29", 19.99)]


def test_a_field_is_read_in_any_case(kafka, latest_project):
    topic = topic_for(kafka, latest_project, "key: id", "email")
    kafka.send(topic, ("1", {"id": 1, "email": "a"}), ("2", {"ID": 2, "Email": "b"}))
    latest_project.load()
    assert latest_project.nodes("N") == [{"id": 1, "email": "a"}, {"id": 2, "email": "b"}]


@pytest.mark.parametrize(
    ("settings", "message", "said"),
    [
        ("envelope: debezium, encodings: {totl: Decimal(2)}", None, "no column 'totl'. Did you mean 'total'"),
        ("timeout: 30", None, "set `envelope: debezium`"),
        ("timeout: 30", ("1", {"id": 1, "total": 2}), r"(?s)`key` under `kafka`.*cannot be corrected"),
    ],
)
def test_a_mistake_in_the_source_names_its_setting(kafka, latest_project, settings, message, said):
    topic = topic_for(kafka, latest_project, settings, "total")
    created = {"id": 1}, event("c", None, {"id": 1, "total": decimal(5)})
    kafka.send(topic, *([message, ("1", None)] if message else [created]))
    with pytest.raises(GraphEtlError, match=said):
        latest_project.load()
