"""Debezium's change events: from the real connector on PostgreSQL, and written here for its other settings."""

import pytest

from graph_etl.graph.lock import holders
from graph_etl.staging.outcome import Refused
from graph_etl_tests.kafka.broker import debezium
from graph_etl_tests.kafka.events import UNAVAILABLE, decimal, event, with_schema
from graph_etl_tests.processes import started, wait_for
from graph_etl_tests.project import COMMAND, moved, wipe
from graph_etl_tests.servers import run_script

TABLES = """
CREATE TABLE customers (
  id integer PRIMARY KEY, name text NOT NULL, born date, seen timestamp, joined timestamptz, wakes time,
  credit numeric(10, 2), points numeric(12), ratio numeric, photo bytea, tags text[], code uuid, story text
);
ALTER TABLE customers ALTER story SET STORAGE EXTERNAL;
CREATE TABLE orders (
  id integer PRIMARY KEY, total numeric(10, 2) NOT NULL,
  customer_id integer NOT NULL REFERENCES customers ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE follows (
  who integer REFERENCES customers ON UPDATE CASCADE ON DELETE CASCADE,
  whom integer REFERENCES customers ON UPDATE CASCADE ON DELETE CASCADE, since date, PRIMARY KEY (who, whom)
);
INSERT INTO customers
SELECT n, 'Customer ' || n, date '1969-12-25' + n, timestamp '1969-12-31 23:59:58.123456' + n * interval '1 s',
  '2024-02-29 12:00:00.5+02', '07:30:00.25', n * -1.25, n, n / 8.0, '\\x00ff', '{a,b}', md5(n::text)::uuid,
  repeat(md5(n::text), 100)
FROM generate_series(1, 20) n;
INSERT INTO orders SELECT n, n * 0.01, 1 + n % 20 FROM generate_series(1, 60) n;
INSERT INTO follows SELECT n, n + 1, date '2024-01-01' + n FROM generate_series(1, 19) n;
"""
CHANGES = """
UPDATE customers SET name = 'Renamed', credit = NULL WHERE id = 1;
UPDATE customers SET id = 102 WHERE id = 2;
UPDATE customers SET id = 202 WHERE id = 102;
DELETE FROM customers WHERE id = 3;
INSERT INTO customers (id, name) VALUES (21, 'New');
UPDATE orders SET customer_id = 21 WHERE id = 10;
UPDATE orders SET id = 111 WHERE id = 11;
DELETE FROM orders WHERE id = 12;
DELETE FROM follows WHERE who = 10;
UPDATE follows SET whom = 21 WHERE who = 11;
INSERT INTO orders SELECT n, 1, 4 + n % 10 FROM generate_series(1000, 1999) n;
INSERT INTO follows VALUES (21, 1);
"""
MAPPINGS = """
nodes:
  Customer: {source: customers, key: id, properties: all, DELETE}
  Order: {source: orders, key: id, properties: total, DELETE}
relationships:
  PLACED: {source: orders, from: {Customer: customer_id}, to: Order}
  FOLLOWS: {source: follows, from: {Customer: who}, to: {Customer: whom}, properties: since, DELETE}
"""


def test_the_graph_equals_a_whole_load_of_the_tables_after_a_killed_load(kafka, postgres, latest_project):
    project, prefix, names = latest_project, kafka.topic().replace("-", "_"), ("customers", "orders", "follows")
    url = postgres(prefix)
    run_script(url, TABLES.encode())
    topics = {name: kafka.topic(2, f"{prefix}.public.{name}") for name in names}
    settings = f'servers: "{kafka.servers}", envelope: debezium'
    sources = "".join(f"  {name}: {{kafka: {{{settings}, topic: {topic}}}}}\n" for name, topic in topics.items())
    project.write(f"sources:\n{sources}" + MAPPINGS.replace("DELETE", "delete: {when: _deleted}, max_delete: 50%"))

    def have_arrived(*counts):
        assert connector.poll() is None
        return [kafka.count(topic) for topic in topics.values()] == list(counts)

    with debezium(kafka, project.folder, url, prefix) as connector:
        wait_for(lambda: have_arrived(20, 60, 19))
        assert sorted(outcome.counts["created"] for outcome in project.load().values()) == [19, 20, 60, 60]
        run_script(url, CHANGES.encode())
        wait_for(lambda: have_arrived(30, 1078, 41))

    def orders():
        return project.graph.rows("MATCH (n:Order) RETURN count(n)")[0][0]

    with started([*COMMAND, "load"], project.folder / "log", {"GRAPH_ETL_BATCH_SIZE": 1}) as load:
        wait_for(lambda: orders() > 70 or load.poll() is not None)
    wait_for(lambda: not holders(project.graph))
    assert 70 < orders() < 1000
    project.load()
    assert [moved(outcome) for outcome in project.load().values()] == [{}] * 4
    streamed = project.snapshot()

    wipe(project.graph, schema=False)
    project.load()
    assert project.snapshot() == streamed
    wipe(project.graph, schema=False)
    sources = "".join(f"  {name}: {{table: shop.{name}}}\n" for name in names)
    project.write(f"databases: {{shop: '{url}'}}\nsources:\n{sources}" + MAPPINGS.replace(", DELETE", "")).load()
    assert project.snapshot() == streamed


