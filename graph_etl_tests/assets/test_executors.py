"""Steps in processes of their own and on Celery workers give the graph that one process gives."""

import itertools
import json
import os
import re
import shutil
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import dagster as dg
import pytest
import sqlalchemy as sa
from kombu import Connection

from graph_etl import build_definitions
from graph_etl.errors import UsageError
from graph_etl.execution import celery_executor
from graph_etl.runs.history import past_assets, past_runs
from graph_etl_tests.processes import WAIT_SECONDS, started, wait_for
from graph_etl_tests.project import run_command, wipe
from graph_etl_tests.proxy import relay
from graph_etl_tests.servers import redis_server

MODEL = """
    sources:
      people: {csv: people.csv, columns: {id: integer}, on_invalid: skip}
      towns: {csv: towns.csv}
      visits: {csv: visits.csv, columns: {person: integer}}
    nodes:
      Person: {source: people, key: id, properties: name}
      Town: {source: towns, key: name}
    relationships:
      VISITED: {source: visits, from: {Person: person}, to: {Town: town}}
"""
INSTANCE = "storage: {postgres: {postgres_url: {env: INSTANCE_URL}}}\ntelemetry: {enabled: false}\n"
LOAD = [sys.executable, "-m", "dagster", "job", "execute", "-m", "graph_etl.definitions", "-j", "load"]
WORKER = [sys.executable, "-m", "celery", "-A", "graph_etl.worker", "worker", "--concurrency=1", "--loglevel=INFO"]
WORKER += ["--without-mingle", "--without-gossip"]  # They only slow the start.


@pytest.fixture
def clean(latest_project):
    """The graph that one process loads. The database is empty again."""
    latest_project.write(
        MODEL,
        people="id,name\nseven,Nobody\n" + "".join(f"{n},P{n}\n" for n in range(50)),
        towns="name\n" + "".join(f"T{n}\n" for n in range(20)),
        visits="person,town\n" + "".join(f"{a},T{b}\n" for a in range(50) for b in range(20)),
    ).load()
    graph = latest_project.snapshot()
    assert len(graph) == 1070
    wipe(latest_project.graph)
    return graph


@pytest.fixture
def cluster(request, redis, postgres, tmp_path, monkeypatch):
    """What every process of a deployment is given."""
    url = postgres(request.node.name[:50]).replace("+psycopg", "+psycopg2")
    (tmp_path / "dagster").mkdir()
    (tmp_path / "dagster" / "dagster.yaml").write_text(INSTANCE)
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "dagster"))
    monkeypatch.setenv("INSTANCE_URL", url)
    monkeypatch.setenv("GRAPH_ETL_EXECUTOR", "celery")
    monkeypatch.setenv("GRAPH_ETL_BROKER", redis)
    monkeypatch.setenv("GRAPH_ETL_REJECTS", (tmp_path / "bucket").as_uri())
    with dg.DagsterInstance.from_config(str(tmp_path / "dagster")) as instance:
        yield instance


@contextmanager
def worker(folder, name, **variables):
    """One with its own copy of the project, its own home and its own temporary folder, as on another machine."""
    own = folder / name
    (own / "tmp").mkdir(parents=True)
    for file in [folder / "graph.yaml", *folder.glob("*.csv")]:
        shutil.copy(file, own)
    variables |= {"GRAPH_ETL_HOME": own / "home", "TMPDIR": own / "tmp"}
    with started([*WORKER, f"--hostname={name}@test"], own / "log", variables, cwd=own) as process:
        yield process


def is_ready(process):
    assert process.poll() is None
    return " ready." in process.said


def workers_by_step(instance):
    (run,) = instance.get_runs()
    steps = {}
    for entry in instance.all_logs(run.run_id, dg.DagsterEventType.ENGINE_EVENT):
        if name := entry.dagster_event.engine_event_data.metadata.get("Celery worker"):
            steps.setdefault(entry.step_key, []).append(name.value.partition("@")[0])
    return steps


def stored_text(url):
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.connect() as connection:
        tables = sa.inspect(connection).get_table_names()
        return repr([connection.execute(sa.text(f'TABLE "{table}"')).all() for table in tables])


