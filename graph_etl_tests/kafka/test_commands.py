"""`init`, `validate` and `plan` on topics, the sensor, and the mistakes that a model can make."""

import json
from pathlib import Path

import dagster as dg
import pytest
from click.testing import CliRunner

from graph_etl import build_definitions
from graph_etl.cli import main
from graph_etl.model.faults import ModelError
from graph_etl.model.parse import load_model
from graph_etl_tests.assets.looking import run, tick
from graph_etl_tests.kafka.events import event, with_schema
from graph_etl_tests.servers import HOST, free_port


def call(*arguments, status=0):
    done = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output if status else done.stdout


def test_init_writes_a_model_that_validates_plans_and_loads(kafka, latest_project):
    project, prefix = latest_project, kafka.topic()
    customers, orders = (kafka.topic(name=f"{prefix}.public.{name}") for name in ("customers", "orders"))
    born = {"born": {"type": "int32", "name": "io.debezium.time.Date"}}
    ann = event("r", None, {"id": 1, "born": 1, "password": "x"})
    kafka.send(customers, (with_schema({"id": 1}, {}), with_schema(ann, born)))
    kafka.send(orders, *(({"id": id}, event("c", None, {"id": id, "customer_id": 1})) for id in (7, 8)))
    kafka.send(orders, ({"id": 8}, None))
    clicks, towns = kafka.topic(), kafka.topic()
    kafka.send(clicks, *(("1", {"id": id, "customer_id": 1, "on": f"2024-02-0{id}"}) for id in (1, 2)), ("1", "{"))
    kafka.send(towns, ("oslo", {"size": 1}), ("rome", {"size": 2}), ("oslo", {"size": 3}), ("rome", None))
    call("init", *(f"kafka://{kafka.servers}/{topic}" for topic in (customers, orders, clicks, towns, prefix)))
    model = project.path.read_text()
    assert "customers.password: it looks like" in model and f"{prefix}: it has no JSON objects" in model
    call("validate")
    assert json.loads(call("plan", "--json"))["total"]["created"] == 8 and not project.snapshot()
    project.load()
    assert project.edges("FOR_CUSTOMER") == [(1, 1), (2, 1), (7, 1)]
    dates = "MATCH (n) WHERE coalesce(n.born, n.on) IS :: DATE NOT NULL RETURN count(n)"
    assert project.graph.rows(dates)[0][0] == 3 and "('id', 'oslo'), ('size', 3)" in str(project.snapshot())

    project.write(model.replace("[born]", "[borne]").replace(f"topic: {towns}", "topic: absent"))
    said = call("validate", status=2)
    assert "has no column 'borne'. Did you mean 'born'?" in said and "Kafka has no topic absent" in said


def test_brokers_that_do_not_answer():
    source = {"kafka": {"servers": f"{HOST}:{free_port()}", "topic": "t", "timeout": 0.3}}
    Path("graph.yaml").write_text(json.dumps({"sources": {"t": source}, "nodes": {"N": {"source": "t", "key": "id"}}}))
    assert "Kafka gave no answer about t in 0.3 seconds" in call("validate", status=1)
    assert "takes no user or password" in call("init", f"kafka://me:x@{HOST}/t", "--out", "new.yaml", status=2)


def test_the_sensor_loads_new_messages_and_pauses_after_a_failure(kafka, latest_project, monkeypatch):
    topic, cursor, clock = kafka.topic(), None, 0
    latest_project.write(f"""
        sources: {{t: {{kafka: {{servers: "{kafka.servers}", topic: {topic}}}}}, other: {{csv: other.csv}}}}
        nodes: {{N: {{source: t, key: id}}, Other: {{source: other, key: id}}}}
    """)
    definitions, instance = build_definitions("graph.yaml"), dg.DagsterInstance.ephemeral()
    for module in ("sensor", "topic_sensor"):
        monkeypatch.setattr(f"graph_etl.assets.{module}.now", lambda: clock)

    def requests():
        nonlocal cursor
        result = tick(definitions, "source_topics", instance, cursor)
        cursor = result.cursor
        return result.run_requests

    kafka.send(topic, (None, {"id": 1}))
    (request,) = requests()
    assert [key.to_user_string() for key in request.asset_selection] == ["node/N"]
    assert run(definitions, instance=instance, tags=request.tags, asset_selection=request.asset_selection).success
    assert latest_project.nodes("N") == [{"id": 1}] and not requests()
    kafka.send(topic, (None, {"id": 2}))
    instance.add_run(dg.DagsterRun("load", tags=requests()[0].tags, status=dg.DagsterRunStatus.FAILURE))
    kafka.send(topic, (None, {"id": 3}))
    assert not requests()
    clock += 61
    assert requests()


@pytest.mark.parametrize(
    ("settings", "source", "mapping", "cause"),
    [
        ({"servers_env": "X"}, {}, {}, "either `servers` or `servers_env`"),
        ({"topic": "a*"}, {}, {}, "one topic's name"),
        ({"options": {"sasl.password": "x"}}, {}, {}, "sasl.password is a secret"),
        ({"options": {"isolation.level": "x"}}, {}, {}, "sets isolation.level itself"),
        ({"encodings": {"a": "Date"}}, {}, {}, "needs `envelope: debezium`"),
        ({"envelope": "debezium", "encodings": {"a": "Decimal"}}, {}, {}, "with its scale"),
        ({}, {"cursor": "v"}, {}, "a `kafka` source takes no `cursor`"),
        ({}, {}, {"delete": "missing"}, "give `delete: {when: _deleted}`"),
    ],
)
def test_mistakes_in_the_model(settings, source, mapping, cause):
    sources = {"t": {"kafka": {"servers": "broker:9092", "topic": "t"} | settings} | source}
    nodes = {"N": {"source": "t", "key": "id"} | mapping}
    Path("graph.yaml").write_text(json.dumps({"sources": sources, "nodes": nodes}))
    with pytest.raises(ModelError) as raised:
        load_model("graph.yaml")
    assert cause in str(raised.value)