def change_feed(kafka, project, mappings, settings="", source=""):
    topic = kafka.topic()
    kafka_settings = f'servers: "{kafka.servers}", topic: {topic}, envelope: debezium, {settings}'
    project.write(f"sources: {{t: {{kafka: {{{kafka_settings}}}, {source}}}}}\n{mappings}")
    return topic


def test_encodings_with_and_without_schemas(kafka, latest_project):
    project, mapping = latest_project, "nodes: {N: {source: t, key: id, properties: all}}"
    encodings = "encodings: {price: Decimal(2), at: NanoTimestamp, took: MicroDuration, raw: Bytes}"
    topic = change_feed(kafka, project, mapping, encodings, "columns: {day: date}, on_invalid: skip")
    row = {"price": decimal(-1999), "at": -1, "took": 90_500_000, "raw": "AP8=", "day": 19782}
    row["free"] = {"scale": 3, "value": decimal(1250)}
    names = {"at": "NanoTimestamp", "took": "MicroDuration", "day": "Date", "free": "VariableScaleDecimal"}
    fields = {name: {"name": f"io.debezium.time.{kind}"} for name, kind in names.items()} | {"raw": {"type": "bytes"}}
    fields["price"] = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    spaced = with_schema(event("r", None, row | {"id": 3}), fields).replace('"schema":', '"schema": ')
    values = [event("c", None, row | {"id": 1}), with_schema(event("u", None, row | {"id": 2}), fields), spaced]
    values += [event("c", None, row | {"id": 4, "price": "?"}), event("c", None, row | {"id": 5, "day": 2**31 - 1})]
    kafka.send(topic, *(({"id": id}, value) for id, value in enumerate(values, 1)), (None, event("t")), (None, row))
    reasons = [reject["reason"] for reject in project.rejects(project.load()["N"])]
    causes = ["is not encoded as Decimal(2)", "day '2147483647 days", "was truncated", "is no change event"]
    assert [cause in reason for cause, reason in zip(causes, reasons, strict=True)] == [True] * 4, reasons
    shown = "[n.price, n.free, toString(n.at), toString(n.took), toString(n.day), n.raw]"
    decoded = [-19.99, 1.25, "1969-12-31T23:59:59.999999999", "PT1M30.5S", "2024-02-29", b"\0\xff"]
    assert [found for (found,) in project.graph.rows(f"MATCH (n:N) RETURN {shown}")] == [decoded] * 3


def test_a_left_out_value_is_kept_and_never_stored_as_its_placeholder(kafka, latest_project):
    project = latest_project
    topic = change_feed(kafka, project, "nodes: {N: {source: t, key: id, properties: [v, text, {part: doc.a}]}}")
    whole, left_out = {"text": "long", "doc": '{"a": 1}'}, {"text": UNAVAILABLE, "doc": UNAVAILABLE}
    kafka.send(topic, ({"id": 1}, event("c", None, {"id": 1, "v": 1, **whole})))
    project.load()
    kafka.expire(topic, 1)
    kafka.send(topic, ({"id": 1}, event("u", None, {"id": 1, "v": 2, **left_out})))
    project.load()
    assert project.nodes("N") == [{"id": 1, "v": 2, "text": "long", "part": 1}]
    kafka.send(topic, ({"id": 2}, event("u", None, {"id": 2, "v": 1, **left_out})))
    with pytest.raises(Refused, match="left out the unchanged text, part of 1 new N row"):
        project.load()


def test_an_entity_that_the_tables_key_does_not_identify(kafka, latest_project):
    mapping = "key: mail, where: {kind: user}, properties: v, delete: {when: {_op: d}}, max_delete: 9"
    project = latest_project
    topic = change_feed(kafka, project, f"nodes: {{N: {{source: t, {mapping}}}}}")
    a, b, c = ({"id": id, "mail": mail, "kind": "user", "v": 1} for id, mail in enumerate("abc"))
    kafka.send(topic, *(({"id": row["id"]}, event("c", None, row)) for row in (a, b, c)))
    project.load()
    kafka.send(topic, ({"id": 0}, event("u", a, a | {"mail": "z"})), ({"id": 1}, event("d", b)), ({"id": 1}, None))
    project.load()
    assert [node["mail"] for node in project.nodes("N", "mail")] == ["c", "z"]
    kafka.send(topic, ({"id": 2}, event("d", {"id": 2, "mail": "", "kind": "user", "v": 0})))
    with pytest.raises(Refused, match=r"offset 6: this delete has only its key, and needs mail\. .* IDENTITY FULL"):
        project.load()