def test_a_process_for_each_step(latest_project, clean, tmp_path):
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    with started(LOAD, tmp_path / "log", {"GRAPH_ETL_EXECUTOR": "multiprocess", "DAGSTER_HOME": tmp_path}) as run:
        assert run.wait(WAIT_SECONDS) == 0
    assert run.said.count("STEP_WORKER_STARTED") == 3
    assert latest_project.snapshot() == clean


def test_export_steps_in_processes_of_their_own_share_one_pass(latest_project, tmp_path):
    latest_project.write("{sources: {t: {csv: t.csv}}, nodes: {P: {source: t, key: id}}}", t="id\n1\n").load()
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    variables = {"GRAPH_ETL_EXECUTOR": "multiprocess", "DAGSTER_HOME": tmp_path}
    with started([*LOAD[:-1], "export"], tmp_path / "log", variables) as run:
        assert run.wait(WAIT_SECONDS) == 0
    # The step that exports leaves an observation for each of the others.
    assert (run.said.count("ASSET_MATERIALIZATION - "), run.said.count("ASSET_OBSERVATION - ")) == (3, 2)


def test_two_celery_workers(latest_project, clean, cluster, redis, tmp_path):
    with worker(tmp_path, "a") as a, worker(tmp_path, "b") as b:
        wait_for(lambda: is_ready(a) and is_ready(b))
        with started(LOAD, tmp_path / "log") as run:
            assert run.wait(WAIT_SECONDS) == 0
    assert latest_project.snapshot() == clean
    assert {name for names in workers_by_step(cluster).values() for name in names} == {"a", "b"}
    (rejects,) = (tmp_path / "bucket").glob("*/*.csv")
    assert "seven,Nobody" in rejects.read_text()
    # Nothing passed from step to step through a file.
    assert [path for path in tmp_path.glob("dagster/storage/**/*") if path.suffix == "" and path.is_file()] == []
    assert [*tmp_path.glob("[ab]/home/*"), *tmp_path.glob("[ab]/tmp/*graph-etl*")] == []
    seen = "".join([stored_text(os.environ["INSTANCE_URL"]), run.said, a.said, b.said])
    assert "VISITED" in seen
    assert [each for each in (urlsplit(redis).password, os.environ["NEO4J_PASSWORD"]) if each in seen] == []
    assert "success" in json.dumps(json.loads(run_command("runs", "list", "--json").stdout))


def test_the_step_of_a_killed_worker_goes_to_another(latest_project, clean, cluster, tmp_path):
    latest_project.load("Person", "Town")
    commits, killed = itertools.count(1), threading.Event()

    def kill_mid_write(sent):
        if b"CREATE (a)-" in sent and next(commits) == 5:
            first.kill_all()
            killed.set()

    materialize = [*LOAD[:3], "asset", "materialize", "-m", "graph_etl.definitions", "--select", "relationship/VISITED"]
    with relay(latest_project.graph.settings.uri, kill_mid_write) as uri, ExitStack() as stack:
        first = stack.enter_context(worker(tmp_path, "a", NEO4J_URI=uri, GRAPH_ETL_BATCH_SIZE=20))
        run = stack.enter_context(started(materialize, tmp_path / "log"))
        wait_for(lambda: killed.is_set() or run.poll() is not None)
        assert 0 < len(latest_project.edges("VISITED")) < 1000
        # A worker looks for overdue steps when it starts, and then only every 100 seconds.
        stack.enter_context(worker(tmp_path, "b", GRAPH_ETL_REDELIVER_SECONDS=1))
        assert run.wait(WAIT_SECONDS) == 0
    assert list(workers_by_step(cluster).values()) == [["a", "b"]]
    assert latest_project.snapshot() == clean
    assert not latest_project.graph.rows("MATCH (n:_GraphEtlFence|_GraphEtlLock) RETURN n")


def test_only_workers_requeue_a_step_that_takes_long(redis):
    """kombu requeues from any process that waits for a message, by default after an hour."""
    url = redis.removesuffix("/0") + "/5"
    with Connection(url) as working, working.SimpleQueue("steps") as queue:
        queue.put("step")
        store, taken = working.default_channel.client, queue.get(timeout=5)
        store.zadd("unacked_index", {taken.delivery_tag: time.time() - 7200})
        for options, requeued in ((celery_executor._TRANSPORT, 0), ({}, 1)):
            store.delete("unacked_mutex")
            with Connection(url, transport_options=options) as other:
                other.default_channel.qos.restore_visible()
            assert store.llen("steps") == requeued


def failures(instance):
    """The errors that `runs show` gives for the assets of a failed run."""
    (run,) = instance.get_runs()
    assert run.is_failure
    return {asset.error for asset in past_assets(instance, past_runs(instance)[0]).values()}


def test_a_wrong_broker_password_fails_the_run_with_its_cause(clean, cluster, redis, tmp_path):
    wrong = redis.replace(urlsplit(redis).password, "hunter2")
    with started(LOAD, tmp_path / "log", {"GRAPH_ETL_BROKER": wrong}) as run:
        assert run.wait(WAIT_SECONDS) == 1
    (message,) = failures(cluster)
    assert message.startswith("The Redis in GRAPH_ETL_BROKER cannot be used: invalid username-password pair")
    assert message in run_command("runs", "show").stdout
    assert "Traceback" not in run.said and "hunter2" not in run.said + stored_text(os.environ["INSTANCE_URL"])


def test_a_broker_that_dies_during_a_run_ends_it(clean, cluster, tmp_path):
    with ExitStack() as broker:
        url = broker.enter_context(redis_server(tmp_path))
        with started(LOAD, tmp_path / "log", {"GRAPH_ETL_BROKER": url}) as run:
            wait_for(lambda: "No Celery worker answers" in run.said)
            broker.close()
            assert run.wait(WAIT_SECONDS) == 1
    (message,) = failures(cluster)
    assert message.startswith("The Redis in GRAPH_ETL_BROKER cannot be used") and "Traceback" not in run.said


def test_a_run_without_a_worker_ends_and_a_late_one_loads_nothing(latest_project, clean, cluster, tmp_path):
    with started(LOAD, tmp_path / "log", {"GRAPH_ETL_WORKER_SECONDS": 9}) as run:
        assert run.wait(WAIT_SECONDS) == 1
    (message,) = failures(cluster)
    assert message.startswith("No Celery worker has answered for 9 s.") and "Traceback" not in run.said
    assert "The run waits up to 9 s" in run.said and "already registered" not in run.said
    with worker(tmp_path, "late") as late:
        wait_for(lambda: len(re.findall(r"Task execute_plan\S+ (?:succeeded|raised)", late.said)) == 2)
    assert "This run has ended" in late.said
    assert latest_project.snapshot() == []


@pytest.fixture
def model(tmp_path):
    (tmp_path / "graph.yaml").write_text("{sources: {t: {csv: t.csv}}, nodes: {T: {source: t, key: id}}}")
    return tmp_path / "graph.yaml"


@pytest.mark.parametrize(
    ("executor", "broker", "message"),
    [
        ("celary", "", "Did you mean 'celery'"),
        ("celery", "", "Set GRAPH_ETL_BROKER"),
        ("celery", "me:hunter2@queue", "Set GRAPH_ETL_BROKER"),
    ],
)
def test_a_wrong_setting_is_named(model, monkeypatch, executor, broker, message):
    monkeypatch.setenv("GRAPH_ETL_EXECUTOR", executor)
    monkeypatch.setenv("GRAPH_ETL_BROKER", broker)
    with pytest.raises(UsageError, match=message) as raised:
        build_definitions(model)
    assert "hunter2" not in str(raised.value)


def test_a_worker_starts_no_neo4j_of_its_own(model, redis, monkeypatch, tmp_path):
    monkeypatch.setenv("GRAPH_ETL_EXECUTOR", "celery")
    monkeypatch.setenv("GRAPH_ETL_BROKER", redis)
    with pytest.raises(dg.Failure, match="worker has no NEO4J_URI"):
        build_definitions(model).resolve_job_def("load").execute_in_process()
    assert not (tmp_path / "home" / "neo4j").exists()
